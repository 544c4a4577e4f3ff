"""A GPU's worker, with steps that only pretend to use a GPU."""

import sys
from types import SimpleNamespace

import pytest

from speechbuild import BuildError, Step
from speechbuild.job import devices
from speechbuild.steps.batches import Batcher, Miss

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


class Batched(Step):
    reads = ("audio",)

    def process_batch(self, audio):
        return [None] * len(audio)


@pytest.mark.parametrize(
    ("device", "free_gb", "clips"),
    [("cuda:0", 0, 1), ("cuda:0", 3, 3), ("cuda:0", 15, 12), ("cuda:0", 139, 36), ("cpu", 139, 1)],
)
def test_a_batch_follows_the_memory_that_is_left(monkeypatch, device, free_gb, clips):
    cuda = SimpleNamespace(
        is_available=lambda: True,
        mem_get_info=lambda _: (free_gb * 10**9, 140 * 10**9),
        memory_reserved=lambda _: 3 * 10**9,
        memory_allocated=lambda _: 2 * 10**9,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    row = SimpleNamespace(duration=20.0, blobs={"audio": None})
    misses = [Miss(str(number), row) for number in range(100)]
    assert len(next(Batcher(Batched(), device).batches(misses, None))) == clips


@pytest.mark.gpu
def test_a_tensor_takes_from_the_usable_memory_and_gives_it_back():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    tensor = torch.empty(2**30, dtype=torch.uint8, device="cuda")
    total = torch.cuda.get_device_properties(0).total_memory
    for device in ("cuda", "cuda:0"):
        assert 0 < devices.usable_gpu_memory(device) <= total - tensor.nbytes
    del tensor
    reserved = torch.cuda.memory_reserved()
    devices.release_gpu_memory()
    assert torch.cuda.memory_reserved() <= reserved - 2**30
