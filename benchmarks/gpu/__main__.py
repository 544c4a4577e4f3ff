"""Everything that needs a GPU, from a bare checkout, with no network, in under ten minutes.

    python -m benchmarks.gpu --output results [--wheels build/wheels] [--device cpu] [PART ...]

Each part is a process with a log in the output folder, and summary.json says how each one ended. A
part that lacks a library is skipped. The exit status is 1 if a part failed or ran out of time, or
if none ran. This file and those that it imports need only the standard library.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.gpu.checkout import ROOT, describe_machine, find_missing, prepare_environment
from benchmarks.gpu.parts import SKIPPED, Part, list_stages

_DETAIL_CHARACTERS = 200
#: Set by Ctrl-C, which does not itself reach the parts in their own process groups.
_stopping = threading.Event()


@dataclass
class Ending:
    status: str
    detail: str = ""
    seconds: float = 0


def run_part(part: Part, environment: dict[str, str], log: Path, deadline: float) -> Ending:
    """Run a part's commands in turn, also after one that fails, and return how the part ended."""
    began = time.monotonic()
    missing = find_missing(part.modules, environment)
    missing += [name for name in part.programs if not shutil.which(name)]
    if missing:
        return Ending("skipped", f"not installed: {', '.join(missing)}")
    statuses = []
    for command in part.commands:
        statuses.append(run_command(command, environment | part.environment, log, deadline))
    seconds = round(time.monotonic() - began, 1)
    last_line = log.read_text(errors="replace").strip().splitlines()[-1][:_DETAIL_CHARACTERS]
    if statuses == [SKIPPED]:
        return Ending("skipped", last_line, seconds)
    if None in statuses:
        return Ending("out of time", last_line, seconds)
    return Ending("failed" if any(statuses) else "passed", last_line, seconds)


def run_command(
    command: list[str], environment: dict[str, str], log: Path, deadline: float
) -> int | None:
    """Append a command's output to a log. Return its exit status, or None if time ran out."""

    def may_go_on() -> bool:
        return time.monotonic() < deadline and not _stopping.is_set()

    if not may_go_on():
        with log.open("a") as file:
            print("No time was left for:", *command, file=file)
        return None
    with log.open("a") as file:
        print("$", *command, file=file, flush=True)
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=file, stderr=file, process_group=0
        )
    while may_go_on():
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.5)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return None


def parse_arguments() -> argparse.Namespace:
    names = [part.name for stage in list_stages("cuda") for part in stage.parts]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--output", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--wheels", type=Path, help="a folder of libraries to use for this run")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--seconds", type=float, default=570, help="the time for the whole run")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(names):
        parser.error(f"the parts are {', '.join(names)}")
    if arguments.wheels and not any(arguments.wheels.glob("*.whl")):
        parser.error(f"{arguments.wheels} has no wheels. `make gpu-wheels` downloads them.")
    arguments.parts = arguments.parts or names
    return arguments


def run_stages(arguments: argparse.Namespace, scratch: Path) -> list[Ending]:
    """Run the chosen parts, and bring summary.json up to date after each."""
    end = time.monotonic() + arguments.seconds
    environment = prepare_environment(scratch, arguments.wheels, arguments.device)
    machine = describe_machine(environment)
    print(json.dumps(machine), flush=True)
    if arguments.device == "cuda" and not machine["gpus"]:
        raise SystemExit("torch finds no CUDA device. `--device cpu` tries the parts without one.")
    endings: dict[str, Ending] = {}
    stages = [stage.only(arguments.parts) for stage in list_stages(arguments.device)]
    stages = [stage for stage in stages if stage.parts]
    logs = {
        part.name: arguments.output / f"{part.log or part.name}.log"
        for stage in stages
        for part in stage.parts
    }
    for log in logs.values():
        log.unlink(missing_ok=True)
    for number, stage in enumerate(stages):
        # The time that a stage leaves over goes to those after it.
        share = stage.seconds / sum(each.seconds for each in stages[number:])
        deadline = time.monotonic() + share * (end - time.monotonic())
        with ThreadPoolExecutor(len(stage.parts)) as threads:
            futures = {
                part.name: threads.submit(run_part, part, environment, logs[part.name], deadline)
                for part in stage.parts
            }
            for name, future in futures.items():
                ending = endings[name] = future.result()
                print(f"{name:<12}{ending.status:<13}{ending.seconds:>5.0f} s  {ending.detail}")
                parts = {name: asdict(each) for name, each in endings.items()}
                summary = {"device": arguments.device, "machine": machine, "parts": parts}
                (arguments.output / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
                sys.stdout.flush()
    return list(endings.values())


def main() -> int:
    arguments = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _stopping.set())
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        statuses = {ending.status for ending in run_stages(arguments, Path(scratch))}
    return 0 if statuses - {"skipped"} == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
