"""Runs whole commands, for their time and their memory, and reports ratios against targets."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SECONDS_BETWEEN_SAMPLES = 0.02


@dataclass
class Measured:
    seconds: float
    output: str
    #: Peak resident megabytes: the command's own, and the largest among its children.
    parent: float = 0
    worker: float = 0

    @property
    def summary(self) -> Any:
        return json.loads(self.output)


def python(
    *arguments: object,
    memory: bool = False,
    interpreter: str = sys.executable,
    environment: dict[str, str] | None = None,
) -> Measured:
    """Memory is sampled from /proc, since rusage merges a process with its children."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        measured = Measured(time.perf_counter(), "")
        command = [interpreter, *map(str, arguments)]
        variables = os.environ | (environment or {})
        with subprocess.Popen(command, stdout=output, stderr=log, env=variables) as process:
            while memory and process.poll() is None:
                measured.parent = max(measured.parent, _peak(process.pid))
                measured.worker = max([measured.worker, *map(_peak, _children(process.pid))])
                time.sleep(_SECONDS_BETWEEN_SAMPLES)
        measured.seconds = time.perf_counter() - measured.seconds
        output.seek(0)
        log.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
        measured.output = output.read()
        return measured


def speechbuild(*arguments: object, memory: bool = False) -> Measured:
    return python("-m", "speechbuild", *arguments, "--json", memory=memory)


def emptied(folder: Path) -> Path:
    """Also writes out what the last command left, so that the next does not pay for it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()
    return folder


def digits_folder() -> Path:
    folder = Path(os.environ.get("SPEECHBUILD_CORPORA", ""), "digits").resolve()
    if not (folder / "manifest.jsonl").exists():
        raise SystemExit("set SPEECHBUILD_CORPORA to a folder that has digits/manifest.jsonl")
    return folder


def expect_work(measured: Measured, shards: int = 0, **steps: int) -> None:
    """A time means nothing if the build did other work than the one that is named."""
    summary = measured.summary
    done = {name: each["computed"] for name, each in summary["steps"].items() if each["computed"]}
    if (done, summary["shards"]["written"]) != (steps, shards):
        raise SystemExit(f"expected {steps} and {shards} shards, but got {summary}")


def files_in(folder: Path) -> list[int]:
    """The size of each."""
    return [path.stat().st_size for path in folder.rglob("*") if path.is_file()]


class Report:
    def __init__(self) -> None:
        self.exit_status = 0

    def at_most(self, name: str, value: float, target: float, detail: str) -> None:
        self.exit_status |= value > target
        verdict = "  FAILED" * (value > target)
        print(f"{name:<52}{value:>8.4g}  (at most {target:g})  {detail}{verdict}", flush=True)

    def at_least(self, name: str, value: float, target: float, detail: str) -> None:
        self.exit_status |= value < target
        verdict = "  FAILED" * (value < target)
        print(f"{name:<52}{value:>8.4g}  (at least {target:g})  {detail}{verdict}", flush=True)


def _peak(pid: int) -> float:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0


def _children(pid: int) -> list[int]:
    """The workers, once they have replaced their copy of the parent's memory."""
    found = []
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if b"speechbuild.execution.worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                found.append(int(child))
    return found
