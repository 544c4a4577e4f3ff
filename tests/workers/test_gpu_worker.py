"""A GPU's worker, with steps that only pretend to use a GPU."""

import pytest

from speechbuild import BuildError
from speechbuild.job import devices

#: Two models that log their calls. `room` is how many of them fit, when `fails_in` is called.
MODELS = """
import weakref
LOADED = weakref.WeakSet()

class Weights:
    pass

class First(Step):
    name = "first"
    reads = ("audio",)
    log: str
    room: int = 2
    fails_in: str = "setup"

    def note(self, call):
        with open(self.log, "a") as file:
            print(self.name, call, len(LOADED), file=file)
        if call == self.fails_in and len(LOADED) > self.room:
            raise RuntimeError("out of memory")

    def setup(self, device):
        weights = Weights()
        LOADED.add(weights)
        self.note("setup")
        self._weights = weights

    def process_batch(self, audio):
        self.note("batch")
        return [None] * len(audio)

class Second(First):
    name = "second"

class Count(Check):
    name = "count"
    gpu = True
    def run(self, dataset, device):
        return {"summary": f"{len(LOADED)} loaded"}
"""


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)


def add_models(project, **settings):
    """Add both models to the recipe, and return a function that reads their log."""
    log = project.folder / "calls.log"
    project.plugin(MODELS, steps="First, Second", checks="Count")
    project.recipe["steps"] += [
        {name: {"log": str(log)} | settings} for name in ("first", "second")
    ]
    return lambda: log.read_text().splitlines()


def test_it_keeps_to_a_model_while_it_has_work_for_it(project):
    # With the CPU's steps in the cache, every task of the first model is ready from the start.
    project.build(debug=True)
    calls = add_models(project)
    assert project.build()["warnings"] == []
    tasks = calls().count("first batch 1")
    assert tasks > 1
    assert calls() == [
        "first setup 1",
        *["first batch 1"] * tasks,
        "second setup 2",
        *["second batch 2"] * tasks,
    ]


def test_the_checks_have_the_gpu_to_themselves(project, inline):
    calls = add_models(project)
    project.recipe["validate"] = ["count"]
    assert project.build()["checks"] == {"count": "0 loaded"}
    assert "second batch 2" in calls()


@pytest.mark.parametrize("fails_in", ["setup", "batch"])
def test_models_that_do_not_fit_together_take_turns(project, inline, fails_in):
    calls = add_models(project, room=1, fails_in=fails_in)
    summary = project.build()
    assert summary["kept"] == 8
    assert "second batch 1" in calls()
    assert calls().count("first batch 1") == calls().count("second batch 1")
    assert summary["warnings"]
    assert all("other models were unloaded" in each for each in summary["warnings"])


@pytest.mark.parametrize(
    ("fails_in", "message"), [("setup", "could not start"), ("batch", r"failed on 'audio/clip\d':")]
)
def test_a_model_that_does_not_fit_alone_fails_the_build(project, inline, fails_in, message):
    add_models(project, fails_in=fails_in)
    project.recipe["steps"][-1]["second"]["room"] = 0
    with pytest.raises(BuildError, match=f"the step second {message}"):
        project.build()
