import pytest
from pydantic import ValidationError

from speechbuild import RecipeError
from speechbuild.testing import check_step
from speechbuild_curation.select import Select
from tests.support import computed


def kept(rows, **settings):
    rows = [{"id": f"{number:03}", "duration": 36.0} | row for number, row in enumerate(rows)]
    verdicts = check_step(Select(**settings), rows)
    return [number for number, verdict in enumerate(verdicts) if verdict is None]


def scored(*values, **columns):
    return [{"mos": value} | columns for value in values]


def test_a_share_keeps_the_highest_or_the_lowest():
    rows = scored(3, 1, "4.5", 2, 5)
    assert kept(rows, best="mos", share=0.4) == [2, 4]
    assert kept(rows, lowest="mos", share=0.5) == [0, 1, 3]
    assert len(kept(scored(*range(100)), best="mos", share=0.07)) == 7


def test_hours_are_a_limit_and_no_worse_clip_fills_the_gap():
    rows = [
        {"mos": mos, "duration": seconds} for mos, seconds in [(5, 36), (4, 36), (3, 9), (2, 1)]
    ]
    assert kept(rows, best="mos", hours=0.02) == [0, 1]
    assert kept(rows, best="mos", hours=0.021) == [0, 1]
    assert kept(rows, best="mos", hours=0.02, share=0.25) == [0]


def test_each_group_keeps_its_own_best():
    rows = scored(1, 2, speaker="a") + scored(4, 3, speaker="b") + scored(0)
    assert kept(rows, best="mos", share=0.5, per="speaker") == [1, 2, 4]


@pytest.mark.parametrize(
    ("per", "spellings", "other"),
    [("lang", ["de", "DE", "deu", "German"], "Quenyish"), ("book", [12, 12.0, " 12 "], "012")],
)
def test_all_spellings_of_a_value_are_one_group(per, spellings, other):
    rows = [{"mos": -at, per: value} for at, value in enumerate([*spellings, other])]
    assert kept(rows, best="mos", share=0.1, per=per) == [0, len(spellings)]


def test_a_cap_on_each_speaker_moves_at_most_one_clip_for_a_new_one():
    rows = [{"speaker": "few"}] * 3 + [{"speaker": "many"}] * 50
    before = kept(rows, hours=0.1, per="speaker")
    assert (before[:3], len(before)) == ([0, 1, 2], 13)
    assert before[3:] != list(range(3, 13))
    after = kept([*rows, {"speaker": "many"}], hours=0.1, per="speaker")
    assert len(set(before) - set(after)) <= 1


def test_held_out_splits_are_left_alone_or_selected_on_their_own():
    rows = scored(5, 4) + scored(1, 2, split="test")
    assert kept(rows, best="mos", share=0.5) == [0, 2, 3]
    assert kept(rows, best="mos", share=0.5, held_out=True) == [0, 3]


def test_a_clip_without_a_score_ranks_last():
    assert kept(scored(None, 9, ""), lowest="mos", share=0.3) == [1]
    with pytest.raises(AssertionError, match="the mos of '001' is 'good', not a number"):
        kept(scored(1, "good"), best="mos", share=0.5)


@pytest.mark.parametrize("settings", [{"best": "a"}, {"best": "a", "lowest": "b", "share": 1}])
def test_settings_must_say_what_to_keep(settings):
    with pytest.raises(ValidationError):
        Select(**settings)


@pytest.mark.usefixtures("inline")
def test_a_new_share_is_planned_exactly_and_redoes_only_what_comes_back(project):
    for number, row in enumerate(project.rows):
        row["mos"] = number
    select = {"best": "mos", "share": 0.5}
    project.recipe["steps"].insert(1, {"select": select})
    project.build()
    assert sorted(project.samples()) == [f"audio/clip{number}" for number in range(4, 8)]
    assert project.dropped()[0]["detail"] == "its mos of 0 is not among the best 50%"

    select["share"] = 0.25
    plan = project.plan()
    assert (plan["changes"]["removed"], plan["changes_are_exact"]) == (2, True)
    assert plan["steps"]["select"] == {"at_least": 8, "at_most": 8, "cached": 0}
    select["share"] = 0.75
    assert computed(project.build()) == {"resample": 0, "select": 8, "trim": 2, "text": 2}

    select["best"] = "moss"
    with pytest.raises(RecipeError, match=r"'moss'.*'mos'"):
        project.build()
