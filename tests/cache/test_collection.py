import os
import shutil
import time

import pytest

from speechbuild import BuildError
from speechbuild.cache import namespace
from tests.support import answer, command, computed, noise, size_of, snapshot

NOTHING = {"resample": 0, "trim": 0, "text": 0}
OLD = {"resample.sample_rate": 8000}


@pytest.fixture
def built(project, inline):
    """One earlier build, and the current one."""
    project.build(overrides=OLD)
    project.build()
    return project


def gc(project, *arguments):
    return answer("cache", "gc", project.path, *arguments)


def redone(project, **overrides):
    """What a build must compute once its shards are gone."""
    shutil.rmtree(project.output / "shards")
    return computed(project.build(overrides=overrides))


def age(project, days):
    for file in project.cache.rglob("*"):
        os.utime(file, (file.stat().st_mtime - days * 86400,) * 2)


def test_info_gives_sizes_by_step_that_add_up_to_the_folder(built, monkeypatch):
    monkeypatch.chdir(built.folder)
    before = snapshot(built.cache)
    info = answer("cache", "info")
    assert snapshot(built.cache) == before
    assert info["bytes"] == size_of(built.cache)
    trim = info["steps"]["trim"]
    assert (trim["results"], info["steps"]["resample"]["variants"]) == (16, 2)
    assert trim["bytes"] == size_of(next(built.cache.glob("packs/trim-*")))
    assert [each["output"] for each in info["datasets"]] == [str(built.output)]
    assert "1 earlier build" in command("cache", "info", "--cache", built.cache).stdout


def test_recent_builds_are_kept_and_old_ones_freed_but_never_a_datasets_last(built):
    gc(built)
    assert redone(built, **OLD) == redone(built) == NOTHING
    age(built, 8)
    before = snapshot(built.cache)
    expected = gc(built, "--dry-run")
    assert snapshot(built.cache) == before
    report = gc(built)
    assert size_of(built.cache) == report["bytes"] - report["freed"]
    assert report["freed"] == pytest.approx(expected["freed"], rel=0.02)
    assert len(list(built.cache.glob("packs/resample-*"))) == 1
    assert redone(built) == NOTHING
    built.assert_equals_a_clean_build()
    assert redone(built, **OLD) == NOTHING | {"resample": 8, "trim": 8}


def test_a_build_with_nothing_to_do_counts_as_use_and_a_removed_dataset_only_by_age(built):
    age(built, 8)
    built.build()
    shutil.rmtree(built.output)
    assert gc(built)["earlier_builds"] == 1
    gc(built, "--keep-days=0")
    assert size_of(built.cache) == 0


def test_packs_are_merged_and_lose_the_results_of_removed_rows(built):
    del built.rows[4:]
    built.build()
    gc(built, "--keep-days=0")
    (pack,) = built.cache.glob("packs/trim-*/*.pack")
    assert pack.read_bytes().count(b"fLaC") == 4
    assert gc(built, "--keep-days=0")["freed"] == 0
    assert pack.exists()
    assert redone(built) == NOTHING


def test_a_large_pack_is_not_copied_for_a_little_waste_unless_a_limit_demands_it(
    built, monkeypatch
):
    built.add("tiny", noise(70, 0.1))
    built.build()
    gc(built, "--keep-days=0")
    monkeypatch.setattr(namespace, "_SMALL_PACK", 0)
    (pack,) = built.cache.glob("packs/trim-*/*.pack")
    built.rows.pop()
    built.build()
    gc(built, "--keep-days=0")
    assert pack.exists()
    assert not gc(built, f"--max-size={size_of(built.cache) - 1000}")["evicted"]
    assert not pack.exists()
    assert redone(built) == NOTHING


