"""An earlier dataset that a build compares itself with: the one that it replaces, or extends."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.digests import digest_bytes, number_of
from speechbuild.errors import DatasetError
from speechbuild.job.run import Run
from speechbuild.shards.samples import digest_members
from speechbuild.sources.sample_digests import (
    COLUMNS,
    Digests,
    key_number,
    load_digests,
    name_number,
)


class _GivenNames(Struct):
    #: That of the dataset whose build gave the names.
    checksum: str
    names: dict[str, list[tuple[str, str, Any]]]


@dataclass(frozen=True)
class PreviousDataset:
    folder: Path
    #: The file that `description` is from.
    file: Path
    description: dict[str, Any]

    @property
    def has_digests(self) -> bool:
        """False for a dataset of release 0.1, whose samples are known by their keys and shards."""
        return format.DIGESTS in self.description["files"]

    @property
    def provenance(self) -> dict[str, Any]:
        return dict(self.description["provenance"])

    def has_step(self, step: dict[str, Any]) -> bool:
        """Return whether it was built with a step, given as dataset.json records it.

        A setting that an upgrade brought makes no difference.
        """
        for old in self.provenance["steps"]:
            settings = old["settings"].items()
            is_unedited = all(step["settings"].get(key, value) == value for key, value in settings)
            if old["name"] == step["name"] and is_unedited:
                return True
        return False

    def read_digests(self, shards_to_read: Collection[str] = ()) -> Digests | None:
        """Return the digests of its samples, or None if the files that they come from are gone.

        Without digests.npy, only the samples in `shards_to_read` get those of their content.
        """
        if not self.has_digests:
            return self._digest_samples(shards_to_read) if self._has(format.INDEX) else None
        for place in (format.DIGESTS, f"{format.SPARE}/{format.DIGESTS}"):
            if self._has(format.DIGESTS, place):
                return load_digests(self.folder / place)
        return None

    def read_ids(self) -> Iterator[tuple[str, str]]:
        """Yield each sample's source and id, unless the index is gone."""
        if self._has(format.INDEX):
            for row in index_rows(self.folder, ["source", "id"]):
                yield row["source"], row["id"]

    def read_dropped(self) -> Iterator[dict[str, Any]]:
        """Yield each line of its dropped.jsonl, unless that file is gone."""
        if self._has(format.DROPPED):
            yield from format.read_dropped(self.folder)

    def read_values(self, field: str) -> Iterator[tuple[str, str, Any]]:
        """Yield the source, the id and the value of each sample that has a scalar field.

        After those come the values that a corpus step gave, whatever later steps did with them.
        """
        if self._has(format.INDEX):
            for row in index_rows(self.folder, ["source", "id", field]):
                if row.get(field) not in (None, ""):
                    yield row["source"], row["id"], row[field]
        given = files.load_if_sound(self.folder / format.GIVEN_NAMES, _GivenNames)
        if given and given.checksum == self.description["checksum"]:
            yield from (row for row in given.names.get(field, ()) if row[2] not in (None, ""))

    def _has(self, name: str, place: str | None = None) -> bool:
        """Return whether a file is there, or its copy at `place`, with the right checksum."""
        path = self.folder / (place or name)
        return path.is_file() and format.sha256_of(path) == self.description["files"].get(name)

    def _digest_samples(self, shards_to_read: Collection[str]) -> Digests:
        digests = np.zeros(sum(shard["count"] for shard in self.description["shards"]), COLUMNS)
        columns = ["source", "id", "split", "shard", "members"]
        for digest, row in zip(digests, index_rows(self.folder, columns), strict=True):
            digest["key"] = digest["row"] = key_number(row["source"], row["id"])
            digest["source"], digest["split"] = map(name_number, (row["source"], row["split"]))
            digest["trains"] = format.is_training_split(row["split"])
            if row["shard"] in shards_to_read:
                with suppress(OSError, ValueError, LookupError):
                    digest["sample"], digest["sounds"] = self._digest_content(row)
        return digests

    def _digest_content(self, row: dict[str, Any]) -> tuple[int, int]:
        """Return the digests of a sample and of its audio, from its shard."""
        with open(self.folder / format.SHARDS / Path(row["shard"]).name, "rb") as shard:
            members = {
                each["name"]: os.pread(shard.fileno(), each["size"], each["offset"])
                for each in row["members"]
            }
        blobs = {
            field: (digest_bytes(members[name]), described["dtype"])
            for field, described in self.description["fields"].items()
            for name in (format.member_name(field, is_audio) for is_audio in (True, False))
            if name in members
        }
        sample = digest_members(row["source"], json.loads(members["json"]), blobs)
        return number_of(sample), number_of(blobs["audio"][0]) if "audio" in blobs else 0


def find_replaced(output: Path) -> PreviousDataset | None:
    """Return the dataset that is in an output, by its spare description if need be."""
    if not any(
        (output / name).exists() for name in (format.DESCRIPTION, format.INDEX, format.SHARDS)
    ):
        return None
    places = [format.DESCRIPTION, f"{format.SPARE}/{format.DESCRIPTION}"]
    if (output / format.JOURNAL).exists():
        # A build died among its renames. It had written the spare files first.
        places.reverse()
    for file in (output / place for place in places):
        with suppress(DatasetError):
            description = format.read_description_file(file)
            if format.is_sound(description):
                return PreviousDataset(output, file, description)
    return None


def old_values(run: Run, field: str) -> Iterator[tuple[str, str, Any]]:
    """Yield a field's values in the dataset that a run replaces, and then in the one it extends."""
    replaced = find_replaced(run.output)
    if replaced:
        yield from replaced.read_values(field)
    if run.setup.extends:
        file = Path(run.setup.extends)
        extended = PreviousDataset(file.parent, file, format.read_description_file(file))
        yield from extended.read_values(field)


def keep_spares(staging: Path, output: Path) -> None:
    """Copy what the next build needs, so that it outlives damage to the dataset's own files."""
    for name in (format.DIGESTS, format.DESCRIPTION):
        with files.replacing(output / format.SPARE / name) as copy:
            shutil.copyfile(staging / name, copy)


def keep_given_names(staging: Path, output: Path, names: dict[str, Any]) -> None:
    """Record what corpus steps called each row, since the index lacks the rows dropped later."""
    if names:
        checksum = format.read_description(staging)["checksum"]
        files.save(output / format.GIVEN_NAMES, _GivenNames(checksum, names))
    else:
        (output / format.GIVEN_NAMES).unlink(missing_ok=True)


def index_rows(folder: Path, columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield some columns of each row of a dataset's index."""
    import pyarrow
    import pyarrow.parquet

    with pyarrow.OSFile(os.fsencode(folder / format.INDEX)) as index:
        for batch in pyarrow.parquet.ParquetFile(index).iter_batches(4096, columns=columns):
            yield from batch.to_pylist()
