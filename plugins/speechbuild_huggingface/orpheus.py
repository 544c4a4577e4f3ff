"""`orpheus=`: the rows that Orpheus trains on, a speaker's text and then the speech's codes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from speechbuild import DatasetError, DatasetReader, Transform
from speechbuild_huggingface.padding import IGNORED_LABEL, pad_rows
from speechbuild_huggingface.pretrained import load_pretrained

_END_OF_TEXT = 128009
_START_OF_SPEECH, _END_OF_SPEECH = 128257, 128258
_START_OF_HUMAN, _END_OF_HUMAN = 128259, 128260
_START_OF_MODEL, _END_OF_MODEL = 128261, 128262
_PAD = 128263
_FIRST_CODE = 128266
_CODEBOOK_SIZE = 4096
_CODES_PER_FRAME = 7


class Orpheus(Transform):
    """Add Orpheus's `input_ids`, `attention_mask` and `labels` to each batch."""

    name = "orpheus"
    reads = ("snac", "text", "speaker")
    excludes: ClassVar = {"feature_extractor": "each makes `labels`"}
    order = 120

    #: True for the dataset's own tokenizer; or a tokenizer, its folder or its name.
    orpheus: Any

    @property
    def model_inputs(self) -> dict[str, float]:
        return {"input_ids": _PAD, "attention_mask": 0, "labels": IGNORED_LABEL}

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        tokenizer = self.orpheus
        if tokenizer is True:
            tokenizer = find_shipped_tokenizer(dataset)
        if tokenizer is None:
            raise DatasetError(
                "orpheus=True needs a local dataset that was built with a Hugging Face "
                "tokenizer. Otherwise give the tokenizer, or its name."
            )
        self._tokenizer = load_pretrained(tokenizer, "AutoTokenizer")

    def apply_batch(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        rows = [make_row(sample, self._tokenizer) for sample in samples]
        return {
            "input_ids": pad_rows(rows, _PAD),
            "attention_mask": pad_rows([np.ones_like(row) for row in rows], 0),
            "labels": pad_rows(rows, IGNORED_LABEL),
        }


def find_shipped_tokenizer(dataset: DatasetReader) -> Path | None:
    """Return the folder of a local dataset's Hugging Face tokenizer, or None."""
    vocabulary = dataset.info["statistics"].get("vocabulary") or {}
    if vocabulary.get("tokenizer") == "huggingface" and isinstance(dataset.path, Path):
        return dataset.path / "statistics"
    return None


def make_row(sample: Mapping[str, Any], tokenizer: Any) -> NDArray[np.int64]:
    """Return the token ids of one sample's text and speech."""
    text = f"{sample['speaker']}: {sample['text']}" if sample["speaker"] else sample["text"]
    parts = [
        [_START_OF_HUMAN],
        # With the tokenizer's own start token, as Orpheus was trained.
        tokenizer(text, split_special_tokens=True)["input_ids"],
        [_END_OF_TEXT, _END_OF_HUMAN, _START_OF_MODEL, _START_OF_SPEECH],
        speech_ids(sample["snac"]),
        [_END_OF_SPEECH, _END_OF_MODEL],
    ]
    return np.concatenate([np.asarray(part, np.int64) for part in parts])


def speech_ids(snac: NDArray[Any]) -> NDArray[Any]:
    """Return the token ids of SNAC codes. Raise DatasetError for a layout that has none."""
    if snac.ndim == 2 and snac.shape[1] == _CODES_PER_FRAME:
        return np.ravel(_FIRST_CODE + _CODEBOOK_SIZE * np.arange(_CODES_PER_FRAME) + snac)
    if snac.ndim != 1 or snac[0] < _FIRST_CODE:
        raise DatasetError(
            "orpheus needs SNAC codes of three levels, laid out as frames or orpheus"
        )
    return snac
