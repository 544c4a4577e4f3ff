"""Tells what a column holds from its values, in any script."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from speechbuild_corpora.reading.files import is_audio

#: A column's cells in the sampled rows. Some may be empty.
Column = Sequence[str]

# Han, kana, Thai, Lao, Tibetan, Burmese and Khmer are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HAN = re.compile("[\u3400-\u9fff]")
_CODE = re.compile(r"(?=.*[0-9])(?=.*[a-z])[a-z0-9_-]+", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]+([.,][0-9]+)?")
_SIZE = re.compile(r"[1-9][0-9]{4,8}")
_TIME = re.compile(r"([0-9]+:){0,2}[0-9]+([.,][0-9]+)?")
# With JP, KR and SP, which the lists of Bert-VITS2 and MeloTTS have.
_LANGUAGE = re.compile(
    "(af|am|ar|az|be|bg|bn|ca|cs|cy|da|de|el|en|es|et|eu|fa|fi|fr|ga|gl|gu|he|hi|hr|hu|hy|id|is|it"
    "|ja|jp|ka|kk|km|kn|ko|kr|lt|lv|mk|ml|mn|mr|ms|my|nb|ne|nl|no|pa|pl|pt|ro|ru|sk|sl|sp|sq|sr|sv"
    "|sw|ta|te|th|tl|tr|uk|ur|uz|vi|yo|zh|zu|cmn|deu|eng|fra|ita|jpn|kor|por|rus|spa|yue)"
    "([-_]([a-z]{2}|hans|hant|latn|cyrl|mix_en))?",
    re.IGNORECASE,
)
_CHARACTERS_COMPARED, _MOST_LONE_SPEAKERS = 80, 100


def as_cell(value: object) -> str:
    """Return a value of JSON or Parquet as a table would have it. A list or a mapping is empty."""
    return str(value) if isinstance(value, str | int | float) else ""


def share(test: Callable[[str], object], column: Column) -> float:
    """Return the share of the filled cells that pass a test."""
    filled = [cell for cell in column if cell]
    return sum(1 for cell in filled if test(cell)) / max(1, len(filled))


def names_audio(cell: str) -> bool:
    """Tell whether a cell is a path or URL with an audio format's extension."""
    if "://" in cell:
        cell = cell.partition("?")[0]
    return is_audio(cell)


def is_sentence(cell: str) -> bool:
    """Tell whether a cell reads as speech, and not as a name."""
    words = [word for word in cell.split() if any(map(str.isalpha, word))]
    if not words or cell.startswith(("{", "['", '["')):
        return False
    if cell[-1] == "|" or unicodedata.category(cell[-1]) in ("Po", "Pf"):
        return True
    if len(words) > 3 or len(_UNSPACED.findall(cell)) > 5:
        return True
    if len(words) == 3 and not cell.istitle():
        return True
    return len(words) == 2 and words[1].islower()


def are_paths(column: Column) -> bool:
    """Tell whether a column names audio files."""
    return share(names_audio, column) > 0.5


def are_sentences(column: Column) -> bool:
    """Tell whether a column holds transcripts."""
    return share(is_sentence, column) >= 0.5 and not are_spelt_out(column)


def are_spelt_out(column: Column) -> bool:
    """Tell whether a column holds phones, letters or their numbers, with spaces between."""
    tokens = " ".join(column).split()
    has_several = len(tokens) >= 3 * sum(map(bool, column))
    return has_several and share(lambda token: len(token) < 3 and token.isascii(), tokens) > 0.75


def are_languages(column: Column) -> bool:
    """Tell whether a column holds codes of languages."""
    return share(_LANGUAGE.fullmatch, column) > 0.7


def are_numbers(column: Column) -> bool:
    """Tell whether a column holds numbers."""
    return share(_NUMBER.fullmatch, column) > 0.9


def are_sizes(column: Column) -> bool:
    """Tell whether a column holds each file's number of samples or bytes, as fairseq's does."""
    return share(_SIZE.fullmatch, column) > 0.7 and 2 * len(set(column)) > len(column)


def are_genders(column: Column) -> bool:
    """Tell whether a column holds `male` and `female`."""
    return share(lambda cell: cell.lower() in ("male", "female"), column) > 0.9


def number_the_texts(column: Column, texts: Column) -> bool:
    """Tell whether a column numbers the sentences that several people read, as FLEURS's does."""
    pairs = len(set(zip(column, texts, strict=True)))
    is_one_to_one = pairs == len(set(column)) == len(set(texts))
    return are_numbers(column) and is_one_to_one and 1 < pairs < len(column)


def are_codes(column: Column) -> bool:
    """Tell whether a column holds names of letters and digits, such as p225."""
    return share(_CODE.fullmatch, column) > 0.9


def are_times(column: Column) -> bool:
    """Tell whether a column holds numbers, or times such as 00:01:02.5."""
    return share(_TIME.fullmatch, column) > 0.9


def are_fractions(column: Column) -> bool:
    """Tell whether a column holds times that are not all whole, as speakers' numbers are."""
    return are_times(column) and any(re.search(r":|[.,]0*[1-9]", cell) for cell in column)


def repeats(column: Column) -> bool:
    """Tell whether a column has few values for its length, as speakers and labels do."""
    filled = [cell for cell in column if cell]
    return 0 < 3 * len(set(filled)) <= 2 * len(filled)


def are_all_different(column: Column) -> bool:
    """Tell whether no value repeats, in so many rows that speakers would."""
    return len(set(column)) == len(column) > _MOST_LONE_SPEAKERS


def are_alike(first: Column, second: Column) -> bool:
    """Tell whether two columns mostly say the same, as a text and its normalised form do."""
    pairs = [pair for pair in zip(first, second, strict=True) if all(pair)][:20]
    return 2 * sum(is_alike(*pair) for pair in pairs) > len(pairs)


def is_alike(first: str, second: str) -> bool:
    """Tell whether two texts have most of the shorter one's letters in common, in order."""
    one, other = (
        "".join(filter(str.isalpha, text.casefold()))[:_CHARACTERS_COMPARED]
        for text in (first, second)
    )
    blocks = SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
    # One letter in common is chance, but one Chinese character is a word.
    shortest = 1 if one == other or _HAN.search(one) else 2
    shared = sum(block.size for block in blocks if block.size >= shortest)
    return shared > 0.6 * min(len(one), len(other)) and 4 * shared > max(len(one), len(other))


def continues(text: Column, after: Column) -> bool:
    """Tell whether a column is only the rest of those texts that have the delimiter in them."""
    if are_alike(text, after):
        return False
    return sum(map(bool, after)) < 0.9 * len(after) or any(cell.endswith("|") for cell in after)
