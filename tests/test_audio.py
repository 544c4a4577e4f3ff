import librosa
import numpy as np
import pytest

from speechbuild import Audio
from speechbuild.audio import decode_flac, encode_flac
from tests.support import noise


@pytest.mark.parametrize(("rate", "target"), [(8000, 22050), (22050, 16000), (44100, 24000)])
@pytest.mark.parametrize("length", [1, 2, 1000, 12347])
def test_resampling_is_librosas(rate, target, length):
    samples = noise(0, 1)[:length].astype(np.float32)
    expected = librosa.resample(samples, orig_sr=rate, target_sr=target)
    np.testing.assert_array_equal(Audio(samples, rate).resampled(target).samples, expected)


def test_storing_rounds_to_16_bits_and_does_not_wrap_at_full_scale():
    stored = decode_flac(encode_flac(Audio(np.array([0.6 / 32768, -0.4 / 32768, 1, -1, 3]), 8000)))
    assert (stored.samples * 32768).tolist() == [1, 0, 32767, -32768, 32767]


def test_audio_must_be_mono():
    with pytest.raises(ValueError, match="mono"):
        Audio(np.zeros((2, 100)), 8000)
