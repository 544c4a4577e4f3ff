import pytest

from speechbuild import RecipeError
from tests.support import computed


@pytest.fixture
def fixes(project, inline):
    project.recipe["steps"].insert(0, {"override": {"path": "fixes.csv"}})
    return project.folder / "fixes.csv"


def test_it_corrects_by_id_keeps_types_and_reports_strays(project, fixes):
    project.rows = [
        row | {"normalized_text": "old", "snr": 1.5, "label": "1"} for row in project.rows
    ]
    fixes.write_text(
        "Corrections\nID;Text;SNR;label;speaker\n"
        'audio/clip1;"007; NA";;2;\naudio/clip2;;2,5;;ann\naudio/clip9;x\n'
    )
    (warning,) = project.build()["warnings"]
    assert warning == "fixes.csv has ids that match no row of a source: 'audio/clip9' (line 5)"
    samples = project.samples()
    assert [
        tuple(map(samples[f"audio/clip{number}"].get, ("text", "snr", "label", "speaker")))
        for number in range(3)
    ] == [("old", 1.5, "1", ""), ("007; NA", 1.5, "2", ""), ("old", 2.5, "1", "ann")]
    assert project.build()["warnings"] == [warning]


def test_a_new_normalized_text_empties_the_phonemes_of_the_old(project, fixes):
    del project.rows[4:]
    for row in project.rows:
        row |= {"text": "Elm Dr.", "phonemes": "EH L M D AA K T ER"}
    for row in project.rows[:2]:
        row["normalized_text"] = "Elm Doctor"
    texts = ["Elm Drive", "Elm Doctor", "Elm Drive", "Elm Dr."]
    lines = [f"audio/clip{at},{text}" for at, text in enumerate(texts)]
    fixes.write_text("\n".join(["id,normalized_text", *lines]))
    assert project.build()["warnings"] == []
    samples = project.samples()
    found = [samples[f"audio/clip{at}"]["phonemes"] for at in range(4)]
    assert found == [None, "EH L M D AA K T ER"] * 2


def test_a_text_that_the_table_only_repeats_keeps_its_normalized_text(project, fixes):
    for row in project.rows:
        row |= {"text": "Elm Dr.", "normalized_text": "Elm Drive"}
    fixes.write_text("id,text,speaker\naudio/clip0,Elm Dr.,ann\naudio/clip1,Oak Dr.,ann\n")
    project.build()
    samples = project.samples()
    assert [samples[f"audio/clip{at}"]["text"] for at in range(2)] == ["Elm Drive", "Oak Dr."]


def test_a_new_fix_redoes_only_what_it_touches(project, fixes):
    project.recipe["shards"] = {"count": 4}
    fixes.write_text("id,text\n")
    project.build()
    fixes.write_text("id,text\naudio/clip1,new\naudio/clip9,the; id; of; it\n")
    summary = project.build()
    assert computed(summary) == {"override": 8, "resample": 0, "trim": 0, "text": 1}
    assert (summary["shards"]["written"], project.samples()["audio/clip1"]["text"]) == (1, "new")
    project.assert_equals_a_clean_build()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"cannot read .*fixes\.csv"),
        ("name,text\na,b", r"fixes\.csv:1: no header has a column 'id'"),
        ("id,text\na,b\na,c", r"fixes\.csv:3: line 2 corrects 'a' in another way"),
        ("id,text\na,one, two", r"fixes\.csv:2: it has 3 cells"),
        ('id,text\na,"one\nb,two"', r"fixes\.csv:2: .*never closed"),
        ("id,duration\na,1", "it writes 'duration', which is speechbuild's own"),
    ],
)
def test_a_correction_that_cannot_be_applied_is_refused(project, fixes, content, message):
    if content:
        fixes.write_text(content)
    with pytest.raises(RecipeError, match=rf"recipe\.yaml:\d+: override: .*{message}"):
        project.build()


def test_a_misspelt_column_is_a_warning(project, fixes):
    fixes.write_text("id,txet,speaker\naudio/clip1,new,ann\n")
    (misspelt,) = project.build()["warnings"]
    assert "adds the column 'txet'" in misspelt
