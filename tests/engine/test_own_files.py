"""A recipe does not read what it writes."""

import shutil
import subprocess
import sys

import pytest

from speechbuild import RecipeError
from tests.support import checksums, command, computed, run

pytestmark = pytest.mark.usefixtures("inline")


@pytest.mark.parametrize(
    "source",
    [
        {"webdataset": {"path": "build/corpus"}},
        {"webdataset": {"path": "build/corpus/shards"}},
        {"webdataset": {"path": "build/corpus/shards/*.tar"}},
        {"webdataset": {"path": "link/train-{000000..000000}.tar"}},
        {"manifest": {"path": "build/corpus/dropped.jsonl"}},
    ],
)
def test_a_source_that_reads_the_output_is_refused(project, source):
    project.build()
    before = checksums(project.output)
    (project.folder / "link").symlink_to("build/corpus/shards")
    project.recipe["sources"] = [source]
    with pytest.raises(RecipeError, match=r"recipe\.yaml:3: .*would overwrite"):
        project.build()
    assert checksums(project.output) == before


def test_an_output_among_a_sources_folders_is_refused_and_one_of_its_own_is_not(project):
    project.recipe["sources"] = [{"folder": {"path": "."}}]
    project.recipe["steps"] = ["resample"]
    with pytest.raises(RecipeError, match="is one of this source's folders"):
        project.build(output=project.folder / "audio")
    assert not (project.folder / "audio/.speechbuild").exists()
    for _ in range(2):
        assert project.build(output=project.folder / "audio/out")["kept"] == 8
    # What a dataset's folder holds beside the dataset is not hidden from another recipe.
    shutil.copy(project.folder / "audio/clip0.wav", project.folder / "audio/out/late.wav")
    assert project.build()["kept"] == 9


@pytest.mark.parametrize("output", ["build/corpus", "."])
def test_a_pattern_passes_over_the_output_its_trial_its_exports_and_the_cache(project, output):
    project.rows.append({"audio_filepath": "gone.wav"})
    project.recipe["sources"] = [{"manifest": {"path": "**/*.json*"}}]
    project.recipe["output"] = output
    first = project.build()
    project.build(limit=2)
    export = ["--to=nemo", "--output", project.folder / "exported"]
    assert command("export", first["output"], *export).exit_code == 0
    (project.cache / "files/stray.json").write_text("{")
    second = project.build()
    assert (second["kept"], second["dropped"], any(computed(second).values())) == (8, 1, False)


def test_a_pattern_still_finds_another_recipes_dataset(project):
    project.build()
    project.recipe |= {
        "name": "again",
        "sources": [{"webdataset": {"path": "build/*/shards/*.tar"}}],
    }
    assert [project.build()["kept"], project.build()["dropped"]] == [8, 0]


def test_a_build_with_nothing_to_do_needs_no_writable_output(project):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a folder cannot be mounted here")
    project.recipe["report"] = True
    project.build()
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2>&- && exec "$@"'
    build = [sys.executable, "-m", "speechbuild", "build", project.path]
    result = run(shutil.which("unshare"), "-rm", "sh", "-c", script, project.folder, *build)
    assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
