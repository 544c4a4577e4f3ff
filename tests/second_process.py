"""Builds in a process whose string hashes differ from this one's. One serves every test."""

import atexit
import json
import os
import subprocess
import sys
import traceback
from functools import cache
from pathlib import Path


def build_elsewhere(recipe, **options):
    process = _start()
    request = {"recipe": recipe, "options": options, "env": dict(os.environ), "cwd": os.getcwd()}
    print(json.dumps(request, default=os.fspath), file=process.stdin, flush=True)
    failure = json.loads(process.stdout.readline())
    assert not failure, failure


@cache
def _start():
    own = os.environ.get("PYTHONHASHSEED", "")
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.second_process"],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"PYTHONHASHSEED": str(int(own) + 1) if own.isdecimal() else "random"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def _serve():
    from speechbuild import build
    from tests import lazy_gufuncs
    from tests.inline import builds_inline

    lazy_gufuncs.install()
    answers, sys.stdout = sys.stdout, sys.stderr
    for request in map(json.loads, sys.stdin):
        os.environ.clear()
        os.environ.update(request["env"])
        failure = None
        try:
            os.chdir(request["cwd"])
            with builds_inline():
                build(request["recipe"], workers=1, progress=False, **request["options"])
        except Exception:
            failure = traceback.format_exc()
        print(json.dumps(failure), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
