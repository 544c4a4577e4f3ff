import json
import os
import pickle
import shutil
import unicodedata

import pytest

from speechbuild import RecipeError
from speechbuild_audio.ignore_file import read_entries
from tests.support import computed

IDS = ["a/één", "007"]
SUSPECTS = [{"id": each, "score": 1.0, "text": "x", "heard": "y"} for each in IDS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "a/één\n007".encode()),
        ("ids.txt", "a/één \r\n\r\n007\r\n".encode("utf-16")),
        ("ids", unicodedata.normalize("NFD", "a/één\r007\r").encode("utf-8-sig")),
        ("ids.json", json.dumps(IDS).encode()),
        ("suspects.txt", json.dumps(SUSPECTS).encode()),
        ("flagged.jsonl", "\n".join(map(json.dumps, SUSPECTS)).encode()),
        *(
            ("old.pkl", pickle.dumps(kind(IDS), protocol))
            for kind in (list, set)
            for protocol in (0, 2)
        ),
        *(("ignore", pickle.dumps(kind(IDS))) for kind in (list, set, tuple)),
        ("copy.json", json.dumps({"other": {}, "rnnt": {"suspects": SUSPECTS}}).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_form_gives_the_same_ids(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert {entry.name for entry in read_entries(tmp_path / name)} == set(IDS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"cannot read .*skip\.json: No such file"),
        (b'[\n"a",\n]', r"skip\.json:3: not valid JSON"),
        (b'[\n"\xe9"]', r"skip\.json:2: not UTF-8"),
        (b'["a", {"score": 1}]', r"skip\.json: entry 2 of the list has no id"),
        (b'{"rnnt": {"device": "cpu"}}', "when `probe` is true"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_before_any_work(project, content, message):
    if content:
        (project.folder / "skip.json").write_bytes(content)
    project.recipe["steps"].insert(0, {"filter": {"ignore": "skip.json"}})
    with pytest.raises(RecipeError, match=rf"recipe\.yaml:\d+: filter: .*{message}"):
        project.build()


def test_ignored_clips_are_accounted_for_and_an_edit_redoes_just_the_filter(project, inline):
    settings = {"ignore": "skip.txt", "max_duration": 1.15, "only": {"split": "train"}}
    project.recipe["steps"].append({"filter": settings})
    (project.folder / "skip.txt").write_text("audio/clip1\naudio/clip2\n")
    assert project.build()["drops"] == {"ignored": 2, "too_long": 1}
    (project.folder / "skip.txt").write_text("audio/clip3\n")
    assert project.plan()["reasons"] == ["filter: the content of its ignore (skip.txt) changed"]
    assert computed(project.build()) == {"resample": 0, "trim": 0, "text": 0, "filter": 8}
    reasons = {line["id"]: line["reason"] for line in project.dropped()}
    assert reasons == {"audio/clip3": "ignored", "audio/clip7": "too_long"}


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_would_run_code_is_refused_and_runs_none(tmp_path, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(["a", Payload()], protocol))
    with pytest.raises(ValueError, match=r"a\.pkl is not a pickled list of plain strings"):
        read_entries(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


def test_paths_match_whatever_the_ids_are_and_strays_are_reported(project, inline):
    project.rows = [row | {"id": f"u{number}"} for number, row in enumerate(project.rows)]
    project.rows[6]["id"] = "clip7"
    paths = [str(project.folder / "audio/clip0.wav"), "./audio/clip1.wav", "audio\\clip2.wav"]
    entries = [*paths, "clip3.wav", "clip4", "clip7", "lip5.wav", "/other/audio/clip5.wav"]
    (project.folder / "skip.pkl").write_bytes(pickle.dumps(entries))
    project.recipe["steps"].insert(0, {"filter": {"ignore": "skip.pkl"}})
    (warning,) = project.build()["warnings"]
    assert warning.endswith("match no row of a source: 'lip5.wav', '/other/audio/clip5.wav'")
    assert set(project.samples()) == {"u5", "u7"}
    # The same rows, and another file under one of them.
    project.rows[5]["audio_filepath"] = "audio/clip3.wav"
    project.build()
    assert set(project.samples()) == {"u7"}


def test_a_path_spares_the_same_id_in_another_source_and_must_be_unambiguous(project, inline):
    project.save()
    shutil.copytree(project.folder / "audio", project.folder / "other")
    project.recipe["sources"] = [{"folder": {"path": name}} for name in ("audio", "other")]
    project.recipe["steps"] = [{"filter": {"ignore": "skip.txt"}}, "resample"]
    (project.folder / "skip.txt").write_text("other/clip1.wav")
    project.build()
    assert [(line["source"], line["id"]) for line in project.dropped()] == [("folder-2", "clip1")]
    (project.folder / "skip.txt").write_text("clip1.wav")
    with pytest.raises(RecipeError, match=r"'clip1\.wav' could be .*audio/clip1\.wav or .*other/"):
        project.build()
