"""An upgrade meets the cache that release 0.1 left.

The fixture is a project of three clips, which that release built at 8 kHz and then at 16 kHz.
"""

import os
import tarfile
import time
from pathlib import Path

import pytest

import speechbuild
from tests.support import answer, checksums, size_of


@pytest.mark.parametrize("is_collected_first", [False, True])
def test_plan_build_and_gc_work_on_it(tmp_path, inline, is_collected_first):
    with tarfile.open(Path(__file__).parent / "fixtures/release-0.1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    recipe, cache = tmp_path / "recipe.yaml", tmp_path / "build/cache"
    output = tmp_path / "build/corpus"
    a_month_ago = time.time() - 30 * 86400
    for file in cache.rglob("*"):
        os.utime(file, (a_month_ago, a_month_ago))
    before = checksums(output)
    assert answer("cache", "info", recipe)["bytes"] == size_of(cache)
    if is_collected_first:
        assert answer("cache", "gc", recipe, "--keep-days=0")["freed"] > 0
    planned = answer("plan", recipe)["steps"]["resample"]
    summary = speechbuild.build(recipe, workers=1, progress=False)
    assert summary["steps"]["resample"]["computed"] == planned["at_most"]
    assert (summary["kept"], summary["warnings"]) == (3, [])
    assert checksums(output) == before
    answer("cache", "gc", recipe, "--max-size=0")
    assert size_of(cache) == 0
