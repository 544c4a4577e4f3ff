"""What luigid costs for a 10,000-hour corpus's graph on 64 workers, beside Luigi's own workers.

    python -m benchmarks.scheduling

The graph stops growing at 256 partitions, so a few thousand tiny clips make the same one as
millions. The steps do nothing, but for `resample`, without which there is nothing to ship.
"""

import json
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile

from benchmarks.processes import speechbuild
from benchmarks.timed_luigid import Call, timed_luigid

WORKERS, PARTITIONS, STEPS = 64, 256, 6
PLUGIN = """
from speechbuild import Step, hookimpl

class Idle(Step):
    name = "idle"
    reads = ("text",)
    number: int

    def process(self, text):
        return {}

@hookimpl
def speechbuild_steps():
    return [Idle]
"""


def write_project(work: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    with open(work / "manifest.jsonl", "w") as manifest:
        for number in range(rows):
            name = f"audio/{number // 1000}/{number}.wav"
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(work / name, random.uniform(-0.3, 0.3, 800), 16000)
            row = {"audio_filepath": name, "text": f"{number:0100}", "speaker": str(number % 100)}
            print(json.dumps(row), file=manifest)
    (work / "idle.py").write_text(PLUGIN)
    idle = [{"idle": {"number": number}} for number in range(STEPS - 1)]
    recipe = {
        "name": "idle",
        "plugins": ["./idle.py"],
        "sources": [{"manifest": {"path": "manifest.jsonl"}}],
        "steps": [{"resample": {"sample_rate": 16000}}, *idle],
        "shards": {"count": 256},
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    # The digest of a younger file is not kept.
    time.sleep(2)
    return work / "recipe.yaml"


def ours(work: Path, recipe: Path, hosts: int) -> list[Call]:
    calls: list[Call] = []
    with timed_luigid(work, calls) as url, ThreadPoolExecutor(hosts) as threads:
        options = [f"--scheduler={url}", f"--workers={WORKERS // hosts}"]
        options += [f"--output={work}/{hosts}/out", f"--cache={work}/{hosts}/cache"]
        builds = list(threads.map(lambda _: speechbuild("build", recipe, *options), range(hosts)))
    if len({each.summary["cluster"]["publisher"] for each in builds}) != 1:
        raise SystemExit("the hosts did not take part in one build")
    # The stage of the steps, which is what the peer has.
    others = ("Hash", "Shards", "Index")
    stage = [call.at for call in calls if call.task and _family(call.task) not in others]
    last = min(call.at for call in calls if call.task and _family(call.task) == "Shards")
    return [call for call in calls if stage[0] <= call.at < last]


def luigis_own(work: Path) -> list[Call]:
    calls: list[Call] = []
    with timed_luigid(work, calls) as url, multiprocessing.Pool(WORKERS) as pool:
        (done := work / "done").mkdir()
        pool.starmap(_stock_worker, [(url, done)] * WORKERS, chunksize=1)
    if not (done / "root").exists():
        raise SystemExit("Luigi's workers did not finish")
    return calls


def _stock_worker(url: str, done: Path) -> None:
    import luigi

    class Idle(luigi.Task):
        name = luigi.Parameter()

        def requires(self) -> Any:
            if self.name == "root":
                return [idle(f"{STEPS}-{each}") for each in range(PARTITIONS)]
            step, partition = map(int, self.name.split("-"))
            return [idle(f"{step - 1}-{partition}")] if step else []

        def complete(self) -> bool:
            return (done / self.name).exists()

        def run(self) -> None:
            (done / self.name).touch()

    idle: Any = Idle
    scheduler = luigi.RemoteScheduler(url, connect_timeout=600)
    with luigi.worker.Worker(scheduler=scheduler, keep_alive=True) as worker:
        worker.add(idle("root"))
        worker.run()


def show(title: str, calls: list[Call]) -> float:
    """Gives luigid's processor time."""
    handed = {call.task for call in calls if call.method == "get_work" and call.task}
    adding, finished = [], set()
    for call in (each for each in calls if each.method == "add_task"):
        if call.status == "DONE" and call.task not in finished:
            finished.add(call.task)
        else:
            adding.append(call)
    total, added = (sum(call.seconds for call in some) for some in (calls, adding))
    print(
        f"{title:<24}{len(handed):>6,} tasks  adding: {len(adding):>7,} calls, {added:5.1f} s"
        f"  the rest: {len(calls) - len(adding):>6,} calls, {total - added:5.1f} s"
        f"  on the clock: {calls[-1].at - calls[0].at:5.0f} s",
        flush=True,
    )
    return total


def measure_graph(work: Path) -> None:
    recipe = write_project(work, 4096)
    print("luigid's processor time")
    totals = {
        hosts: show(f"{hosts} hosts of {WORKERS // hosts}", ours(work, recipe, hosts))
        for hosts in (1, 8, 16)
    }
    peer = show(f"{WORKERS} of Luigi's workers", luigis_own(work))
    for hosts, total in totals.items():
        print(f"{hosts} hosts / Luigi's workers: {total / peer:.2f}")


def _family(task: str) -> str:
    return task.partition("_")[0].rpartition(".")[2]


if __name__ == "__main__":
    with TemporaryDirectory() as work:
        measure_graph(Path(work))
