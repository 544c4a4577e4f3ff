"""A real luigid, and a process for each host."""

import os
import signal
import time

import pytest
import soxr

import speechbuild
from speechbuild import BuildError, RecipeError
from speechbuild.execution.cluster import host as hosts
from tests.servers import free_port
from tests.support import computed, noise, snapshot, wait_for

COUNTED = """
from speechbuild_corpora.manifest import Manifest
class Counted(Manifest):
    name = "counted"
    def _note(self, what):
        with open(self.path.with_name("reads"), "a") as reads:
            print(what, os.environ.get("NAME"), file=reads)
    def utterances(self):
        self._note("list")
        return super().utterances()
    def open(self, recording):
        if recording.digest is None:
            self._note("hash")
            while os.environ.get("NAME") and not self.path.with_name("hash-on").exists():
                time.sleep(0.05)
        return super().open(recording)

@hookimpl
def speechbuild_sources():
    return [Counted]
"""


def test_two_hosts_list_once_share_the_hashing_and_the_steps_and_one_publishes(cluster):
    project = cluster.project
    for number in range(8, 130):
        project.add(f"clip{number}", noise(number, 0.05))
    with open(project.folder / "mine.py", "a") as plugin:
        plugin.write(COUNTED)
    project.recipe["sources"] = [{"counted": {"path": "manifest.jsonl"}}]
    project.recipe["steps"].remove("trim")
    project.recipe["steps"].append({"select": {"best": "duration", "share": 0.5}})
    project.save()
    reads = project.folder / "reads"
    reads.touch()
    # Only the digests of files that are two seconds old are kept.
    time.sleep(2)
    for name in "ab":
        cluster.start(name)
    wait_for(lambda: {"hash a", "hash b"} <= set(reads.read_text().splitlines()))
    (project.folder / "hash-on").touch()
    wait_for(lambda: cluster.calls("a") and cluster.calls("b"))
    cluster.release()
    first, second = map(cluster.result, "ab")

    parts = first.pop("cluster"), second.pop("cluster")
    assert first == second
    assert computed(first) == {"resample": 130, "text": 130, "gate": 130, "select": 130}
    assert first["drops"] == {"not_selected": 65}
    assert len(cluster.calls()) == 130
    assert [reads.read_text().count(what) for what in ("list", "hash")] == [1, 130]
    assert all(part["tasks"] > 1 for part in parts)
    assert sorted(part["host"] == part["publisher"] for part in parts) == [False, True]
    assert sum(part["tasks"] for part in parts) == len(cluster.tasks("DONE"))
    families = {each["name"].removeprefix("speechbuild.") for each in cluster.tasks().values()}
    assert families >= {
        "Hash",
        "resample",
        "text",
        "gate",
        "Verdicts",
        "select",
        "Layout",
        "Shards",
    }
    cluster.assert_equals_a_build_on_one_machine()

    before = snapshot(project.output / "shards")
    cluster.start("late")
    assert set(computed(cluster.result("late")).values()) == {0}
    assert snapshot(project.output / "shards") == before


@pytest.mark.parametrize(("victim", "survivor"), ["ba", "ab"], ids=["follower", "leader"])
def test_a_killed_host_is_taken_over_and_one_in_a_long_step_is_not(cluster, victim, survivor):
    cluster.timeout = 2
    cluster.hold("a", "b")
    held = {name: cluster.calls(name) for name in "ab"}
    if victim == "b":
        running = cluster.tasks("RUNNING")
        time.sleep(2 * cluster.timeout)
        assert len(running) == 2
        assert cluster.tasks("RUNNING") == running
    cluster.hosts[victim].kill()
    cluster.release(survivor)
    summary = cluster.result(survivor)
    assert summary["cluster"]["publisher"] == summary["cluster"]["host"]
    assert held[victim][0] in cluster.calls(survivor)
    assert ("another host leads" in cluster.logs[survivor]) == (victim == "a")
    if victim == "b":
        assert [f"-{cluster.hosts['b'].pid}-" in each for each in summary["warnings"]] == [True]
    cluster.assert_equals_a_build_on_one_machine()


def test_a_frozen_leader_that_wakes_publishes_nothing_and_exits_with_the_others(cluster):
    cluster.timeout = 2
    cluster.hold("a", "b")
    cluster.hosts["a"].send_signal(signal.SIGSTOP)
    cluster.release("b")
    publisher = cluster.result("b")["cluster"]["host"]
    before = snapshot(cluster.project.output / "shards")
    cluster.release("a")
    cluster.hosts["a"].send_signal(signal.SIGCONT)
    assert cluster.result("a")["cluster"]["publisher"] == publisher
    assert snapshot(cluster.project.output / "shards") == before
    cluster.assert_equals_a_build_on_one_machine()


def test_a_frozen_leader_that_wakes_to_another_dataset_fails(cluster):
    cluster.timeout = 2
    cluster.hold("a", "b")
    cluster.hosts["a"].send_signal(signal.SIGSTOP)
    cluster.release()
    cluster.result("b")
    del cluster.project.rows[0]
    cluster.project.save()
    cluster.start("next")
    assert cluster.result("next")["kept"] == 7
    cluster.hosts["a"].send_signal(signal.SIGCONT)
    assert "another build has replaced this one's dataset" in cluster.result("a", 1)["error"]


def test_a_leader_that_is_told_to_leave_is_not_waited_for(cluster):
    cluster.timeout = 3600
    cluster.hold("a", "b")
    cluster.hosts["a"].terminate()
    assert "interrupted" in cluster.result("a", 130)["error"]
    cluster.release()
    assert cluster.result("b")["kept"] == 8
    cluster.assert_equals_a_build_on_one_machine()


