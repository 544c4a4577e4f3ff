"""Makes a checkout usable without installing it, on whatever libraries the machine has."""

import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

_FIND_MISSING = """
import importlib.util, sys
print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))
"""
_DESCRIBE = """
import json, os, platform, torch
gpus = [torch.cuda.get_device_name(each) for each in range(torch.cuda.device_count())]
versions = {"python": platform.python_version(), "torch": torch.__version__}
print(json.dumps({"gpus": gpus, "cores": os.cpu_count(), **versions}))
"""


def prepare_environment(scratch: Path, wheels: Path | None, device: str) -> dict[str, str]:
    """Return the variables with which a process finds this checkout and stays off the network."""
    site = scratch / "site"
    _declare_plugins(site)
    if wheels:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
        options = ["--no-compile", "--disable-pip-version-check", "--target", str(site)]
        if subprocess.run([*install, *options, *wheels.glob("*.whl")], check=False).returncode:
            print(f"The wheels in {wheels} do not install. Going on without them.", flush=True)
    path = [str(ROOT), str(ROOT / "plugins"), str(site), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        # So that a part which is stopped leaves no files behind.
        "TMPDIR": str(scratch),
    }
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return environment


def _declare_plugins(site: Path) -> None:
    """Write the metadata that an install would, by which speechbuild finds its built-ins."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    folder = site / f"speechbuild-{project['version']}.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: speechbuild\nVersion: {project['version']}\n"
    )
    entries = project["entry-points"]["speechbuild"]
    lines = ["[speechbuild]", *(f"{name} = {module}" for name, module in entries.items())]
    (folder / "entry_points.txt").write_text("\n".join(lines) + "\n")


def find_missing(modules: Sequence[str], environment: dict[str, str]) -> list[str]:
    """Return those of the modules that a part would not find."""
    command = [sys.executable, "-c", _FIND_MISSING, *modules]
    return subprocess.check_output(command, env=environment, text=True).split()


def describe_machine(environment: dict[str, str]) -> dict[str, Any]:
    """Return the GPUs, the number of cores, and the versions of Python and torch."""
    if find_missing(["torch"], environment):
        raise SystemExit(f"every part needs torch, which {sys.executable} does not have")
    output = subprocess.check_output([sys.executable, "-c", _DESCRIBE], env=environment)
    machine: dict[str, Any] = json.loads(output)
    return machine
