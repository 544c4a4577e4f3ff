"""The kinds of model that a first recipe can be for."""

from collections.abc import Collection
from enum import StrEnum

from speechbuild.errors import RecipeError
from speechbuild.starter.recognition import Corpus

#: Recordings that are typically longer are shows or books, and their folders are no classes.
_LONGEST_LABELLED_SECONDS = 120


class Purpose(StrEnum):
    """The kind of model that a first recipe is for."""

    tts = "tts"
    asr = "asr"
    codec_lm = "codec-lm"
    vocoder = "vocoder"
    classification = "classification"

    @property
    def uses_text(self) -> bool:
        """Whether such a model is trained on transcripts."""
        return self in (Purpose.tts, Purpose.asr, Purpose.codec_lm)


_NEEDS = {"tts": "text", "asr": "text", "classification": "label"}


def choose_purpose(corpus: Corpus, asked: Purpose | None) -> Purpose:
    """Return the purpose that was asked for if the corpus can serve it, or else a default."""
    columns = corpus.columns
    if corpus.needs_cutting:
        # The steps that cut a recording also give each clip its text.
        columns = columns | {"text"}
    possible = _possible_with(columns)
    # Speakers are classes too, and rows that could not be read may have anything.
    if asked in possible or (asked and not corpus.columns and corpus.faults):
        return asked
    if asked == Purpose.classification and "speaker" in corpus.columns:
        return asked
    if asked:
        raise RecipeError(
            f"--for {asked} needs a {_NEEDS[asked]} for each clip, and this {corpus.kind} source "
            f"gives {', '.join(sorted(corpus.columns)) or 'only audio'}. Choose from: "
            f"{', '.join(possible)}."
        )
    if "label" in columns and corpus.median_seconds <= _LONGEST_LABELLED_SECONDS:
        possible = _possible_with(corpus.columns)
    return next(
        each for each in (Purpose.tts, Purpose.classification, Purpose.vocoder) if each in possible
    )


def _possible_with(columns: Collection[str]) -> list[Purpose]:
    return [each for each in Purpose if _NEEDS.get(each, "") in {"", *columns}]
