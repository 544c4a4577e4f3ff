import numpy as np
import pytest

from speechbuild import Array, Audio, Drop, Step
from speechbuild.registry import Registry
from speechbuild.testing import check_step, sample_utterances
from tests.common.seeded_codecs import save_seeded_codec
from tests.support import save_seeded_wav2vec2

BUILT_IN = {
    cls.name: cls
    for provider, kind, cls in Registry().entries()
    if kind is Step and provider.name == "speechbuild"
}


class Peak(Step):
    name, reads, writes = "peak", ("audio",), ("peak",)


class Undeclared(Peak):
    def process(self, audio):
        return {"peak": 1.0, "more": 2}


class Random(Peak):
    def process(self, audio):
        return {"peak": np.random.default_rng().random()}


class Stateful(Peak):
    _seen = 0

    def process(self, audio):
        self._seen += 1
        return {"peak": self._seen}


class Mutating(Peak):
    def process(self, audio):
        audio.samples[0] = 0.5
        return {"peak": 1.0}


class Padded(Peak):
    writes = (Array("peak"),)

    def process_batch(self, audio):
        return [{"peak": np.full(2, len(audio) / 1000)} for _ in audio]


class Short(Peak):
    def process_batch(self, audio):
        return [{"peak": 1.0}]


class Dropping(Peak):
    def process(self, audio):
        raise Drop("no")


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (Undeclared, r"returned the fields \['peak', 'more'\]"),
        (Random, "not deterministic"),
        (Stateful, "keeps state"),
        (Mutating, "changes its arguments: audio 0 samples"),
        (Padded, "depends on the batch: peak differs by up to 0.002"),
        (Short, "1 results for a batch of 3"),
        (Dropping, "nothing was checked"),
        (Peak, "defines neither"),
    ],
)
def test_each_defect_is_caught(cls, message):
    with pytest.raises(AssertionError, match=message):
        check_step(cls())


def test_a_batch_may_differ_by_the_declared_tolerance_and_no_more():
    class Loose(Padded):
        batch_tolerance = 0.0021

    class Tight(Padded):
        batch_tolerance = 0.0019

    assert len(check_step(Loose())) == 3
    with pytest.raises(AssertionError, match="depends on the batch"):
        check_step(Tight())


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_step_passes(name, snac_folders, tmp_path):
    utterances = sample_utterances()[::2]
    for each in utterances:
        each["text_tokens"] = np.array([ord(letter) for letter in each["text"]], np.int32)
        np.save(tmp_path / f"{each['id']}.npy", np.ones(3))
        if name == "find_speakers":
            each["speaker_embedding"] = np.ones(256, np.float32)
        if name in ("split", "transcribe"):
            del each["text"]
        if name == "mos":
            # Doubled three times, this is just one of the model's windows.
            each["audio"] = Audio(each["audio"].samples[:26000], 22050)
    (tmp_path / "edits.csv").write_text("id,text\njohn-4,new")
    if kind := {"ssl": "ForCTC", "speaker_embedding": "ForXVector"}.get(name):
        save_seeded_wav2vec2(tmp_path, kind)
    if name == "codec":
        save_seeded_codec(tmp_path, "mimi", utterances[0]["audio"])
    settings = {
        "select": {"lowest": "duration", "share": 0.5},
        "attach": {"field": "own", "pattern": str(tmp_path / "{id}.npy"), "check": "none"},
        "check_text": {"model": "openai/whisper-tiny"},
        "codec": {"model": tmp_path},
        "filter": {"max_chars": 30},
        "override": {"path": tmp_path / "edits.csv"},
        "snac": {"model": snac_folders["24khz"]},
        "speaker_embedding": {"model": tmp_path},
        "split": {"detector": "silero"},
        "ssl": {"model": tmp_path},
        "transcribe": {"model": "openai/whisper-tiny", "language": "en"},
    }
    step = BUILT_IN[name](**settings.get(name, {}))
    assert not isinstance(check_step(step, utterances)[0], Drop)
