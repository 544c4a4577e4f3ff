from unittest.mock import Mock

import luigi

from speechbuild.cache import digest_cache
from speechbuild.sources import source_scan
from speechbuild.sources.hasher import Hasher
from speechbuild.tasks import Build
from tests.support import checksums, noise


def test_luigis_forking_workers_give_the_same_shards(project):
    result = project.luigi("--workers", "2")
    assert result.returncode == 0, result.stderr
    project.assert_equals_a_clean_build()


def test_a_failed_step_fails_the_luigi_command(project):
    project.plugin(
        """
        class Buggy(Step):
            name = "buggy"
            def process(self):
                raise KeyError("oops")
        """,
        steps="Buggy",
    )
    project.recipe["steps"].append("buggy")
    result = project.luigi()
    assert result.returncode == 1
    assert "the step buggy failed on 'audio/clip" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (project.output / "dataset.json").exists()
    project.luigi()
    assert len(list(project.output.glob(".speechbuild/runs/*"))) == 1


def test_a_wrong_recipe_fails_the_luigi_command(project):
    project.recipe["steps"].append("trimm")
    result = project.luigi()
    assert result.returncode == 2
    assert "recipe.yaml:10: unknown step 'trimm'" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_build_is_refused_while_luigi_works_on_its_output(project):
    project.plugin(
        """
        import subprocess, sys
        class Rival(Step):
            name = "rival"
            writes = ("said",)
            def process(self):
                command = [sys.executable, "-m", "speechbuild", "build", "recipe.yaml"]
                rival = subprocess.run([*command, "--set=steps=[resample]"], capture_output=True)
                return {"said": rival.stderr.decode()}
        """,
        steps="Rival",
    )
    project.recipe["steps"].append("rival")
    assert project.luigi().returncode == 0
    assert "another build is writing" in project.open()[0]["said"]


def test_code_that_was_edited_after_it_was_loaded_is_not_run_under_its_new_key(
    project, monkeypatch
):
    source = "class Tag(Step):\n    name = 'tag'\n    writes = ('tag',)\n"
    project.plugin(source + "    process = lambda self: {'tag': 'old'}", steps="Tag")
    del project.recipe["plugins"]
    installed = project.folder / "mine-1.dist-info"
    installed.mkdir()
    (installed / "entry_points.txt").write_text("[speechbuild]\nmine = mine\n")
    monkeypatch.syspath_prepend(project.folder)
    project.recipe["steps"].append("tag")
    options = {"local_scheduler": True, "log_level": "CRITICAL"}
    assert luigi.build([Build(recipe=project.save())], **options)
    file = project.folder / "mine.py"
    file.write_text(file.read_text().replace("'old'", "'newer'"))
    assert not luigi.build([Build(recipe=project.path)], **options)
    project.build()
    assert project.open()[0]["tag"] == "newer"


def test_the_luigi_command_repairs_a_damaged_cache(project, inline):
    project.build()
    before = checksums(project.output)
    for pack in project.cache.glob("packs/trim-*/*.pack"):
        pack.write_bytes(b"\xff" * 9 + pack.read_bytes()[9:])
    (project.output / "shards/train-000000.tar").unlink()
    result = project.luigi()
    assert result.returncode == 0, result.stderr
    assert checksums(project.output) == before


def test_a_users_task_can_require_a_build_and_sees_each_change(project):
    seen = []

    class Train(luigi.Task):
        round = luigi.IntParameter()

        def requires(self):
            return Build(recipe=project.path)

        def complete(self):
            return len(seen) > self.round

        def run(self):
            seen.append((self.input().path, len(project.open())))

    for number in range(2):
        project.add(f"new{number}", noise(100 + number))
        project.save()
        assert luigi.build([Train(number)], local_scheduler=True, log_level="ERROR")
    description = str(project.output / "dataset.json")
    assert seen == [(description, 9), (description, 10)]


def test_a_task_that_failed_while_listing_lists_every_row_the_next_time(project, monkeypatch):
    monkeypatch.setattr(digest_cache, "_SETTLING_NS", -(10**9))
    monkeypatch.setattr(source_scan, "_ROWS_PER_BATCH", 2)
    task, options = Build(recipe=project.save()), {"local_scheduler": True, "log_level": "CRITICAL"}
    with monkeypatch.context() as patch:
        patch.setattr(Hasher, "hash_recordings", Mock(side_effect=OSError(5, "Input/output error")))
        assert not luigi.build([task], **options)
    assert luigi.build([task], **options)
    assert len(project.open()) == 8
