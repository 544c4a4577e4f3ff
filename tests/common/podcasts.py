"""Splices clips of known speakers into a conversation, and scores spans of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_closing, binary_opening

RATE = 16000
#: Who speaks is known for each frame of 10 ms.
FRAMES_PER_SECOND = 100
#: A clip has one voice if all other voices together speak for at most this many seconds in it.
MOST_OF_OTHERS = 0.05
_FRAME = RATE // FRAMES_PER_SECOND
_SPEECH_RMS = 0.05

Samples = NDArray[np.float32]
Span = tuple[float, float]


class Podcast(NamedTuple):
    samples: Samples
    #: For each speaker, the frames in which they speak.
    talking: dict[str, NDArray[np.bool_]]

    def seconds_by_voice(self, span: Span) -> dict[str, float]:
        """Return how long each speaker speaks in a span."""
        first, last = (round(each * FRAMES_PER_SECOND) for each in span)
        return {
            name: int(frames[first:last].sum()) / FRAMES_PER_SECOND
            for name, frames in self.talking.items()
        }

    def voice_of(self, span: Span, most_of_others: float = MOST_OF_OTHERS) -> str | None:
        """Return the span's one voice, or None if it has several or none."""
        seconds = self.seconds_by_voice(span)
        main = max(seconds, key=seconds.__getitem__)
        others = sum(each for name, each in seconds.items() if name != main)
        return main if seconds[main] and round(others, 2) <= most_of_others else None

    def clean_seconds(self, span: Span | None = None) -> float:
        """Return the time in which exactly one person speaks, in a span or in all."""
        is_clean = np.sum(list(self.talking.values()), axis=0) == 1
        if span:
            first, last = (round(each * FRAMES_PER_SECOND) for each in span)
            is_clean = is_clean[first:last]
        return int(is_clean.sum()) / FRAMES_PER_SECOND


def speech_frames(samples: Samples) -> NDArray[np.bool_]:
    """Tell which frames of a clean clip are speech, by their level.

    A pause under 0.2 s counts as speech. A lone sound under 0.2 s, such as a click, does not.
    """
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    levels = 10 * np.log10(frames.var(axis=1) + 1e-10)
    floor, loud = np.percentile(levels, [5, 95])
    is_loud = np.pad(levels > max(loud - 30, min(floor + 10, loud - 15)), 20)
    bridged = binary_closing(binary_opening(is_loud, [1] * 4), [1] * 20)
    return np.asarray(binary_opening(bridged, [1] * 20)[20:-20])


def tight(samples: Samples) -> Samples:
    """Return a clip from its first speech to its last, at the usual level."""
    first, last = np.flatnonzero(speech_frames(samples))[[0, -1]]
    samples = samples[first * _FRAME : (last + 1) * _FRAME]
    return np.asarray(samples * (_SPEECH_RMS / samples.std()), np.float32)


def mix(parts: Sequence[tuple[str, float, Samples]]) -> Podcast:
    """Return the sum of some clips, each given with its speaker and its start in seconds."""
    seconds = max(start + len(clip) / RATE for _, start, clip in parts) + 0.5
    count = round(seconds * FRAMES_PER_SECOND)
    samples = np.zeros(count * _FRAME, np.float32)
    talking = {name: np.zeros(count, bool) for name, _, _ in parts}
    for name, start, clip in parts:
        at, is_speech = round(start * FRAMES_PER_SECOND), speech_frames(clip)
        samples[at * _FRAME :][: len(clip)] += clip
        talking[name][at:][: len(is_speech)] |= is_speech
    return Podcast(samples, talking)


def with_noise(podcast: Podcast, snr_db: float, random: np.random.Generator) -> Podcast:
    """Return the podcast over pink noise."""
    count = len(podcast.samples)
    hertz = np.fft.rfftfreq(count, 1 / RATE)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=count)) / np.sqrt(hertz.clip(50)), count)
    noise *= _SPEECH_RMS * 10 ** (-snr_db / 20) / noise.std()
    return podcast._replace(samples=(podcast.samples + noise).astype(np.float32))


def conversation(
    clips: Mapping[str, Sequence[Samples]], random: np.random.Generator
) -> list[tuple[str, float, Samples]]:
    """Return the parts for `mix` of a talk that uses each `tight` clip once at most.

    A turn is one or two clips, and gaps are 0 to 1 s. One turn in five starts 0.3 to 1.5 s before
    the last one ends. In one clip of ten, another voice puts in 0.4 to 1 s of speech.
    """
    left = {name: [own[at] for at in random.permutation(len(own))] for name, own in clips.items()}
    gains = {name: 10 ** (random.uniform(-3, 3) / 20) for name in clips}
    parts: list[tuple[str, float, Samples]] = []
    speaker, end = None, 0.5
    while any(left[name] for name in left if name != speaker):
        speaker = str(random.choice([name for name in left if left[name] and name != speaker]))
        for number in range(min(random.integers(1, 3), len(left[speaker]))):
            clip, start = left[speaker].pop(), end + random.uniform(0, 1)
            if parts and number == 0 and random.random() < 0.2:
                start = max(end - random.uniform(0.3, 1.5), 0)
            parts.append((speaker, start, clip * gains[speaker]))
            end = max(end, start + len(clip) / RATE)
            if random.random() < 0.1:
                other = str(random.choice([name for name in clips if name != speaker]))
                whole = clips[other][random.integers(len(clips[other]))]
                words = whole[: round(random.uniform(0.4, 1) * RATE)] * gains[other]
                parts.append((other, random.uniform(start, max(start, end - 1)), words))
    return parts
