"""Every field in the shards against its outside reference, on real speech."""

import pytest

from tests.common import parity

pytestmark = pytest.mark.usefixtures("inline")


@pytest.mark.parametrize(
    ("corpus", "size", "clips"),
    [("ljspeech", "24khz", 2), ("digits", "32khz", 4)],
)
def test_every_field_agrees_with_its_reference(
    corpora, snac_folders, tmp_path, corpus, size, clips
):
    found = parity.measure(corpora / corpus, snac_folders[size], tmp_path, clips)
    assert found.clips == clips
    assert len(found.codes) > found.total["snac"] / 4
    assert not found.failures(), found
