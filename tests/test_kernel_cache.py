import os
import tempfile
from pathlib import Path

import pytest

from speechbuild.kernel_cache import provide_for_kernels
from tests.support import ROOT, run


@pytest.fixture
def spare(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"speechbuild-kernels-{os.getuid()}"


def chosen():
    provide_for_kernels()
    return os.environ["NUMBA_CACHE_DIR"]


def test_a_user_without_a_cache_gets_a_private_folder(spare):
    assert chosen() == str(spare)
    assert spare.stat().st_mode & 0o777 == 0o700


def test_the_users_own_places_come_first(spare, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "mine")
    assert chosen() == "mine"
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(spare.parent / "not/yet/made"))
    assert chosen() == ""


def test_a_folder_that_others_can_write_to_is_not_used(spare):
    spare.mkdir()
    spare.chmod(0o777)
    assert chosen() == ""


def test_nor_is_a_link(spare):
    spare.symlink_to(spare.parent)
    assert chosen() == ""


def test_a_second_pytest_process_gets_another_folder():
    result = run(
        "python", "-c", "import os, tests.conftest; print(os.environ['NUMBA_CACHE_DIR'])", cwd=ROOT
    )
    ours, theirs = Path(os.environ["NUMBA_CACHE_DIR"]), Path(result.stdout.strip())
    assert (theirs.parent, theirs == ours) == (ours.parent, False)
