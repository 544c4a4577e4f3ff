import numpy as np
import pytest

from speechbuild import Audio, BuildError, Drop, RecipeError, open_dataset
from speechbuild_audio.filter import Filter
from tests.support import command

CLIP = {
    "duration": 2.0,
    "text": "Año 1455",
    "snr": 10,
    "speaker": "12",
    "lang": None,
    "tags": ["a", "b"],
}
CLIP["audio"] = Audio(np.array([0, -0.1]), 1)


@pytest.mark.parametrize(
    ("keeps", "drops", "reason"),
    [
        ({"min_duration": 2}, {"min_duration": 2.001}, "too_short"),
        ({"max_duration": 2}, {"max_duration": 1.999}, "too_long"),
        ({"min_chars": 8}, {"min_chars": 9}, "text_too_short"),
        ({"max_chars": 8}, {"max_chars": 7}, "text_too_long"),
        ({"min_chars_per_second": 4}, {"min_chars_per_second": 4.1}, "too_slow"),
        ({"max_chars_per_second": 4}, {"max_chars_per_second": 3.9}, "too_fast"),
        ({"min_peak_db": -20.1}, {"min_peak_db": -19.9}, "silent"),
        ({"keep_pattern": "n\u0303"}, {"keep_pattern": "^[a-z]"}, "pattern"),
        ({"drop_pattern": r"^\d"}, {"drop_pattern": r"\d"}, "pattern"),
        ({"where": {"snr": {"min": 10}}}, {"where": {"snr": {"min": 11}}}, "excluded"),
        ({"where": {"snr": {"max": 10}}}, {"where": {"snr": {"max": 9}}}, "excluded"),
        ({"where": {"speaker": 12}}, {"where": {"speaker": [1, "2"]}}, "excluded"),
        ({"where": {"lang": {"not": "None"}}}, {"where": {"speaker": {"not": [12]}}}, "excluded"),
        ({"where": {"speaker": {"min": 12}}}, {"where": {"text": {"min": 0}}}, "excluded"),
        ({"where": {"speaker": 12.0}}, {"where": {"speaker": "012"}}, "excluded"),
        ({"where": {"tags": {"not": "c"}}}, {"where": {"tags": {"not": "b"}}}, "excluded"),
    ],
)
def test_each_test_keeps_its_bound_and_drops_beyond_it(keeps, drops, reason):
    def run(step):
        return step.process(**{name: CLIP[name] for name in (*step.reads, *step.optional_reads)})

    assert run(Filter(**keeps)) is None
    with pytest.raises(Drop) as drop:
        run(Filter(**drops))
    assert drop.value.reason == reason


def test_the_summary_gives_the_hours_before_and_after(project, inline):
    project.rows = [row | {"snr": number} for number, row in enumerate(project.rows)]
    test = {"where": {"snr": {"max": 3, "not": 0}}, "drop_pattern": "2$"}
    project.recipe["steps"].append({"filter": test})
    for _ in range(2):
        hours = project.build()["hours_by_step"]["filter"]
        assert hours == pytest.approx({"before": 6.8 / 3600, "after": (0.6 + 0.8) / 3600})
    assert "0.0019 → 0.0004" in command("build", project.path).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep_pattern": "("}, "keep_pattern should be a valid regular expression"),
        ({"min_chars": 3, "max_chars": 2}, "min_chars is above max_chars"),
        ({"where": {"speakr": "a"}}, "it reads 'speakr', which no source"),
        ({"where": {"text": {"minimum": 1}}}, "no test .minimum.. Choose from: is, not, min, max"),
    ],
)
def test_a_wrong_test_is_refused(project, settings, message):
    project.recipe["steps"].append({"filter": settings})
    with pytest.raises(RecipeError, match=message):
        project.build()


def test_a_tables_words_for_false_are_false(project, inline):
    cells = ["false", "FALSE", " False ", "no", "0", "true", "Yes", ""]
    lines = [f"audio/clip{at}.wav,{at},{cell}" for at, cell in enumerate(cells)]
    (project.folder / "list.csv").write_text("\n".join(["path,text,consent", *lines]))
    project.recipe["sources"] = [{"table": {"path": "list.csv"}}]
    project.build()
    for condition, kept in (({"not": False}, "567"), (True, "56")):
        selected = open_dataset(project.output, where={"consent": condition})
        assert sorted(selected.index["text"].to_pylist()) == list(kept)
        steps = ["resample", {"filter": {"where": {"consent": condition}}}]
        output = project.build(overrides={"steps": steps, "name": "kept"})["output"]
        assert sorted(open_dataset(output).index["text"].to_pylist()) == list(kept)


def test_a_field_that_nothing_provides_is_refused_also_under_not(project, inline):
    project.write_manifest("other.jsonl", [project.rows.pop() | {"consent": True}])
    project.recipe["sources"].append({"manifest": {"path": "other.jsonl"}})
    project.recipe["steps"].append({"filter": {"where": {"consnet": {"not": False}}}})
    with pytest.raises(RecipeError, match=r"'consnet', which no source .* Did you mean 'consent'"):
        project.build()
    project.recipe["steps"][-1] = {"filter": {"where": {"consent": {"not": False}}}}
    assert project.build()["kept"] == 8
    with pytest.raises(RecipeError, match="'consent', which no source"):
        project.build(overrides={"filter.only.source": "manifest"})
    with pytest.raises(BuildError, match="no row of the source 'manifest' has what filter needs"):
        project.build(overrides={"filter.where.consent": True})
