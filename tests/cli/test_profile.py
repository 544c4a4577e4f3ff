"""`--profile`. Each bound is a sleep or another reading of the clock, so a slow machine passes."""

import json
import time

import pytest

from speechbuild import profiler

SLEEPERS = """
from pathlib import Path

def note_the_time():
    with open(Path(__file__).with_name("times"), "a") as times:
        print(time.monotonic(), file=times)

note_the_time()

class Slow(Step):
    name = "slow"
    reads = ("audio",)

    def setup(self, device):
        time.sleep(0.2)

    def process(self, audio):
        time.sleep(0.05)

class Look(Check):
    name = "look"

    def run(self, dataset, device):
        time.sleep(0.1)
        note_the_time()
"""


@pytest.fixture
def slow(project):
    project.plugin(SLEEPERS, steps="Slow", checks="Look")
    project.recipe["steps"].append("slow")
    project.recipe["validate"] = ["look"]
    return project


@pytest.mark.parametrize(("option", "workers"), [("--workers=2", 2), ("--debug", 1)])
def test_time_goes_to_the_step_that_took_it_and_adds_up_to_the_clock(slow, option, workers):
    began = time.monotonic()
    result = slow.cli("--profile", "--json", option)
    whole_command = time.monotonic() - began
    profile = json.loads(result.stdout)["profile"]
    assert profile["workers"] == workers
    assert list(profile["steps"]) == ["resample", "trim", "text", "slow"]
    assert profile["steps"]["slow"] >= 8 * 0.05 / workers
    assert profile["setup"]["slow"] >= 0.2 / workers
    assert profile["checks"]["look"] >= 0.1 / workers
    assert {"planning", "cache", "shards", "publishing"} < profile["overhead"].keys()
    parts = [sum(profile[kind].values()) for kind in ("setup", "steps", "checks", "overhead")]
    times = list(map(float, (slow.folder / "times").read_text().split()))
    from_import_to_check = max(times) - min(times)
    assert from_import_to_check < profile["seconds"] < whole_command
    assert from_import_to_check < sum(parts) < whole_command
    # Idle time is what the other parts leave, so time that is counted twice would use it up.
    assert profile["overhead"]["Luigi and idle workers"] > 0
    rows = {words[0]: words for words in map(str.split, result.stderr.splitlines()) if words}
    assert rows["slow"][1] == f"{profile['steps']['slow'] + profile['setup']['slow']:.2f}"
    assert rows["overhead"][1] == f"{parts[-1]:.2f}"
    assert rows["total,"][-1] == "100.0%"


def test_a_build_with_nothing_to_do_has_only_overhead(project, inline):
    assert "profile" not in project.build()
    profile = project.build(profile=True)["profile"]
    assert profile["steps"] == profile["setup"] == {}
    assert "planning" in profile["overhead"]


def test_inner_time_is_not_the_outer_ones_and_workers_share_the_clock(monkeypatch):
    monkeypatch.setattr(profiler.time, "perf_counter", iter([0, 10, 11, 13, 17, 17]).__next__)
    with profiler.profiling() as sheet:
        profiler.add_delegated({("steps", "a"): 8}, workers=2)
        profiler.add_delegated({("steps", "a"): 6, ("setup", "a"): 2}, workers=2)
        with profiler.timed("outer"), profiler.timed("inner"):
            pass
    monkeypatch.undo()
    assert sheet.profile() == {
        "seconds": 17,
        "workers": 2,
        "setup": {"a": 1},
        "steps": {"a": 7},
        "checks": {},
        "overhead": {profiler.IDLE: 2, "outer": 5, "inner": 2},
    }
