import json
import os
import shutil
import signal
from contextlib import suppress

import pytest

from speechbuild.cache.store import Cache
from speechbuild.job.fingerprints import SETTINGS_FILES
from speechbuild.job.user_code import UserCode
from speechbuild.registry import Registry
from tests.second_process import build_elsewhere
from tests.servers import Luigid
from tests.support import checksums, wait_for

# Each host that is given a NAME waits in the middle of a task, until a file lets it go.
GATE = """
from pathlib import Path
class Gate(Step):
    name = "gate"
    reads = ("text",)
    writes = ("letters",)
    def process(self, text):
        here, name = Path(__file__).parent, os.environ.get("NAME")
        with open(here / "calls", "a") as calls:
            print(name, text, file=calls)
        while name and not any((here / f"go-{each}").exists() for each in (name, "all")):
            time.sleep(0.05)
        if name == "faulty":
            raise ValueError("a bug")
        return {"letters": len(text)}
"""


class Cluster:
    def __init__(self, project, luigid):
        self.project = project
        self.luigid = luigid
        self.hosts = {}
        self.logs = {}
        self.timeout = 30
        project.plugin(GATE, steps="Gate")
        project.recipe["steps"].append("gate")
        project.recipe["shards"] = {"count": 3}
        project.save()

    def start(self, name, *arguments, **env):
        options = ["--scheduler", self.luigid.url, "--workers=1", "--json", *arguments]
        env |= {"NAME": name, "SPEECHBUILD_HOST_TIMEOUT": str(self.timeout)}
        self.hosts[name] = self.project.start(*options, env=env)
        return self.hosts[name]

    def hold(self, *names):
        """Start hosts in turn, so that the first leads. Each is then in the middle of a task."""
        for name in names:
            host = self.start(name)
            wait_for(lambda: self.calls(name) or host.poll() is not None)  # noqa: B023
            assert host.poll() is None, host.communicate()

    def calls(self, name=""):
        with suppress(FileNotFoundError):
            lines = (self.project.folder / "calls").read_text().splitlines()
            return [line.partition(" ")[2] for line in lines if line.startswith(name)]
        return []

    def release(self, name="all"):
        (self.project.folder / f"go-{name}").touch()

    def result(self, name, status=0):
        output, log = self.hosts[name].communicate(timeout=90)
        assert self.hosts[name].returncode == status, log
        assert "Traceback" not in log
        self.logs[name] = log
        return json.loads(output)

    def tasks(self, status=""):
        return self.luigid.api.task_list(status=status, search="token=")

    def assert_equals_a_build_on_one_machine(self):
        alone = self.project.folder / "alone"
        build_elsewhere(self.project.save(), output=alone / "out", cache=alone / "cache")
        for pattern in ("shards/*", "*.*"):
            assert checksums(self.project.output, pattern) == checksums(alone / "out", pattern)


@pytest.fixture
def luigid(tmp_path):
    server = Luigid(tmp_path)
    server.start()
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture(scope="session")
def code_digests(tmp_path_factory):
    """A cache that knows speechbuild's source, which each host would take a second to parse.

    The hosts of test_whole_chain.py start without it.
    """
    cache = Cache(tmp_path_factory.mktemp("digests"))
    cache.claim()
    built_ins = [cls for provider, _, cls in Registry().entries() if provider.name == "speechbuild"]
    with cache.digest_cache(SETTINGS_FILES) as digests:
        code = UserCode(digests)
        for package in ("speechbuild", *(cls.__module__.partition(".")[0] for cls in built_ins)):
            code.digest(package)
    return cache.root


@pytest.fixture
def cluster(project, luigid, code_digests):
    shutil.copytree(code_digests, project.cache)
    cluster = Cluster(project, luigid)
    yield cluster
    for host in cluster.hosts.values():
        if host.poll() is None:
            os.killpg(host.pid, signal.SIGKILL)
            host.communicate()
