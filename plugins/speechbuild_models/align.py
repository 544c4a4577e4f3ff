import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from speechbuild import Array, Audio, BuildError, Model
from speechbuild_models.base import FrameStep
from speechbuild_models.spelling import WILDCARD, Alphabet, Target

Ints = NDArray[np.int32]
# A letter is written as its sound begins, and the delimiter as the word ends. One that comes later
# than this many of the model's frames (0.12 s) has been put off into a pause.
_LONGEST_LAST_LETTER = 6
# A wildcard fits any frame, at this cost in log probability. So it takes only the frames that the
# letters and blanks beside it do not fit.
_WILDCARD_COST = 0.5


class Align(FrameStep):
    """Frames for each text token by CTC forced alignment, and how well the text fits the audio."""

    name = "align"
    version = 1
    reads = ("audio", "text", "text_tokens")
    optional_reads = ("text_offsets", "word_spans")
    writes = (Array("durations"), "align_score", "align_mismatch", "unspelled_symbols")
    score_directions: ClassVar = {"align_score": "higher"}

    model: Model = "facebook/wav2vec2-base-960h"

    _has_phonemes: bool = PrivateAttr(False)

    @property
    def _head(self) -> str:
        return "ForCTC"

    @property
    def notes(self) -> list[str]:
        """A warning if the tokens are phonemes."""
        note = "`align` hears letters, so the durations of the phonemes within a word are estimates"
        return [note] if self._has_phonemes else []

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it spells in letters."""
        step = super().prepare(sample_rate)
        Alphabet(Path(step.model))
        return step

    def prepare_beside(self, arrays: Mapping[str, Array]) -> Self:
        """Settle `hop_length`, and note whether the tokens are phonemes."""
        step = super().prepare_beside(arrays)
        step._has_phonemes = "word_spans" in arrays
        return step

    def setup(self, device: str) -> None:
        """Load the model and its alphabet."""
        super().setup(device)
        self._alphabet = Alphabet(Path(self.model))

    def process(
        self, audio: Audio, text: str, text_tokens: Ints, text_offsets: Any, word_spans: Any
    ) -> dict[str, Any]:
        """Return each token's frames and the text's score.

        If the text cannot be aligned, the frames are spread evenly over its characters.
        """
        token_offsets = _token_offsets(len(text), len(text_tokens), text_offsets, word_spans)
        samples, spelling = self._samples(audio), self._alphabet.spell(text)
        score: float | None
        if len(spelling.unspelled) > spelling.spelled:
            # The few letters that the model has say nothing of whether the text is right.
            starts, score = None, None
        else:
            starts, score = self._align(samples, spelling.targets, len(text), token_offsets)
        if starts is None:
            starts = token_offsets * audio.duration / max(len(text), 1)
        return {
            "durations": self._durations(starts, audio),
            "align_score": score,
            "align_mismatch": 0.0 if score is None else round(1 - score, 6),
            "unspelled_symbols": "".join(sorted(set(spelling.unspelled))),
        }

    def _align(
        self,
        samples: NDArray[np.float32],
        targets: Sequence[Target],
        characters: int,
        token_offsets: NDArray[Any],
    ) -> tuple[NDArray[Any] | None, float]:
        """Return the second at which each token starts, and the text's score.

        A text that cannot fit in the audio gets None and 0.
        """
        log_probs = self._network.run([samples]).logits[0].log_softmax(1).cpu()
        frames, labels = len(log_probs), [target.label for target in targets]
        if not labels or _fewest_frames(labels) > frames:
            return None, 0.0
        path, score = _force(log_probs, labels, self._alphabet.blank)
        edges = _edges_of_characters(path, self._alphabet.blank, targets, characters)
        seconds = self._network.starts(frames, len(samples))
        seconds[0], seconds[-1] = -1, len(samples) / self._network.sample_rate + 1
        in_frames = np.interp(token_offsets, np.arange(len(edges)), edges)
        return np.interp(in_frames, np.arange(frames + 1), seconds), score


def _fewest_frames(labels: list[int]) -> int:
    """CTC needs a frame for each letter, and a blank between two that are alike."""
    return len(labels) + sum(a == b for a, b in pairwise(labels))


def _force(log_probs: Any, labels: list[int], blank: int) -> tuple[NDArray[np.int64], float]:
    """Return the class of each frame on the best path through the labels, and that path's score."""
    import torch
    from torchaudio.functional import forced_align

    best = log_probs.max(1, keepdim=True).values
    # The wildcard is one more class, as in torchaudio's alignment with a star token.
    wildcard = log_probs.shape[1]
    emissions = torch.cat([log_probs, best - _WILDCARD_COST], dim=1)
    targets = torch.tensor([[wildcard if label == WILDCARD else label for label in labels]])
    paths, scores = forced_align(emissions[None], targets, blank=blank)
    shortfall = (scores[0].double() - best[:, 0].double())[paths[0] != wildcard].sum()
    score = math.exp(min(0.0, float(shortfall)) / (len(labels) - labels.count(WILDCARD)))
    return paths[0].numpy(), float(f"{score:.4g}")


def _edges_of_characters(
    path: NDArray[np.int64], blank: int, targets: Sequence[Target], characters: int
) -> NDArray[Any]:
    """Return the model's frame at which each character starts, and one more for the end.

    Blank frames go to the letter before them, and those between two words to the space. The
    characters that a wildcard stands for share its frames evenly.
    """
    is_written = path != blank
    firsts = np.flatnonzero(is_written & (np.diff(path, prepend=blank) != 0))
    stops = np.flatnonzero(is_written & (np.diff(path, append=blank) != 0)) + 1
    are_gaps = [target.is_gap for target in targets]
    starts = np.where(
        are_gaps, np.minimum(firsts, np.roll(stops, 1) + _LONGEST_LAST_LETTER), firsts
    )
    starts[0] = 0
    frames = np.zeros(characters)
    for target, length in zip(targets, np.diff(starts, append=len(path)), strict=True):
        frames[target.start : target.stop] += length / (target.stop - target.start)
    return np.concatenate([[0], np.cumsum(frames)])


def _token_offsets(characters: int, tokens: int, offsets: Any, word_spans: Any) -> NDArray[Any]:
    """Return where in the text each token starts. Phonemes share their word's letters."""
    if isinstance(word_spans, np.ndarray):
        in_text = [0, *word_spans[:, :2].ravel(), characters]
        in_tokens = [0, *word_spans[:, 2:].ravel(), tokens]
        return np.asarray(np.interp(np.arange(tokens), in_tokens, in_text))
    if isinstance(offsets, np.ndarray) and len(offsets) == tokens:
        return offsets
    if tokens != characters:
        raise BuildError(
            f"its text has {characters} characters and {tokens} tokens. The step that tokenizes "
            "should also write `text_offsets`, and no later step should change the text."
        )
    return np.arange(tokens)