def test_luigid_is_restarted_with_its_state_and_without(cluster):
    cluster.timeout = 5
    cluster.hold("a", "b")
    running = cluster.tasks("RUNNING").keys()
    cluster.luigid.stop(signal.SIGKILL)
    cluster.luigid.start()
    wait_for(lambda: running <= cluster.tasks().keys())
    cluster.luigid.stop(signal.SIGTERM)
    cluster.release()
    cluster.luigid.start()
    assert [cluster.result(name)["kept"] for name in "ab"] == [8, 8]
    cluster.assert_equals_a_build_on_one_machine()


def test_tasks_that_luigid_wrongly_calls_done_or_has_disabled_are_run(cluster):
    cluster.timeout = 3
    cluster.hold("a")
    api = cluster.luigid.api
    wait_for(lambda: any("Layout" in each for each in cluster.tasks("PENDING")))
    pending = cluster.tasks("PENDING")
    disabled, *lied_about = [each for each in pending if "gate" in each or "Layout" in each]
    api.add_task(worker="meddler", task_id=disabled, status="FAILED", runnable=False)
    for task in lied_about:
        api.add_task(worker="meddler", task_id=task, status="DONE", runnable=False)
    cluster.release()
    assert cluster.result("a")["kept"] == 8
    cluster.assert_equals_a_build_on_one_machine()


def test_a_host_that_differs_is_refused_by_name_and_a_bug_fails_every_host(cluster, tmp_path):
    cluster.timeout = 5
    cluster.hold("a", "faulty")
    with pytest.raises(BuildError, match="another build is writing"):
        cluster.project.build()

    metadata = tmp_path / "site/soxr-0.0.1.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Metadata-Version: 2.1\nName: soxr\nVersion: 0.0.1\n")
    edited = cluster.project.folder / "edited.py"
    edited.write_text(edited.with_name("mine.py").read_text().replace("len(text)", "0"))
    odd = cluster.start("odd", "--set=plugins=[./edited.py]", PYTHONPATH=f"{tmp_path}/site")
    refusal = cluster.result("odd", 1)["error"]
    assert f"-{odd.pid}-" in refusal.partition("is refused")[0]
    assert refusal.partition(" in: ")[2].split("; ") == [
        f"soxr (0.0.1 here, {soxr.__version__} there)",
        "the code of the plugin gate",
    ]

    cluster.release("faulty")
    errors = {cluster.result(name, 1)["error"] for name in ("a", "faulty")}
    assert len(errors) == 1
    assert f"-{cluster.hosts['faulty'].pid}-" in (error := errors.pop())
    assert "the step gate failed on 'audio/clip" in error
    assert not (cluster.project.output / "dataset.json").exists()
    assert not cluster.calls("odd")


def test_a_task_shows_its_progress(cluster):
    project = cluster.project
    for row in project.rows:
        row |= {"id": row["text"][-5:], "audio_filepath": "audio/clip0.wav"}
    plugin = project.folder / "mine.py"
    waiting = "while name and len((here / 'calls').read_text().splitlines()) > 2 and"
    plugin.write_text(plugin.read_text().replace("while name and", waiting))
    project.save()
    cluster.hold("a")

    def shown():
        running = cluster.tasks("RUNNING").values()
        return [(each["name"], each["progress_percentage"]) for each in running]

    wait_for(lambda: shown() == [("speechbuild.gate", 25)])


GPU = """
class Model(Step):
    name = "model"
    reads = ("audio",)
    writes = ("device", "pid")
    gpu = True
    def setup(self, device):
        self._device = device
    def process(self, audio):
        return {"device": self._device, "pid": os.getpid()}
"""


def test_steps_for_a_gpu_wait_for_a_host_that_has_one(cluster, monkeypatch):
    project, cluster.timeout = cluster.project, 3
    project.plugin(GPU, steps="Model")
    project.recipe["steps"][-1] = "model"
    project.save()
    without = cluster.start("a", "--device=cuda", CUDA_VISIBLE_DEVICES="")
    assert any("model needs a GPU, and no host has one" in line for line in without.stderr)
    monkeypatch.setattr(hosts.devices, "count_gpus", lambda: 2)
    monkeypatch.setenv("SPEECHBUILD_HOST_TIMEOUT", "3")
    options = {"scheduler": cluster.luigid.url, "device": "cuda", "progress": False}
    speechbuild.build(project.path, workers=1, **options)
    assert cluster.result("a")["cluster"]["tasks"] >= 16
    owners = sorted({(sample["device"], sample["pid"]) for sample in project.open()})
    assert [device for device, _ in owners] == ["cuda:0", "cuda:1"]


def test_a_wrong_call_or_a_missing_scheduler_is_an_error(project, monkeypatch):
    url = f"127.0.0.1:{free_port()}"
    with pytest.raises(RecipeError, match="should be a URL such as"):
        project.build(scheduler=url)
    with pytest.raises(RecipeError, match="--debug runs in one process"):
        project.build(scheduler=f"http://{url}", debug=True)
    monkeypatch.setenv("SPEECHBUILD_HOST_TIMEOUT", "soon")
    with pytest.raises(RecipeError, match="SPEECHBUILD_HOST_TIMEOUT should be"):
        project.build(scheduler=f"http://{url}")
    monkeypatch.setenv("SPEECHBUILD_HOST_TIMEOUT", "1")
    with pytest.raises(BuildError, match=f"luigid has not answered at http://{url} for 1 s"):
        project.build(scheduler=f"http://{url}")
    assert not os.path.exists(project.output)
