"""`only` selects by any column, as that column reaches the step."""

import pytest

from tests.support import Project, computed

pytestmark = pytest.mark.usefixtures("inline")

STEPS = """
class Mark(Step):
    name = "mark"
    writes = ("marked",)
    def process(self):
        return {"marked": True}

class Judge(Step):
    name = "judge"
    reads = ("text",)
    writes = ("is_long",)
    def process(self, text):
        return {"is_long": len(text) > 20}
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, clips=4)
    project.plugin(STEPS, steps="Mark, Judge")
    return project


def marked(project):
    return sorted(id[-1] for id, sample in project.samples().items() if sample.get("marked"))


def test_every_key_must_match_however_a_table_spells_the_value(project):
    columns = [("12.0", "TRUE"), (15, True), (12, "no"), (None, True)]
    for row, (session, checked) in zip(project.rows, columns, strict=True):
        row |= {"session": session, "checked": checked}
    project.recipe["steps"] = [
        "resample",
        {"mark": {"only": {"session": [12, 15], "checked": True}}},
    ]
    project.build()
    assert marked(project) == ["0", "1"]

    project.rows[2]["checked"] = "yes"
    project.build()
    assert marked(project) == ["0", "1", "2"]
    project.assert_equals_a_clean_build()


def test_a_column_that_an_earlier_step_writes_selects_and_is_planned_for(project):
    project.rows[1]["text"] = "a text of more than twenty characters"
    project.recipe["steps"] = ["resample", "judge", {"text": {"only": {"is_long": True}}}]
    planned = project.plan()["steps"]["text"]
    assert (planned["at_least"], planned["at_most"]) == (0, 4)
    assert computed(project.build())["text"] == 1


def test_values_that_no_row_has_get_a_warning(project):
    project.rows[0]["accent"] = "scottish"
    project.recipe["steps"] = ["resample", {"mark": {"only": {"accent": "scotish"}}}]
    assert any("no row's accent is 'scotish'" in each for each in project.build()["warnings"])


def test_an_ignored_id_that_only_leaves_out_ships(project):
    project.rows[0]["accent"] = "scottish"
    project.rows[1]["accent"] = "welsh"
    (project.folder / "ignore.txt").write_text("audio/clip0\naudio/clip1\n")
    ignoring = {"ignore": "ignore.txt", "only": {"accent": "scottish"}}
    project.recipe["steps"] = ["resample", {"filter": ignoring}]
    project.build()
    assert sorted(id[-1] for id in project.samples()) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("wanted", "selected"), [("German", ["0", "1"]), ("de-AT", ["1"]), ("zh-Hans", ["2"])]
)
def test_a_language_is_selected_however_it_is_written(project, wanted, selected):
    for row, lang in zip(project.rows, ["DE", "de_at", "cmn-CN", None], strict=True):
        row["lang"] = lang
    project.recipe["steps"] = ["resample", {"mark": {"only": {"lang": wanted}}}]
    project.build()
    assert marked(project) == selected