def test_a_size_limit_is_met_by_giving_up_earlier_builds_first(built):
    whole = size_of(built.cache)
    assert not gc(built, f"--max-size={whole * 4 // 5}")["evicted"]
    assert size_of(built.cache) <= whole * 4 // 5
    assert redone(built) == NOTHING
    for limit in (whole // 2, whole // 10, 5000, 0):
        report = gc(built, f"--max-size={limit}")
        assert size_of(built.cache) <= limit
        assert report["evicted"] == ["corpus"] or not report["freed"]
    assert redone(built) == dict.fromkeys(NOTHING, 8)


def test_the_work_of_a_build_that_failed_is_kept_for_the_next_try(built):
    built.recipe["steps"] = ["resample", {"filter": {"min_duration": 60}}]
    with pytest.raises(BuildError):
        built.build()
    gc(built, "--keep-days=0")
    built.recipe["steps"].pop()
    assert computed(built.build()) == {"resample": 0}


def test_a_lost_list_of_keys_frees_no_result_that_it_might_have_named(built):
    for file in built.cache.glob("packs/*/*.keys"):
        file.write_bytes(b"?")
    gc(built, "--keep-days=0")
    assert redone(built) == NOTHING


def test_only_speechbuilds_own_files_are_removed_and_those_of_dead_builds_are(built):
    trim = next(built.cache.glob("packs/trim-*"))
    folders = [
        built.cache,
        built.cache / "packs",
        built.cache / "builds",
        built.cache / "files",
        trim,
    ]
    mine = [folder / name for folder in folders for name in ("notes.txt", "mine.pack")]
    debris = [folder / f".{'0' * 32}.tmp" for folder in folders[2:]]
    for file in mine + debris:
        file.write_text("x")
        os.utime(file, (time.time() - 2 * 86400,) * 2)
    gc(built, "--max-size=0")
    assert all(file.exists() for file in mine)
    assert not any(file.exists() for file in debris)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audio"], "there is no cache at audio"),
        (["--max-size=lots"], "a size such as 50GB"),
        (["--keep-days=-1"], "0 or more"),
    ],
)
def test_a_wrong_call_is_refused(built, monkeypatch, arguments, message):
    monkeypatch.chdir(built.folder)
    result = command("cache", "gc", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_newer_cache_is_left_alone(built):
    (built.cache / "format-version-2").touch()
    result = command("cache", "gc", built.cache, "--max-size=0")
    assert (result.exit_code, "format version 2" in result.stderr) == (1, True)


@pytest.mark.parametrize("harm", [lambda file: file.write_bytes(b"?"), lambda file: file.unlink()])
@pytest.mark.parametrize("pattern", ["*[0-9a-f]", "*latest"])
def test_a_lost_record_of_a_dataset_does_not_free_its_results(built, harm, pattern):
    age(built, 8)
    for file in list(built.cache.glob(f"builds/{pattern}")):
        harm(file)
    gc(built)
    assert redone(built) == NOTHING


def test_a_cache_that_moved_still_knows_its_datasets_and_lists_each_once(built, tmp_path):
    built.cache.symlink_to(built.cache.rename(tmp_path / "bigger"))
    age(built, 8)
    assert gc(built)["freed"]
    assert redone(built) == NOTHING
    assert len(answer("cache", "info", built.path)["datasets"]) == 1


def test_a_size_limit_takes_a_failed_try_before_the_dataset(built):
    needed = gc(built, "--keep-days=0", "--dry-run")
    steps = [{"resample": {"sample_rate": 16000}}, "trim", {"filter": {"min_duration": 60}}]
    with pytest.raises(BuildError):
        built.build(overrides={"steps": steps})
    limit = needed["bytes"] - needed["freed"] + 10_000
    assert not gc(built, f"--max-size={limit}")["evicted"]
    assert redone(built) == NOTHING


def test_small_packs_of_slow_work_are_not_merged(project, inline, monkeypatch):
    project.build()
    before = sorted(project.cache.glob("packs/*/*.pack"))
    monkeypatch.setattr(namespace, "SECONDS_PER_PACK", 1e-6)
    gc(project)
    assert sorted(project.cache.glob("packs/*/*.pack")) == before


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_an_output_whose_disk_is_away_keeps_its_results(
    project, inline, tmp_path, leaves_a_mount_point
):
    disk = tmp_path / "disk"
    project.output = disk / "corpus"
    project.recipe["output"] = str(project.output)
    project.build()
    age(project, 30)
    disk.rename(tmp_path / "away")
    if leaves_a_mount_point:
        disk.mkdir()
    assert gc(project, "--keep-days=0")["away"] == [str(project.output)]
    forgetting = gc(project, "--forget-away", "--dry-run")
    assert forgetting["freed"] == forgetting["bytes"]
    (tmp_path / "away").replace(disk)
    assert redone(project) == NOTHING
