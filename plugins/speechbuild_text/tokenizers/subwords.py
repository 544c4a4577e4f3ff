"""What the tokenizers that store ids have in common."""

from abc import ABC, abstractmethod
from functools import cache
from typing import NamedTuple


class Encoding(NamedTuple):
    ids: list[int]
    #: The character at which each token starts.
    offsets: list[int]


class Subwords(ABC):
    """A tokenizer whose tokens are stored as its own ids."""

    unknown_id: int | None
    pad_id: int

    def __init__(self) -> None:
        self._ids_of = cache(lambda character: self.encode(character).ids)

    @abstractmethod
    def encode(self, text: str) -> Encoding:
        """Return the tokens of a text."""

    @abstractmethod
    def symbols(self) -> list[str]:
        """Return the symbols in the order of their ids."""

    def unknown_symbols(self, text: str, encoding: Encoding) -> str:
        """Return the characters of a text that the tokenizer has no token for.

        Each character is tried alone, since a tokenizer may leave one out without a trace.
        """
        edges = [*encoding.offsets, len(text)]
        unknown = (at for at, token in enumerate(encoding.ids) if token == self.unknown_id)
        stretches = (text[edges[at] : edges[at + 1]].strip() for at in unknown)
        # Some are unknown only together, as a word that is too long.
        named = ("".join(filter(self._is_unknown, each)) or each for each in stretches)
        lost = (each for each in text if not (self._ids_of(each) or each.isspace()))
        return "".join((*named, *lost))

    def _is_unknown(self, character: str) -> bool:
        return self.unknown_id in self._ids_of(character)
