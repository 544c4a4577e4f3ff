"""A rebuild says what changed, and does not publish once a source has lost its rows."""

import json
import shutil

import pytest
import soundfile

from speechbuild import BuildError
from tests.support import Project, checksums, command, computed, noise

pytestmark = pytest.mark.usefixtures("inline")

NO_CHANGES = {"added": 0, "removed": 0, "changed": 0, "moved": 0}


def short_clips(folder, count):
    project = Project(folder, clips=0)
    project.recipe["steps"] = [{"resample": {"sample_rate": 16000}}]
    for number in range(count):
        project.add(f"clip{number}", noise(number, 0.02))
    return project


@pytest.fixture
def forty(tmp_path):
    project = short_clips(tmp_path / "project", 40)
    assert project.build()["changes"] == NO_CHANGES | {"added": 40}
    return project


def assert_refused(project, message):
    before = checksums(project.output), checksums(project.output, "*.*")
    assert any(message in warning for warning in project.plan()["warnings"])
    with pytest.raises(BuildError, match=f"(?s){message}.*--accept-changes"):
        project.build()
    assert (checksums(project.output), checksums(project.output, "*.*")) == before


def test_plan_and_build_count_what_was_added_removed_changed_and_moved(forty):
    assert forty.plan()["changes"] == forty.build()["changes"] == NO_CHANGES
    del forty.rows[:2]
    forty.rows[0]["text"] = "corrected"
    forty.rows[1]["id"] = "renamed"
    soundfile.write(forty.folder / "audio/clip9.wav", noise(99, 0.02), 16000, "PCM_16")
    forty.add("new", noise(50, 0.02))
    expected = {"added": 1, "removed": 2, "changed": 3, "moved": 0}
    plan = forty.plan()
    assert (plan["changes"], plan["changes_are_exact"]) == (expected, False)
    assert "1 added, 2 removed, 3 changed, 0 moved" in command("plan", forty.path).stdout
    assert forty.build()["changes"] == expected
    forty.recipe["splits"] = {"test": 0.5}
    plan, summary = forty.plan(), forty.build()
    assert (
        plan["changes"] == summary["changes"] == NO_CHANGES | {"moved": summary["splits"]["test"]}
    )
    assert plan["changes_are_exact"]


def test_rows_that_are_joined_anew_are_not_lost(tmp_path):
    project = short_clips(tmp_path / "project", 0)
    project.add("talk", noise(0, 12))
    cues = [f"{at}\n00:00:{at:02},000 --> 00:00:{at:02},950\nand so {at}\n\n" for at in range(12)]
    subtitles = project.folder / "audio/talk.srt"
    subtitles.write_text("".join(cues))
    source = {"path": "audio", "join": True, "max_duration": 1}
    project.recipe["sources"] = [{"subtitles": source}]
    assert project.build()["kept"] == 12
    source["max_duration"] = 6
    subtitles.write_text("".join(cues[:6]))
    assert_refused(project, "has lost 6 of its 12 published rows")
    subtitles.write_text("".join(cues))
    assert not any("has lost" in warning for warning in project.plan()["warnings"])
    assert project.build()["kept"] < 12


def test_plan_expects_a_row_to_have_the_pieces_that_it_had(forty):
    forty.recipe["steps"].append("speed")
    forty.build()
    plan = forty.plan("--set=resample.sample_rate=8000")
    assert plan["changes"] == NO_CHANGES | {"changed": 120}


def test_a_cut_manifest_is_refused_and_accepting_it_computes_nothing(forty):
    del forty.rows[3:]
    forty.add("new", noise(50, 0.02))
    assert_refused(forty, "the source 'manifest' has lost 37 of its 40 published rows")
    assert command("build", forty.path).exit_code == 1
    result = command("build", forty.path, "--accept-changes", "--json")
    summary = json.loads(result.stdout)
    assert (computed(summary), summary["kept"]) == ({"resample": 0}, 4)
    assert summary["changes"] == NO_CHANGES | {"added": 1, "removed": 37}


@pytest.mark.parametrize(
    ("rows", "lost", "passes"), [(8, 4, True), (100, 5, True), (100, 6, False)]
)
def test_the_limit_is_over_five_percent_and_at_least_five(tmp_path, rows, lost, passes):
    project = short_clips(tmp_path, 1)
    project.rows = [project.rows[0] | {"id": number} for number in range(rows)]
    project.build()
    del project.rows[:lost]
    if passes:
        assert project.build()["changes"]["removed"] == lost
    else:
        assert_refused(project, f"lost {lost} of its {rows} ")


