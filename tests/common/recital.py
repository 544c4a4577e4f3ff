"""What a faultless CTC model would hear of a script, for trying `segment` without a model."""

import re

import numpy as np

from speechbuild_models.segmenting.heard import BLANK, FRAMES_PER_SECOND, Heard, spikes_of

_LOUD, _DIP, _QUIET = 100, 90, 40
# Frames: for each letter, after each word, and for each / in a script.
_LETTER, _AFTER_WORD, _PAUSE = 3, 2, 20


def as_script(text: str) -> str:
    """Return a text as it is read: with a pause at each comma, and two at each full stop."""
    return re.sub(r"[.!?]|\n\n", " / / ", re.sub("[,;:]", " / ", text))


class Recital:
    """A script of words, in which each / is a pause of 0.4 s."""

    def __init__(self, script: str) -> None:
        frames, levels = [BLANK] * _PAUSE, [_QUIET] * _PAUSE
        symbols = []
        #: Each word, with the seconds at which its sound starts and ends.
        self.words: list[tuple[str, float, float]] = []
        for word in re.findall(r"[^\W_]+|/", f"{script.lower()} /"):
            if word == "/":
                frames += [BLANK] * _PAUSE
                levels += [_QUIET] * _PAUSE
                continue
            start = len(frames)
            for letter in word:
                symbols.append((letter, len(frames), len(frames) + 1))
                frames += [ord(letter), *[BLANK] * (_LETTER - 1)]
            self.words.append((word, start / FRAMES_PER_SECOND, len(frames) / FRAMES_PER_SECOND))
            symbols.append((" ", len(frames), len(frames) + 1))
            frames += [BLANK] * _AFTER_WORD
            levels += [_LOUD] * (len(word) * _LETTER) + [_DIP] * _AFTER_WORD
        rivals = np.array(frames, np.uint16)[:, None]
        costs = np.zeros(rivals.shape, np.uint8)
        self.heard = Heard(spikes_of(symbols), np.array(levels, np.uint8), rivals, costs)

    def said_between(self, start: float, end: float) -> list[str]:
        """Return the words of which any part is between two times."""
        return [word for word, first, last in self.words if first < end and last > start]
