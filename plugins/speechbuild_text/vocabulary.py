from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from speechbuild import Numbering
from speechbuild_text.tokenizers import huggingface
from speechbuild_text.tokenizers.characters import PAD, UNKNOWN
from speechbuild_text.tokenizers.sentencepiece import SentencePiece, model_in
from speechbuild_text.tokenizers.subwords import Subwords

TokenizerKind = Literal["chars", "phonemes", "sentencepiece", "huggingface"]
SUBWORDS = ("sentencepiece", "huggingface")
Trained = dict[str, Any] | None


def load_subwords(kind: TokenizerKind, model: Path | None, trained: Trained) -> Subwords:
    """Return the tokenizer in `model`, or else the SentencePiece model that was trained."""
    if model and kind == "huggingface":
        return huggingface.HuggingFace(model)
    return SentencePiece(model.read_bytes() if model else model_in(trained))


class Vocabulary(Numbering):
    """The symbols of `text_tokens`. By default: padding, then every split's characters in order."""

    name = "vocabulary"
    version = 1
    reads = ("text_tokens",)
    file_patterns = huggingface.FILES
    # Another plugin's `text_tokens` need not be code points.
    automatic = False

    #: The tokenizer of the `text` step.
    tokenizer: TokenizerKind = "chars"
    #: The symbols in the order of their ids, if the recipe fixes them.
    given: tuple[str, ...] | None = None
    #: The subword tokenizer's file or folder, if the recipe gives one.
    model: Path | None = None
    #: For phonemes: the settings that decide which there are. All languages share a numbering.
    phonemizer: dict[str, str | bool] | None = None

    @property
    def optional_reads(self) -> list[str]:
        """The letters that ship beside phonemes, which share their numbering."""
        if self.tokenizer == "phonemes":
            return ["letter_tokens"]
        return []

    @property
    def libraries(self) -> list[str]:
        """The libraries that load a Hugging Face tokenizer."""
        if self.tokenizer == "huggingface":
            return ["tokenizers", "transformers"]
        return []

    @property
    def learned(self) -> bool:
        """True unless a given vocabulary or a subword model decides the symbols."""
        return self.given is None and self.tokenizer not in SUBWORDS

    def summarize(self, **arrays: NDArray[np.int32] | None) -> dict[str, int]:
        """Count one utterance's tokens: subwords by their ids, and others by character."""
        tokens = (token for each in arrays.values() if each is not None for token in each.tolist())
        return Counter(map(str if self.tokenizer in SUBWORDS else chr, tokens))

    def order(self, found: list[str]) -> list[str]:
        """Return the given vocabulary, or else the padding and the sorted characters."""
        return list(self.given or (PAD, *sorted(found)))

    def finish(self, summary: dict[str, int], sentencepiece: Trained = None) -> dict[str, Any]:
        """Return the symbols and their counts, and what a reader must know of the tokenizer."""
        if self.tokenizer not in SUBWORDS:
            value = _with_pad(super().finish(summary))
            if self.tokenizer != "chars":
                value["tokenizer"] = self.tokenizer
            if self.phonemizer:
                value["phonemizer"] = self.phonemizer
            return value
        subwords = load_subwords(self.tokenizer, self.model, sentencepiece)
        symbols = subwords.symbols()
        return {
            "tokenizer": self.tokenizer,
            "trained": self.model is None,
            "stored": "ids",
            "pad": subwords.pad_id,
            "symbols": symbols,
            "counts": [summary.get(str(number), 0) for number in range(len(symbols))],
        }

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Continue the old numbering. Raise ValueError if the tokenizers do not agree."""
        kind = old.get("tokenizer", "chars")
        if kind != self.tokenizer:
            raise ValueError(f"its tokenizer is {kind}, and this recipe's is {self.tokenizer}")
        if kind not in SUBWORDS:
            return _with_pad(super().extend(old, new))
        advice = "Name the old tokenizer as `model`: it is in that dataset's folder `statistics`."
        if self.model is None and not old["trained"]:
            raise ValueError(f"its tokenizer was given, and this recipe trains one. {advice}")
        symbols = new["symbols"] if new else old["symbols"]
        if not new and self.model and kind == "sentencepiece":
            symbols = load_subwords(kind, self.model, None).symbols()
        if symbols[: len(old["symbols"])] != old["symbols"]:
            raise ValueError(f"this recipe's tokenizer numbers the tokens otherwise. {advice}")
        return new or old

    def keep_numbers(self, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """Keep the old numbers, unless the tokenizer's settings were edited."""
        was_given = UNKNOWN in old["symbols"] and UNKNOWN not in new["symbols"]
        own = self.phonemizer or {}
        is_alike = (
            old.get("tokenizer", "chars") == self.tokenizer
            and own.items() <= old.get("phonemizer", own).items()
        )
        if is_alike and not was_given:
            return super().keep_numbers(old, new)
        return new

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        """Warn if `extends` kept numbers that differ from those of the given vocabulary."""
        numbers = {symbol: number for number, symbol in enumerate(value["symbols"])}
        moved = [
            (number, symbol)
            for number, symbol in enumerate(self.given or ())
            if symbol != UNKNOWN and numbers[symbol] != number
        ]
        if moved:
            number, symbol = moved[0]
            yield (
                f"`extends` keeps the old numbers, so {len(moved):,} of the given vocabulary's "
                f"differ: {symbol!r} is {numbers[symbol]}, not {number}"
            )

    def documents_of(self, value: dict[str, Any]) -> dict[str, bytes]:
        """Return the files of a given tokenizer, so that the dataset has a copy."""
        if self.model is None:
            return {}
        if self.tokenizer == "sentencepiece":
            return {"tokenizer.model": self.model.read_bytes()}
        files = (file for pattern in huggingface.FILES for file in self.model.glob(pattern))
        return {file.name: file.read_bytes() for file in files if file.is_file()}


def _with_pad(value: dict[str, Any]) -> dict[str, Any]:
    """Record the padding symbol's number as `pad`, unless it is 0."""
    value.pop("pad", None)
    pad = value["symbols"].index(PAD)
    if pad:
        value["pad"] = pad
    return value
