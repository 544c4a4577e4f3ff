from unittest.mock import Mock

import numpy as np
import pytest

from speechbuild.steps import fields, held_audio

pytestmark = pytest.mark.usefixtures("inline")

CHANGES = """
class Change(Step):
    name, reads, writes = "change", ("audio",), ("audio",)
    how: str

    def process(self, audio):
        if self.how == "in place":
            audio.samples[:] = -audio.samples
        rate = 8000 if self.how == "rate" else audio.sample_rate
        return {"audio": Audio(audio.samples, rate)}
"""


@pytest.mark.parametrize(
    ("how", "sign", "rate", "encoded"),
    [("nothing", 1, 16000, 0), ("in place", -1, 16000, 8), ("rate", 1, 8000, 8)],
)
def test_audio_is_encoded_again_only_if_a_step_changed_it(
    project, monkeypatch, how, sign, rate, encoded
):
    project.plugin(CHANGES, steps="Change")
    project.build()
    before = project.samples()
    monkeypatch.setattr(fields, "encode_pcm", encode := Mock(wraps=fields.encode_pcm))
    project.recipe["steps"].append({"change": {"how": how}})
    project.build()
    assert encode.call_count == encoded
    for id, sample in project.samples().items():
        np.testing.assert_array_equal(sample["audio"], sign * before[id]["audio"])
        assert sample["sample_rate"] == rate


SCALES = """
class Scale(Step):
    name, reads, writes = "scale", ("audio",), ("audio",)

    def process(self, audio):
        return {"audio": Audio(audio.samples * 7.77, audio.sample_rate)}


class Look(Step):
    name, reads, writes = "look", ("audio",), (Array("seen", time_axis=None),)

    def process(self, audio):
        seen = audio.samples.copy()
        audio.samples[:] = 0
        return {"seen": seen}


class LookAgain(Look):
    name, writes = "look_again", (Array("again", time_axis=None),)

    def process(self, audio):
        return {"again": audio.samples}
"""


@pytest.mark.parametrize(("room", "decoded"), [(1 << 20, 0), (0, 3 * 8)])
def test_held_audio_is_what_the_cache_has_and_is_bounded(project, monkeypatch, room, decoded):
    monkeypatch.setattr(held_audio, "_MAX_BYTES", room)
    decode = Mock(wraps=held_audio.decode_flac)
    monkeypatch.setattr(held_audio, "decode_flac", decode)
    project.plugin(SCALES, steps="Scale, Look, LookAgain")
    project.recipe["steps"] = ["resample", "scale", "look", "look_again"]
    project.build()
    assert decode.call_count == decoded
    for sample in project.samples().values():
        assert sample["seen"].tobytes() == sample["again"].tobytes() == sample["audio"].tobytes()