@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_bytes(b"?")])
def test_unreadable_rows_count_even_under_max_faulty(forty, harm):
    for number in range(5):
        harm(forty.folder / f"audio/clip{number}.wav")
    with pytest.raises(BuildError, match="lost 5 of its 40 published rows"):
        forty.build()


def test_a_link_to_a_disk_that_is_away_is_named(tmp_path):
    project = short_clips(tmp_path / "project", 2)
    disk = short_clips(tmp_path / "disk", 9).folder
    (project.folder / "audio/more").symlink_to(disk / "audio")
    project.recipe["sources"] = [{"folder": {"path": "audio"}}]
    assert project.build()["kept"] == 11
    disk.rename(tmp_path / "away")
    assert_refused(project, "the source 'folder' has lost 9 of its 11 ")
    (warning,) = project.build(output=tmp_path / "first")["warnings"]
    assert f"audio/more leads to {disk}/audio, which is not there" in warning


def test_a_folder_under_a_pattern_that_is_empty_or_away(forty):
    for part, rows in (("a", forty.rows[:30]), ("b", forty.rows[30:])):
        (forty.folder / "parts" / part).mkdir(parents=True)
        forty.write_manifest(f"parts/{part}/list.jsonl", rows)
    forty.recipe["sources"] = [{"manifest": {"path": "parts/*/list.jsonl", "audio_root": "."}}]
    assert forty.build()["changes"] == NO_CHANGES
    (forty.folder / "parts/a/list.jsonl").unlink()
    assert_refused(forty, "lost 30 of its 40 ")
    (forty.folder / "parts/a").rmdir()
    (forty.folder / "parts/a").symlink_to("nowhere")
    assert "parts/a leads to nowhere" in forty.plan()["warnings"][0]


@pytest.mark.parametrize("name", ["manifest", "other"])
def test_another_recipe_of_the_same_name_does_not_replace_the_dataset(forty, tmp_path, name):
    other = short_clips(tmp_path / "other", 3)
    other.recipe["sources"][0]["manifest"]["name"] = name
    other.recipe["output"], other.output = str(forty.output), forty.output
    assert_refused(other, "the source 'manifest' has lost 37 of its 40 ")


def test_what_is_deliberate_is_not_refused(forty):
    forty.build(limit=30)
    assert forty.build(limit=3)["kept"] == 3
    forty.rows = [row | {"id": f"renamed {at}"} for at, row in enumerate(forty.rows)]
    assert forty.build()["changes"] == NO_CHANGES | {"changed": 40}
    for number in range(6):
        forty.add(f"more{number}", noise(60 + number, 0.02))
    forty.write_manifest("more.jsonl", forty.rows[40:])
    del forty.rows[40:]
    forty.recipe["sources"].append({"manifest": {"path": "more.jsonl"}})
    forty.build()
    forty.recipe["steps"].insert(0, {"filter": {"drop_pattern": "clip[12]"}})
    assert forty.build()["changes"]["removed"] == 22
    # The second source then takes the first one's name.
    del forty.recipe["sources"][0]
    assert forty.build()["changes"] == NO_CHANGES | {"removed": 18, "changed": 6}
    assert {sample["dataset_id"] for sample in forty.open()} == {1}


@pytest.mark.parametrize("lost", ["dataset.json", "digests.npy", ".speechbuild", "../cache"])
def test_the_comparison_outlives_the_loss_of_any_one_record(forty, lost):
    path = forty.output / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    del forty.rows[3:]
    with pytest.raises(BuildError, match="lost 37 of its 40 "):
        forty.build()


def test_a_source_that_is_cut_as_its_name_passes_to_another_is_refused(forty):
    forty.add("new", noise(50, 0.02))
    forty.write_manifest("new.jsonl", [forty.rows.pop()])
    second, forty.rows = forty.rows[10:], forty.rows[:10]
    forty.write_manifest("second.jsonl", second)
    forty.recipe["sources"].append({"manifest": {"path": "second.jsonl"}})
    forty.build()
    forty.write_manifest("second.jsonl", second[:3])
    forty.recipe["sources"].insert(0, {"manifest": {"path": "new.jsonl"}})
    assert_refused(forty, "the source 'manifest-2' has lost 27 of its 30 ")


@pytest.mark.parametrize("text", ["", None])
def test_rows_that_lose_their_text_are_lost_unless_the_step_that_needs_it_is_new(forty, text):
    forty.recipe["steps"].append("text")
    forty.build()
    for row in forty.rows[:30]:
        row["text"] = text
    with pytest.raises(BuildError, match="lost 30 of its 40 published rows"):
        forty.build()
    forty.build(overrides={"steps": forty.recipe["steps"][:1]})
    assert forty.build()["kept"] == 10
