"""A DC offset is no sound to `trim`, `split` or `filter`."""

import io

import numpy as np
import pytest
import soundfile

from speechbuild import Audio, Drop, Recording
from speechbuild.audio import decode_flac, encode_flac
from speechbuild_audio.filter import Filter
from speechbuild_audio.trim import Trim
from speechbuild_models.splitting.step import Split
from tests.support import noise, speech

RATE = 8000
PADDED = np.pad(speech(rate=RATE).samples / 2, RATE)


def resampled(samples, rate):
    """As `resample` leaves it, with ringing at both ends."""
    return decode_flac(encode_flac(Audio(samples, RATE).resampled(rate)))


def spans(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    step = Split()
    step.setup("cpu")
    recording = Recording("unused", _opener=lambda: io.BytesIO(file.getvalue()))
    return [piece.suffix for piece in step.process(recording, None)]


@pytest.mark.parametrize("rate", [8000, 22050])
@pytest.mark.parametrize("offset", [0.005, -0.02, 0.4])
@pytest.mark.parametrize("settings", [{}, {"top_db": 45, "ref": 0.5}])
def test_trim_cuts_as_it_would_without_the_offset(rate, offset, settings):
    samples = PADDED + noise(0, len(PADDED) / RATE, RATE) / 5000
    plain, shifted = (
        Trim(**settings).process(resampled(each, rate))["audio"].samples
        for each in (samples, samples + offset)
    )
    assert len(plain) < 0.8 * len(samples) * rate / RATE
    np.testing.assert_allclose(shifted, plain + offset, atol=1e-4)


def test_zeros_around_a_clip_with_an_offset_are_trimmed_too():
    plain, shifted = (
        Trim().process(Audio(np.pad(each, 4096), RATE))["audio"] for each in (PADDED, PADDED + 0.02)
    )
    assert shifted.duration == plain.duration


@pytest.mark.parametrize("offset", [0.005, -0.3])
def test_split_cuts_as_it_would_without_the_offset(offset):
    samples = np.tile(PADDED, 2)
    assert len(spans(samples)) > 1
    assert spans(samples + offset) == spans(samples)


@pytest.mark.parametrize("rate", [4000, 8000, 48000])
@pytest.mark.parametrize("level", [0.001, -0.02, 0.8])
def test_a_constant_is_silent(rate, level):
    constant = np.full(2 * RATE, level)
    for step in (Trim(), Filter(min_peak_db=-70)):
        with pytest.raises(Drop) as drop:
            step.process(audio=resampled(constant, rate))
        assert drop.value.reason == "silent"
    with pytest.raises(Drop, match="finds none"):
        spans(constant)


def test_the_filter_measures_the_peak_from_the_offset():
    hum = resampled(0.02 + 0.001 * np.sin(np.arange(RATE) * np.pi / 8), 16000)
    assert Filter(min_peak_db=-61).process(audio=hum) is None
    with pytest.raises(Drop):
        Filter(min_peak_db=-59).process(audio=hum)
