"""The search for wrong transcripts. Its figures on the whole corpus are in benchmarks/."""

import json

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from speechbuild_rnnt.check import RnntCheck
from speechbuild_rnnt.validation import control
from speechbuild_rnnt.validation.corpus import Example
from tests.common.wrong_transcripts import spoil
from tests.support import Project, noise

STEPS = [{"resample": {"sample_rate": 8000}}, "text", {"fbank": {"sample_rate": 8000}}]


@pytest.fixture
def digits(tmp_path, corpora, inline):
    """One speaker's 500 clips, 10 of them with another digit's transcript."""
    project = Project(tmp_path, clips=0)
    rows = map(json.loads, (corpora / "digits/manifest.jsonl").read_text().splitlines())
    project.rows = [row for row in rows if row["speaker"] == "jackson"]
    project.said = {row["audio_filepath"][:-4]: row["text"] for row in project.rows}
    project.wrong = spoil(project.rows, 10, seed=0)
    project.recipe["sources"][0]["manifest"]["audio_root"] = str(corpora / "digits")
    project.recipe["steps"] = list(STEPS)
    return project


def test_wrong_transcripts_come_first_and_filter_drops_the_list(digits, device):
    digits.build(device="cpu")
    findings = RnntCheck(probe=True, probe_steps=400).run(digits.open(), device)
    suspects = findings["suspects"]
    assert (findings["probe"]["verdict"], findings["probe"]["share_scored"]) == ("conclusive", 1)
    assert len(suspects) == 100
    assert list(suspects[0]) == ["id", "score", "text", "heard"]
    assert suspects == sorted(suspects, key=lambda each: -each["score"])
    found = [each for each in suspects[:15] if each["id"] in digits.wrong]
    assert len(found) >= 9
    assert all(each["text"] != digits.said[each["id"]] for each in found)
    assert sum(each["heard"] == digits.said[each["id"]] for each in found) >= 7

    (digits.folder / "suspects.json").write_text(json.dumps({"rnnt": findings}))
    digits.recipe["steps"].append({"filter": {"ignore": "suspects.json"}})
    digits.build(device="cpu")
    assert {line["id"] for line in digits.dropped()} == {each["id"] for each in suspects}


@pytest.fixture
def hiss(tmp_path, inline):
    """Nothing to hear, and one transcript so common that a model can guess it."""
    project = Project(tmp_path, clips=0)
    for number in range(200):
        project.add(f"n{number}", noise(number, 0.2), text="yes" if number % 20 else "no")
    project.recipe["steps"] = list(STEPS)
    project.recipe["validate"] = [{"rnnt": {"probe": True, "probe_steps": 60, "probe_hours": 0.01}}]
    return project


def test_a_model_that_cannot_hear_accuses_nobody_and_the_probe_is_seeded(hiss):
    state = torch.get_rng_state()
    assert "inconclusive" in hiss.build(device="cpu")["checks"]["rnnt"]
    assert torch.equal(state, torch.get_rng_state())
    findings = json.loads((hiss.output / "validation.json").read_text())["rnnt"]
    assert (findings["probe"]["verdict"], findings["suspects"]) == ("inconclusive", [])
    assert findings["probe"]["control"]["share_worse"] < 0.8
    assert findings["probe"]["share_scored"] == pytest.approx(180 / 200, abs=0.006)
    assert findings["warnings"][-1].endswith("that are beyond probe_hours")

    def again(**changes):
        return RnntCheck(**findings["settings"] | changes).run(hiss.open(), "cpu")["probe"]

    assert again() == findings["probe"] != again(seed=1)

    hiss.recipe["validate"] = []
    hiss.recipe["steps"].append({"filter": {"ignore": "build/corpus/validation.json"}})
    assert "Use a copy" in hiss.build()["warnings"][0]


@pytest.mark.parametrize("clips", [1, 4])
def test_without_two_transcripts_there_is_no_control(tmp_path, inline, clips):
    project = Project(tmp_path, clips=clips)
    project.rows = [row | {"text": "same"} for row in project.rows]
    project.recipe["steps"] = STEPS
    project.build()
    findings = RnntCheck(probe=True, probe_steps=2).run(project.open(), "cpu")
    assert (findings["probe"]["control"], findings["suspects"]) == (None, [])


def test_each_control_keeps_its_transcript_and_takes_a_like_clip_that_says_something_else():
    texts, frames = [1, 1, 2, 3, 3], [10, 11, 14, 50, 51]
    own = [Example(n, np.zeros((frames[n], 1)), np.array([texts[n]])) for n in range(5)]
    swapped = control.shuffled(own, np.random.default_rng(0))
    assert [(each.tokens[0], len(each.features)) for each in swapped] == [
        *[(1, 14), (1, 14), (2, 11), (3, 14), (3, 14)]
    ]


@pytest.mark.parametrize(
    ("worse", "count", "verdict"),
    [(32, 32, False), (60, 60, True), (910, 1000, False), (930, 1000, True), (500, 1000, False)],
)
def test_the_verdict_is_wilsons_bound_at_99_percent(worse, count, verdict):
    result = control.judge([0, 1, 2], [2] * worse + [1] * (count - worse))
    bound = binomtest(worse, count, alternative="greater").proportion_ci(0.99, "wilson").low
    assert result["control"]["share_worse_at_least"] == pytest.approx(bound, abs=1.1e-3)
    assert (result["verdict"] == "conclusive") == verdict
