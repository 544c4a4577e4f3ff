"""Sounds that are not speech, made from a seed: noises, tones and several kinds of music."""

from collections.abc import Callable

import numpy as np
import scipy.signal

RATE = 16000
_SCALE = (0, 2, 4, 5, 7, 9, 11)


def _times(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def _harmonics(hertz, times, weights):
    """Return a tone. `hertz` is one frequency, or one for each sample."""
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(hertz, times.shape)) / RATE
    audible = list(weights)[: int(RATE / 2 / np.max(hertz))]
    return sum(weight * np.sin(at * phase) for at, weight in enumerate(audible, 1))


def _played(random, seconds, note, beat, root, voices=1):
    """Return a random tune in a major key. `note(hertz, times)` gives the sound of one note."""
    samples, start = np.zeros(len(_times(seconds))), 0
    while start < len(samples):
        length, degree = beat * random.choice([1, 1, 2]), random.integers(10)
        times = _times(length * 1.2)[: len(samples) - start]
        fade = np.minimum(1, (length * 1.2 - times) / (length * 0.2))
        for step in degree + 2 * np.arange(voices):
            hertz = root * 2 ** (step // 7 + _SCALE[step % 7] / 12)
            samples[start : start + len(times)] += fade * note(hertz, times)
        start += round(length * RATE)
    return samples


def hiss(random, seconds):
    """White, pink or brown noise."""
    white = random.normal(size=len(_times(seconds)))
    slope = (20 + np.fft.rfftfreq(len(white), 1 / RATE)) ** -random.choice([0, 0.5, 1])
    return np.fft.irfft(np.fft.rfft(white) * slope, len(white))


def hum(random, seconds):
    """The mains, with few or many harmonics."""
    count = random.choice([1, 4, 40])
    weights = random.uniform(0.2, 1, count) / np.arange(1, count + 1)
    return _harmonics(random.choice([50, 60, 100, 120]), _times(seconds), weights)


def tones(random, seconds):
    """One or two sines, steady or beeping."""
    times = _times(seconds)
    sound = sum(_harmonics(each, times, [1]) for each in random.uniform(200, 2000, 2))
    return sound * (times * random.uniform(1, 5) % 1 < random.choice([0.5, 1]))


def siren(random, seconds):
    times = _times(seconds)
    sweep = 1 + 0.3 * np.sin(2 * np.pi * random.uniform(0.3, 3) * times)
    return _harmonics(random.uniform(400, 1000) * sweep, times, [1, 0.3, 0.2])


def piano(random, seconds):
    def note(hertz, times):
        weights = [np.exp(-times * (2 + at)) / at for at in range(1, 12)]
        return _harmonics(hertz, times, weights) * np.minimum(1, times / 0.004)

    beat, root = random.uniform(0.15, 0.4), random.uniform(110, 260)
    return _played(random, seconds, note, beat, root, voices=random.integers(1, 4))


def organ(random, seconds):
    def note(hertz, times):
        return _harmonics(hertz, times, [1, 0.7, 0.3, 0.5, 0, 0.2]) * np.minimum(1, times / 0.05)

    return _played(random, seconds, note, random.uniform(0.4, 1), random.uniform(100, 200), 3)


def strings(random, seconds):
    """A bowed tune with vibrato, at the pitch of a voice."""

    def note(hertz, times):
        vibrato = 1 + 0.012 * np.sin(2 * np.pi * 5.5 * times)
        sound = _harmonics(hertz * vibrato, times, 1 / np.arange(1, 25))
        return sound * np.minimum(1, times / 0.08)

    return _played(random, seconds, note, random.uniform(0.2, 0.6), random.uniform(100, 300))


def chiptune(random, seconds):
    def note(hertz, times):
        return scipy.signal.square(2 * np.pi * hertz * times)

    return _played(random, seconds, note, random.uniform(0.1, 0.2), random.uniform(130, 400))


def drums(random, seconds):
    def hit(_, times):
        if random.random() < 0.5:
            return _harmonics(50 + 100 * np.exp(-30 * times), times, [2]) * np.exp(-12 * times)
        return random.normal(size=len(times)) * np.exp(-random.choice([20, 80]) * times) / 2

    return _played(random, seconds, hit, random.uniform(0.12, 0.3), 100)


def band(random, seconds):
    return sum(part / part.std() for part in (each(random, seconds) for each in _BAND))


_BAND = (piano, strings, drums)
NOISES = (hiss, hum, tones, siren)
MUSIC = (piano, organ, strings, chiptune, drums, band)


def make(kind: Callable, seed: int, seconds: float, peak: float = 0.3) -> np.ndarray:
    """Return the float32 samples of one of `NOISES` or `MUSIC`."""
    samples = kind(np.random.default_rng(seed), seconds)
    return (samples * peak / np.abs(samples).max()).astype(np.float32)
