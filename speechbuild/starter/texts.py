"""Finds the texts of long recordings, and tells whether they are English."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from speechbuild.api.languages import Language
from speechbuild.api.source import Utterance
from speechbuild.api.step import Step
from speechbuild.api.text_files import read_text
from speechbuild.errors import RecipeError
from speechbuild.registry import Registry
from speechbuild.starter.sampling import Measured

#: Speech has about 14 characters a second. Far less is a title, show notes or a list of links.
_FEWEST_CHARACTERS_PER_SECOND = 2
#: A text that is named for its recording may lack this much of it.
_PREAMBLE_SECONDS = 120
_SAMPLED_CHARACTERS = 20_000
# These are a quarter of English, and rare in other languages.
_ENGLISH = re.compile(
    r"the|and|that|with|this|you|your|it|its|his|she|they|their|them|from|have|has|had|not|but|are"
    r"|were|be|been|what|which|when|there|would|can|to|of|if|our|who|how|all|about|thy|thou",
    re.IGNORECASE,
)
_ENGLISH_SHARE = 0.1
#: In fewer words, only the script tells.
_FEWEST_WORDS = 20


@dataclass
class Texts:
    """What is known of the texts of some recordings."""

    #: Those that have a text, each with the start of it.
    found: list[tuple[Utterance, str]] = field(default_factory=list)
    #: Those without a text that could be their transcript.
    lacking: list[Utterance] = field(default_factory=list)
    #: The files that give a text to rows without one.
    books: set[str] = field(default_factory=set)
    #: For each file that was passed over: why.
    refused: dict[str, str] = field(default_factory=dict)


def find_texts(rows: Sequence[Measured]) -> Texts:
    """Return each row's own text, or else the book that `segment` would find for it."""
    segment, texts = Registry().find(Step, "segment")(), Texts()
    books: dict[str, str] = {}
    for row, seconds in rows:
        text, file = row.fields.get("text"), None
        sidecar = None if text else segment.find_sidecar(row)
        if sidecar and sidecar.path:
            file = os.path.abspath(sidecar.path)
            if file not in books:
                books[file] = _read_book(file)
            text = books[file]
        if not file:
            seconds -= _PREAMBLE_SECONDS
        if text and len(text) >= _FEWEST_CHARACTERS_PER_SECOND * seconds:
            texts.found.append((row, text[:_SAMPLED_CHARACTERS]))
            texts.books.update(filter(None, [file]))
            continue
        texts.lacking.append(row)
        if text and file:
            texts.refused[file] = "it is too short to be the text of the recordings beside it"
        elif sidecar and not sidecar.path:
            folder = os.path.dirname(row.recording.path)
            texts.refused[folder] = (
                f"any of {sidecar.name} could be the recordings' text. To use one, leave only "
                "that one there, or name each for its recording."
            )
    return texts


def _read_book(file: str) -> str:
    try:
        return read_text(file)
    except ValueError as error:
        # To transcribe the recordings would hide that their text is only badly saved.
        raise RecipeError(f"the text of the recordings cannot be read: {error}") from None


def other_language(texts: Sequence[tuple[Utterance, str]]) -> str | None:
    """Return the `lang` of the texts that are not English, "" if it is not stated, or else None.

    Short texts tell little, so those without a `lang` are also judged together.
    """
    stated = Counter(Language.of(row.fields.get("lang")) for row, _ in texts)
    for language, _ in stated.most_common():
        if language.is_known and language.code != "en":
            return language.written
    unstated = [text for row, text in texts if not Language.of(row.fields.get("lang")).is_known]
    samples = [" ".join(unstated), *(text for text in unstated if len(text) > 500)]
    return None if all(map(_could_be_english, samples)) else ""


def _could_be_english(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text[:_SAMPLED_CHARACTERS])
    if len(words) < _FEWEST_WORDS:
        return 2 * sum(map(str.isascii, words)) >= len(words)
    return sum(map(bool, map(_ENGLISH.fullmatch, words))) >= _ENGLISH_SHARE * len(words)
