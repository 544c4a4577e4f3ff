"""The user's code counts in a step's key, and speechbuild's counts by its declared versions."""

import json
import os
import shutil
import sys

import pytest

from speechbuild import BuildError, versions
from speechbuild.job import user_code
from speechbuild_audio.trim import Trim
from tests.support import ROOT, computed, run

TAG = """
import importlib, sys
class Tag(Step):
    name = "tag"
    writes = ("tag",)
    def process(self):
        {body}
"""


@pytest.fixture
def library(project, tmp_path, monkeypatch, inline):
    """A folder of the user's modules, which `tag_and_work` forgets as a new process would."""
    folder = tmp_path / "library"
    (folder / "helpers").mkdir(parents=True)
    (folder / "helpers/__init__.py").write_text(
        "from pathlib import Path\n"
        "def tag():\n"
        "    from deeper import WORD\n"
        "    return WORD + Path(__file__).with_name('word.txt').read_text()\n"
    )
    (folder / "helpers/word.txt").write_text("a")
    (folder / "deeper.py").write_text("WORD = 'x'")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.recipe["steps"].append("tag")
    yield folder
    forget()


def forget():
    for name in ("helpers", "deeper", "beside"):
        sys.modules.pop(name, None)


def tag_and_work(project):
    forget()
    work = computed(project.build())
    return project.open()[0]["tag"], work["tag"], work["resample"]


@pytest.mark.parametrize(
    "body",
    [
        "import helpers; return {'tag': helpers.tag()}",
        "return {'tag': importlib.import_module('helpers').tag()}",
    ],
)
def test_imported_modules_and_their_data_files_count_and_other_modules_do_not(
    project, library, body
):
    project.plugin(TAG.format(body=body), steps="Tag")
    assert tag_and_work(project) == ("xa", 8, 8)
    (library / "deeper.py").write_text("WORD = 'y'")
    forget()
    assert project.plan()["reasons"] == ["tag: its code changed"]
    assert tag_and_work(project) == ("ya", 8, 0)
    (library / "helpers/word.txt").write_text("b")
    assert tag_and_work(project) == ("yb", 8, 0)
    (library / "unrelated.py").write_text("")
    assert tag_and_work(project) == ("yb", 0, 0)


def test_code_that_this_process_loaded_before_an_edit_is_not_cached_under_the_new_key(
    project, library
):
    project.plugin(TAG.format(body="import deeper; return {'tag': deeper.WORD}"), steps="Tag")
    project.build()
    (library / "deeper.py").write_text("WORD = 'y'")
    with pytest.raises(BuildError, match="since this Python process loaded it"):
        project.build()
    assert tag_and_work(project)[0] == "y"


def test_a_module_beside_the_plugin_counts(project, library):
    body = "sys.path.append(os.path.dirname(__file__)); import beside; return {'tag': beside.WORD}"
    project.plugin(TAG.format(body=body), steps="Tag")
    for word in "ab":
        (project.folder / "beside.py").write_text(f"WORD = {word!r}")
        assert tag_and_work(project)[0] == word
        sys.path.remove(str(project.folder))


@pytest.mark.parametrize("is_site_folder", [True, False])
def test_an_installed_library_counts_only_if_it_came_from_the_users_source(
    project, library, monkeypatch, is_site_folder
):
    if is_site_folder:
        folders = user_code._site_folders() | {library}
        monkeypatch.setattr(user_code, "_site_folders", lambda: folders)
    project.plugin(TAG.format(body="import deeper; return {'tag': deeper.WORD}"), steps="Tag")
    record = library / "deeper-1.dist-info"
    record.mkdir()

    def install(word):
        (library / "deeper.py").write_text(f"WORD = {word!r}")
        (record / "RECORD").write_text(f"deeper.py,sha256={word},1\n")
        return tag_and_work(project)[:2]

    assert [install("a"), install("b")] == [("a", 8), ("a", 0)]
    (record / "direct_url.json").write_text('{"url": "file:///src", "dir_info": {}}')
    assert [install("c"), install("d")] == [("c", 8), ("d", 8)]


def test_each_declared_version_redoes_what_it_stands_for(project, inline, monkeypatch):
    project.plugin(
        "from speechbuild_audio.trim import Trim\nclass Mine(Trim):\n    name, version = 'mine', 7",
        steps="Mine",
    )
    project.recipe["steps"].append("mine")
    project.build()
    for holder, name, steps, reason in (
        (Trim, "version", {"trim", "mine"}, "trim: version 1 → 99"),
        (versions, "AUDIO", {"resample", "trim", "mine"}, "speechbuild's audio version 1 → 99"),
        (versions, "STEPS", {"resample", "trim", "text", "mine"}, "steps version 1 → 99"),
        (versions, "SHARDS", set(), "shards version 1 → 99"),
        (versions, "DATASET", set(), "dataset version 1 → 99"),
    ):
        before = getattr(holder, name)
        monkeypatch.setattr(holder, name, 99)
        assert reason.replace("1 →", f"{before} →") in str(project.plan()["reasons"])
        assert {step for step, count in computed(project.build()).items() if count} == steps


def test_comments_in_the_core_and_the_built_ins_leave_a_dataset_up_to_date(
    project, inline, tmp_path
):
    project.build()
    copy = tmp_path / "upgraded"
    for package in ("speechbuild", "plugins/speechbuild_audio"):
        shutil.copytree(ROOT / package, copy / os.path.basename(package))
    for file in (
        "speechbuild/cli/build.py",
        "speechbuild/audio.py",
        "speechbuild_audio/pitch_shift.py",
    ):
        with open(copy / file, "a") as source:
            source.write("# A comment.\n")
    program = "import speechbuild.__main__ as m, sys; print(m.__file__, file=sys.stderr); m.main()"
    result = run("python", "-c", program, "plan", project.path, "--json", cwd=copy)
    assert result.stderr.startswith(str(copy))
    assert json.loads(result.stdout)["up_to_date"]
