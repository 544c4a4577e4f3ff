"""Held-out audio reaches train neither as a copy nor through a rebuild."""

import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speechbuild import BuildError, RecipeError
from speechbuild.sources.sample_digests import COLUMNS
from speechbuild.steps.twins import find_twins
from tests.support import Project, noise

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def halves(tmp_path):
    """Twenty clips, of which a hash holds out about half."""
    project = Project(tmp_path / "project", clips=0)
    project.recipe |= {"steps": [{"resample": {"sample_rate": 16000}}], "splits": {"test": 0.5}}
    for number in range(21):
        project.add(f"clip{number}", noise(number, 0.02))
    project.write_manifest("new.jsonl", [project.rows.pop()])
    return project


def splits(project):
    return {sample["text"]: sample["split"] for sample in project.open()}


def insert_source(project):
    project.recipe["sources"].insert(0, {"manifest": {"path": "new.jsonl"}})


def hold_out(project, rows):
    project.write_manifest("held.jsonl", rows)
    project.recipe["sources"].append({"manifest": {"path": "held.jsonl", "split": "test"}})


def test_a_source_that_takes_anothers_name_is_refused_and_the_advice_works(halves):
    halves.build()
    before = splits(halves)
    insert_source(halves)
    assert "held-out clips" in halves.plan()["warnings"][0]
    # The audio that ships differs too, and is still known.
    with pytest.raises(BuildError, match="now 'manifest-2' `name: manifest`") as refusal:
        halves.build(overrides={"resample.sample_rate": 8000})
    assert splits(halves) == before
    halves.build(output=halves.folder / "fresh")
    halves.output, output = halves.folder / "fresh", halves.output
    moved = [
        text
        for text, split in splits(halves).items()
        if (before.get(text), split) == ("test", "train")
    ]
    assert f"{len(moved)} of the {list(before.values()).count('test')} held-out" in str(
        refusal.value
    )
    halves.output = output
    halves.recipe["sources"][0]["manifest"]["name"] = "new"
    halves.recipe["sources"][1]["manifest"]["name"] = "manifest"
    assert halves.build()["changes"] == {"added": 1, "removed": 0, "changed": 0, "moved": 0}
    assert splits(halves).items() >= before.items()


def test_an_accepted_move_is_counted_and_sources_keep_their_numbers(halves):
    halves.build()
    before = splits(halves)
    insert_source(halves)
    changes = halves.build(accept_changes=True)["changes"]
    assert changes["moved"] == sum(splits(halves)[text] != before[text] for text in before) > 0
    numbers = {sample["text"]: sample["dataset_id"] for sample in halves.open()}
    assert numbers == dict.fromkeys(before, 0) | {"this is clip20": 1}


def test_an_edit_of_the_splits_may_move_clips(halves):
    halves.build()
    assert halves.build(overrides={"splits.test": 0.1})["changes"]["moved"]
    halves.build()
    for split in ("train", "test", None):
        halves.recipe["sources"][0]["manifest"]["split"] = split
        assert halves.build()["changes"]["moved"]


def test_an_edit_of_the_splits_does_not_excuse_a_source_with_a_new_name(halves):
    halves.build()
    insert_source(halves)
    with pytest.raises(BuildError, match="now 'manifest-2' `name: manifest`"):
        halves.build(overrides={"splits.test": 0.51})


def test_a_leak_that_is_already_published_is_refused_once_extends_names_its_origin(halves):
    halves.build(output=halves.folder / "v1")
    halves.rows = [row | {"id": row["text"]} for row in halves.rows]
    halves.build()
    halves.recipe["extends"] = "v1"
    with pytest.raises(BuildError, match=r"held-out clips of .*v1"):
        halves.build()


def test_one_held_out_file_under_a_training_clips_name_is_refused(halves):
    halves.build()
    trained, held = (next(iter(halves.open(split)))["id"] for split in ("train", "test"))
    (halves.folder / f"{held}.wav").replace(halves.folder / f"{trained}.wav")
    with pytest.raises(BuildError, match=f"1 of the .* such as '{held}', would be in train"):
        halves.build()


