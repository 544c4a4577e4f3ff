"""Datasets that were written in each format version. Every later speechbuild must open them.

Never rebuild a fixture: add one. format-1 is the whole chain on 0.3 s cuts of the demo's clips,
with made-up texts and seeded SNAC weights.
"""

import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import soundfile

from speechbuild import open_dataset
from speechbuild.dataset.format import FORMAT_VERSION
from tests.support import answer, command

FIXTURES = Path(__file__).parent / "fixtures"
FIRST = FIXTURES / "format-1"
ARRAYS = ("log_mel", "energy", "pitch", "voiced_mask", "p_voiced", "snac", "fbank")


def test_the_current_format_has_a_fixture():
    assert (
        open_dataset(FIXTURES / f"format-{FORMAT_VERSION}").info["format_version"] == FORMAT_VERSION
    )


def test_format_1_opens_whole():
    members = {}
    for shard in FIRST.glob("shards/*"):
        with tarfile.open(shard) as tar:
            members |= {each.name: io.BytesIO(tar.extractfile(each).read()) for each in tar}
    data = open_dataset(FIRST)
    assert data.info["fingerprint"] == "0c9afc2303fecdc73606a035b52b6b25"
    symbols = data.info["statistics"]["vocabulary"]["symbols"]
    assert sorted((each["id"], each["split"], each["speaker"], each["text"]) for each in data) == [
        ("a", "train", "x", "one"),
        ("b.2", "train", "y", "¿dos?"),
        ("d", "valid", "", "三"),
    ]
    for sample in data:
        key = sample["key"]
        assert json.load(members[f"{key}.json"]).items() <= sample.items()
        assert "".join(symbols[each] for each in sample["text_tokens"]) == sample["text"]
        np.testing.assert_array_equal(sample["audio"], soundfile.read(members[f"{key}.flac"])[0])
        for field in ARRAYS:
            np.testing.assert_array_equal(sample[field], np.load(members[f"{key}.{field}.npy"]))
    assert open_dataset(FIRST, "valid")[0]["tags"] == ["p", "q"]
    assert answer("verify", FIRST)["samples"] == 3
    assert "empty_text" in command("inspect", FIRST, "c").stdout


def test_format_1_can_be_built_over(project, inline):
    shutil.copytree(FIRST, project.output)
    project.build()
    project.assert_equals_a_clean_build()
