"""The demo's chain of seven steps, built in every way that there is."""

import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.servers import Luigid
from tests.support import ROOT, checksums, computed, run, size_of

STEPS = ["resample", "trim", "filter", "text", "features", "snac", "fbank"]


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, snac_folders):
    folder = tmp_path_factory.mktemp("chain")
    shutil.copytree(ROOT / "recipes/demo", folder / "demo")
    rows = (folder / "demo/manifest.jsonl").read_text().splitlines(keepends=True)
    (folder / "demo/manifest.jsonl").write_text("".join(rows[1::3]))
    demo = yaml.safe_load((ROOT / "recipes/demo.yaml").read_text())
    demo["steps"][STEPS.index("snac")] = {"snac": {"model": str(snac_folders["24khz"])}}
    changes = {"output": "out", "cache": "cache", "splits": {"valid": 0.5}, "shards": None}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(demo | changes))
    return folder / "recipe.yaml"


def build(recipe, *arguments, **options):
    result = run("speechbuild", "build", recipe, "--json", "--device=cpu", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


@pytest.fixture(scope="module")
def first(recipe):
    return build(recipe, "--workers=2")[0]


def test_a_first_build_computes_everything_and_validates_it(recipe, first):
    assert (first["kept"], first["dropped"]) == (4, 0)
    assert first["steps"] == {step: {"computed": 4, "reused": 0} for step in STEPS}
    assert first["shards"] == {"written": 2, "reused": 0}
    findings = json.loads((recipe.parent / "out/validation.json").read_text())["rnnt"]
    assert findings["scored"] == 4
    assert findings["loss_per_token"] > 0
    cache, shards = (size_of(recipe.parent / each) for each in ("cache", "out/shards"))
    assert cache <= 2 * shards


def test_a_second_build_computes_nothing_touches_nothing_and_imports_nothing_heavy(recipe, first):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in (recipe.parent / "out").rglob("*")}

    before = stamps()
    second, log = build(recipe, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert second["steps"] == {step: {"computed": 0, "reused": 4} for step in STEPS}
    assert second["shards"] == {"written": 0, "reused": 2}
    assert stamps() == before
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "numpy" in imported
    assert not imported & {"torch", "librosa", "numba", "luigi", "pyarrow", "jinja2"}


def test_two_hosts_with_other_string_hashes_give_the_same_bytes(recipe, first, tmp_path):
    seeded = [{"PYTHONHASHSEED": seed} for seed in "12"]
    show_kinds = "print(list(frozenset(['log_mel', 'energy', 'pitch'])))"
    orders = {run("python", "-c", show_kinds, env=env).stdout for env in seeded}
    assert len(orders) == 2, "choose seeds that give the set `features.kinds` two orders"
    luigid = Luigid(tmp_path)
    luigid.start()
    options = ["--scheduler", luigid.url, "--output", tmp_path / "out", "--cache", tmp_path / "c"]
    try:
        with ThreadPoolExecutor() as hosts:
            started = [
                hosts.submit(build, recipe, "--workers=1", *options, env=env) for env in seeded
            ]
            summaries = [host.result()[0] for host in started]
    finally:
        luigid.stop(signal.SIGKILL)
    for summary in summaries:
        assert computed(summary) == computed(first)
        assert summary["cluster"]["tasks"] > 0
    for pattern in ("shards/*", "*.json*", "*.parquet", "*.npy", "*.md"):
        assert checksums(tmp_path / "out", pattern) == checksums(recipe.parent / "out", pattern)


def test_the_luigi_command_gives_the_same_bytes_and_lists_each_step(recipe, first, tmp_path):
    folders = ["--output-dir", tmp_path / "out", "--cache-dir", tmp_path / "cache"]
    task = ["--module", "speechbuild.tasks", "Build", "--recipe", recipe, "--device", "cpu"]
    threads = {"OMP_NUM_THREADS": "2"}
    result = run("luigi", *task, *folders, "--local-scheduler", cwd=tmp_path, env=threads)
    assert result.returncode == 0, result.stderr
    assert checksums(tmp_path / "out") == checksums(recipe.parent / "out")
    summary = result.stderr.partition("Luigi Execution Summary")[2]
    for family in (*STEPS, "Shards", "check.rnnt"):
        assert f" speechbuild.{family}(" in summary


def test_a_new_setting_recomputes_its_step_alone(recipe, first, tmp_path):
    changes = [
        "--set",
        "features.n_mels=40",
        "--set",
        "validate=[]",
        "--set",
        "report=false",
        "--workers=1",
    ]
    summary, log = build(
        recipe, "--output", tmp_path, *changes, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert imported & {"torch", "snac", "librosa"} == {"torch"}
    assert computed(summary) == dict.fromkeys(STEPS, 0) | {"features": 4}
