from collections import Counter

import pytest

from speechbuild.recipe.schema import Splits
from speechbuild.sources.rows import Span
from speechbuild.sources.splits import split_of
from tests.support import noise

pytestmark = pytest.mark.usefixtures("inline")


def test_max_size_picks_the_smallest_power_of_two_that_fits_to_the_byte(project):
    for number in range(8, 40):
        project.add(f"clip{number}", noise(number))

    def sizes(**shards):
        project.recipe["shards"] = shards
        project.build()
        return [path.stat().st_size for path in sorted(project.output.glob("shards/*"))]

    four = sizes(count=4)
    assert sizes(max_size=max(four)) == four
    assert sizes(max_size=max(four) - 1) == sizes(count=8)
    assert len(sizes(max_size=1)) == 40


def span_of(digest):
    return Span(digest, 0, None, None)


def test_splits_have_their_shares_and_keep_groups_together():
    splits = Splits(shares={"valid": 0.1, "test": 0.2})
    counts = Counter(split_of(splits, str(key), "ann", span_of("file")) for key in range(20_000))
    assert {name: round(count / 20_000, 1) for name, count in counts.items()} == {
        "train": 0.7,
        "valid": 0.1,
        "test": 0.2,
    }
    groups = {
        "speaker": lambda name: (name, span_of("")),
        "recording": lambda name: ("", span_of(name)),
    }
    for by, group in groups.items():
        grouped = Splits(shares={"test": 0.5}, by=by)
        pairs = {
            (key % 20, split_of(grouped, str(key), *group(f"g{key % 20}"))) for key in range(400)
        }
        assert len(pairs) == 20
        assert {split for _, split in pairs} == {"train", "test"}


def test_adding_a_split_leaves_nearly_all_of_another_in_place():
    def valid(**shares):
        splits = Splits(shares=shares)
        span = span_of("")
        return {key for key in range(20_000) if split_of(splits, str(key), None, span) == "valid"}

    before = valid(valid=0.02)
    assert len(before & valid(valid=0.02, test=0.02)) > 0.95 * len(before)
    assert before < valid(valid=0.03)


def test_a_source_can_fix_its_split_and_set_columns(project):
    options = {"path": "manifest.jsonl", "split": "test-other", "set": {"speaker": "ann"}}
    project.recipe["sources"].append({"manifest": options})
    project.recipe["splits"] = {"leaks": "keep"}
    assert project.build()["splits"] == {"test-other": 8, "train": 8}
    assert {(each["source"], each["speaker"]) for each in project.open("test-other")} == {
        ("manifest-2", "ann")
    }
