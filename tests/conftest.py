import atexit
import fcntl
import gc
import os
import sys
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


# The tests run in several processes, whose thread pools would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(claim_numba_cache())
# Hundreds of processes are started, and each would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Workers get the `sys.path` of their parent, and other processes its environment.
STARTUP = str(Path(__file__).with_name("startup"))
sys.path.append(STARTUP)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")]))

# The collector would otherwise go through all of torch and transformers again and again.
# It is off until the test files are imported.
gc.set_threshold(100_000)
gc.disable()
atexit.register(gc.freeze)

pytest.register_assert_rewrite("tests.support")

# The slow files, which `make quick` leaves out. The files of a group share one process, so that
# what they need is compiled or loaded once. Groups start in this order, the longest first. Every
# other file is a group of its own.
SLOW_GROUPS = {
    "kernels": """
        test_parity.py test_features.py test_snac_encoders.py test_check_step.py test_versions.py
        test_recipes.py test_in_browser.py test_other_tools.py test_whole_chain.py test_docs.py
        test_snac_hub.py test_init.py test_extends.py test_stats.py test_released_names.py
        test_trainers.py
    """,
    "rnnt": "rnnt_loss/*.py test_rnnt_check.py test_rnnt_probe.py test_validate.py loader/*.py",
    "cluster": "test_hosts.py",
    "models": """
        test_models.py test_model_batches.py test_check_text.py test_segment.py test_transcribe.py
        test_codecs.py test_codec_builds.py
        test_review_page.py
        test_mos.py test_voice_encoder.py test_split_by_speaker.py
        test_audio.py test_audio_steps.py test_augmentation.py test_kaldi.py
    """,
    "kills": "test_kills.py",
    "processes": "test_commands.py test_pool.py test_tasks.py test_full_disk.py",
    "libraries": "test_text.py test_languages.py test_split.py test_remote_sources.py test_push.py",
    "state_machine": "test_state_machine.py",
    "install": "test_install.py",
    "decoding": "test_decoding.py",
    "gc": "test_collection.py",
}


def slow_group_of(file):
    """Return the name of the group that a test file is in, or None if the file is quick."""
    for name, patterns in SLOW_GROUPS.items():
        if any(file.match(pattern) for pattern in patterns.split()):
            return name
    return None


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow test files")


def pytest_configure(config):
    # Not at the top, since numba reads NUMBA_CACHE_DIR as it is imported.
    from tests import lazy_gufuncs

    lazy_gufuncs.install()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and slow_group_of(collection_path):
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    groups = {file: slow_group_of(file) for file in {item.path for item in items}}
    ranks = {name: rank for rank, name in enumerate([*SLOW_GROUPS, None])}
    for item in items:
        item.add_marker(pytest.mark.xdist_group(groups[item.path] or item.path.stem))
    items.sort(key=lambda item: ranks[groups[item.path]])
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """Keep the records of the codecs that builds use out of the user's own cache folder.

    All else there is linked, so that no model or browser is downloaded again.
    """
    real = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    home = tmp_path_factory.mktemp("cache_home")
    for kept in real.glob("*"):
        if kept.name not in ("speechbuild", "huggingface"):
            (home / kept.name).symlink_to(kept)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(real / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(home))
        yield


@pytest.fixture
def project(tmp_path):
    from tests.support import Project

    return Project(tmp_path / "project")


@pytest.fixture
def inline():
    from tests.inline import builds_inline

    with builds_inline():
        yield


@pytest.fixture
def as_if_large(monkeypatch):
    """Builds in this process treat a few clips as they would millions, and trust their stamps."""
    for name, value in {
        "cache.digest_cache._SETTLING_NS": 20_000_000,
        "cache.digest_cache._MOST_HELD": 5,
        "cache.digest_cache._MOST_LEFT": 3,
        "cache.digest_archive._ENTRIES_PER_BLOCK": 2,
        "cache.catalogues._KEYS_PER_CATALOGUE": 5,
        "cache.packs._PACKS_WORTH_A_CATALOGUE": 2,
        "cache.spill._BYTES_IN_MEMORY": 100,
        "cache.spill._BYTES_SORTED_AT_ONCE": 100,
        "sources.source_scan._ROWS_PER_BATCH": 3,
        "sources.row_table._BYTES_PER_CHUNK": 400,
        "shards.leak_search._ROWS_AT_ONCE": 2,
        "shards.tables._BYTES_PER_READ": 100,
    }.items():
        monkeypatch.setattr(f"speechbuild.{name}", value)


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
