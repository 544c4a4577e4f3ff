"""A built-in or a part of the core whose output changes must get a new version."""

import json

import pytest
import soxr

from tests.versions.outputs import RECORD, Parts, agree, names

RECORDED = json.loads(RECORD.read_text())


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return Parts(tmp_path_factory.mktemp("versions"))


def test_every_part_whose_results_are_cached_is_recorded():
    assert list(RECORDED) == names(), "run `make versions`"


@pytest.mark.parametrize("name", RECORDED)
def test_the_output_is_that_of_its_version(parts, name):
    before, now = RECORDED[name], parts.measure(name)
    assert None not in now["versions"].values(), "give the class a `version`"
    assert now["versions"] == before["versions"], "run `make versions`"
    advice = "raise its version" if now["libraries"] == before["libraries"] else "a library changed"
    assert agree(before["output"], now["output"]), f"{advice}, and run `make versions`"


def test_the_record_tells_one_resampler_from_the_next(parts, monkeypatch):
    resample = soxr.resample
    monkeypatch.setattr(soxr, "resample", lambda *given, quality: resample(*given, quality="VHQ"))
    assert not agree(RECORDED["core audio"]["output"], parts.measure("core audio")["output"])
