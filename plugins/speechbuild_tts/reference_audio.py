"""`reference_audio=`"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from speechbuild import DatasetReader, Transform

if TYPE_CHECKING:
    from numpy.random import Generator


class ReferenceAudio(Transform):
    """Add `reference_audio`, from which a model takes the voice."""

    name = "reference_audio"
    writes = ("reference_audio",)
    order = 40

    #: The clip itself, or another clip of its speaker, if the speaker has another.
    reference_audio: Literal["self", "speaker"]

    @property
    def reads(self) -> list[str]:
        return ["audio"] if self.reference_audio == "self" else ["key"]

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        if self.reference_audio == "speaker":
            dataset.require_fields(["audio"], self.name)
            self._dataset = dataset
            self._clips = _ClipsBySpeaker(dataset)

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        if self.reference_audio == "self":
            return {"reference_audio": sample["audio"].copy()}
        row = self._clips.draw_another(sample["key"], random)
        return {"reference_audio": self._dataset.read(row, ["audio"])["audio"]}


class _ClipsBySpeaker:
    """Holds arrays and no Python objects, so that forked workers share its memory."""

    def __init__(self, dataset: DatasetReader) -> None:
        parts = (table["key"].to_numpy().astype(np.bytes_) for table in dataset.scan_index("key"))
        keys, speakers = (
            np.concatenate([*parts]),
            dataset.require_column("speaker", "reference_audio"),
        )
        self._rows_by_key = np.argsort(keys)
        self._sorted_keys = keys[self._rows_by_key]
        self._speakers = np.asarray(speakers.combine_chunks().dictionary_encode().indices)
        self._rows_by_speaker = np.argsort(self._speakers, kind="stable")
        self._speaker_starts = np.cumsum([0, *np.bincount(self._speakers)])

    def draw_another(self, key: str, random: "Generator") -> int:
        """Return the row of another clip of this sample's speaker, or its own if there is none."""
        own_row = self._rows_by_key[np.searchsorted(self._sorted_keys, key.encode())]
        speaker = self._speakers[own_row]
        start, end = self._speaker_starts[speaker : speaker + 2]
        rows = self._rows_by_speaker[start:end]
        shift = random.integers(1, max(len(rows), 2))
        return int(rows[(np.searchsorted(rows, own_row) + shift) % len(rows)])
