import json
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest

from speechbuild import BuildError, DatasetError, RecipeError
from speechbuild.execution import graph
from speechbuild.locks import lock_output


def test_a_build_removes_its_own_stale_shards_and_nothing_else(project, inline):
    project.recipe["shards"] = {"count": 4}
    project.build()
    mine = [project.output / "shards/train-000009.tar", project.folder / "precious"]
    for file in mine:
        file.write_text("mine")
    (project.output / "dataset.json").write_text(
        json.dumps({"format_version": 1, "shards": [{"name": "../../../precious"}]})
    )
    project.recipe["shards"] = {"count": 1}
    project.build()
    names = sorted(path.name for path in project.output.glob("shards/*"))
    assert names == ["train-000000.tar", "train-000009.tar"]
    assert [file.read_text() for file in mine] == ["mine", "mine"]


def test_a_folder_with_someone_elses_files_in_the_way_is_refused(project):
    project.output.mkdir(parents=True)
    (project.output / "dataset.json").write_text('{"theirs": true}')
    with pytest.raises(RecipeError, match="which speechbuild has no record of writing"):
        project.build()
    assert (project.output / "dataset.json").read_text() == '{"theirs": true}'


def test_a_second_build_of_one_output_is_refused(project):
    with lock_output(project.output):
        result = project.cli()
    assert result.returncode == 1
    assert "another build is writing to" in result.stderr


def test_a_death_among_the_renames_is_refused_by_readers_and_healed_by_a_build(
    project, inline, monkeypatch
):
    project.recipe["shards"] = {"count": 4}
    project.build()
    project.recipe["shards"] = {"count": 2}
    rename = Path.replace

    def fail_last(source, target):
        if target == project.output / "dataset.json":
            raise OSError(5, "Input/output error")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_last)
        with pytest.raises(BuildError, match="Input/output error"):
            project.build()
    with pytest.raises(DatasetError, match="half published"):
        project.open()
    project.build()
    assert len(project.open()) == 8
    project.assert_equals_a_clean_build()


def test_a_file_that_the_user_put_where_a_new_shard_goes_is_not_overwritten(project, inline):
    project.build()
    mine = project.output / "shards/train-000001.tar"
    mine.write_text("mine")
    with pytest.raises(BuildError, match=r"train-000001\.tar is in the way"):
        project.build(overrides={"shards.count": 2})
    assert (mine.read_text(), len(project.open())) == ("mine", 8)


def test_shards_that_a_failed_build_wrote_are_not_written_again(project, inline, monkeypatch):
    project.recipe["shards"] = {"count": 2}
    with monkeypatch.context() as patch:
        patch.setattr(graph, "write_index", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            project.build()
    sound, damaged = project.output.glob(".speechbuild/staged/*")
    inode = sound.stat().st_ino
    damaged.write_bytes(b"x" + damaged.read_bytes()[1:])
    project.build()
    assert inode in [shard.stat().st_ino for shard in project.open().shards]
    assert not (project.output / ".speechbuild/staged").exists()
    project.assert_equals_a_clean_build()


def test_ctrl_c_among_the_renames_does_not_leave_the_dataset_half_published(
    project, inline, monkeypatch
):
    rename = Path.replace

    def interrupted(source, target):
        if target.parent == project.output:
            signal.raise_signal(signal.SIGINT)
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    previous = signal.signal(signal.SIGINT, Mock(side_effect=AssertionError))
    try:
        project.build()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(project.open()) == 8


def test_a_folder_that_refuses_the_first_rename_keeps_its_dataset_readable(
    project, inline, monkeypatch
):
    project.build()
    rename = Path.replace

    def refuse(source, target):
        if target.parent == project.output / "shards":
            raise PermissionError(13, "Permission denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(BuildError, match="Permission denied"):
        project.build(overrides={"shards.count": 2})
    assert len(list(project.open())) == 8


def test_a_path_that_json_cannot_hold_is_refused(project):
    with pytest.raises(RecipeError, match="not valid UTF-8"):
        project.build(output=project.folder / "\udcff")
