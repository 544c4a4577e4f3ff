"""Datasets that were written in each format version. Every later speechbuild must open them.

Never rebuild a fixture: add one. released_corpus.py has what they were built from.
"""

import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from speechbuild import BuildError, open_dataset
from speechbuild.dataset.format import FORMAT_VERSION
from tests.dataset.released_corpus import released_project
from tests.support import answer, command, noise

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = FIXTURES / "release-0.1"
ARRAYS = ("log_mel", "energy", "pitch", "voiced_mask", "p_voiced", "snac", "fbank")


def test_the_current_format_has_a_fixture():
    assert (
        open_dataset(FIXTURES / f"format-{FORMAT_VERSION}").info["format_version"] == FORMAT_VERSION
    )


@pytest.mark.parametrize(
    ("version", "fingerprint"),
    [(1, "f643cbb867a36bb342d698effb2d93a6"), (2, "b90b260b90c7c0cd6f669a6824064ac7")],
)
def test_each_format_opens_whole(version, fingerprint):
    folder, members = FIXTURES / f"format-{version}", {}
    for shard in folder.glob("shards/*"):
        with tarfile.open(shard) as tar:
            members |= {each.name: io.BytesIO(tar.extractfile(each).read()) for each in tar}
    data = open_dataset(folder)
    assert data.info["fingerprint"] == fingerprint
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
    assert open_dataset(folder, "valid")[0]["tags"] == ["p", "q"]
    assert answer("verify", folder)["samples"] == 3
    assert "empty_text" in command("inspect", folder, "c").stdout


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_can_be_built_over(project, inline, version):
    shutil.copytree(FIXTURES / f"format-{version}", project.output)
    project.build()
    project.assert_equals_a_clean_build()


@pytest.fixture
def released(tmp_path, inline):
    project = released_project(tmp_path / "project")
    shutil.copytree(RELEASED, project.output)
    return project


def places_and_numbers(folder):
    return {
        sample["id"]: (sample["split"], sample["speaker_id"], sample["text_tokens"].tolist())
        for sample in open_dataset(folder)
    }


def test_a_dataset_of_release_0_1_opens_whole_and_keeps_its_splits_and_numbers(released):
    before = places_and_numbers(RELEASED)
    assert answer("verify", RELEASED)["samples"] == len(before)
    with pytest.raises(BuildError, match=r"(?s)has lost 18 of its 21 .*CHANGELOG.md.*`audio_root`"):
        released.build()
    released.recipe["sources"][0]["manifest"]["audio_root"] = "."
    released.rows[1]["text"] = "the tune!"
    (released.folder / "audio").mkdir()
    released.add("new", noise(40, 0.02), text="a", speaker="al")
    summary = released.build()
    after, leaked = places_and_numbers(released.output), {line["id"] for line in released.dropped()}
    assert summary["drops"] == {"held_out_copy": len(leaked)}
    edited = {name for name in before if name.partition("-")[0] == "data/audio/clip1"}
    for name in before.keys() - leaked - edited:
        assert after[name] == before[name]
    added = len(after.keys() - before.keys())
    assert summary["changes"] == {
        "added": added,
        "removed": len(leaked),
        "changed": len(edited),
        "moved": 0,
    }


def test_held_out_clips_of_release_0_1_are_known_by_their_audio(released):
    released.recipe["sources"][0]["manifest"] |= {"audio_root": ".", "name": "renamed"}
    with pytest.raises(BuildError, match=r"held-out clips .* would be in train"):
        released.build()
