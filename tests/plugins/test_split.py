import io
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild import Audio, Drop, RecipeError, Recording
from speechbuild_models.splitting.activity import Frames, Silero
from speechbuild_models.splitting.cuts import Cutter, Limits
from speechbuild_models.splitting.step import Split
from tests.support import noise, speech


def spans_of(path, **settings):
    step = Split(**settings)
    step.setup("cpu")
    cuts = (piece.fields["recording"] for piece in step.process(Recording(path), None))
    return [(cut.offset, cut.offset + cut.duration) for cut in cuts]


def spans_in(pattern, **limits):
    is_speech = np.array([each == "x" for each in pattern])
    usual = {"shortest": 3, "longest": 12, "min_pause": 2, "max_pause": 4, "margin": 0}
    return list(Cutter(is_speech, is_speech.astype("f4"), Limits(**usual | limits)).spans())


@pytest.mark.parametrize(
    ("pattern", "spans"),
    [
        ("xxx..xxx.xxx", [(0, 3), (5, 12)]),
        ("x..xxxx...xxx", [(0, 7), (10, 13)]),
        ("..x......xxx", [(1, 4), (9, 12)]),
        ("xxxxxxx.xxxxxxx", [(0, 7), (8, 15)]),
        ("......", []),
    ],
)
def test_where_it_cuts(pattern, spans):
    assert spans_in(pattern) == spans


@settings(deadline=None, max_examples=300)
@given(st.lists(st.integers(1, 40), min_size=6), st.integers(1, 6), st.integers(0, 9), st.data())
def test_all_speech_is_in_one_span_within_the_limits(runs, shortest, room, data):
    first = data.draw(st.integers(0, 1))
    pattern = "".join("x."[(at + first) % 2] * length for at, length in enumerate(runs))
    others = {name: data.draw(st.integers(0, 12)) for name in ("min_pause", "max_pause", "margin")}
    covered = np.zeros(len(pattern), int)
    for start, end in spans_in(pattern, shortest=shortest, longest=2 * shortest + room, **others):
        assert 0 <= start < end <= len(pattern)
        assert shortest <= end - start <= 2 * shortest + room
        assert "x" in pattern[start:end]
        covered[start:end] += 1
    assert covered.max() == 1
    assert covered[[each == "x" for each in pattern]].all()


@pytest.mark.parametrize(("detector", "suffix"), [("energy", "mp3"), ("silero", "flac")])
def test_sentences_are_found_in_noise_across_the_windows_of_decoding(tmp_path, detector, suffix):
    clips = [speech(number, 48000).samples for number in (1, 3, 5, 7, 11)]
    parts = [each for clip in clips for each in (np.zeros(60000), clip)]
    edges = np.cumsum([len(each) for each in parts]).reshape(-1, 2) / 48000
    samples = np.concatenate(parts)
    path = tmp_path / f"long.{suffix}"
    soundfile.write(path, samples + noise(0, len(samples) / 48000, 48000) / 100, 48000)
    np.testing.assert_allclose(spans_of(path, detector=detector, min_pause=0.8), edges, atol=0.35)


def test_digital_silence_does_not_hide_the_noise_in_the_pauses(tmp_path):
    clips = [np.append(speech(number, 16000).samples, np.zeros(16000)) for number in (1, 7, 11)]
    samples = np.concatenate(clips)
    samples += noise(0, len(samples) / 16000) / 15
    soundfile.write(tmp_path / "a.wav", np.append(np.zeros(48000), samples), 16000)
    assert len(spans_of(tmp_path / "a.wav")) == 3


def test_the_probabilities_are_sileros_own_whatever_the_windows():
    samples, silero = speech(7, 16000).samples, Silero()
    windows = [Audio(each, 16000) for each in np.array_split(samples, 7)]
    scores = silero(Frames(windows), 0.5).scores
    import silero_vad

    reference = silero_vad.load_silero_vad().audio_forward(torch.tensor(samples), 16000)
    np.testing.assert_allclose(scores, reference[0], atol=1e-4)
    assert scores.min() < 0.5 < scores.max()


def test_a_long_recording_is_never_held(tmp_path):
    sentence = np.append(speech(7, 8000).samples, np.zeros(8000, "f4"))
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1) as file:
        for _ in range(2000):
            file.write(sentence)
    tracemalloc.start()
    try:
        assert len(spans_of(tmp_path / "long.wav")) == 2000
        assert tracemalloc.get_traced_memory()[1] < 2000 * sentence.nbytes / 4
    finally:
        tracemalloc.stop()


def test_a_recording_that_is_cut_short_is_not_taken_for_a_shorter_one(tmp_path):
    file = io.BytesIO()
    soundfile.write(file, speech(0).samples, 22050, format="WAV")
    (tmp_path / "cut.wav").write_bytes(file.getvalue()[:-20000])
    with pytest.raises(Drop, match="truncated"):
        spans_of(tmp_path / "cut.wav")


def test_pieces_are_the_sources_samples_and_every_row_is_accounted_for(project, inline):
    del project.rows[1:]
    gap = np.zeros(16000)
    project.add("talk", np.concatenate([noise(1, 2), gap, noise(2, 2), gap, noise(3, 2)]), text="")
    project.rows[-1] |= {"offset": 2.5, "id": "talk"}
    project.add("silence", np.zeros(32000), text="")
    project.add("blip", noise(4), text="")
    project.recipe["steps"][1:] = []
    project.recipe["steps"].insert(0, {"split": {"margin": 0}})
    project.build()
    samples = project.samples()
    assert sorted(samples) == ["audio/clip0", "talk@0.480-2.528", "talk@3.488-5.472"]
    source, _ = soundfile.read(project.folder / "audio/talk.wav", dtype="float32")
    assert np.array_equal(samples["talk@0.480-2.528"]["audio"], source[47680:80448])
    assert [line["reason"] for line in project.dropped()] == ["no_speech", "too_short"]
    with pytest.raises(RecipeError, match=r"max_duration should be at least 2\.1"):
        project.build(overrides={"split.max_duration": 2})
