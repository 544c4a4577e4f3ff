"""`quality` against faults of known size."""

import io

import numpy as np
import pytest
import scipy.signal
import soundfile

from speechbuild import Audio
from speechbuild.audio import decode_flac, encode_flac
from speechbuild_quality.quality import Quality
from tests.support import speech

RATE = 22050
VOICE = np.concatenate([speech(number).samples for number in (0, 1)]) / 2
TIMES = np.arange(len(VOICE)) / RATE
HISS = np.random.default_rng(0).normal(size=len(VOICE))


def scores(samples, rate=RATE, resampled_to=None):
    """As in a build, the step gets the audio rounded to 16 bits."""
    audio = Audio(samples, rate).resampled(resampled_to or rate)
    return Quality().process(decode_flac(encode_flac(audio)))


def with_noise(samples, noise, snr_db):
    noise = noise[: len(samples)]
    return samples + noise * samples.std() / noise.std() * 10 ** (-snr_db / 20)


def through_mp3(samples, rate, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format="MP3", **options)
    return soundfile.read(io.BytesIO(file.getvalue()))[0]


@pytest.mark.parametrize("snr_db", [0, 10, 20])
@pytest.mark.parametrize(
    "noise",
    [HISS, scipy.signal.lfilter([1], [1, -0.9], HISS), np.sin(2 * np.pi * 3 * TIMES)],
    ids=["white", "dull", "swinging"],
)
def test_snr_is_that_of_the_planted_noise(noise, snr_db):
    assert scores(with_noise(VOICE, noise, snr_db))["snr_db"] == pytest.approx(snr_db, abs=2)


def test_snr_ignores_gain_offset_padding_and_long_pauses():
    noisy = with_noise(VOICE, HISS, 10)
    expected = pytest.approx(scores(noisy)["snr_db"], abs=1)
    for samples in (noisy / 30, noisy + 0.1, np.pad(noisy, 3 * RATE), np.r_[noisy, noisy - VOICE]):
        assert scores(samples)["snr_db"] == expected


def test_a_vowel_without_a_pause_is_not_taken_for_noise():
    times = TIMES[: RATE // 3]
    vowel = sum(np.sin(2 * np.pi * 170 * n * times) / (10 * n) for n in range(1, 20))
    assert scores(vowel)["snr_db"] > 20
    assert scores(with_noise(vowel, HISS, 5))["snr_db"] == pytest.approx(5, abs=2)


@pytest.mark.parametrize("share", [0.01, 0.1])
@pytest.mark.parametrize("sides", [(-1, 1), (-np.inf, 1)], ids=["both", "one"])
def test_clipping_is_found_after_a_gain_a_new_rate_or_mp3(share, sides):
    level = np.quantile(np.abs(VOICE), 1 - share)
    clipped = VOICE.clip(*(level * np.array(sides)))
    true_share = np.mean(clipped != VOICE)
    assert scores(clipped * 0.7)["clipped_share"] == pytest.approx(true_share, rel=0.01)
    for later in (
        scores(clipped, resampled_to=16000),
        scores(clipped, resampled_to=48000),
        scores(through_mp3(clipped, RATE, compression_level=0), RATE),
    ):
        assert later["clipped_share"] == pytest.approx(true_share, rel=0.4)


def test_loud_coarse_or_steady_sound_is_not_clipped():
    loudest = VOICE / np.abs(VOICE).max()
    tones = [np.sin(2 * np.pi * hertz * TIMES) for hertz in (60, 441, 1000)]
    for samples in (loudest, np.rint(VOICE * 32) / 32, VOICE / 10 + 0.02, HISS / 10, *tones):
        assert scores(samples)["clipped_share"] == 0


@pytest.mark.parametrize("earlier_rate", [4000, 8000, 16000])
def test_bandwidth_is_half_of_the_lowest_rate_that_the_audio_had(earlier_rate):
    narrow = Audio(with_noise(VOICE, HISS, 40), RATE).resampled(earlier_rate).resampled(RATE)
    # Rounded while quiet, so that the empty band has a floor of its own.
    raised = np.rint(narrow.samples * 3000) / 3000
    for samples in (narrow.samples, raised, through_mp3(narrow.samples, RATE)):
        found = scores(samples, resampled_to=48000)["bandwidth_hz"]
        assert found == pytest.approx(earlier_rate / 2, rel=0.07)


def test_bandwidth_is_an_mp3s_cut_off_or_else_half_the_rate():
    assert scores(HISS / 10, 44100)["bandwidth_hz"] == 22050
    coded = through_mp3(HISS / 10, 44100, compression_level=0.9, bitrate_mode="CONSTANT")
    frequencies, power = scipy.signal.welch(coded, 44100, nperseg=1024)
    cut_off = frequencies[power > power.max() / 100].max()
    assert cut_off < 18000
    assert scores(coded, 44100)["bandwidth_hz"] == pytest.approx(cut_off, abs=250)


def test_silence_is_zeros_or_noise_alone():
    own = scores(VOICE)["silence_share"]
    assert 0 < own < 0.3
    padded = np.pad(VOICE, (0, len(VOICE)))
    for samples in (padded, padded + 0.02, with_noise(padded, np.r_[HISS, HISS], 35)):
        assert scores(samples)["silence_share"] == pytest.approx((1 + own) / 2, abs=0.03)


@pytest.mark.parametrize("level", [0, 0.02])
def test_a_constant_is_all_silence(level):
    assert list(scores(np.full(8000, level), 8000, RATE).values()) == [-20, 0, 0, 1]


@pytest.mark.parametrize("rate", [1000, 8000, 384000])
@pytest.mark.parametrize("length", [1, 2, 100, 700, 20000])
def test_any_clip_gets_scores_in_range(rate, length):
    for samples in (HISS[:length] / 10, np.eye(1, length, length // 2)[0] / 2):
        snr, clipped, bandwidth, silence = scores(samples, rate).values()
        assert -20 <= snr < 110
        assert 0 <= bandwidth <= rate / 2
        assert 0 <= clipped <= 1
        assert 0 <= silence <= 1
