"""A GPU's worker, with steps that only pretend to use a GPU."""

import sys
import threading
from collections import Counter
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest

from speechbuild import BuildError, Step
from speechbuild.job import devices
from speechbuild.steps import batches, computing, in_flight
from speechbuild.steps.batches import Batcher, Miss
from tests.support import content_of, noise, wait_for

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


#: It gives every result in one buffer. `fault` is what it does to clip11.
REUSING = """
from speechbuild.steps import batches
batches._MAX_UTTERANCES = 2

class Uncopyable(dict):
    def __deepcopy__(self, memo):
        raise TypeError

class Reusing(Step):
    name = "reusing"
    reads = ("audio", "id")
    writes = (Array("head"), "extra")
    fault: str = ""

    def setup(self, device):
        self._buffer, self._extra = np.zeros(4, np.float32), []

    def process_batch(self, audio, id):
        for clip, name in zip(audio, id):
            fault = self.fault if name == "audio/clip11" else ""
            self._buffer[:] = np.nan if fault == "nan" else clip.samples[:4]
            self._extra[:] = [name]
            if fault == "drop":
                raise Drop("bad")
            if fault == "bug":
                raise ValueError("a bug")
            if fault == "memory" and len(audio) > 1:
                raise MemoryError
            if fault == "death":
                os._exit(3)
            extra = Uncopyable(a=1) if fault == "uncopyable" else self._extra
            yield {"head": self._buffer, "extra": extra}
"""


@pytest.fixture
def reusing(project, monkeypatch):
    """A project with several batches in each partition."""
    monkeypatch.setattr(batches, "_MAX_UTTERANCES", 2)
    for number in range(8, 20):
        project.add(f"clip{number}", noise(number, 0.2))
    project.plugin(REUSING, steps="Reusing")
    project.recipe["steps"][1:] = [{"reusing": {}}]
    return project


def pretend_to_be_a_worker(monkeypatch):
    monkeypatch.setattr(in_flight, "is_recording", lambda: True)


def test_the_next_batch_is_loaded_and_the_last_stored_while_the_step_runs(
    reusing, inline, monkeypatch
):
    pretend_to_be_a_worker(monkeypatch)
    overlap, records = computing.overlap, []

    def watched(batches, load, infer, store):
        batches, done = list(batches), Counter()

        def counted(stage, *arguments):
            value = stage(*arguments)
            done[stage] += 1
            return value

        def infer_once_the_others_are_done(batch, arguments):
            at = batches.index(batch)
            wait_for(lambda: (done[store], done[load]) == (at, min(at + 2, len(batches))))
            in_hand = batches[max(at - 1, 0) : at + 2]
            assert set(records[-1]) == {miss.row.id for each in in_hand for miss in each}
            assert threading.current_thread() is threading.main_thread()
            sizes.append(len(in_hand))
            return infer(batch, arguments)

        stages = partial(counted, load), infer_once_the_others_are_done, partial(counted, store)
        return overlap(iter(batches), *stages)

    sizes = []
    monkeypatch.setattr(in_flight, "working_on", lambda ids: nullcontext(records.append(ids)))
    monkeypatch.setattr(computing, "overlap", watched)
    assert reusing.build()["kept"] == 20
    assert 3 in sizes


@pytest.mark.parametrize("fault", ["drop", "memory", "uncopyable", "bug", "nan"])
def test_overlap_changes_no_result_drop_or_error(reusing, inline, monkeypatch, fault):
    reusing.recipe["steps"][-1]["reusing"]["fault"] = fault

    def build(name):
        folder = reusing.folder / name
        try:
            summary = reusing.build(output=folder / "output", cache=folder / "cache")
        except BuildError as error:
            return str(error)
        return summary["kept"], summary["warnings"], content_of(folder / "output")

    with monkeypatch.context() as patch:
        # As under --debug, which must not get this far.
        patch.delattr(computing, "overlap")
        expected = build("in turn")
    pretend_to_be_a_worker(monkeypatch)
    assert build("overlapped") == expected
    if fault in ("bug", "nan"):
        assert "failed on 'audio/clip11':" in expected
    else:
        assert (expected[0], bool(expected[1])) == (20 - (fault == "drop"), fault == "memory")


def test_the_clip_that_kills_it_is_named_alone(reusing):
    reusing.recipe["steps"][-1]["reusing"]["fault"] = "death"
    with pytest.raises(
        BuildError, match="reusing, on 'audio/clip11', also when it was tried again"
    ):
        reusing.build()
