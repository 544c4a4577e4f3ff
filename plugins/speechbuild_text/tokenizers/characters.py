"""Characters as code points, and the file of a given vocabulary."""

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild import read_text

PAD, UNKNOWN = "<pad>", "<unk>"
_SPACE = "<space>"


def code_points(text: str) -> NDArray[np.int32]:
    """Return the Unicode code point of each character."""
    return np.array([ord(character) for character in text], dtype=np.int32)


def given_symbols(vocabulary: Path | Sequence[str]) -> tuple[str, ...]:
    """Return a given vocabulary's symbols in the order of their ids.

    The padding symbol is first and the unknown symbol last, unless the vocabulary places them.
    """
    if isinstance(vocabulary, Path):
        entries = _read(vocabulary)
    else:
        entries = [(f"entry {at} of the vocabulary", each) for at, each in enumerate(vocabulary, 1)]
    symbols: dict[str, None] = {}
    for place, written in entries:
        symbol = _tidied(written) if isinstance(written, str) else written
        if not (isinstance(symbol, str) and (len(symbol) == 1 or _is_special(symbol))):
            raise ValueError(
                f"{place}: {symbol!r:.60} should be one character, or a name such as <eos>"
            )
        if symbol in symbols:
            raise ValueError(f"{place}: {symbol!r} is there twice")
        symbols[symbol] = None
    if not any(len(symbol) == 1 for symbol in symbols):
        raise ValueError(f"the vocabulary {vocabulary} has no characters")
    ordered = list(symbols)
    if PAD not in symbols:
        ordered.insert(0, PAD)
    if UNKNOWN not in symbols:
        ordered.append(UNKNOWN)
    return tuple(ordered)


def _tidied(written: str) -> str:
    """A lone character stays as it is, be it a space or an accent."""
    symbol = unicodedata.normalize("NFC", written.strip()) if len(written) > 1 else written
    return " " if symbol == _SPACE else symbol


def _is_special(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] + symbol[-1] in ("<>", "[]")


def _read(path: Path) -> list[tuple[str, Any]]:
    text = read_text(path, "utf-8-sig")
    if path.suffix.lower() != ".json":
        lines = text.rstrip("\n").split("\n")
        return [(f"{path}:{number}", line) for number, line in enumerate(lines, 1)]
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    if not isinstance(document, list):
        raise ValueError(f"{path} should hold a list of symbols, in the order of their ids")
    return [(f"{path}: entry {number}", symbol) for number, symbol in enumerate(document, 1)]
