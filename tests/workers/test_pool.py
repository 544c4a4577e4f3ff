import os

import pytest

from speechbuild.engine import devices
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


@pytest.mark.parametrize("gpus", [1, 2])
def test_each_gpu_has_one_worker_which_gets_batches_sorted_by_length(modelled, monkeypatch, gpus):
    monkeypatch.setattr(devices, "count_gpus", lambda: gpus)
    modelled.build(workers=3)
    samples = list(modelled.open())
    owners = sorted({(sample["device"], sample["pid"]) for sample in samples})
    assert [device for device, _ in owners] == [f"cuda:{number}" for number in range(gpus)]
    assert all(each["lengths"] == sorted(each["lengths"], reverse=True) for each in samples)
    assert max(len(sample["lengths"]) for sample in samples) > 2
    on_cpu = modelled.build(workers=2, device="cpu")
    assert computed(on_cpu) == {"resample": 0, "trim": 0, "model": 40, "text": 0}
