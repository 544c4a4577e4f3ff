"""Real signals to real processes."""

import json
import os
import signal
import subprocess

import pytest

from speechbuild import BuildError, DatasetError
from tests.support import ROOT, answer, checksums, computed, wait_for

STUCK = """
import subprocess
from pathlib import Path
class Stuck(Step):
    name = "stuck"
    reads = ("text",)
    def process(self, text):
        here = Path(__file__).parent
        with open(here / "calls", "a") as calls:
            print(text, file=calls)
        is_last = len((here / "calls").read_text().splitlines()) == 8
        due = {"on clip5": "5" in text, "on the last clip": is_last}.get(os.environ.get("STUCK"))
        if due and not (here / "pids").exists():
            pids = [os.getpid(), subprocess.Popen(["sleep", "120"]).pid]
            (here / "pids.tmp").write_text(" ".join(map(str, pids)))
            (here / "pids.tmp").rename(here / "pids")
            while not (here / "go").exists():
                time.sleep(0.01)
"""

CRASH = """
import ctypes
from pathlib import Path
class Crash(Step):
    name = "crash"
    reads = ("text",)
    when: str
    def setup(self, device):
        if self.when == "setup":
            os._exit(3)
        if self.when == "always" and not os.fork():
            # Holds the worker's socket open, as a step's own pool of processes would.
            time.sleep(600)
    def process_batch(self, text):
        if any("5" in each for each in text):
            with open(Path(__file__).with_name("calls"), "a") as calls:
                print(len(text), file=calls)
            if self.when == "always":
                ctypes.string_at(0)
            if len(text) > 1:
                os.kill(os.getpid(), 9)
        return [{} for _ in text]
"""

# Python runs this at the start of the build and of each worker. A process that meets the audit
# event PAUSE_AT makes the file PAUSED, and waits until that file is removed.
PAUSE = """
import os, re, sys, time
def pause(event, arguments):
    if event not in ("import", "open", "os.rename") or "PAUSE_AT" not in os.environ:
        return
    if re.match(os.environ["PAUSE_AT"], " ".join(map(str, [event, *arguments[:2]]))):
        del os.environ["PAUSE_AT"]
        open(os.environ["PAUSED"], "w").close()
        while os.path.exists(os.environ["PAUSED"]):
            time.sleep(0.01)
sys.addaudithook(pause)
"""
STAGES = {
    "importing": "import pydantic ",
    "hashing": r"open .*clip3\.wav",
    "steps": r"os.rename .*/trim-.*\.pack$",
    "shards": r"os.rename .*\.tar$",
    "publishing": r"os.rename .*/corpus/shards/train-000001\.tar$",
}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.fixture
def stuck(project):
    """Has a dataset, and a new step that waits in the middle of its work."""
    project.build(debug=True)
    project.plugin(STUCK, steps="Stuck")
    project.recipe["steps"].append("stuck")
    project.save()
    return project


def wait_until_stuck(project):
    wait_for((project.folder / "pids").exists)
    return list(map(int, (project.folder / "pids").read_text().split()))


def crashing(project, when):
    # Rows of one recording share a partition, and so a batch.
    for row in project.rows:
        row |= {"id": row["text"][-5:], "audio_filepath": "audio/clip0.wav"}
    project.plugin(CRASH, steps="Crash")
    project.recipe["steps"].append({"crash": {"when": when}})
    return project


def test_a_killed_worker_is_replaced_its_children_end_and_the_build_succeeds(stuck):
    with stuck.start("--workers=2", "--json", env={"STUCK": "on clip5"}) as build:
        worker, child = wait_until_stuck(stuck)
        os.kill(worker, signal.SIGKILL)
        output, log = build.communicate(timeout=60)
    assert build.returncode == 0, log
    assert json.loads(output)["warnings"] == [
        "a worker died (Killed) in the step stuck, on 'audio/clip5', and was replaced"
    ]
    wait_for(lambda: not is_running(child))
    stuck.assert_equals_a_clean_build()


def test_a_segfault_is_tried_once_more_and_then_names_the_one_utterance_of_its_batch(project):
    with pytest.raises(
        BuildError, match=r"\(Segmentation fault\) in the step crash, on 'clip5', also"
    ):
        crashing(project, "always").build(workers=2)
    assert (project.folder / "calls").read_text().split() == ["8", "1"]


def test_a_batch_that_is_killed_for_memory_succeeds_one_utterance_at_a_time(project):
    summary = crashing(project, "batched").build()
    assert (summary["kept"], computed(summary)["crash"]) == (8, 8)
    assert "and 5 more, and was replaced" in summary["warnings"][0]


