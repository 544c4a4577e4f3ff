"""IPA from eSpeak NG, word by word, so that a reader can put any word's letters in its place."""

import unicodedata
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from speechbuild import Language
from speechbuild_text.tokenizers import mandarin
from speechbuild_text.tokenizers.espeak import MANDARIN, Voice, switches_language
from speechbuild_text.words import INTONATION, word_mask

# With plain spaces eSpeak joins words, such as "of the". With these it keeps them apart, and still
# says each as its neighbours ask.
_BETWEEN_WORDS = "\u00a0"
# Beyond some hundreds of bytes it cuts a clause anywhere, or overflows a buffer.
_MAX_WORDS, _MAX_BYTES = 30, 400
_SAID_SYMBOLS = "+=$€£"
# Scripts in which a run of letters is a whole clause, by how the names of their letters begin.
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA")


class Transcription(NamedTuple):
    """A text as phonemes."""

    phonemes: str
    #: For each word: its start and stop in the text, and in the phonemes.
    spans: list[tuple[int, int, int, int]]
    #: The letters of the words that have no pronunciation.
    unknown: str

    @property
    def says_nothing(self) -> bool:
        """Whether no word has phonemes."""
        return all(start == stop for _, _, start, stop in self.spans)


class Phonemizer:
    """Transcribes with one of eSpeak's voices. A word that the voice misreads gets no phonemes."""

    def __init__(self, voice: str, stress: bool) -> None:
        self._voice = Voice(voice, stress)
        self._language = Language.of(voice)
        self._is_mandarin = voice == MANDARIN
        self._alone = lru_cache(100_000)(self._voice.say)

    def transcribe(self, text: str) -> Transcription:
        """Return the phonemes of a text. What stands between the words is kept as it is."""
        words = self._words(text)
        sounds = [each for phrase in _phrases(text, words) for each in self._sounds(phrase)]
        spans: list[tuple[int, int, int, int]] = []
        phonemes, unknown, end = "", "", 0
        for (start, stop), sound in zip(words, sounds, strict=True):
            phonemes += text[end:start]
            if sound and spans and start == end and not phonemes.endswith(" "):
                phonemes += " "
            spans.append((start, stop, len(phonemes), len(phonemes) + len(sound)))
            phonemes += sound
            if not sound:
                unknown += text[start:stop]
            end = stop
        return Transcription(phonemes + text[end:], spans, unknown)

    def _words(self, text: str) -> list[tuple[int, int]]:
        """Return the start and the stop of each word."""
        mask = word_mask(text, self._language)

        def kind_at(at: int) -> str | None:
            character = text[at]
            if not (mask[at] or character in _SAID_SYMBOLS):
                return None
            if unicodedata.name(character, "").startswith(_UNSPACED):
                return "clause" if self._can_read(character) else "unreadable"
            return "word"

        runs = (list(run) for kind, run in groupby(range(len(text)), kind_at) if kind)
        return [(places[0], places[-1] + 1) for places in runs]

    def _can_read(self, character: str) -> bool:
        """Tell whether the voice has a sound for a character of a script without spaces."""
        if self._is_mandarin:
            return bool(self._in_mandarin(character))
        if not self._voice.has_script_of(character):
            return False
        if not unicodedata.name(character).startswith(("CJK", "IDEOGRAPHIC")):
            return True
        return not self._voice.misreads(character, " ".join(self._alone(character)))

    def _sounds(self, words: list[str]) -> list[str]:
        """Return each word's phonemes, which are none for a word that the voice cannot read."""
        if self._is_mandarin:
            # What follows a number tells whether it is a year.
            pairs = zip(words, [*words[1:], ""], strict=True)
            return [self._in_mandarin(word, following) for word, following in pairs]
        # eSpeak names the letter apostrophe of Ukrainian and Uzbek, and reads the plain one.
        words = [INTONATION.sub("", word).replace("\u02bc", "'") for word in words]
        sounds = []
        for is_readable, run in groupby(words, self._is_readable):
            own = list(run)
            sounds += self._in_context(own) if is_readable else [""] * len(own)
        return [
            "" if self._voice.misreads(word, sound) else sound
            for word, sound in zip(words, sounds, strict=True)
        ]

    def _is_readable(self, word: str) -> bool:
        # Every language calls a lone Greek letter by its name, as in "2 π r".
        is_symbol = len(word) == 1 and unicodedata.name(word, "").startswith("GREEK")
        if not (is_symbol or all(map(self._voice.has_script_of, word))):
            return False
        return not switches_language(" ".join(self._alone(word)))

    def _in_context(self, words: list[str]) -> list[str]:
        """Return each word's phonemes as it is said within its phrase.

        A number is several words when it is said. Each word alone tells how many it is, but for a
        word of one letter, which alone would be called by the letter's name.
        """
        alone = [self._alone(word) for word in words]
        together = self._voice.say(_BETWEEN_WORDS.join(words))
        counts = [len(each) for each in alone]
        if len(together) != sum(counts):
            counts = [1 if len(word) == 1 else own for word, own in zip(words, counts, strict=True)]
        if len(together) != sum(counts) or switches_language(" ".join(together)):
            return [" ".join(each) for each in alone]
        remaining = iter(together)
        return [" ".join(islice(remaining, count)) for count in counts]

    def _in_mandarin(self, word: str, following: str = "") -> str:
        syllables = mandarin.syllables_of(word, following)
        sounds = [mandarin.say_syllable(each, self._alone) for each in syllables]
        return " ".join(sounds) if all(sounds) else ""


def letters_of(text: str, language: Language) -> str:
    """Return a text in capitals, at the same length. Most small letters are phonemes too."""
    # Only the Turkic rule for i keeps the length, and loses no accent.
    text = text.replace("i", language.upper("i"))
    return "".join(each.upper() if len(each.upper()) == 1 else each for each in text)


def _phrases(text: str, words: list[tuple[int, int]]) -> list[list[str]]:
    phrases: list[list[str]] = []
    end = 0
    for start, stop in words:
        if (
            not phrases
            or text[end:start].strip() not in ("", "-")
            or len(phrases[-1]) == _MAX_WORDS
            or len("".join([*phrases[-1], text[start:stop]]).encode()) > _MAX_BYTES
        ):
            phrases.append([])
        phrases[-1].append(text[start:stop])
        end = stop
    return phrases
