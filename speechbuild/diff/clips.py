"""Names the clips that differ between two datasets, paired as a build pairs them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from speechbuild.dataset.format import DESCRIPTION, DIGESTS
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import MemberBytes, SampleLocation
from speechbuild.digests import number_of
from speechbuild.errors import DatasetError
from speechbuild.publish.comparison import Comparison
from speechbuild.publish.previous import PreviousDataset
from speechbuild.recipe.changes import differing_keys
from speechbuild.steps.twins import Numbers, look_up

_CLIPS_AT_ONCE = 64
# The digests stand for the audio, and the JSON member has the text.
_UNREAD_MEMBERS = ("flac", "txt")


class _Side:
    """One of the two datasets. Its samples are numbered as its digests are."""

    def __init__(self, reader: DatasetReader) -> None:
        self.reader = reader
        self.dataset = PreviousDataset(reader.path, reader.path / DESCRIPTION, reader.info)
        digests = self.dataset.read_digests({shard["name"] for shard in reader.info["shards"]})
        if digests is None or not digests["sample"].all():
            raise DatasetError(
                f"{reader.path} is damaged, or lacks {DIGESTS}. `speechbuild verify` says where."
            )
        self.digests = digests
        keys = np.array(list(map(number_of, reader.index["key"].to_pylist())), np.uint64)
        self._rows = look_up(digests["key"], keys)

    def read_columns(self, numbers: Numbers, *names: str) -> list[dict[str, Any]]:
        """Return some columns of the index, for these samples."""
        rows: list[dict[str, Any]] = (
            self.reader.index.select(names).take(self._rows[numbers]).to_pylist()
        )
        return rows

    def read_fields(self, numbers: Numbers) -> Iterator[dict[str, Any]]:
        """Yield each sample's fields: scalars as values, arrays as bytes, and audio as a digest."""
        rows = self.read_columns(numbers, "id", "source", "shard", "members")
        contents = self.reader.shard_reader.fetch(list(map(_location_of, rows)))
        for number, row, members in zip(numbers, rows, contents, strict=True):
            fields = {"source": row["source"], **_fields_of(members)}
            if any(member["name"] == "flac" for member in row["members"]):
                fields["audio"] = int(self.digests["sounds"][number, -1])
            yield fields


def compare_clips(old_reader: DatasetReader, new_reader: DatasetReader) -> dict[str, Any]:
    """Return the counts that a build gives as `changes`, and the clips behind each count."""
    old, new = _Side(old_reader), _Side(new_reader)
    sources = [source["name"] for source in new.dataset.provenance["sources"]]
    comparison = Comparison(old.dataset, old.digests, new.digests, sources)
    partners, moved = comparison.partners, comparison.find_moved()
    added = np.setdiff1d(np.arange(len(new.digests)), partners)
    moves = zip(
        old.read_columns(moved, "split"),
        new.read_columns(partners[moved], "id", "source", "split"),
        strict=True,
    )
    clips = {
        "added": new.read_columns(added, "id", "source", "split"),
        "removed": old.read_columns(np.flatnonzero(partners < 0), "id", "source", "split"),
        "changed": list(_describe_changed(old, new, comparison)),
        "moved": [now | {"old_split": before["split"]} for before, now in moves],
    }
    for own in clips.values():
        own.sort(key=lambda clip: (clip["source"], clip["id"]))
    return {"changes": {kind: len(own) for kind, own in clips.items()}, "clips": clips}


def _describe_changed(old: _Side, new: _Side, comparison: Comparison) -> Iterator[dict[str, Any]]:
    changed = comparison.find_changed()
    for start in range(0, len(changed), _CLIPS_AT_ONCE):
        numbers = changed[start : start + _CLIPS_AT_ONCE]
        partners = comparison.partners[numbers]
        for before, now in zip(old.read_fields(numbers), new.read_fields(partners), strict=True):
            names = sorted({*differing_keys(before, now), *(before.keys() ^ now.keys())})
            clip = {"id": now["id"], "source": now["source"], "fields": names}
            if "id" in names:
                clip["old_id"] = before["id"]
            yield clip


def _location_of(row: dict[str, Any]) -> SampleLocation:
    ranges = {
        member["name"]: (member["offset"], member["size"])
        for member in row["members"]
        if member["name"] not in _UNREAD_MEMBERS
    }
    return SampleLocation(row["id"], row["shard"], ranges)


def _fields_of(members: MemberBytes) -> dict[str, Any]:
    arrays = {name.rpartition(".")[0]: data for name, data in members.items() if name != "json"}
    return {**json.loads(members["json"]), **arrays}
