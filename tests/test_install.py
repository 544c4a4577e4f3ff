"""Installed outside the checkout, speechbuild builds a corpus."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import ROOT, command

# numba caches it as it does the built-in kernels, which take ten seconds to compile.
KERNEL = """
import numba

@numba.njit(cache=True)
def double(value):
    return 2 * value

class Doubled(Step):
    name = "doubled"
    version = 1
    reads = ("duration",)
    writes = ("doubled",)
    def process(self, duration):
        return {"doubled": double(duration)}
"""


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def wheel(tmp_path):
    """A wheel that is made from a source distribution, of the files that git would keep."""
    copy, clone = tmp_path / "copy", tmp_path / "clone"
    for name in ("speechbuild", "plugins"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    call("git", "-C", copy, "init")
    call("git", "-C", copy, "add", ".")
    call("git", "-C", copy, "checkout-index", "--all", f"--prefix={clone}/")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, clone)
    (wheel,) = tmp_path.glob("*.whl")
    return wheel


def test_an_installed_copy_builds_a_corpus_with_nowhere_for_kernels(wheel, project, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    # Borrow the gigabytes of dependencies. The checkout's own .pth file is not followed from here.
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--ignore-installed", "--no-compile"]
    call(python, "-m", "pip", "install", *options, wheel, cwd=tmp_path)
    where = "import speechbuild as a, speechbuild_snac as b; print(a.__file__, b.__file__)"
    assert call(python, "-c", where, cwd=tmp_path).count(str(packages)) == 2
    for package in (ROOT / "speechbuild", *ROOT.glob("plugins/speechbuild_*")):
        files = (each for each in package.rglob("*.*") if "__pycache__" not in each.parts)
        assert all((packages / each.relative_to(package.parent)).exists() for each in files)

    project.plugin(KERNEL, steps="Doubled")
    project.recipe["steps"].append("doubled")
    project.recipe["report"] = True
    # A file stands where numba would make its folders, since no permission stops root.
    (blocked := project.folder / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    places = {"XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": "", "TMPDIR": tmp_path / "tmp"}
    environment = os.environ | {name: str(place) for name, place in places.items()}
    build = [home / "bin/speechbuild", "build", project.save(), "--workers=1"]
    call(*build, cwd=tmp_path, env=environment)
    assert (project.output / "report.html").exists()
    assert len(project.open()) == 8
    assert {"text_tokens", "speaker_id", "doubled"} < project.open()[0].keys()

    kernels = {each: each.stat().st_mtime_ns for each in tmp_path.glob("tmp/**/*.nb?")}
    assert any("double" in each.name for each in kernels)
    call(*build, "--cache=other", "--output=again", "--limit=1", cwd=tmp_path, env=environment)
    assert {each: each.stat().st_mtime_ns for each in tmp_path.glob("tmp/**/*.nb?")} == kernels


def test_a_new_plugin_installs_passes_its_tests_and_is_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("new-plugin", "my-peak").exit_code == 0
    assert [command("new-plugin", each).exit_code for each in ("my_peak", "trim", "../a")] == [
        2
    ] * 3
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site"]
    call(sys.executable, "-m", "pip", "install", *options, "./speechbuild-my-peak")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "2 passed" in call(sys.executable, "-m", "pytest", cwd="speechbuild-my-peak")
    listed = call(sys.executable, "-m", "speechbuild", "plugins", "my_peak")
    assert "from speechbuild-my-peak 0.1.0" in listed
    assert "audio → my_peak_peak" in listed