@pytest.mark.parametrize("extends", ["v1", "v1.json"])
def test_new_ids_are_refused_under_extends_in_another_output(halves, extends):
    halves.build(output=halves.folder / "v1")
    shutil.copy(halves.folder / "v1/dataset.json", halves.folder / "v1.json")
    halves.recipe["extends"] = extends
    halves.build(output=halves.folder / "same")
    halves.rows = [row | {"id": row["text"]} for row in halves.rows]
    with pytest.raises(BuildError, match=r"held.out.*To keep the old splits"):
        halves.build()
    halves.build(accept_changes=True)
    halves.add("later", noise(70, 0.02))
    assert halves.build()["changes"]["added"] == 1


def test_ids_of_absolute_paths_depend_on_neither_the_lists_place_nor_the_corpus(halves, tmp_path):
    def build(corpus, place):
        rows = [
            row | {"audio_filepath": str(corpus / row["audio_filepath"])} for row in halves.rows
        ]
        place.mkdir(parents=True, exist_ok=True)
        halves.write_manifest(place / "list.jsonl", rows)
        halves.recipe["sources"] = [{"manifest": {"path": str(place / "list.jsonl")}}]
        return halves.build()["changes"]

    halves.build()
    moved = shutil.copytree(halves.folder / "audio", tmp_path / "home/ann/data/audio").parent
    for corpus, place in (
        (halves.folder, halves.folder),
        (halves.folder, tmp_path / "lists/deep"),
        (moved, moved / "audio"),
    ):
        assert not any(build(corpus, place).values())


def test_absolute_paths_in_folders_of_one_name_keep_apart(project):
    for speaker in ("ann", "bob"):
        shutil.copytree(project.folder / "audio", project.folder / "corpus" / speaker / "wavs")
    paths = [
        "corpus/ann/wavs/clip0",
        "corpus/bob/wavs/clip0",
        "corpus/bob/wavs/clip1",
        "audio/clip2",
    ]
    (project.folder / "list.csv").write_text(
        "path,text\n" + "".join(f"{project.folder}/{path}.wav,hello\n" for path in paths)
    )
    project.recipe["sources"] = [{"table": {"path": "list.csv"}}]
    project.build()
    assert set(project.samples()) == {path.removeprefix("corpus/") for path in paths}
    project.build(overrides={"table.audio_root": "corpus/bob"})
    assert set(project.samples()) == {"wavs/clip0", "wavs/clip1", "ann/wavs/clip0", "audio/clip2"}


def test_copies_and_their_speed_copies_are_dropped_and_are_in_no_statistic(project):
    samples, _ = soundfile.read(project.folder / "audio/clip1.wav", dtype="int16")
    soundfile.write(project.folder / "copy.flac", samples, 16000)
    project.rows[1] |= {"speaker": "leaky", "text": "zzz"}
    hold_out(project, [{"audio_filepath": "copy.flac", "text": "t"}])
    project.recipe["steps"].insert(
        1, {"speed": {"factors": [0.9, 1.1], "only": {"split": "train"}}}
    )
    project.recipe["shards"] = {"count": 2}
    summary = project.build(workers=2)
    assert (summary["splits"], summary["drops"]) == ({"test": 1, "train": 14}, {"held_out_copy": 2})
    assert [(line["id"], line["origin"]) for line in project.dropped()] == [
        (f"audio/clip1-sp{factor}", "manifest.jsonl:2") for factor in (0.9, 1.1)
    ]
    assert (
        "'copy', of the source 'manifest-2', in the split 'test'" in project.dropped()[0]["detail"]
    )
    statistics = project.open().info["statistics"]
    assert (statistics["speakers"]["counts"], "z" in statistics["vocabulary"]["symbols"]) == (
        [15],
        False,
    )
    project.assert_equals_a_clean_build()
    plan = project.plan("--set=name=corpus", "--set=max_faulty=0.5")
    assert (any(plan["changes"].values()), plan["shards"]["at_most"]) == (False, 0)
    assert project.build(overrides={"splits.leaks": "keep"})["splits"]["train"] == 16


