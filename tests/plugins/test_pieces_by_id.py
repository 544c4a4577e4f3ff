"""Lists of ids, as `filter` and `override` take them, once `split` and `speed` make pieces."""

import numpy as np
import pytest

from speechbuild import BuildError
from tests.support import Project, noise

pytestmark = pytest.mark.usefixtures("inline")

RESAMPLE = {"resample": {"sample_rate": 16000}}
IGNORE, OVERRIDE = {"filter": {"ignore": "skip.txt"}}, {"override": {"path": "fixes.csv"}}


@pytest.fixture
def talk(tmp_path):
    """Two recordings of three bursts each: 1 to 3 s, 4 to 6 s and 7 to 9 s."""
    project = Project(tmp_path, clips=0)
    for seed, name in enumerate(("talk", "other")):
        bursts = [np.r_[np.zeros(16000), noise(3 * seed + at, 2)] for at in range(3)]
        project.add(name, np.concatenate([*bursts, np.zeros(16000)]), id=name, text="")
    project.recipe["steps"] = ["split", RESAMPLE]
    project.build()
    project.middle = sorted(name for name in project.samples() if name.startswith("talk"))[1]
    return project


def starts(project, row="talk"):
    names = (name for name in project.samples() if name.startswith(f"{row}@"))
    return sorted(round(float(name.partition("@")[2].partition("-")[0])) for name in names)


def test_an_ignored_piece_follows_its_stretch_when_the_cuts_move(talk):
    (talk.folder / "skip.txt").write_text(talk.middle)
    talk.recipe["steps"].append(IGNORE)
    for margin in (0.15, 0, 0.45):
        assert talk.build(overrides={"split.margin": margin})["warnings"] == []
        assert (starts(talk), starts(talk, "other")) == ([1, 7], [1, 4, 7])
    talk.build(overrides={"split.min_pause": 5})
    assert (starts(talk), starts(talk, "other")) == ([], [1])


def test_an_id_means_every_piece_and_copy_of_its_audio(talk):
    (talk.folder / "skip.txt").write_text(f"{talk.middle}\nother")
    talk.recipe["steps"] += ["speed", IGNORE]
    talk.build()
    assert (starts(talk), starts(talk, "other")) == ([1, 1, 1, 7, 7, 7], [])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([IGNORE, "split", RESAMPLE], "a later step makes it"),
        ([RESAMPLE, IGNORE], "a piece of 'talk' .* now ships uncut"),
    ],
)
def test_an_ignored_piece_that_would_ship_fails_the_build(talk, steps, message):
    (talk.folder / "skip.txt").write_text(talk.middle)
    talk.recipe["steps"] = steps
    with pytest.raises(BuildError, match=rf"recipe\.yaml:\d+: filter: .*{message}"):
        talk.build()


def test_an_ignored_row_that_a_plugin_has_cut_up_fails_the_build(talk):
    talk.plugin(
        """
        class Twice(Step):
            name = "twice"
            def process(self):
                return [Piece("a", {}), Piece("b", {})]
        """,
        steps="Twice",
    )
    (talk.folder / "skip.txt").write_text("talk")
    talk.recipe["steps"] = [RESAMPLE, "twice", IGNORE]
    with pytest.raises(BuildError, match="gave its pieces other ids"):
        talk.build()


def test_a_correction_reaches_its_piece_and_its_copies_and_fails_once_the_cut_moves(talk):
    (talk.folder / "fixes.csv").write_text(f"id,text\n{talk.middle},right\n")
    talk.recipe["steps"] += ["speed", OVERRIDE]
    assert talk.build()["warnings"] == []
    assert talk.open().index["text"].to_pylist().count("right") == 3
    with pytest.raises(BuildError, match=f"fixes.csv corrects .*'{talk.middle}' \\(line 2\\)"):
        talk.build(overrides={"split.margin": 0.3}, accept_changes=True)
    (talk.folder / "skip.txt").write_text("talk")
    talk.recipe["steps"].insert(0, IGNORE)
    assert talk.build()["warnings"] == []


def test_a_rows_correction_below_the_cut_fails(talk):
    (talk.folder / "fixes.csv").write_text("id,speaker\ntalk,ann\n")
    talk.recipe["steps"].append(OVERRIDE)
    with pytest.raises(BuildError, match=r"'talk' \(line 2\)"):
        talk.build()


def test_a_correction_whose_clip_has_another_id_now_fails(project):
    (project.folder / "fixes.csv").write_text("id,text\naudio/clip1,right\n")
    project.recipe["steps"].insert(0, OVERRIDE)
    project.build()
    project.rows[1]["id"] = "renamed"
    with pytest.raises(BuildError, match=r"'audio/clip1' \(line 2\)"):
        project.build()
