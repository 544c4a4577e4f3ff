"""Samples that are kept, and reported."""

import json

import soundfile

from tests.support import answer, command, computed


def flagged(project):
    lines = map(json.loads, (project.output / "flagged.jsonl").read_text().splitlines())
    return [(line["origin"], line["id"], line["reason"]) for line in lines]


def test_repeats_are_reported_and_the_list_can_be_ignored(project, inline):
    samples, rate = soundfile.read(project.folder / "audio/clip1.wav", dtype="int16")
    soundfile.write(project.folder / "again.flac", samples, rate)
    project.rows.append(project.rows[2] | {"id": "twin"})
    held = [
        {"audio_filepath": "again.flac", "text": "a"},
        project.rows.pop(7) | {"id": "audio/clip3"},
    ]
    (project.folder / "held.jsonl").write_text("\n".join(map(json.dumps, held)))
    project.recipe["sources"].append({"manifest": {"path": "held.jsonl", "split": "valid"}})
    project.recipe["splits"] = {"leaks": "keep"}
    summary = project.build()
    assert flagged(project) == [
        ("manifest.jsonl:2", "audio/clip1", "same_audio_across_splits"),
        ("manifest.jsonl:4", "audio/clip3", "same_id_across_splits"),
        ("manifest.jsonl:8", "twin", "same_audio"),
    ]
    assert summary["kept"] == 10
    assert "another split" in summary["warnings"][0]
    assert "as 'again' at held.jsonl:1, in the split 'valid'" in summary["warnings"][0]
    assert project.build()["warnings"] == summary["warnings"]
    assert "same_audio" in command("inspect", project.output, "twin").stdout

    (project.output / "flagged.jsonl").rename(project.folder / "repeats.jsonl")
    assert command("verify", project.output).exit_code == 1
    project.recipe["steps"].append({"filter": {"ignore": "repeats.jsonl"}})
    summary = project.build()
    assert (summary["splits"], summary["flagged"]) == (
        {"train": 6, "valid": 2},
        {"same_id_across_splits": 1},
    )
    assert answer("verify", project.output)["problems"] == {}


def test_a_clip_shorter_or_longer_than_stated_is_kept_at_its_real_length_and_reported(
    project, inline
):
    project.add("padded", [0.0] * 16000 + [0.5] * 8000, duration=1.5)
    project.rows[0]["duration"], project.rows[1]["duration"] = 0.55, 0.2
    project.add("rounded down", [0.1] * 31000, duration=1)
    assert project.build()["flagged"] == {}
    project.rows[0]["duration"], project.rows[7]["duration"] = 5, 0.6
    summary = project.build()
    assert flagged(project) == [
        ("manifest.jsonl:1", "audio/clip0", "shorter_than_stated"),
        ("manifest.jsonl:8", "audio/clip7", "longer_than_stated"),
    ]
    assert "0.500 s decode, and the source states 5.000 s" in summary["warnings"][0]
    assert (any(computed(summary).values()), summary["shards"]["written"]) == (False, 0)
    assert project.samples()["audio/clip0"]["duration"] == 0.5
