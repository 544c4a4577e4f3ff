import tracemalloc

import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild import Audio, Drop
from speechbuild_features.autocorrelation import autocorrelate
from speechbuild_features.spectra import mel_filters
from speechbuild_features.step import Features
from speechbuild_features.viterbi import Viterbi
from tests.common import references
from tests.support import noise, speech


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": "hamming", "n_mels": 40, "fmin": 50, "fmax": 8000},
        {"window": "blackman", "win_length": 801, "hop_length": 200},
        {"window": "bartlett", "n_fft": 512, "win_length": 400, "hop_length": 160},
        {"window": "none"},
    ],
)
def test_log_mel_and_energy_match_torch_stft(options):
    audio = speech()
    fields = Features(kinds=["log_mel", "energy"], **options).process(audio)
    log_mel, energy = references.log_mel_and_energy(audio.samples, 22050, **options)
    assert fields.keys() == {"log_mel", "energy"}
    np.testing.assert_allclose(fields["log_mel"], log_mel, rtol=0, atol=2e-3)
    np.testing.assert_allclose(fields["energy"], energy, rtol=1e-4)


def test_a_frame_matches_the_definition_in_float64():
    samples = noise(0)
    fields = Features(kinds=["log_mel"]).process(Audio(samples, 16000))
    first_frame = np.r_[samples[512:0:-1], samples[:512]] * np.hanning(1024)
    magnitude = np.sqrt(np.abs(np.fft.rfft(first_frame)) ** 2 + 1e-9)
    expected = np.log(librosa.filters.mel(sr=16000, n_fft=1024, n_mels=80) @ magnitude)
    np.testing.assert_allclose(fields["log_mel"][:, 0], expected, rtol=0, atol=2e-3)


def tones(rate):
    """Pure tones leave no chance of being unvoiced, so the path must leap between them."""
    time = np.arange(rate // 4) / rate
    notes = [0.5 * np.sin(2 * np.pi * hertz * time) for hertz in (110, 880, 70, 2050, 300)]
    return Audio(np.rint(np.concatenate([*notes, np.zeros(3000)]) * 32768) / 32768, rate)


@pytest.mark.parametrize(
    ("audio", "options"),
    [
        (speech(0), {}),
        (speech(7, 8000), {}),
        (
            speech(5, 16000),
            {"win_length": 801, "hop_length": 200, "pitch_fmin": 80, "pitch_fmax": 600},
        ),
        (tones(22050), {}),
        (Audio(noise(0), 16000), {"hop_length": 16, "pitch_fmax": 200}),
    ],
    ids=["speech", "8 kHz", "odd window", "tones", "no reach"],
)
def test_pitch_matches_librosa(audio, options):
    names = {"win_length": "frame_length", "pitch_fmin": "fmin", "pitch_fmax": "fmax"}
    theirs = {names.get(name, name): value for name, value in options.items()}
    pitch, voiced, p_voiced = references.pyin(audio.samples, audio.sample_rate, **theirs)
    fields = Features(kinds=["pitch"], **options).process(audio)
    same = np.isclose(fields["pitch"], pitch, rtol=1e-6) & (fields["voiced_mask"] == voiced)
    assert same.mean() >= 0.999
    np.testing.assert_allclose(fields["p_voiced"], p_voiced, rtol=0, atol=1e-6)


@settings(deadline=None, derandomize=True, max_examples=200)
@given(
    data=st.data(), length=st.integers(2, 300), hop=st.integers(1, 350), more=st.integers(0, 700)
)
def test_the_shared_sums_are_each_frames_autocorrelation(data, length, hop, more):
    lags = data.draw(st.integers(1, length))
    samples = noise(more)[: length + more].astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), length)[::hop]
    expected = [np.correlate(frame, frame, "full")[length - 1 :][:lags] for frame in frames]
    actual = autocorrelate(samples, length, hop, lags)[:, :lags]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@settings(deadline=None, derandomize=True, max_examples=50)
@given(seed=st.integers(0, 10**6), reach=st.sampled_from([0, 5, 15]), frames=st.integers(1, 30))
def test_the_banded_search_finds_a_path_as_likely_as_the_dense_one(seed, reach, frames):
    bins, random = 41, np.random.default_rng(seed)
    p_voiced = random.choice([0.0, 0.3, 0.9, 1.0], frames, p=[0.1, 0.1, 0.2, 0.6])
    observed = np.zeros((frames, bins))
    # Lesser candidates lie on both sides of the chance under which they are left out.
    for chances in (*p_voiced * 10 ** random.uniform(-8, -1, (4, frames)), p_voiced):
        observed[np.arange(frames), random.integers(0, bins, frames)] = chances
    states = np.c_[observed, np.outer(1 - p_voiced, np.ones(bins) / bins)]
    band = librosa.sequence.transition_local(bins, 2 * reach + 1, window="triangle")
    transition = np.kron(librosa.sequence.transition_loop(2, 0.99), band)

    def score(path):
        steps = np.r_[states[np.arange(frames), path], transition[path[:-1], path[1:]]]
        return np.log(steps + np.finfo(float).tiny).sum()

    decoder = Viterbi(bins, reach)
    for start in range(0, frames, 7):
        decoder.advance(observed[start : start + 7], p_voiced[start : start + 7])
    places, voiced = decoder.best_path()
    dense = references.viterbi(states.T, transition)
    assert score(places + bins * ~voiced) == pytest.approx(score(dense), abs=1e-8)


def test_a_long_clips_pitch_is_found_again_from_checkpoints(monkeypatch):
    clip = Audio(np.tile(speech(0).samples, 12), 22050)

    def pitch_and_peak():
        tracemalloc.start()
        pitch = Features(kinds=["pitch"]).process(clip)["pitch"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return pitch, peak

    expected, _ = pitch_and_peak()
    monkeypatch.setattr("speechbuild_features.viterbi._KEPT_BLOCKS", 1)
    pitch, peak = pitch_and_peak()
    np.testing.assert_array_equal(pitch, expected)
    # The scores of every frame would be 4.7 times the clip.
    assert peak < 3 * clip.samples.nbytes


@pytest.mark.parametrize("length", [513, 1000, 1024, 1200])
def test_every_field_is_on_one_grid(length):
    fields = Features(win_length=801, hop_length=200).process(Audio(noise(0)[:length], 16000))
    assert len(fields) == 5
    assert {value.shape[-1] for value in fields.values()} == {1 + length // 200}


def test_a_clip_too_short_to_frame_is_dropped():
    with pytest.raises(Drop, match="too_short"):
        Features().process(Audio(noise(0)[:512], 16000))


@pytest.mark.parametrize(
    ("rate", "n_fft", "n_mels", "fmin", "fmax"),
    [(22050, 1024, 80, 0, None), (44100, 2048, 128, 40, 16000), (8000, 401, 20, 1200, 3800)],
)
def test_the_mel_filters_are_librosas(rate, n_fft, n_mels, fmin, fmax):
    theirs = librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels, fmin=fmin, fmax=fmax)
    ours = mel_filters(rate, n_fft, n_mels, fmin, fmax)
    np.testing.assert_allclose(ours, theirs, rtol=2e-7, atol=1e-15)
