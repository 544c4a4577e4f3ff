"""Runs the manual's Slurm script under a real Slurm, on two nodes, and kills one of its tasks.

    sudo SPEECHBUILD_CORPORA=/data/corpora .venv/bin/python -m benchmarks.slurm

It needs root and Debian's slurm-wlm. The daemons run in a network namespace of their own, which has
only loopback, so they need no authentication. It exits 1 if a dataset is not that of one machine.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import digits_folder, speechbuild

GUIDE = Path(__file__).parent.parent / "docs/guides/cluster.md"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
StateSaveLocation={work}/state
SlurmdSpoolDir={work}/spool-%n
SlurmctldPidFile={work}/slurmctld.pid
SlurmdPidFile={work}/slurmd-%n.pid
SlurmctldLogFile={work}/slurmctld.log
SlurmdLogFile={work}/slurmd-%n.log
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def wait_for(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"nothing happened for {seconds} s")
        time.sleep(0.1)


@contextmanager
def running_slurm(work: Path) -> Iterator[None]:
    os.environ["SLURM_CONF"] = str(work / "slurm.conf")
    (work / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname(), work=work))
    with ExitStack() as stack:
        for command in ("slurmctld -D", "slurmd -D -N one", "slurmd -D -N two"):
            daemon = stack.enter_context(
                subprocess.Popen(command.split(), stderr=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)
        wait_for(lambda: output_of("sinfo", "--noheader", "--format=%D %t") == "2 idle", 60)
        yield


def run_job(folder: Path, victim: str | None) -> None:
    """Submit the script, kill the leader or the follower midway, and print the outcome."""
    began, work = time.monotonic(), folder / "build/digits/.speechbuild"
    options = ["--parsable", "--no-kill", "--nodes=2", f"--chdir={folder}", "--output=job.log"]
    job = output_of("sbatch", *options, folder / "job.sh")
    try:
        if victim:
            wait_for(lambda: len(list(folder.glob("build/cache/packs/fbank-*/*.manifest"))) > 3)
            leader = (work / "cluster/epochs/1/leader").read_bytes()
            hosts = {
                file.name.encode() in leader: file.name for file in work.glob("cluster/hosts/*")
            }
            os.kill(int(hosts[victim == "leader"].split("-")[-2]), signal.SIGKILL)
        wait_for(lambda: not output_of("squeue", "--noheader", f"--jobs={job}"))
    finally:
        subprocess.run(["scancel", "--quiet", job], check=False)
    state = re.findall(r"(?:JobState|ExitCode)=\S+", output_of("scontrol", "show", "job", job))
    print(f"killed: {victim}; {', '.join(state)}; {time.monotonic() - began:.0f} s", flush=True)
    for line in (folder / "job.log").read_text().splitlines():
        if re.search(r"srun|slurm|warning|error|^cluster|^kept", line):
            print(f"    {line}")


def main() -> int:
    if os.readlink("/proc/self/ns/net") == os.readlink(f"/proc/{os.getppid()}/ns/net"):
        # Slurm resolves no address at all while 127.0.0.1 is the only one.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo"
        again = f'{network} && exec "$0" -m benchmarks.slurm'
        return subprocess.call(["unshare", "--net", "sh", "-c", again, sys.executable])
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    blocks = re.findall(r"```\w+\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    recipe, script = blocks[0], next(block for block in blocks if "#SBATCH" in block)
    checksums = set()
    with TemporaryDirectory() as name, running_slurm(Path(name)):
        for case in ("alone", None, "follower", "leader"):
            (folder := Path(name, str(case))).mkdir()
            (folder / "digits").symlink_to(digits_folder())
            (folder / "recipe.yaml").write_text(recipe)
            (folder / "job.sh").write_text(script)
            if case == "alone":
                speechbuild("build", folder / "recipe.yaml")
            else:
                run_job(folder, case)
            speechbuild("verify", folder / "build/digits")
            checksums.add(
                json.loads((folder / "build/digits/dataset.json").read_text())["checksum"]
            )
    print(f"distinct datasets: {len(checksums)}")
    return len(checksums) != 1


if __name__ == "__main__":
    sys.exit(main())
