"""The loader's FLAC decoder, beside libsndfile."""

import io

import numpy as np
import pytest
import soundfile

from speechbuild.audio import Audio, encode_flac
from speechbuild.loader import flac
from tests.support import noise, speech


@pytest.mark.parametrize("length", [1, 4096, 4097, 30000])
def test_it_gives_libsndfiles_samples_without_its_help(length, monkeypatch):
    monkeypatch.delattr(flac, "decode_flac")
    for samples in (speech().samples, np.zeros(30000), noise(0, 2) * 9):
        content = encode_flac(Audio(samples[:length], 22050))
        expected, rate = soundfile.read(io.BytesIO(content), dtype="float32")
        audio = flac.decode_flac_quickly(content)
        assert audio.sample_rate == rate
        assert np.array_equal(audio.samples, expected)


def test_damage_never_gives_other_samples():
    content = encode_flac(Audio(speech().samples[:10000], 22050))
    for offset in range(100, len(content), 97):
        flipped = content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :]
        for damaged in (flipped, content[:offset]):
            with pytest.raises(soundfile.LibsndfileError):
                flac.decode_flac_quickly(damaged)
