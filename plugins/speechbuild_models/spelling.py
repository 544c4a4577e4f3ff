"""Spells a transcript in the letters of a CTC model."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from speechbuild_models.files import read_json

#: In place of a class: a stretch of text that is spoken, and that the model has no letters for.
WILDCARD = -1

_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
# Beside letters, digits and currencies, these are read out.
_SPOKEN_SIGNS = "%\u2030&@#\u00a7\u00b0+=\u00d7\u00f7"


class Target(NamedTuple):
    #: One of the model's classes, or WILDCARD.
    label: int
    #: The characters of the text that it stands for. Only a wildcard stands for several.
    start: int
    stop: int
    #: Whether it is the gap after a word.
    is_gap: bool = False


class Spelling(NamedTuple):
    #: With the model's delimiter after each word.
    targets: list[Target]
    #: How many of the text's characters the model has letters for.
    spelled: int
    #: The characters that are spoken and that it has no letters for, in the order of the text.
    unspelled: str


class Alphabet:
    """The letters of the CTC model in a folder, with its blank and its word delimiter."""

    def __init__(self, folder: Path) -> None:
        classes = read_json(folder / "vocab.json")
        if not all(isinstance(number, int) for number in classes.values()):
            raise ValueError(f"{folder / 'vocab.json'} should give each letter a number")
        file = folder / "tokenizer_config.json"
        tokenizer_config = read_json(file) if file.exists() else {}
        delimiter = tokenizer_config.get("word_delimiter_token") or "|"
        self.blank: int = read_json(folder / "config.json").get("pad_token_id") or 0
        number = classes.get(str(delimiter), classes.get(" "))
        self._letters = {
            letter: label
            for letter, label in classes.items()
            if len(letter) == 1 and label not in (self.blank, number)
        }
        if number is None or not self._letters:
            raise ValueError(f"the model in {folder} should spell in letters, with | between words")
        self._delimiter: int = number

    def spell(self, text: str) -> Spelling:
        """Return the targets to align a text by.

        One wildcard stands for each run of spoken characters that the model lacks, with any spaces
        within the run. Punctuation is left out, and between two letters it parts words.
        """
        targets: list[Target] = []
        spelled, unspelled = 0, ""
        gap: int | None = None
        for at, character in enumerate(text):
            labels = self._letters_for(text, at)
            if labels:
                spelled += 1
            elif _is_spoken(character):
                unspelled += character
                labels = [WILDCARD]
            else:
                is_better_gap = gap is None or character.isspace() or not text[gap].isspace()
                if is_better_gap and not _is_within_words(character):
                    gap = at
                continue
            if labels == [WILDCARD] and targets and targets[-1].label == WILDCARD:
                targets[-1] = targets[-1]._replace(stop=at + 1)
            else:
                if gap is not None and targets:
                    targets.append(Target(self._delimiter, gap, gap + 1, is_gap=True))
                targets += [Target(label, at, at + 1) for label in labels]
            gap = None
        if targets:
            # These models end the last word with a delimiter too, and are sure of it.
            last = targets[-1].stop - 1 if gap is None else gap
            targets.append(Target(self._delimiter, last, last + 1, is_gap=True))
        return Spelling(targets, spelled, unspelled)

    def _letters_for(self, text: str, at: int) -> list[int]:
        character = text[at].translate(_APOSTROPHES)
        # At the edge of a word it is a quotation mark.
        if character == "'" and not (
            text[at - 1 : at].isalpha() and text[at + 1 : at + 2].isalpha()
        ):
            return []
        bare = [each for each in unicodedata.normalize("NFKD", character) if each.isalpha()]
        for form in (character, "".join(bare)):
            for cased in (form, form.upper(), form.lower()):
                if cased and all(each in self._letters for each in cased):
                    return [self._letters[each] for each in cased]
        return []


def _is_spoken(character: str) -> bool:
    category = unicodedata.category(character)
    return (
        category in ("Lu", "Ll", "Lt", "Lo", "Nd", "Nl", "No", "Sc") or character in _SPOKEN_SIGNS
    )


def _is_within_words(character: str) -> bool:
    """Tell whether this is an accent, a modifier or an invisible mark, which parts no words."""
    return unicodedata.category(character) in ("Lm", "Mn", "Mc", "Me", "Cf")