def test_a_step_that_dies_as_it_starts_is_named(project):
    with pytest.raises(BuildError, match=r"\(exit status 3\) in the step crash, also when"):
        crashing(project, "setup").build()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_stopping_the_parent_alone_ends_its_workers_and_keeps_the_dataset(stuck, sent, status):
    before = checksums(stuck.output, "*.*")
    with stuck.start("--workers=1", env={"STUCK": "on the last clip"}) as build:
        family = wait_until_stuck(stuck)
        build.send_signal(sent)
        log = build.communicate(timeout=60)[1]
    assert build.returncode == status
    assert "Traceback" not in log
    assert ("error: interrupted" in log) == (sent == signal.SIGINT)
    wait_for(lambda: not any(map(is_running, family)))
    assert checksums(stuck.output, "*.*") == before
    redone = computed(stuck.build(debug=True))["stuck"]
    # A kill also loses the results in the pack that was open.
    assert redone in ([1] if sent == signal.SIGINT else range(1, 8))
    stuck.assert_equals_a_clean_build()


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_a_build_can_be_stopped_at_each_stage(project, tmp_path, sent):
    usual = (ROOT / "tests/startup/sitecustomize.py").read_text()
    (tmp_path / "sitecustomize.py").write_text(usual + PAUSE)
    project.recipe["shards"] = {"count": 3}
    project.build(debug=True)
    before = checksums(project.output, "*.*")
    for number, (stage, event) in enumerate(STAGES.items()):
        project.rows[number]["text"] = "edited"
        project.recipe["steps"][0] = {"resample": {"sample_rate": 8000 + number}}
        project.save()
        paused = tmp_path / stage
        env = {"PYTHONPATH": str(tmp_path), "PAUSE_AT": event, "PAUSED": str(paused)}
        workers = 2 if stage == "steps" else 1
        with project.start(f"--workers={workers}", env=env) as build:
            wait_for(lambda: paused.exists() or build.poll() is not None)  # noqa: B023
            assert paused.exists(), f"the build ended before {stage}: {build.stderr.read()}"
            family = subprocess.run(["pgrep", "-P", str(build.pid)], capture_output=True).stdout
            os.killpg(build.pid, sent)
            paused.unlink()
            log = build.communicate(timeout=60)[1]
        assert "Traceback" not in log
        assert family or stage != "steps"
        wait_for(lambda: not any(map(is_running, map(int, family.split()))))  # noqa: B023
        if stage != "publishing":
            assert build.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130}[sent], stage
            assert checksums(project.output, "*.*") == before
            assert answer("verify", project.output)["samples"] == 8
    if sent == signal.SIGKILL:
        with pytest.raises(DatasetError, match="half published"):
            project.open()
    else:
        # Once the last renames have begun, Ctrl-C lets the build finish.
        assert build.returncode == 0
        assert answer("verify", project.output)["samples"] == 8
        assert checksums(project.output, "*.*") != before
    project.build(debug=True)
    project.assert_equals_a_clean_build()


def test_beside_a_running_build_its_output_is_refused_its_cache_shared_and_gc_harmless(stuck):
    with stuck.start("--workers=2", "--json", env={"STUCK": "on clip5"}) as build:
        wait_until_stuck(stuck)
        try:
            # Even a build that would have nothing to do.
            rival = stuck.cli("--set=steps=[{resample: {sample_rate: 16000}}, trim, text]")
            assert (rival.returncode, "another build is writing to" in rival.stderr) == (1, True)
            other = stuck.build(output=stuck.folder / "other", overrides={"trim.top_db": 20})
            assert computed(other)["resample"] == 0
            steps = answer("cache", "gc", stuck.cache, "--max-size=0")["steps"]
        finally:
            (stuck.folder / "go").touch()
        output, log = build.communicate(timeout=60)
    assert build.returncode == 0, log
    assert (steps["resample"]["busy"], steps["resample"]["freed"]) == (True, 0)
    assert 0 < steps["trim"]["freed"] < steps["trim"]["bytes"]
    summary = json.loads(output)
    assert (computed(summary)["resample"], computed(summary)["trim"], summary["warnings"]) == (
        0,
        0,
        [],
    )
    stuck.assert_equals_a_clean_build()


def test_two_builds_that_fill_one_cache_at_once_both_succeed(project):
    project.save()
    outputs = [project.output, project.folder / "other"]
    for build in [project.start("--output", each, "--workers=1") for each in outputs]:
        with build:
            assert build.wait() == 0, build.stderr.read()
    assert checksums(outputs[0]) == checksums(outputs[1])
    project.assert_equals_a_clean_build()
