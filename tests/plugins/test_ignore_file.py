import json
import unicodedata

import pytest

from speechbuild import RecipeError
from speechbuild_audio.ignore_file import read_ids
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
        ("copy.json", json.dumps({"other": {}, "rnnt": {"suspects": SUSPECTS}}).encode()),
    ],
)
def test_each_form_gives_the_same_ids(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_ids(tmp_path / name) == set(IDS)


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
    project.recipe["steps"].append({"filter": {"ignore": "skip.txt", "max_duration": 1.15}})
    (project.folder / "skip.txt").write_text("audio/clip1\naudio/clip2\n")
    assert project.build()["drops"] == {"ignored": 2, "too_long": 1}
    (project.folder / "skip.txt").write_text("audio/clip3\n")
    assert computed(project.build()) == {"resample": 0, "trim": 0, "text": 0, "filter": 8}
    reasons = {line["id"]: line["reason"] for line in project.dropped()}
    assert reasons == {"audio/clip3": "ignored", "audio/clip7": "too_long"}
