"""The examples in the manual work as written."""

import re
import shutil

import pytest
import yaml

import speechbuild
from speechbuild.catalogue.reference import reference_page
from tests.support import ROOT, run

TUTORIAL = "docs/guides/plugin.md"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readmes_recipe_builds_and_its_program_reads_it(snac_folders, tmp_path, inline):
    folder = shutil.copytree(ROOT / "recipes/demo", tmp_path / "corpus")
    rows = (folder / "manifest.jsonl").read_text().splitlines()
    (folder / "train.jsonl").write_text(rows[1])
    (folder / "recipe.yaml").write_text(example("README.md", "yaml"))
    speechbuild.build(folder / "recipe.yaml", overrides={"snac.model": snac_folders["24khz"]})
    result = run("python", "-c", example("README.md", "python"), cwd=folder)
    assert re.fullmatch(r"1 Who moved the blue jug\? \(80, \d+\)\n", result.stdout), result.stderr
    assert run(
        "python", "-c", example("docs/reference/exports.md", "python"), cwd=folder
    ).stdout.startswith("Who moved the blue jug? ")
    program = example("docs/reference/loader.md", "python")
    assert run("python", "-c", program, cwd=folder).stdout.count("['audio/ljspeech-2'] torch") == 2


def test_the_example_of_the_loss_gives_a_gradient():
    names = {}
    exec(example("docs/reference/rnnt-loss.md", "python"), names)
    assert names["logits"].grad[1, :41, :2].all()


def test_the_example_plugin_builds_and_passes_mypy(project, inline):
    (project.folder / "my_steps.py").write_text(example("docs/reference/plugins.md", "python"))
    project.recipe["plugins"] = ["./my_steps.py"]
    project.recipe["steps"] += ["peak", {"loudest": {"per_second": 10}}]
    project.build()
    assert len(project.samples()["audio/clip0"]["loudest"]) == 5
    # Checking the libraries that it calls would take most of a minute.
    config = project.folder / "mypy.ini"
    config.write_text(
        "[mypy]\nstrict=True\nfollow_imports=silent\n[mypy-torch.*,transformers.*,luigi.*]\nfollow_imports=skip"
    )
    result = run("mypy", "--config-file", config, project.folder / "my_steps.py", cwd=ROOT)
    assert result.returncode == 0, result.stdout


def test_the_reference_is_what_the_settings_classes_say():
    assert (ROOT / "docs/reference/settings.md").read_text() == reference_page(), "run `make docs`"


def test_the_tutorials_plugin_passes_its_test_and_its_recipe_builds(project, inline):
    step, test = re.findall(r"```python\n(.*?)```", (ROOT / TUTORIAL).read_text(), re.DOTALL)[:2]
    assert step in (ROOT / "plugins/loudness/src/speechbuild_loudness/__init__.py").read_text()
    names = {}
    exec(test, names)
    names["test_clips_reach_the_target"]()
    project.recipe |= yaml.safe_load(example(TUTORIAL, "yaml"))
    project.build()
    assert project.open().index["loudness"].to_pylist() == pytest.approx([-23] * 8, abs=0.01)
