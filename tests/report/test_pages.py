"""When the report and the card are written, and what that costs."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from speechbuild.report import clips, html, index_summary, media
from tests.support import ROOT, command, noise, snapshot

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def project(project):
    project.recipe["report"] = True
    return project


def stamps(project):
    return [(project.output / name).stat().st_ctime_ns for name in ("report.html", "README.md")]


def test_they_follow_the_dataset_and_only_that(project):
    project.build()
    before = snapshot(project.output)
    assert project.build()["warnings"] == []
    assert snapshot(project.output) == before
    first = stamps(project)
    project.rows.reverse()
    project.build()
    assert stamps(project) == first
    project.rows[0]["text"] = "a new text"
    project.build()
    page = (project.output / "report.html").read_text()
    assert "a new text" in page
    # As after a kill between the dataset and its report.
    (project.output / "report.html").unlink()
    project.build()
    assert (project.output / "report.html").read_text() == page
    project.rows.pop()
    project.build(overrides={"report": False})
    assert not {"report.html", "README.md"} & {each.name for each in project.output.iterdir()}


def test_a_build_that_finds_all_its_work_in_the_cache_has_a_report(project):
    project.build()
    shutil.rmtree(project.output)
    assert project.build()["warnings"] == []
    assert (project.output / "report.html").exists()


def test_a_page_that_a_person_wrote_or_edited_is_never_lost(project, monkeypatch):
    # On a fast machine, steps that only look up their results take no measurable time.
    monkeypatch.setattr("speechbuild.steps.runner.time", SimpleNamespace(monotonic=lambda: 0.0))
    project.output.mkdir(parents=True)
    (project.output / "report.html").write_text("mine")
    assert "report.html is not as speechbuild wrote it" in project.build()["warnings"][0]
    assert project.build()["warnings"] == []
    card = project.output / "README.md"
    card.write_text(edited := card.read_text().replace("tags:", "license: mit\ntags:"))
    for wanted in (True, False):
        project.rows[0]["note"] = wanted
        assert len(project.build(overrides={"report": wanted})["warnings"]) == 2 * wanted
    assert command("report", project.output).exit_code == 1
    assert (card.read_text(), (project.output / "report.html").read_text()) == (edited, "mine")


def test_a_report_that_cannot_be_made_leaves_the_build_a_success(project, monkeypatch):
    monkeypatch.setattr(media, "_spectrogram", lambda audio: 1 / 0)
    summary = project.build()
    assert summary["kept"] == 8
    assert "may be out of date: ZeroDivisionError" in summary["warnings"][0]


def test_few_clips_are_decoded_of_each_only_its_start_and_none_twice(project, monkeypatch):
    decoded, decode = [], clips.Clip.audio

    def audio(clip):
        decoded.append((clip.row["id"], (result := decode(clip)).duration))
        return result

    monkeypatch.setattr(clips.Clip, "audio", audio)
    monkeypatch.setattr(html, "_MEASURED", 3)
    project.rows.clear()
    for number in range(5):
        project.add(f"long{number}", noise(number, 90))
    project.build()
    assert {seconds for _, seconds in decoded} == {20}
    assert len(set(decoded)) == 3
    decoded.clear()
    project.build(overrides={"text.case": "upper"})
    assert "THIS IS LONG" in (project.output / "report.html").read_text()
    assert decoded == []


def test_the_sample_and_the_totals_hold_over_many_groups_of_rows(project, monkeypatch):
    monkeypatch.setattr("speechbuild.shards.index._ROWS_PER_GROUP", 7)
    monkeypatch.setattr(index_summary, "SAMPLED_ROWS", 20)
    project.rows = [
        row | {"id": f"{at} {copy}", "speaker": str(copy % 3)}
        for copy in range(10)
        for at, row in enumerate(project.rows)
    ]
    project.recipe["splits"] = {"valid": 0.3, "leaks": "keep"}
    project.build(overrides={"shards.count": 8, "report": False})
    data = project.open()
    summary = index_summary.IndexSummary(project.output, data.info, ["3 7", "0 0", "none"])
    assert sorted(row["id"] for row in summary.wanted_rows) == ["0 0", "3 7"]
    assert summary.counts["speaker"] == {"0": 32, "1": 24, "2": 24}
    assert summary.seconds["speaker"]["1"] == pytest.approx(3 * 6.8)
    valid = [row["id"] for row in summary.random_rows.to_pylist() if row["split"] == "valid"]
    assert valid == project.open("valid").index["id"].to_pylist()[: len(valid)]
    assert abs(len(valid) - len(project.open("valid")) / 4) <= 1


def test_a_flag_accuses_no_clip_of_another_source_that_has_its_id(project):
    project.write_manifest("more.jsonl", [project.rows.pop() | {"id": "audio/clip0"}])
    project.recipe["sources"].append({"manifest": {"path": "more.jsonl"}})
    project.build()
    page = (project.output / "report.html").read_text()
    (accused,) = [each for each in page.split("<article") if "same_id: " in each]
    assert "manifest-2" in accused


def test_the_spectrogram_puts_a_tone_where_the_pitch_line_would_be():
    tone = clips.Audio(np.sin(np.arange(22050) * 2 * np.pi * 440 / 22050), 22050)
    rows = media._spectrogram(tone)[100]
    assert 100 - 100 * (rows.argmax() + 0.5) / len(rows) == pytest.approx(
        html._height(440), abs=0.6
    )


def test_a_dataset_of_the_first_format_gets_a_report_and_a_damaged_one_an_error(tmp_path):
    folder = shutil.copytree(ROOT / "tests/dataset/fixtures/format-1", tmp_path / "old")
    assert command("report", folder, "--output", tmp_path / "a.html").exit_code == 0
    assert "<audio" in (tmp_path / "a.html").read_text()
    for shard in (folder / "shards").iterdir():
        shard.write_bytes(b"?" * 600)
    result = command("report", folder)
    assert (result.exit_code, "speechbuild verify" in result.stderr) == (1, True)
