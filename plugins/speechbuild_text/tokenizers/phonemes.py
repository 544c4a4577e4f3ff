"""IPA from eSpeak NG, word by word, so that a reader can put any word's letters in its place."""

import logging
import re
import unicodedata
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from speechbuild import require_extra
from speechbuild_text.cleaning import is_within_word

# With plain spaces eSpeak joins words, such as "of the". With these it keeps them apart, and still
# says each as its neighbours ask.
_BETWEEN_WORDS = "\u00a0"
# Beyond some hundreds of bytes it cuts a clause anywhere.
_MAX_WORDS = 30


class Transcription(NamedTuple):
    """A text as phonemes."""

    phonemes: str
    #: For each word: its start and stop in the text, and in the phonemes.
    spans: list[tuple[int, int, int, int]]
    #: The letters of the words that have no pronunciation.
    unknown: str


def espeak_version(language: str) -> str:
    """Return eSpeak's version. Raise ValueError if it is missing, or lacks the language."""
    require_extra("phonemes", "the tokenizer `phonemes`")
    from phonemizer.backend import EspeakBackend

    if not EspeakBackend.is_available():
        raise ValueError(
            "phonemes need eSpeak NG. Install the system package espeak-ng, or name its library in "
            "PHONEMIZER_ESPEAK_LIBRARY."
        )
    if not EspeakBackend.is_supported_language(language):
        known = EspeakBackend.supported_languages()
        close = [each for each in known if each[:2] == language[:2].lower()]
        raise ValueError(
            f"eSpeak has no language {language!r}. It has {', '.join(close or known)}."
        )
    return ".".join(map(str, EspeakBackend.version()))


class Phonemizer:
    def __init__(self, language: str, stress: bool) -> None:
        from phonemizer.backend import EspeakBackend

        silent = logging.Logger("phonemizer", logging.CRITICAL)
        self._backend = EspeakBackend(
            language, with_stress=stress, language_switch="remove-flags", logger=silent
        )
        self._alone = lru_cache(100_000)(self._say)

    def transcribe(self, text: str) -> Transcription:
        """Return the phonemes of a text. What stands between the words is kept as it is."""
        words = _words(text)
        sounds = [each for phrase in _phrases(text, words) for each in self._in_context(phrase)]
        phonemes, spans, unknown, end = "", [], "", 0
        for (start, stop), sound in zip(words, sounds, strict=True):
            phonemes += text[end:start]
            spans.append((start, stop, len(phonemes), len(phonemes) + len(sound)))
            phonemes += sound
            if not sound:
                unknown += text[start:stop]
            end = stop
        return Transcription(phonemes + text[end:], spans, unknown)

    def _in_context(self, words: list[str]) -> list[str]:
        """Return each word's phonemes as it is said within its phrase.

        A number is several words when it is said. Each word alone tells how many it is.
        """
        alone = [self._alone(word) for word in words]
        together = self._say(_BETWEEN_WORDS.join(words))
        if len(together) != sum(map(len, alone)):
            return [" ".join(each) for each in alone]
        remaining = iter(together)
        return [" ".join(islice(remaining, len(each))) for each in alone]

    def _say(self, text: str) -> list[str]:
        said = self._backend.phonemize([unicodedata.normalize("NFC", text)], strip=True)
        return " ".join(said).split()


def letters_of(text: str) -> str:
    """Return a text in capitals, at the same length. Most small letters are phonemes too."""
    return "".join(each.upper() if len(each.upper()) == 1 else each for each in text)


def _words(text: str) -> list[tuple[int, int]]:
    """Return the start and the stop of each word."""
    # A number keeps its separators, and a sign that is said is a word.
    said = {each.start() for each in re.finditer(r"(?<=\d)[.,:](?=\d)|[%&@+=$€£]", text)}
    runs = groupby(range(len(text)), lambda at: at in said or is_within_word(text, at))
    return [
        (places[0], places[-1] + 1) for places in (list(run) for is_word, run in runs if is_word)
    ]


def _phrases(text: str, words: list[tuple[int, int]]) -> list[list[str]]:
    phrases: list[list[str]] = []
    end = 0
    for start, stop in words:
        if (
            not phrases
            or text[end:start].strip() not in ("", "-")
            or len(phrases[-1]) == _MAX_WORDS
        ):
            phrases.append([])
        phrases[-1].append(text[start:stop])
        end = stop
    return phrases
