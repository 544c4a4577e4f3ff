"""Looking at single samples, from Python and from the command line."""

import base64
import io
import re

import numpy as np
import pytest
import soundfile

import speechbuild
from speechbuild import RecipeError
from tests.support import command, content_of

pytestmark = pytest.mark.usefixtures("inline")


def test_samples_are_found_by_id_key_and_slice(project):
    project.write_manifest("more.jsonl", project.rows[:1])
    project.recipe["sources"].append({"manifest": {"path": "more.jsonl"}})
    project.build()
    data = project.open()
    sample = data["audio/clip3"]
    assert sample["text"] == "this is clip3"
    assert data[sample["key"]]["id"] == "audio/clip3"
    assert [each["id"] for each in data[-3::2]] == data.index["id"].to_pylist()[-3::2]
    assert ("audio/clip3" in data, "clip3" in data) == (True, False)
    with pytest.raises(KeyError, match="ids look like 'audio/clip"):
        data["clip3"]
    with pytest.raises(KeyError, match="several sources"):
        data["audio/clip0"]
    assert repr(data) == (
        "<Dataset 'corpus': 9 samples, 0.002 hours; splits: train; arrays: audio, text_tokens>"
    )


def test_a_notebook_and_inspect_give_the_audio_that_ships(project):
    project.rows[0]["text"] = "<script>alert(1)</script>"
    project.build()
    sample = project.open()["audio/clip0"]
    page = sample._repr_html_()
    assert "<script" not in page
    played = base64.b64decode(re.search(r'base64,([^"]+)', page)[1])
    saved = project.folder / "clip.wav"
    assert command("inspect", project.output, "audio/clip0", "--save", saved).exit_code == 0
    assert saved.read_bytes().startswith(b"RIFF")
    for file in (io.BytesIO(played), saved):
        samples, rate = soundfile.read(file, dtype="float32")
        assert (rate, np.array_equal(samples, sample["audio"])) == (16000, True)
    assert command("inspect", project.output, "--save", saved).exit_code == 2


def test_a_recipe_as_a_dict_builds_what_its_file_does(project, monkeypatch):
    columns = {"empty": "", "word": "null", "digits": "1e3", "number": 1e-07, "face": "\U0001f600"}
    project.recipe["sources"][0]["manifest"]["set"] = columns
    project.recipe["steps"] = project.recipe["steps"][:1]
    monkeypatch.chdir(project.folder)
    project.save()
    speechbuild.build(project.recipe | {"output": project.folder / "other"}, progress=False)
    assert speechbuild.open_dataset("other")[0].items() >= columns.items()
    del columns["digits"]
    speechbuild.build(project.recipe | {"output": "other"}, progress=False)
    project.build()
    assert content_of(project.folder / "other") == content_of(project.output)

    project.recipe["steps"].append({"filter": {"where": {"duration": {"gt": 1}}}})
    with pytest.raises(RecipeError, match=r"^the recipe: .*'gt'. Choose from: is, not, min, max"):
        speechbuild.build(project.recipe)
