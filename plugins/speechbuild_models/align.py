import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from speechbuild import Array, Audio, BuildError, Language, Model
from speechbuild_models.base import FrameStep
from speechbuild_models.ctc_paths import BestPath, find_best_path
from speechbuild_models.spelling import Alphabet, Spelling
from speechbuild_models.whisper.words import word_spans as spans_of_words

Ints = NDArray[np.int32]


class Align(FrameStep):
    """Frames for each text token by CTC forced alignment, and how well the text fits the audio."""

    name = "align"
    version = 1
    reads = ("audio", "text", "text_tokens")
    optional_reads = ("text_offsets", "word_spans")
    score_directions: ClassVar = {"align_score": "higher"}
    after_augmentation: ClassVar = {"durations": "keep"}
    batch_tolerance = 1e-3

    model: Model = "facebook/wav2vec2-base-960h"
    #: Also write `words`: each word of the text, with its start and its end in seconds.
    words: bool = False

    _has_phonemes: bool = PrivateAttr(False)

    @property
    def writes(self) -> list[str | Array]:
        """The durations and the scores, and perhaps the words."""
        scores = ("align_score", "align_mismatch", "unspelled_symbols")
        return [Array("durations"), *scores, *self.timed_fields]

    @property
    def libraries(self) -> Sequence[str]:  # type: ignore[override]
        """The model's, and those that find words."""
        if self.words:
            return (*FrameStep.libraries, *Language.libraries)
        return FrameStep.libraries

    @property
    def timed_fields(self) -> tuple[str, ...]:
        """The words, if they are asked for."""
        return ("words",) if self.words else ()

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

    def process_batch(
        self,
        audio: list[Audio],
        text: list[str],
        text_tokens: list[Ints],
        text_offsets: list[Any],
        word_spans: list[Any],
    ) -> Iterator[dict[str, Any]]:
        """Yield each clip's frames for each token, and its text's score.

        If a text cannot be aligned, the frames are spread evenly over its characters.
        """
        offsets = list(map(_token_offsets, text, text_tokens, text_offsets, word_spans))
        clips = [self._samples(each) for each in audio]
        spellings = [self._alphabet.spell(each) for each in text]
        for at, path in enumerate(self._find_paths(clips, spellings)):
            starts, words = offsets[at] * audio[at].duration / max(len(text[at]), 1), None
            if path:
                seconds = self._network.starts(path.frames, len(clips[at]))
                starts = self._token_starts(path, seconds, text[at], offsets[at], len(clips[at]))
                if self.words:
                    words = _timed_words(path, seconds, text[at], spellings[at], audio[at])
            fields = {"durations": self._durations(starts, audio[at])}
            yield fields | _scores(path, spellings[at]) | dict.fromkeys(self.timed_fields, words)

    def _find_paths(
        self, clips: list[NDArray[np.float32]], spellings: list[Spelling]
    ) -> Iterator[BestPath | None]:
        """Yield each clip's path, or None for a text that is mostly unspelled or does not fit."""
        spelled = [clip for clip, own in zip(clips, spellings, strict=True) if _is_spelled(own)]
        encoded = self._network.encode(spelled)
        for spelling in spellings:
            if _is_spelled(spelling):
                log_probs = next(encoded).logits.log_softmax(1).cpu()
                yield find_best_path(log_probs, spelling.targets, self._alphabet.blank)
            else:
                yield None

    def _token_starts(
        self, path: BestPath, seconds: NDArray[Any], text: str, offsets: NDArray[Any], samples: int
    ) -> NDArray[Any]:
        """Return the second at which each token starts, given those of the model's frames."""
        edges = path.edges_of_characters(len(text))
        in_frames = np.interp(offsets, np.arange(len(edges)), edges)
        # Past both ends, so that the tokens there reach the clip's own ends.
        reach = [-1, *seconds[1:-1], samples / self._network.sample_rate + 1]
        return np.asarray(np.interp(in_frames, np.arange(len(reach)), reach))


def _is_spelled(spelling: Spelling) -> bool:
    """Tell whether the model has most of a text's letters. A few say nothing of the text."""
    return spelling.spelled >= len(spelling.unspelled)


def _scores(path: BestPath | None, spelling: Spelling) -> dict[str, Any]:
    """Return the fields that rate a text. One that cannot fit in its audio scores 0."""
    score = None
    if _is_spelled(spelling):
        score = path.score if path else 0.0
    return {
        "align_score": score,
        "align_mismatch": 0.0 if score is None else round(1 - score, 6),
        "unspelled_symbols": "".join(sorted(set(spelling.unspelled))),
    }


def _timed_words(
    path: BestPath, seconds: NDArray[Any], text: str, spelling: Spelling, audio: Audio
) -> list[list[Any]]:
    """Return `[word, start, end]` for each word that is said, in whole milliseconds."""
    spans = np.interp(path.spans_of_characters(len(text)), np.arange(len(seconds)), seconds)
    spans = spans.round(3).clip(max=math.floor(audio.duration * 1000) / 1000)
    # A sign that is said, such as &, makes a word as a digit does.
    signs = {ord(each): "0" for each in spelling.unspelled if not each.isalnum()}
    words = []
    for first, stop in spans_of_words(text.translate(signs)):
        said = [span for span in spans[first:stop].tolist() if not math.isnan(span[0])]
        if said:
            words.append([text[first:stop], said[0][0], said[-1][1]])
    return words


def _token_offsets(text: str, text_tokens: Ints, offsets: Any, word_spans: Any) -> NDArray[Any]:
    """Return where in the text each token starts. Phonemes share their word's letters."""
    characters, tokens = len(text), len(text_tokens)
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
