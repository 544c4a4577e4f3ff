"""The demo beside a stand-in for the hub, which first refuses the model and then serves it."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from speechbuild import open_dataset
from tests.support import ROOT, computed, run

COMMIT = "1" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        served = self.server.folder and "/hubertsiuzdak/snac_24khz" in self.path
        content = self.content() if served else b""
        self.send_response(200 if served else 403)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        if "/gated/" in self.path:
            self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return content

    def content(self):
        if "/resolve/" in self.path:
            return (self.server.folder / self.path.rpartition("/")[2]).read_bytes()
        files = list(self.server.folder.iterdir())
        if "/tree/" in self.path:
            tree = [
                {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": file.name}
                for file in files
            ]
            return json.dumps(tree).encode()
        siblings = [{"rfilename": file.name} for file in files]
        return json.dumps({"id": "snac", "sha": COMMIT, "siblings": siblings}).encode()

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.requests = None, []
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_demo_goes_on_untrained_and_recomputes_once_the_weights_are_there(
    hub, snac_folders, tmp_path
):
    def build():
        folders = ["--output", tmp_path / "demo", "--cache", tmp_path / "cache"]
        folders += ["--limit=2", "--workers=1", "--set=validate=[]"]
        recipe = ROOT / "recipes/demo.yaml"
        result = run("speechbuild", "build", recipe, *folders, "--json", env=hub.environment)
        assert result.returncode == 0, result.stderr
        said = [
            "UNTRAINED" in each
            for each in (result.stderr, (tmp_path / "demo-trial/dataset.json").read_text())
        ]
        work = {step: count for step, count in computed(json.loads(result.stdout)).items() if count}
        return said, work, open_dataset(tmp_path / "demo-trial")[0]["snac"]

    said, work, untrained = build()
    assert (said, len(work)) == ([True, True], 7)
    assert len(set(untrained.ravel())) > untrained.size / 3
    hub.folder = snac_folders["24khz"]
    said, work, served = build()
    assert (said, work) == ([False, False], {"snac": 2})
    assert (served != untrained).mean() > 0.5
    hub.requests.clear()
    assert build()[1] == {}
    assert not hub.requests


@pytest.mark.parametrize("offline", ["0", "1"])
def test_any_other_recipe_fails_and_says_how_to_give_a_folder(hub, project, offline):
    project.recipe["steps"].append("snac")
    result = project.cli(env=hub.environment | {"HF_HUB_OFFLINE": offline})
    assert result.returncode == 1
    assert "recipe.yaml:10: snac: cannot get the model hubertsiuzdak/snac_24khz" in result.stderr
    assert "`model: ./path/to/folder`" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("step", ["snac", "transcribe"])
def test_plan_downloads_nothing_unasked_and_a_gated_model_says_to_log_in(hub, project, step):
    project.recipe["steps"].append({step: {"model": "gated/model"}})
    result = run("speechbuild", "plan", project.save(), "--json", env=hub.environment)
    plan = json.loads(result.stdout)
    assert (plan["steps"][step]["at_most"], hub.requests) == (8, [])
    assert str(plan["warnings"]).count("a build would download the model gated/model") == 1
    result = run("speechbuild", "plan", project.path, "--download", env=hub.environment)
    assert result.returncode == 1
    assert (
        "It is gated: accept its terms at huggingface.co/gated/model, and log in" in result.stderr
    )


def test_a_hub_that_cannot_be_reached_is_asked_once_before_going_on_untrained(hub, project):
    project.recipe["steps"].append({"snac": {"if_unavailable": "untrained"}})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = hub.environment | {"HF_ENDPOINT": endpoint}
        result = run("speechbuild", "plan", project.save(), "--download", env=env)
    assert result.returncode == 0, result.stderr
    assert "UNTRAINED" in result.stdout + result.stderr
    assert "Retrying" not in result.stderr


def test_a_model_that_another_program_downloaded_needs_no_hub(hub, project, snac_folders, tmp_path):
    repository = tmp_path / "hub/models--hubertsiuzdak--snac_24khz"
    shutil.copytree(snac_folders["24khz"], repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    project.recipe["steps"].append("snac")
    result = run("speechbuild", "plan", project.save(), "--json", env=hub.environment)
    assert (json.loads(result.stdout)["warnings"], hub.requests) == ([], [])


def test_the_demo_corpus_is_small_and_has_several_voices():
    folder = ROOT / "recipes/demo"
    rows = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
    assert len({row["speaker"] for row in rows}) == 3
    assert sum(file.stat().st_size for file in folder.rglob("*")) < 3_000_000
