import shutil

import numpy as np
import pytest
import soundfile

from tests.support import command, computed, noise, snapshot

pytestmark = pytest.mark.usefixtures("inline")

NOTHING = dict.fromkeys(("resample", "trim", "text"), (0, 0))


@pytest.fixture
def built(project, inline):
    project.recipe["shards"] = {"count": 4}
    project.build()
    return project


def bounds(plan):
    return {step: (work["at_least"], work["at_most"]) for step, work in plan["steps"].items()}


def shards(plan):
    return plan["shards"]["at_least"], plan["shards"]["at_most"]


def test_a_first_plan_measures_the_corpus_from_headers_and_creates_nothing(project):
    project.rows.append({"audio_filepath": "audio/gone.wav", "text": "x"})
    project.rows.append({"audio_filepath": "audio/clip7.wav", "offset": 1, "text": "x"})
    project.save()
    before = snapshot(project.folder)
    plan = project.plan()
    assert snapshot(project.folder).keys() == before.keys()
    assert bounds(plan) == {"resample": (9, 9), "trim": (0, 9), "text": (0, 9)}
    seconds = [0.2, *(0.5 + number / 10 for number in range(8))]
    corpus = plan["corpus"]
    assert (corpus["rows"], corpus["unusable"]) == (10, 1)
    assert corpus["hours"] == pytest.approx(sum(seconds) / 3600)
    for name, value in corpus["percentiles"].items():
        assert value == pytest.approx(np.percentile(seconds, int(name)))
    project.build()
    assert project.plan()["corpus"]["hours"] == pytest.approx(corpus["hours"])


def test_a_plan_writes_nothing_whether_or_not_there_is_work(built):
    before = snapshot(built.folder / "build")
    assert built.plan()["up_to_date"]
    built.add("new", noise(50))
    assert not built.plan()["up_to_date"]
    assert snapshot(built.folder / "build") == before


def test_each_change_to_the_rows_is_counted(built):
    for number in range(3):
        soundfile.write(built.folder / f"audio/clip{number}.wav", noise(20 + number), 16000)
    built.rows[3]["text"] = "edited"
    built.rows[4]["speaker"] = "someone"
    built.rows[5] |= {"offset": 0, "duration": 0.3}
    del built.rows[6:]
    built.add("new", noise(50))
    plan = built.plan()
    assert plan["reasons"] == [
        "1 utterance added",
        "2 utterances removed, or without audio",
        "3 audio files changed",
        "1 utterance with a new offset or duration",
        "1 transcript changed",
        "1 utterance with other columns changed",
    ]
    assert bounds(plan) == {"resample": (5, 5), "trim": (0, 5), "text": (1, 2)}
    assert computed(built.build()) == {"resample": 5, "trim": 5, "text": 2}


def test_a_new_setting_is_named_and_steps_that_do_not_read_its_fields_stay_cached(built):
    built.recipe["steps"].append({"filter": {"min_duration": 0.1}})
    built.build()
    text = command("plan", built.path, "--workers=1", "--set=trim.top_db=40").stdout
    assert "  trim: top_db 60 → 40\n" in text
    lines = [line.split() for line in text.splitlines()]
    for row in (["trim", "8", "0"], ["text", "0", "8"], ["filter", "up", "to", "8", "0"]):
        assert row in lines


def test_changes_to_the_recipe_to_code_and_to_named_files_are_named(built):
    def reasons(version, comment, content):
        source = f"""
            from pathlib import Path
            class Tag(Step):  # {comment}
                name = "tag"
                version = {version}
                file: Path
                def process(self): ...
            """
        built.plugin(source, steps="Tag")
        (built.folder / "tag.txt").write_text(content)
        found = built.plan()["reasons"]
        built.build()
        return found

    built.recipe["steps"][1] = {"tag": {"file": "tag.txt"}}
    built.recipe["shards"] = {"count": 2}
    assert reasons(None, "a", "x") == ["tag: added", "shards: count 4 → 2", "trim: removed"]
    assert reasons(None, "b", "x") == ["tag: its code changed"]
    assert reasons(1, "b", "y")[0] == "tag: the content of its file (tag.txt) changed"
    assert reasons(2, "b", "y") == ["tag: version 1 → 2"]


