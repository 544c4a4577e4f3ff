"""What a model heard in a recording, in the compact form that is cached. Times count frames."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild_models.segmenting.letters import is_unspaced, letters_of

FRAMES_PER_SECOND = 50
#: So many frames without a letter are a pause. Words in a row are up to 6 frames apart.
PAUSE = 10
#: In place of a code point: the blank of CTC, and the delimiter between words.
BLANK, SPACE = 0, ord(" ")
#: The units of `rival_costs` in one nat.
COST_STEPS = 16
_ENDLESS = 1 << 30


@dataclass(frozen=True)
class Heard:
    """The letters that were heard, with their times and their rivals."""

    #: For each letter: its code point, its first frame, the frame after its last, and 1 if it
    #: begins a word.
    spikes: NDArray[np.int32]
    #: Each frame's level, in dB over -120 dBFS.
    levels: NDArray[np.uint8]
    #: Each frame's likeliest code points. It has no rows if the model is not a CTC model.
    rivals: NDArray[np.uint16]
    #: How much less likely each of those is than the first.
    rival_costs: NDArray[np.uint8]

    @cached_property
    def letters(self) -> str:
        """All the letters, without spaces."""
        return self.spikes[:, 0].astype("<u4").tobytes().decode("utf-32-le")

    @cached_property
    def begins_word(self) -> NDArray[np.bool_]:
        """Whether a word begins at each letter, and True for the end."""
        return np.append(self.spikes[:, 3] > 0, True)

    @cached_property
    def gaps(self) -> NDArray[np.int32]:
        """The frames without a letter before each letter. The two ends count as endless."""
        gaps = np.full(len(self.spikes) + 1, _ENDLESS, np.int32)
        gaps[1:-1] = self.spikes[1:, 1] - self.spikes[:-1, 2]
        return gaps

    def start_of(self, letter: int) -> int:
        """Return a letter's first frame. After the last letter comes the recording's end."""
        return int(self.spikes[letter, 1]) if letter < len(self.spikes) else len(self.levels)

    def stop_before(self, letter: int) -> int:
        """Return the frame at which the letter before this one stops, or 0 for the first."""
        return int(self.spikes[letter - 1, 2]) if letter else 0

    def words(self, low: int, high: int) -> str:
        """Return a range of letters, with spaces between their words."""
        spaced = (
            f" {self.letters[at]}" if self.begins_word[at] else self.letters[at]
            for at in range(low, high)
        )
        return "".join(spaced).strip()


def spikes_of(symbols: Iterable[tuple[str, int, int]]) -> NDArray[np.int32]:
    """Return `Heard.spikes` for characters and spaces, each with its start and its stop."""

    def rows() -> Iterable[tuple[int, int, int, bool]]:
        begins_word, last_stop = True, 0
        for symbol, start, stop in symbols:
            begins_word = begins_word or symbol.isspace() or start - last_stop >= 3 * PAUSE
            for letter in letters_of(symbol):
                yield ord(letter), start, stop, begins_word or is_unspaced(letter)
                begins_word, last_stop = False, stop

    return np.fromiter(chain.from_iterable(rows()), np.int32).reshape(-1, 4)


def levels_of(samples: NDArray[np.float32], sample_rate: int) -> NDArray[np.uint8]:
    """Return `Heard.levels` for the whole frames of some audio."""
    hop = sample_rate // FRAMES_PER_SECOND
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    # The variance, so that an offset from zero is not taken for sound.
    decibels = 10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-12)
    return np.asarray(np.rint(decibels + 120).clip(0, 255), np.uint8)


def seconds(frames: Any) -> float:
    """Return a number of frames in seconds."""
    return round(float(frames) / FRAMES_PER_SECOND, 3)
