"""`transcribe`."""

import numpy as np
import pytest
import transformers

from speechbuild import Audio, Drop
from speechbuild_models.transcribe import Transcribe
from tests.support import noise, speech

WHISPER = "openai/whisper-tiny"


def ready(step, device="cpu"):
    step = step.prepare(None)
    step.setup(device)
    return step


def test_transcripts_are_whispers_own_and_given_ones_stay(device):
    step, audio = ready(Transcribe(model=WHISPER, language="en"), device), speech(7, 16000)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER)
    inputs = processor(audio.samples, sampling_rate=16000, return_tensors="pt")
    flags = {"return_dict_in_generate": True, "output_scores": True}
    reference = model.generate(**inputs, language="en", **flags)
    logs = model.compute_transition_scores(reference.sequences, reference.scores, None, True)
    assert step.process(audio, " ") == {
        "text": processor.decode(reference.sequences[0], skip_special_tokens=True).strip(),
        "transcript_confidence": pytest.approx(float(logs.mean().exp()), abs=1e-3),
    }
    assert step.process(audio, "mine") == {"text": "mine", "transcript_confidence": 1}
    for samples, reason in ((np.zeros(9000), "no_speech"), (noise(0, 30.1), "too_long")):
        with pytest.raises(Drop, match=reason):
            step.process(Audio(samples, 16000), None)
    with pytest.raises(ValueError, match=r"no language 'Zulu'. It has af, am"):
        ready(Transcribe(model=WHISPER, language="Zulu"))


def test_a_transcript_that_does_not_end_is_dropped_and_not_cut_short(monkeypatch):
    monkeypatch.setattr("speechbuild_models.whisper._TOKENS_PER_SECOND", 0)
    monkeypatch.setattr("speechbuild_models.whisper._SPARE_TOKENS", 3)
    with pytest.raises(Drop, match=r"endless_transcript.*That is not"):
        ready(Transcribe(model=WHISPER, language="en", overwrite=True)).process(speech(7), "old")
