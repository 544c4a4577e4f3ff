import fcntl
import gc
import os
from pathlib import Path

import pytest


def claim_numba_cache():
    """Return a cache folder for numba that no other pytest process uses while this one lives.

    Two processes that compile librosa's gufuncs into one folder can leave it segfaulting for good.
    """
    number = 0
    while True:
        folder = Path(__file__).parent / ".numba_cache" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            number += 1
        else:
            return folder


# The tests run in two processes, whose thread pools would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(claim_numba_cache())
# Hundreds of processes are started, and each would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The collector would otherwise go through all of torch and transformers again and again.
gc.set_threshold(100_000)

pytest.register_assert_rewrite("tests.support")

# The files of a group share one process, so that what they need is compiled or loaded once. Groups
# start in this order, the longest first, and every other file is a group of its own.
_GROUPS = {
    "librosa": "parity features audio audio_steps augmentation kaldi snac_encoders check_step "
    "models versions recipes in_browser other_tools",
    "rnnt": "gpu_kernels loss properties arguments halves",
    "state_machine": "state_machine",
    "kills": "kills",
    "install": "install",
    "chains": "whole_chain docs snac_hub",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    groups = {f"test_{file}": name for name, files in _GROUPS.items() for file in files.split()}
    ranks = {name: rank for rank, name in enumerate(_GROUPS)}
    for item in items:
        item.add_marker(pytest.mark.xdist_group(groups.get(item.path.stem, item.path.stem)))
    items.sort(key=lambda item: ranks.get(groups.get(item.path.stem), len(ranks)))
    gc.freeze()


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path / "project")


@pytest.fixture
def inline():
    from tests.inline import builds_inline

    with builds_inline():
        yield


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("SPEECHBUILD_CORPORA"):
        pytest.skip("SPEECHBUILD_CORPORA is not set")
    return Path(os.environ["SPEECHBUILD_CORPORA"]).resolve()


@pytest.fixture(scope="session")
def snac_folders(tmp_path_factory):
    """Both published architectures, with seeded weights that give diverse codes."""
    from tests.common.seeded_snac import save_seeded_model
    from tests.support import DEMO_CLIPS

    folder = tmp_path_factory.mktemp("snac")
    return {
        size: save_seeded_model(folder / size, size, DEMO_CLIPS[1]) for size in ("24khz", "32khz")
    }


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param
