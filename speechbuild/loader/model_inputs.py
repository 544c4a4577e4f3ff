"""Batches in the form that Hugging Face's models take."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch.nn.utils.rnn import pad_sequence

from speechbuild.audio import Audio
from speechbuild.dataset import orpheus
from speechbuild.dataset.reader import Dataset, Sample
from speechbuild.dataset.selection import column_of
from speechbuild.errors import DatasetError
from speechbuild.loader.collation import Batch
from speechbuild.loader.transcripts import TextLabels, labels_for

#: The label that a loss passes over.
_IGNORED = -100


class OrpheusRows:
    option = "orpheus"
    reads: tuple[str, ...] = ("snac", "text", "speaker")

    def __init__(self, dataset: Dataset, tokenizer: Any) -> None:
        if tokenizer is True and not (tokenizer := orpheus.shipped_tokenizer(dataset)):
            raise DatasetError(
                "orpheus=True needs a local dataset that was built with a Hugging Face "
                "tokenizer. Otherwise give the tokenizer, or its name."
            )
        self._tokenizer = _loaded(tokenizer, "AutoTokenizer")

    def __call__(self, samples: Sequence[Sample]) -> Batch:
        rows = [orpheus.row_of(sample, self._tokenizer) for sample in samples]
        return {
            "input_ids": _padded(rows, orpheus.PAD),
            "attention_mask": _padded([np.ones_like(row) for row in rows], 0),
            "labels": _padded(rows, _IGNORED),
        }


class ExtractedInputs:
    option = "feature_extractor"

    def __init__(self, dataset: Dataset, given: Any, labels: str | None) -> None:
        extractor = _loaded(given, "AutoFeatureExtractor")
        self._extractor = getattr(extractor, "feature_extractor", extractor)
        if labels is not None and labels != "text":
            _check_labels(dataset, labels)
        self._text_labels: TextLabels | None = None
        self._field: str | None = None
        tokenizer = _tokenizer_of(given) if _wants_text(dataset, given, labels) else None
        if tokenizer is not None:
            self._text_labels = labels_for(tokenizer, dataset)
            self.reads = ("audio", "sample_rate", *self._text_labels.reads)
        elif labels == "text":
            raise ValueError("labels='text' needs a processor, or a model that has a tokenizer")
        else:
            self._field = labels or _default_field(dataset, self._extractor)
            self.reads = ("audio", "sample_rate", *filter(None, [self._field]))

    def __call__(self, samples: Sequence[Sample]) -> Batch:
        inputs = self._extract(samples)
        if self._text_labels is not None:
            return inputs | {"labels": _padded(list(map(self._text_labels, samples)), _IGNORED)}
        if self._field is None:
            return inputs
        labels = [each[self._field] for each in samples]
        if np.ndim(labels[0]):
            return inputs | {"labels": _padded(labels, _IGNORED)}
        # The reader's number for no label.
        classes = [_IGNORED if each == -1 else each for each in labels]
        return inputs | {"labels": torch.tensor(classes)}

    def _extract(self, samples: Sequence[Sample]) -> Batch:
        rate = self._extractor.sampling_rate
        clips = [
            Audio(each["audio"], each["sample_rate"]).resampled(rate).samples for each in samples
        ]
        # Whisper takes 30 s and nothing else, and would cut a longer clip without a word.
        fixed = getattr(self._extractor, "n_samples", None)
        for sample, clip in zip(samples, clips, strict=True):
            if fixed and len(clip) > fixed:
                raise ValueError(
                    f"{sample['id']!r} is longer than the {fixed / rate:g} s that the feature "
                    "extractor takes. Leave such clips out with `where`."
                )
        inputs = self._extractor(
            clips,
            sampling_rate=rate,
            padding="max_length" if fixed else "longest",
            # Without a mask, the extractor would normalise each clip together with its padding.
            return_attention_mask=True,
            return_tensors="pt",
        )
        if not getattr(self._extractor, "return_attention_mask", True):
            inputs.pop("attention_mask", None)
        return dict(inputs)


def _wants_text(dataset: Dataset, given: Any, labels: str | None) -> bool:
    """Return whether the labels are to be the text, provided that the model has a tokenizer."""
    if labels is not None:
        return labels == "text"
    if not isinstance(given, str | os.PathLike) or "text_tokens" in dataset.info["fields"]:
        return True
    # A recogniser's name also stands for its encoder, under a classifier.
    has_text = pc.any(pc.not_equal(dataset.index["text"], "")).as_py()
    return has_text and "label_id" not in _numbered_fields(dataset)


def _tokenizer_of(given: Any) -> Any:
    """Return the tokenizer of a processor, or of the model with this name or folder, or None."""
    if not isinstance(given, str | os.PathLike):
        return getattr(given, "tokenizer", None)
    from transformers.utils import cached_file

    # For a model without these files, AutoTokenizer raises various errors or gives an empty one.
    for name in ("tokenizer_config.json", "tokenizer.json", "vocab.json"):
        if cached_file(given, name, _raise_exceptions_for_missing_entries=False):
            return _loaded(given, "AutoTokenizer")
    return None


def _default_field(dataset: Dataset, extractor: Any) -> str | None:
    """Return the field that becomes the labels where there is no tokenizer."""
    if "text_tokens" not in dataset.info["fields"]:
        return "label_id" if "label_id" in _numbered_fields(dataset) else None
    if type(extractor).__name__ != "WhisperFeatureExtractor":
        return "text_tokens"
    warnings.warn(
        "there are no `labels`, since Whisper's come from its tokenizer. Give its processor or its "
        "name, or labels='text_tokens' for a head of your own.",
        stacklevel=1,
    )
    return None


def _numbered_fields(dataset: Dataset) -> set[str]:
    return {name for _, name, _ in dataset._numbers.scalars}


def _check_labels(dataset: Dataset, name: str) -> None:
    if name in _numbered_fields(dataset) - dataset.info["fields"].keys():
        return
    if field := dataset.info["fields"].get(name):
        is_usable = np.dtype(field["dtype"]).kind in "iu" and name != "audio"
    else:
        column = column_of(dataset.index, name, "labels")
        is_usable = not (pa.types.is_string(column.type) or column.null_count)
    if not is_usable:
        raise ValueError(f"labels: {name} should be a number for each sample, or a row of integers")


def _padded(rows: Sequence[Any], value: int) -> torch.Tensor:
    tensors = [torch.as_tensor(row, dtype=torch.int64) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=value)


def _loaded(given: Any, loader: str) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    try:
        import transformers
    except ImportError:
        raise ImportError("this needs an extra. Run: pip install 'speechbuild[models]'") from None
    return getattr(transformers, loader).from_pretrained(given, trust_remote_code=False)