def test_a_copy_that_is_equal_only_once_trimmed_takes_its_speed_copies_along(project):
    core = noise(40, 0.512)
    project.add("padded", np.r_[np.zeros(4096), core, np.zeros(4096)])
    project.add("held", np.r_[np.zeros(8192), core, np.zeros(8192)])
    hold_out(project, [project.rows.pop()])
    project.recipe["steps"].insert(1, {"speed": {"only": {"split": "train"}}})
    assert project.build()["drops"] == {"held_out_copy": 3}


def test_spans_that_mostly_overlap_a_held_out_one_are_dropped(project):
    project.add("talk", np.c_[noise(30, 10), noise(31, 10)])
    talk = project.rows.pop()

    def span(name, start, end):
        return talk | {"id": name, "offset": start, "duration": end - start}

    hold_out(project, [span("held", 4, 6)])
    project.rows = [span("before", 2, 4), span("grazing", 5.5, 8), span("shifted", 4.5, 6.5)]
    project.rows += [span("inside", 5, 5.5), talk | {"id": "whole"}]
    project.build()
    assert {line["id"] for line in project.dropped()} == {"shifted", "inside", "whole"}


def test_a_filter_may_decide_which_split_keeps_a_row(project):
    project.rows = [row | {"part": "b" if at < 3 else "a"} for at, row in enumerate(project.rows)]
    hold_out(project, project.rows)
    for split, part in (("train", "a"), ("test", "b")):
        project.recipe["steps"].append(
            {"filter": {"where": {"part": part}, "only": {"split": split}}}
        )
    assert project.build()["splits"] == {"test": 3, "train": 5}


SPANS = st.lists(
    st.tuples(st.integers(1, 2), st.integers(-1, 1), st.integers(0, 20), st.integers(1, 9)),
    max_size=6,
)


@given(SPANS, SPANS)
def test_overlaps_are_those_that_counting_seconds_finds(ours, theirs):
    def table(spans, first_row):
        digests = np.zeros(len(spans), COLUMNS)
        for at, (recording, channel, start, length) in enumerate(spans):
            digests[["row", "recording", "channel", "start", "end"]][at] = (
                first_row + at,
                recording,
                channel,
                start,
                start + length,
            )
        return digests

    twins = find_twins(table(ours, 1), table(theirs, 100))
    for (recording, channel, start, length), twin in zip(ours, twins, strict=True):
        seconds = set(range(start, start + length))
        heard = [
            set(range(begin, begin + size))
            for other, its_channel, begin, size in theirs
            if other == recording and (its_channel == channel or -1 in (its_channel, channel))
        ]
        is_covered = 2 * len(seconds & set().union(*heard)) > length
        assert (twin >= 0) == (
            is_covered or any(2 * len(seconds & each) > len(each) for each in heard)
        )


def test_splitting_by_speaker_needs_speakers(halves):
    halves.recipe["splits"]["by"] = "speaker"
    halves.rows = [row | {"speaker": ""} for row in halves.rows]
    with pytest.raises(
        RecipeError, match=r"recipe.yaml:\d+: splits: .*none of its rows has a speaker"
    ):
        halves.build()
    halves.recipe["sources"][0]["manifest"]["set"] = {"speaker": "ann"}
    assert len(halves.build()["splits"]) == 1


def test_a_steps_statistic_sees_only_the_rows_that_the_step_applies_to(project):
    project.plugin(
        """
        class Longest(Statistic):
            name = "longest"
            reads = ("duration",)
            automatic = False
            def summarize(self, duration):
                return duration
            def merge(self, left, right):
                return max(left, right)

        class Note(Step):
            name = "note"
            writes = ("longest",)
            statistics = (Longest(),)
            def process(self, longest):
                return {"longest": longest}
        """,
        steps="Note",
    )
    hold_out(project, [project.rows.pop()])
    for only, longest in (({}, 1.2), ({"split": "train"}, 1.1)):
        project.recipe["steps"][3:] = [{"note": {"only": only}}]
        project.build()
        assert set(project.open("train").index["longest"].to_pylist()) == {longest}