def test_shards_are_counted_exactly_when_no_result_is_awaited(built):
    built.rows[0]["text"] = "edited"
    assert shards(built.plan()) == (0, 1)
    built.build()
    built.rows[0]["speaker"] = "someone"
    assert (bounds(built.plan()), shards(built.plan())) == (NOTHING, (1, 1))
    built.build()
    first, second, *_ = built.open().shards
    first.unlink()
    second.write_bytes(b"x")
    plan = built.plan()
    assert plan["reasons"] == [
        f"missing from the output: shards/{first.name}",
        f"damaged or replaced in the output: shards/{second.name}",
    ]
    assert shards(plan) == (2, 2)


def test_results_that_left_the_cache_are_a_reason(built):
    shutil.rmtree(next(built.cache.glob("packs/trim-*")))
    plan = built.plan("--set=shards.count=2")
    assert "trim: results of the last build are no longer in the cache" in plan["reasons"]
    assert bounds(plan) == NOTHING | {"trim": (8, 8)}


def test_there_is_no_upper_bound_after_a_step_that_is_yet_to_cut_recordings(built):
    built.plugin(
        """
        class Halve(Step):
            name = "halve"
            reads = writes = ("recording",)
            def process(self, recording):
                return [Piece(f"-{n}", {"recording": recording.cut(n / 4, 0.25)}) for n in (0, 1)]
        """,
        steps="Halve",
    )
    built.recipe["steps"].insert(0, "halve")
    assert bounds(built.plan()) == {"halve": (8, 8)} | dict.fromkeys(NOTHING, (0, None))
    built.build()
    assert bounds(built.plan("--set=trim.top_db=40"))["trim"] == (16, 16)


def test_a_step_that_asks_for_a_statistic_is_bounded_until_that_is_known(built):
    built.plugin(
        """
        class Letters(Statistic):
            name = "letters"
            reads = ("text",)
            def summarize(self, text): return len(text)
            def merge(self, left, right): return left + right
        class Share(Step):
            name = "share"
            reads = ("text",)
            statistics = (Letters(),)
            def process(self, text, letters): ...
        """,
        steps="Share",
    )
    built.recipe["steps"].append("share")
    built.build()
    built.recipe["steps"].append("filter")
    assert bounds(built.plan()) == NOTHING | {"share": (0, 0), "filter": (8, 8)}
    built.rows[0]["text"] = "edited"
    assert bounds(built.plan())["share"] == (0, 8)
    file = built.folder / "mine.py"
    file.write_text(file.read_text().replace("left + right", "max(left, right)"))
    assert "share's statistic letters: its code changed" in built.plan()["reasons"]


def test_a_plan_fails_as_its_build_would(project):
    shutil.rmtree(project.folder / "audio")
    result = command("plan", project.save())
    assert (result.exit_code, "more than max_faulty" in result.stderr) == (1, True)
    assert command("plan", project.path, "--set=trim.topdb=1").exit_code == 2


def test_files_that_became_equal_count_each_and_a_new_limit_is_named(built):
    for number in range(2):
        (built.folder / f"audio/clip{number}.wav").write_bytes(b"")
    assert built.plan("--set=max_faulty=0.5")["reasons"] == [
        "2 audio files changed",
        "the recipe: max_faulty 0.25 → 0.5",
    ]


def test_a_new_bound_is_named_as_set_names_it(project, inline):
    project.recipe["steps"][1:] = [{"filter": {"where": {"duration": {"min": 0.1, "max": 9}}}}]
    project.build()
    project.recipe["steps"][1]["filter"]["where"]["duration"]["min"] = 0.6
    assert project.plan()["reasons"] == ["filter: where.duration.min 0.1 → 0.6"]
