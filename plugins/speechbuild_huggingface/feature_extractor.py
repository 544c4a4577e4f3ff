"""`feature_extractor=`: batches in the form that Hugging Face's speech models take."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speechbuild import Audio, DatasetReader, Transform
from speechbuild_huggingface.padding import IGNORED_LABEL, pad_rows
from speechbuild_huggingface.pretrained import find_tokenizer, is_model_name, load_pretrained
from speechbuild_huggingface.text_labels import TextLabels, choose_text_labels

#: The number that the reader gives a sample without a label.
_NO_LABEL = -1


class FeatureExtractor(Transform):
    """Add a Hugging Face model's inputs and `labels` to each batch."""

    name = "feature_extractor"
    order = 120

    #: A feature extractor or a processor, or a model's folder or name.
    feature_extractor: Any
    #: The field that becomes `labels`. By default the text, if the model has a tokenizer.
    labels: str | None = None

    _extractor: Any = None
    #: The labels come from the text through the model's tokenizer, or from a field, or nowhere.
    _text_labels: TextLabels | None = None
    _label_field: str | None = None

    @property
    def reads(self) -> list[str]:
        fields = ["audio", "sample_rate"]
        if self._text_labels:
            fields.extend(self._text_labels.reads)
        elif self._label_field:
            fields.append(self._label_field)
        return fields

    @property
    def model_inputs(self) -> dict[str, float]:
        inputs: dict[str, float] = {"attention_mask": 0, "labels": IGNORED_LABEL}
        if self._extractor is not None:
            inputs[self._extractor.model_input_names[0]] = self._extractor.padding_value
        return inputs

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        loaded = load_pretrained(self.feature_extractor, "AutoFeatureExtractor")
        self._extractor = getattr(loaded, "feature_extractor", loaded)
        if self.labels is not None and self.labels != "text":
            _check_label_field(dataset, self.labels)
            self._label_field = self.labels
            return
        tokenizer = None
        if self.labels == "text" or self._prefers_text(dataset):
            tokenizer = find_tokenizer(self.feature_extractor)
        if tokenizer is not None and self._has_texts(dataset):
            self._text_labels = choose_text_labels(tokenizer, dataset)
        elif self.labels == "text":
            raise ValueError("labels='text' needs a processor, or a model that has a tokenizer")
        else:
            self._label_field = self._default_label_field(dataset)

    def _has_texts(self, dataset: DatasetReader) -> bool:
        """Tell whether any clip has a text. An empty label teaches a model to say nothing."""
        empty = _count_empty_texts(dataset)
        if empty == len(dataset) and self.labels == "text":
            raise ValueError("labels='text' needs texts, and no clip has one. Add `transcribe`.")
        if 0 < empty < len(dataset):
            warnings.warn(
                f"{empty:,} clips have no text, so their labels say nothing. The step "
                "`transcribe` gives them one, and `filter: {min_chars: 1}` drops them.",
                stacklevel=1,
            )
        return bool(empty < len(dataset))

    def apply_batch(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        batch = self._extract(samples)
        if self._text_labels:
            rows = [self._text_labels(sample) for sample in samples]
            batch["labels"] = pad_rows(rows, IGNORED_LABEL)
        elif self._label_field:
            batch["labels"] = _collate_labels([sample[self._label_field] for sample in samples])
        return batch

    def _extract(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        rate = self._extractor.sampling_rate
        # Whisper takes 30 s and nothing else, and would cut a longer clip without a word.
        fixed_length = getattr(self._extractor, "n_samples", None)
        clips = []
        for sample in samples:
            clip = Audio(sample["audio"], sample["sample_rate"]).resampled(rate).samples
            if fixed_length and len(clip) > fixed_length:
                raise ValueError(
                    f"{sample['id']!r} is longer than the {fixed_length / rate:g} s that the "
                    "feature extractor takes. Leave such clips out with `where`."
                )
            clips.append(clip)
        inputs = self._extractor(
            clips,
            sampling_rate=rate,
            padding="max_length" if fixed_length else "longest",
            # Without a mask, the extractor would normalise each clip together with its padding.
            return_attention_mask=True,
            return_tensors="pt",
        )
        if not getattr(self._extractor, "return_attention_mask", True):
            inputs.pop("attention_mask", None)
        return dict(inputs)

    def _prefers_text(self, dataset: DatasetReader) -> bool:
        """Return whether the default labels are the text, if the model has a tokenizer."""
        if not is_model_name(self.feature_extractor) or "text_tokens" in dataset.info["fields"]:
            return True
        # A recogniser's name also stands for its encoder, under a classifier.
        has_text = _count_empty_texts(dataset) < len(dataset)
        return has_text and "label_id" not in dataset.numberings

    def _default_label_field(self, dataset: DatasetReader) -> str | None:
        """Return the field that becomes the labels where there is no tokenizer."""
        if "text_tokens" not in dataset.info["fields"]:
            return "label_id" if "label_id" in dataset.numberings else None
        if type(self._extractor).__name__ != "WhisperFeatureExtractor":
            return "text_tokens"
        warnings.warn(
            "there are no `labels`, since Whisper's come from its tokenizer. Give its processor or "
            "its name, or labels='text_tokens' for a head of your own.",
            stacklevel=1,
        )
        return None


def _check_label_field(dataset: DatasetReader, name: str) -> None:
    import pyarrow as pa

    if name in dataset.info["fields"]:
        is_usable = name != "audio" and np.dtype(dataset.info["fields"][name]["dtype"]).kind in "iu"
    elif name in dataset.numberings:
        is_usable = True
    else:
        column = dataset.require_column(name, "labels")
        is_usable = not (pa.types.is_string(column.type) or column.null_count)
    if not is_usable:
        raise ValueError(f"labels: {name} should be a number for each sample, or a row of integers")


def _collate_labels(labels: list[Any]) -> Any:
    import torch

    if np.ndim(labels[0]):
        return pad_rows(labels, IGNORED_LABEL)
    return torch.tensor([IGNORED_LABEL if label == _NO_LABEL else label for label in labels])


def _count_empty_texts(dataset: DatasetReader) -> int:
    import pyarrow.compute as pc

    return sum(pc.sum(pc.equal(each["text"], "")).as_py() for each in dataset.scan_index("text"))
