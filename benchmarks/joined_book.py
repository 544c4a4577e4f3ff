"""LJ Speech's clips joined into a book, in which the time of every word that is read is known."""

import re
from functools import cache, cached_property
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import soundfile
import torch
from numpy.typing import NDArray
from torchaudio.functional import forced_align, merge_tokens

from speechbuild import Recording, Step, decode_spans, fetch_model
from speechbuild_models.files import read_json
from speechbuild_models.network import Network
from speechbuild_models.segmenting.step import Segment

MODEL = "facebook/wav2vec2-base-960h"
RATE, FRAME = 16000, 0.02
# Rows of LJ Speech, from 0. Each is a whole sentence. The first is read and is not in the text,
# and the second is in the text and is not read.
ASIDE, SKIPPED = (8,), (15, 16)


class Word(NamedTuple):
    """A word that is read, from its first letter to its last. `row` is its clip's."""

    text: str
    start: float
    end: float
    row: int


def plain_words(text: str) -> list[str]:
    """Return a text's words in lower case, without punctuation."""
    return re.findall(r"[a-z']+", text.lower().replace("\u2019", "'").replace("i.e.", "ie"))


def decoded(path: Path, duration: float | None = None) -> NDArray[np.float32]:
    """Return the start of a file, or all of it, in whole frames at the model's rate."""
    [audio] = decode_spans([Recording(path, 0, duration)], None, 3600)
    if isinstance(audio, Exception):
        raise audio
    samples = audio.resampled(RATE).samples
    return np.pad(samples, (0, -len(samples) % round(RATE * FRAME)))


class JoinedBook:
    """A LibriVox preamble, and then the clips, with pauses of 0.1 to 0.8 s between them."""

    def __init__(self, corpora: Path, work: Path) -> None:
        lines = (corpora / "ljspeech/metadata.csv").read_text().splitlines()
        names, _, self.lines = zip(*(line.split("|") for line in lines), strict=True)
        self.text = fill(
            " ".join(line for at, line in enumerate(self.lines) if at not in ASIDE), 72
        )
        dice = np.random.default_rng(0)
        parts = [decoded(corpora / "books/mobydick/mobydick_1.mp3", 20)]
        #: The frames of each clip that is read.
        self.frames: dict[int, slice] = {}
        for row, name in enumerate(names):
            if row not in SKIPPED:
                parts.append(np.zeros(dice.integers(5, 41) * round(RATE * FRAME), np.float32))
                start = round(sum(map(len, parts)) / RATE / FRAME)
                parts.append(decoded(corpora / f"ljspeech/wavs/{name}.wav"))
                self.frames[row] = slice(start, start + round(len(parts[-1]) / RATE / FRAME))
        samples = np.concatenate(parts)
        samples += dice.normal(0, 3e-4, len(samples)).astype(np.float32)
        (work / "lj").mkdir(exist_ok=True)
        self.audio = work / "lj/lj.flac"
        soundfile.write(self.audio, samples, RATE)
        self.audio.with_suffix(".txt").write_text(self.text)
        self._samples, self._work = samples, work
        self._model = fetch_model(MODEL, ("*config.json", "vocab.json", "model.safetensors"))
        labels = read_json(self._model / "vocab.json")
        self.classes = sorted(labels, key=labels.__getitem__)

    @cached_property
    def log_probs(self) -> NDArray[np.float32]:
        """The model's output for each frame."""
        file = self._work / "log_probs.npy"
        if not file.exists():
            np.save(file, _log_probs(Network(self._model, "ForCTC", "cpu"), self._samples))
        return np.asarray(np.load(file))

    @cached_property
    def words(self) -> list[Word]:
        """Every word of LJ Speech that is read."""
        return [word for row in self.frames for word in self._words_of(row)]

    def _words_of(self, row: int) -> list[Word]:
        """Return a clip's words, by torchaudio's forced alignment of its own transcript."""
        words, frames = plain_words(self.lines[row]), self.frames[row]
        targets = [self.classes.index(letter) for letter in "|".join(words).upper()]
        emissions = torch.from_numpy(self.log_probs[frames])[None]
        path, scores = forced_align(emissions, torch.tensor([targets]))
        spans, found = merge_tokens(path[0], scores[0]), []
        for word in words:
            start, end = frames.start + spans[0].start, frames.start + spans[len(word) - 1].end
            found.append(Word(word, start * FRAME, end * FRAME, row))
            spans = spans[len(word) + 1 :]
        return found

    def agrees(self, start: float, end: float, text: str, loosely: bool = False) -> bool:
        """Tell whether a cut has every word of a text in full, and no part of other speech.

        With `loosely`, a word is in the cut that has its middle.
        """
        if start < self.frames[0].start * FRAME - 0.6:
            return False
        if loosely:
            within = [word for word in self.words if start < (word.start + word.end) / 2 < end]
            return [word.text for word in within] == plain_words(text)
        touched = [word for word in self.words if word.start < end and word.end > start]
        if [word.text for word in touched] != plain_words(text):
            return False
        return start <= touched[0].start and touched[-1].end <= end


def heard_in(recording: Recording, work: Path) -> dict[str, Any]:
    """Return what `segment` hears in a span of the book, which is kept in a folder."""
    file = work / f"heard-{recording.offset}.npz"
    if not file.exists():
        [heard] = _listening_step().process_batch([recording])
        assert isinstance(heard, dict)
        np.savez(file, **heard)
    return dict(np.load(file))


@cache
def _listening_step() -> Step:
    step = Segment().preceded_by[0].prepare(None)
    step.setup("cpu")
    return step


def _log_probs(network: Network, samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the model's output in the windows of `segment`: 20 s, with 1 s of context."""
    parts = []
    for start in range(0, len(samples) - 2 * RATE, 18 * RATE):
        logits = network.run([samples[start : start + 20 * RATE]]).logits[0]
        is_last = start + 20 * RATE >= len(samples)
        parts.append(logits.log_softmax(1)[50 if start else 0 : None if is_last else 950].numpy())
    return np.concatenate(parts)
