from unittest.mock import Mock

import numpy as np
import pytest

from speechbuild.steps import fields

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
    monkeypatch.setattr(fields, "encode_flac", encode := Mock(wraps=fields.encode_flac))
    project.recipe["steps"].append({"change": {"how": how}})
    project.build()
    assert encode.call_count == encoded
    for id, sample in project.samples().items():
        np.testing.assert_array_equal(sample["audio"], sign * before[id]["audio"])
        assert sample["sample_rate"] == rate
