import os

import pytest

from speechbuild.execution import stalls
from speechbuild.job import devices
from speechbuild.progress import Progress
from tests.support import computed, noise

MODEL = """
class Model(Step):
    name = "model"
    reads = ("audio",)
    writes = ("device", "pid", "setups", "threads", "lengths")

    def setup(self, device):
        self._device = device
        self._setups = getattr(self, "_setups", 0) + 1

    def process_batch(self, audio):
        import threadpoolctl
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        lengths = [len(clip.samples) for clip in audio]
        values = [self._device, os.getpid(), self._setups, threads, lengths]
        time.sleep(0.2)
        return [dict(zip(self.writes, values)) for _ in audio]
"""


@pytest.fixture
def modelled(project):
    for number in range(8, 40):
        project.add(f"clip{number}", noise(number, number / 40))
    project.plugin(MODEL, steps="Model")
    project.recipe["steps"].insert(2, "model")
    return project


def column(project, name):
    return set(project.open().index[name].to_pylist())


def test_workers_share_the_tasks_keep_their_models_and_compute_on_one_thread(modelled, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    modelled.build(workers=2, device="cpu")
    assert len(column(modelled, "pid") - {os.getpid()}) == 2
    assert [column(modelled, name) for name in ("device", "setups", "threads")] == [
        {"cpu"},
        {1},
        {1},
    ]


def test_a_worker_imports_only_the_built_ins_that_it_needs_and_is_otherwise_as_usual(project):
    project.plugin(
        """
        import gc, importlib.util, sys
        class Look(Step):
            name = "look"
            writes = ("has_models", "collects", "finds_requests")
            def process(self):
                return {
                    "has_models": "speechbuild_models" in sys.modules,
                    "collects": gc.isenabled(),
                    "finds_requests": bool(importlib.util.find_spec("requests")),
                }
        """,
        steps="Look",
    )
    project.recipe["steps"].append("look")
    project.build()
    seen = [column(project, name) for name in ("has_models", "collects", "finds_requests")]
    assert seen == [{False}, {True}, {True}]


def test_each_gpu_has_one_worker_which_gets_batches_sorted_by_length(modelled, monkeypatch):
    monkeypatch.setattr(devices, "count_gpus", lambda: 2)
    modelled.build(workers=3)
    samples = list(modelled.open())
    owners = sorted({(sample["device"], sample["pid"]) for sample in samples})
    assert [device for device, _ in owners] == ["cuda:0", "cuda:1"]
    assert all(each["lengths"] == sorted(each["lengths"], reverse=True) for each in samples)
    assert max(len(sample["lengths"]) for sample in samples) > 2
    on_cpu = modelled.build(debug=True, device="cpu")
    assert computed(on_cpu) == {"resample": 0, "trim": 0, "model": 40, "text": 0}


def test_a_gpu_runs_nothing_else_and_a_batch_that_did_not_fit_is_not_tried_again(
    project, monkeypatch
):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    project.plugin(
        """
        class OutOfMemoryError(RuntimeError):
            pass
        class Where(Step):
            name = "where"
            reads = ("audio",)
            writes = ("feeder",)
            def process(self, audio):
                return {"feeder": os.getpid()}
        class Small(Step):
            name = "small"
            reads = ("audio",)
            writes = ("pid", "batch", "refused")
            def setup(self, device):
                self._refused = []
            def process_batch(self, audio):
                if len(audio) > 3:
                    self._refused.append(len(audio))
                    raise OutOfMemoryError
                return [dict(pid=os.getpid(), batch=len(audio), refused=self._refused)] * len(audio)
        """,
        steps="Where, Small",
    )
    project.rows.clear()
    for number in range(48):
        project.add(f"even{number}", noise(number))
    project.recipe["steps"] += ["where", "small"]
    assert project.build()["kept"] == 48
    assert len(column(project, "pid") | column(project, "feeder")) == 2
    assert 1 < max(column(project, "batch")) <= 3
    # Four partitions would each meet it, were the size not remembered.
    refused = max((sample["refused"] for sample in project.open()), key=len)
    assert 0 < len(refused) < 8
    assert refused[0] == max(refused)


def test_a_batch_for_which_torch_finds_no_memory_on_the_cpu_is_halved(project):
    project.plugin(
        """
        class Greedy(Step):
            name = "greedy"
            reads = ("audio",)
            writes = ("batch",)
            def process_batch(self, audio):
                import torch
                torch.empty(1 << 60 if len(audio) > 1 else 1, dtype=torch.uint8)
                return [{"batch": len(audio)}] * len(audio)
        """,
        steps="Greedy",
    )
    project.recipe["steps"].append("greedy")
    [warning] = project.build(debug=True, workers=1)["warnings"]
    assert "greedy raised RuntimeError on a batch" in warning
    assert column(project, "batch") == {1}


def test_a_step_that_hangs_is_named_with_its_utterance(project, monkeypatch):
    project.plugin(
        """
        class Hang(Step):
            name = "hang"
            reads = ("id",)
            def process(self, id):
                while id == "audio/clip3" and not os.path.exists(__file__ + ".go"):
                    time.sleep(0.01)
        class Cut(Step):
            name = "cut"
            reads = ("id", "recording")
            writes = ("recording",)
            def process(self, id, recording):
                time.sleep(1.5 if id == "audio/clip3" else 0)
                return {"recording": recording}
        """,
        steps="Hang, Cut",
    )
    project.recipe["steps"] = ["cut", *project.recipe["steps"], "hang"]
    seen = []

    def warn(_, message):
        seen.append(message)
        if "hang, on 'audio/clip3" in message:
            (project.folder / "mine.py.go").touch()

    monkeypatch.setattr(stalls, "FIRST_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(Progress, "warn", warn)
    assert project.build()["warnings"] == []
    assert any(each.endswith("has been in the step hang, on 'audio/clip3'") for each in seen)
    assert not any("the step cut" in each for each in seen)
