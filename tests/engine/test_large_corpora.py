"""What keeps a rebuild cheap at any size, tried on a few clips with the limits made tiny."""

import os
import shutil
import time
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from speechbuild import BuildError
from speechbuild.cache import packs
from speechbuild.execution import graph
from speechbuild.shards import index
from speechbuild.sources import hashing
from tests.support import Project, answer, computed, noise

pytestmark = pytest.mark.usefixtures("inline", "as_if_large")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", clips=0)
    for number in range(24):
        project.add(f"clip{number}", noise(number % 22, 0.1), duration=0.1 + (number == 5))
    project.rows += [project.rows[3] | {"text": "again"}, {"audio_filepath": "gone.wav"}]
    project.recipe |= {"splits": {"test": 0.3}, "shards": {"count": 4}}
    time.sleep(0.03)
    return project


def calls_in_a_build(project):
    """Return a build's summary, and how often it made a batch, a table and a shard's index."""
    watched = [(hashing, "encode_batch"), (graph, "tabulate"), (index, "placed_rows")]
    with ExitStack() as stack:
        spies = [stack.enter_context(patch.object(*each, wraps=getattr(*each))) for each in watched]
        return project.build(), [spy.call_count for spy in spies]


def test_an_edit_redoes_one_batch_one_partition_and_one_shard(project):
    project.recipe["splits"]["leaks"] = "keep"
    summary, calls = calls_in_a_build(project)
    assert summary["drops"] == {"duplicate_id": 1, "missing_audio": 1}
    assert calls == [9, 4, 5]
    project.rows[10]["text"] = "this is new"
    assert calls_in_a_build(project)[1] == [1, 1, 1]
    project.assert_equals_a_clean_build()


def test_a_new_line_moves_the_origins_of_later_drops_and_redoes_no_other_partition(project):
    project.recipe["splits"]["leaks"] = "keep"
    project.build()
    project.add("new", noise(30, 0.1))
    project.rows.insert(0, project.rows.pop())
    assert calls_in_a_build(project)[1][1:] == [1, 1]
    assert project.dropped()[-1]["origin"] == "manifest.jsonl:27"
    project.assert_equals_a_clean_build()


def test_a_cached_batch_follows_its_audio_and_the_splits(project):
    project.build()
    project.add("clip7", noise(40, 0.1))
    del project.rows[-1]
    assert computed(project.build())["resample"] == 1
    project.recipe["splits"] = {"test": 0.6}
    project.build()
    project.assert_equals_a_clean_build()


def test_gc_keeps_all_that_makes_the_next_edit_cheap(project):
    project.recipe["splits"]["leaks"] = "keep"
    project.build()
    for file in project.cache.glob("files/*"):
        os.utime(file, (0, 0))
    answer("cache", "gc", project.cache, "--keep-days=0")
    project.rows[10]["text"] = "this is new"
    with patch.object(hashing.Hasher, "_hash_recording", side_effect=AssertionError):
        batches, _, shards = calls_in_a_build(project)[1]
    assert (batches, shards) == (1, 1)


def test_a_task_opens_only_the_packs_that_have_its_results(project):
    with patch.object(packs, "_find_in", wraps=packs._find_in) as find:
        project.build()
        assert find.call_count == 0
        project.rows[10]["text"] = "this is new"
        project.build()
    assert len(list(project.cache.glob("packs/resample-*/*.pack"))) == 4
    assert sum("resample" in call.args[0].parent.name for call in find.call_args_list) == 1


@pytest.mark.parametrize(
    "pattern", ["files/*", "packs/*/*.table", "packs/*/*.index", "packs/*/*.catalogue"]
)
@pytest.mark.parametrize("place", [0.1, 0.95])
def test_damage_to_any_of_these_records_only_costs_work(project, pattern, place):
    project.build()
    project.rows[10]["text"] = "this is new"
    project.build()
    damaged = list(project.cache.glob(pattern))
    assert damaged
    for file in damaged:
        content = bytearray(file.read_bytes())
        content[int(place * len(content))] ^= 1
        file.write_bytes(content)
    shutil.rmtree(project.output / "shards")
    project.rows[11]["text"] = "so is this"
    assert computed(project.build()) == {"resample": 0, "trim": 0, "text": 1}
    project.assert_equals_a_clean_build()


def test_records_that_a_power_cut_left_empty_are_made_again_at_once(project):
    project.build()
    for kind in ("table", "index"):
        for file in project.cache.glob(f"packs/*/*.{kind}"):
            file.write_bytes(b"")
    project.rows[10]["text"] = "this is new"
    assert not any("damaged" in warning for warning in project.build()["warnings"])
    project.assert_equals_a_clean_build()


def test_a_corpus_with_splits_and_no_audio_says_that_all_was_dropped(project):
    shutil.rmtree(project.folder / "audio")
    project.recipe["max_faulty"] = 1
    with pytest.raises(BuildError, match="every utterance was dropped"):
        project.build()
