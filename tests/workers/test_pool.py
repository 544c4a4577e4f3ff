import os
import signal
import subprocess
import sys
import time

import pytest

from speechbuild import BuildError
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

STUCK = """
from pathlib import Path
class Stuck(Step):
    name = "stuck"
    reads = ("text",)
    def process(self, text):
        if os.environ.get("STUCK") and "5" in text:
            Path(__file__).with_name("pid.tmp").write_text(str(os.getpid()))
            Path(__file__).with_name("pid.tmp").rename(Path(__file__).with_name("pid"))
            time.sleep(120)
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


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


def test_a_worker_that_dies_fails_the_build_with_its_signal_and_task(project):
    project.plugin(
        """
        class Fatal(Step):
            name = "fatal"
            def process(self):
                os.kill(os.getpid(), 9)
        """,
        steps="Fatal",
    )
    project.recipe["steps"].append("fatal")
    with pytest.raises(BuildError, match=r"died \(Killed.*\) during the task speechbuild\.fatal"):
        project.build(workers=2)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_stopping_the_parent_ends_its_workers_and_keeps_their_work(project, sent, status):
    project.plugin(STUCK, steps="Stuck")
    project.recipe["steps"].append("stuck")
    with subprocess.Popen(
        [sys.executable, "-m", "speechbuild", "build", project.save(), "--workers=1"],
        env=os.environ | {"STUCK": "1"},
        stderr=subprocess.PIPE,
        text=True,
        # A shell ignores SIGINT in the jobs that it starts in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as build:
        wait_for((project.folder / "pid").exists)
        build.send_signal(sent)
        log = build.communicate(timeout=60)[1]
    assert build.returncode == status
    assert "Traceback" not in log
    wait_for(lambda: not is_running(int((project.folder / "pid").read_text())))
    assert computed(project.build())["resample"] == 0
    project.assert_equals_a_clean_build()
