"""Scores in the summary, in dropped.jsonl and in the report."""

import base64
import io
import re

import pytest
import soundfile

from tests.support import answer, command, content_of

pytestmark = pytest.mark.usefixtures("inline")

RATE = """
    class Rate(Step):
        name = "rate"
        optional_reads = ("given",)
        writes = ("hiss",)
        score_directions = {"hiss": "lower"}

        def process(self, given):
            return {"hiss": given}
"""


@pytest.fixture
def scored(project):
    """Clip N lasts 0.5 + N / 10 seconds, and its hiss is 10 N. The first has no score."""
    project.plugin(RATE, steps="Rate")
    for number, row in enumerate(project.rows[1:], 1):
        row["given"] = 10 * number
    bound = {"filter": {"where": {"hiss": {"max": 55, "missing": "keep"}}}}
    project.recipe["steps"][1:] = ["rate", bound]
    project.recipe["report"] = True
    return project


def worst_players(page):
    """Each of the worst clips, with the seconds that its player holds."""
    found = {}
    for card in page.split('<div class="worst">')[1:]:
        card = card.partition("</div>")[0]
        sound = re.search(r'src="data:audio/mpeg;base64,([^"]*)"', card)
        seconds = sound and soundfile.info(io.BytesIO(base64.b64decode(sound[1]))).duration
        found[re.search("<bdi>audio/(.*?)</bdi>", card)[1]] = seconds and round(seconds, 1)
    return found


def test_the_summary_counts_kept_and_dropped_clips(scored):
    score = scored.build()["scores"]["hiss"]

    assert [score[key] for key in ("count", "min", "median", "max")] == [7, 10, 40, 70]
    assert [sum(score["histogram"][key]) for key in ("kept", "dropped")] == [5, 2]
    assert [(each["value"], each["dropped"]) for each in score["worst"]] == [
        *[(70, "excluded"), (60, "excluded")],
        *[(50, None), (40, None), (30, None)],
    ]
    assert [each["bound"] for each in score["bounds"] if each["in_recipe"]] == [55]
    assert len(score["bounds"]) > 1
    for each in score["bounds"]:
        within = [number for number in range(1, 8) if 10 * number <= each["bound"]]
        assert each["count"] == len(within)
        assert each["duration"] == pytest.approx(sum(0.5 + number / 10 for number in within))
    assert "audio/clip0" in scored.samples()
    assert [(each["scores"], each["duration"]) for each in scored.dropped()] == [
        ({"hiss": 60}, 1.1),
        ({"hiss": 70}, 1.2),
    ]
    shown = command("build", scored.path).stderr
    assert "worst: audio/clip7 (70, dropped), audio/clip5 (50)" in shown
    assert "55 → 0.001" in shown


def test_the_summary_does_not_depend_on_the_partitions(scored):
    scored.build(workers=1)
    scored.build(workers=8, output=scored.folder / "other", cache=scored.folder / "cache")
    one, other = (content_of(each) for each in (scored.output, scored.folder / "other"))
    assert one["dataset.json"] == other["dataset.json"]


def test_dropped_clips_play_in_the_report_and_are_not_pushed(scored, tmp_path):
    scored.build()
    page = (scored.output / "report.html").read_text()
    kept = {"clip5": 1.0, "clip4": 0.9, "clip3": 0.8}
    assert worst_players(page) == {"clip7": 1.2, "clip6": 1.1} | kept
    assert "this is clip7" in page

    answer("push", scored.output, f"file://{tmp_path}/pushed")
    pushed = (tmp_path / "pushed/report.html").read_text()
    assert worst_players(pushed) == {"clip7": None, "clip6": None} | kept
    assert "this is clip7" not in pushed


def test_a_clip_that_was_ignored_or_dropped_for_another_cause_is_not_played(scored):
    scored.recipe["steps"][2]["filter"]["ignore_ids"] = {"manifest": ["audio/clip6"]}
    scored.recipe["steps"].insert(2, {"filter": {"drop_pattern": "clip7"}})
    scored.build()
    players = worst_players((scored.output / "report.html").read_text())
    assert (players["clip7"], players["clip6"], players["clip5"]) == (None, None, 1.0)


def test_scores_are_shown_in_the_order_of_the_recipe(scored):
    scored.recipe["steps"].insert(1, "quality")
    order = ["snr_db", "clipped_share", "bandwidth_hz", "silence_share", "hiss"]

    assert list(scored.build()["scores"]) == order
    page = (scored.output / "report.html").read_text()
    for shown in (page.partition("<h2>Scores")[2], command("build", scored.path).stderr):
        assert sorted(order, key=shown.index) == order
