"""Any number of fingerprints for `dedupe`, from spectrograms that are spliced from real ones.

Each clip is a row of syllable-sized stretches of real speech, each at its own tempo, moved in
frequency, and coloured by another stretch. The landmarks are found by the step's own code.
"""

from collections.abc import Callable, Sequence
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np

from speechbuild_curation.duplicates.fingerprint import Landmarks, Levels, find_landmarks

_SYLLABLE_FRAMES = 30


class Column(Sequence[Any]):
    """Values that are loaded on access, as a build's arrays are."""

    def __init__(self, count: int, load: Callable[[int], Any]) -> None:
        self._count, self._load = count, load

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        return self._load(row)


class SyntheticCorpus:
    """Clips of 1 to 11 s. One in 20 starts with the same jingle, and one in 100 is silence.

    In the second half, one clip in 25 is a copy: half of them of one clip, and half of many.
    """

    def __init__(self, real: list[Levels], count: int) -> None:
        # Each clip at one level, in the fingerprint's steps of half a decibel.
        self._pool = np.concatenate([each.astype(np.float32) - each.max() for each in real])
        self._pool = self._pool.clip(-110, 0)
        self._count = count
        self._jingle = self._speech(np.random.default_rng(count), 200)

    def original_of(self, row: int) -> int:
        """Return the row of which this one is a planted copy, or else the row itself."""
        half = self._count // 2
        if row < half or row % 25 != 1:
            return row
        if row % 50 == 1:
            return 2
        original = row - half
        return original + 1 if original % 100 == 99 else original

    def levels(self, row: int) -> Levels:
        original = self.original_of(row)
        random = np.random.default_rng(original)
        levels = self._speech(random, random.integers(100, 1100))
        if original % 20 == 6:
            levels = np.concatenate([self._jingle, levels])
        elif original % 100 == 99:
            levels[:] = -200
        if original != row or original % 20 == 6:
            levels = _damaged(levels, np.random.default_rng([row, 1]))
        return np.asarray(np.rint(levels + 200).clip(0, 255), np.uint8)

    def columns(self, folder: Path) -> dict[str, Column]:
        """Find all landmarks, and return the columns. Spectrograms are made anew on access."""
        file, ends = folder / "landmarks", [0]
        with file.open("wb") as output, Pool() as pool:
            for landmarks in pool.imap(self._landmarks, range(self._count), chunksize=5000):
                ends.append(ends[-1] + output.write(landmarks))

        def landmarks_of(row: int) -> Landmarks:
            with file.open("rb", buffering=0) as stream:
                stream.seek(ends[row])
                data = stream.read(ends[row + 1] - ends[row])
            return np.frombuffer(data, np.int64).reshape(-1, 3)

        return {
            "_dedupe_landmarks": Column(self._count, landmarks_of),
            "_dedupe_levels": Column(self._count, self.levels),
        }

    def _landmarks(self, row: int) -> bytes:
        return find_landmarks(self.levels(row)).tobytes()

    def _speech(self, random: np.random.Generator, frames: Any) -> Any:
        syllables, bands = frames // _SYLLABLE_FRAMES + 1, self._pool.shape[1]
        starts = random.integers(0, len(self._pool) - 2 * _SYLLABLE_FRAMES, (2, syllables, 1))
        tempos = random.uniform(0.75, 1.33, (2, syllables, 1))
        places = (
            (starts + tempos * np.arange(_SYLLABLE_FRAMES)).astype(int).reshape(2, -1)[:, :frames]
        )
        speech, colour = self._pool.take(places, axis=0)
        moved = np.abs(np.arange(bands) + random.integers(-1, 2))
        colour -= colour.mean(axis=1, keepdims=True)
        return speech.take(moved, axis=1, mode="clip") + 0.15 * colour[:, ::-1]


def _damaged(levels: Any, random: np.random.Generator) -> Any:
    """Return a spectrogram re-cut, at another gain, and with a mean error of 1.2 dB."""
    start, end = random.integers(1, min(30, len(levels) // 10), 2)
    levels = levels[start:-end]
    # A codec's error lasts as long as its frames do.
    errors = random.normal(0, 3, (len(levels) // 4 + 1, levels.shape[1])).repeat(4, axis=0)
    return levels + errors[: len(levels)] + random.uniform(-20, 10)


def near_codes_per_million(clips: list[Landmarks]) -> float:
    """Return how often two codes of different clips differ in under 32 bits."""
    codes = np.concatenate(clips)[:, 1:].astype(np.uint64)
    ends = np.cumsum([len(each) for each in clips])
    near = pairs = 0
    for end, own in zip(ends, np.split(codes, ends[:-1]), strict=True):
        distances = np.bitwise_count(own[:, None] ^ codes[end:]).sum(axis=2)
        near, pairs = near + int((distances < 32).sum()), pairs + distances.size
    return 1e6 * near / pairs
