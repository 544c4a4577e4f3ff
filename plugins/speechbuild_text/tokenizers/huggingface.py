"""Any tokenizer that `transformers` has the code for."""

from itertools import accumulate
from pathlib import Path
from typing import Any

from speechbuild import BuildError
from speechbuild_text.tokenizers.subwords import Encoding, Subwords

FILES = (
    *("config.json", "added_tokens.json", "special_tokens_map.json", "normalizer.json"),
    *("tokenizer*", "vocab*", "merges.txt", "*.model", "*.spm", "*.codes"),
)
# How far past the last token the text of the next is looked for.
_REACH = 4


class HuggingFace(Subwords):
    """A tokenizer that `AutoTokenizer` loads from a folder."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise BuildError(f"{folder} holds no usable tokenizer: {error}") from None
        self._tokenizer = tokenizer
        # Byte-level tokenizers name an unknown token too, but never give it.
        self.unknown_id = tokenizer.unk_token_id
        choices = (tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
        self.pad_id = next(each for each in choices if each is not None)
        special_ids = (
            getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos", "mask")
        )
        self._special_ids = set() if self.unknown_id is None else set(special_ids)

    def encode(self, text: str) -> Encoding:
        """Return the tokens of a text, with no special tokens added or recognised."""
        tokenizer = self._tokenizer
        found = tokenizer(
            text,
            add_special_tokens=False,
            # A transcript that holds `<|endoftext|>` does not end there.
            split_special_tokens=True,
            return_offsets_mapping=tokenizer.is_fast,
            truncation=False,
            verbose=False,
        )
        # A unigram model has its special tokens among its pieces, and gives them all the same.
        ids: list[Any] = [
            self.unknown_id if each in self._special_ids else each for each in found["input_ids"]
        ]
        if not tokenizer.is_fast:
            return Encoding(ids, self._find(ids, text))
        return Encoding(ids, list(accumulate((start for start, _ in found["offset_mapping"]), max)))

    def symbols(self) -> list[str]:
        """Return the symbols by id, with a stand-in for each id that is not used."""
        names = {number: name for name, number in self._tokenizer.get_vocab().items()}
        return [names.get(number, f"<unused {number}>") for number in range(max(names) + 1)]

    def _find(self, ids: list[int], text: str) -> list[int]:
        """Return each token's offset by searching the text, for a tokenizer that gives none."""
        folded = "".join(character.lower()[0] for character in text)
        offsets, end = [], 0
        for token in ids:
            written = self._tokenizer.decode([token]).strip().lower()
            start = folded.find(written, end, end + _REACH + len(written)) if written else -1
            if start >= 0:
                offsets.append(start)
                end = start + len(written)
                continue
            offsets.append(end)
            if token == self.unknown_id or folded[end : end + 1].isspace():
                end = min(end + 1, len(text))
        return offsets
