"""What a dataset card tells Hugging Face's `datasets`: the splits' files and the fields' types."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet
import yaml

from speechbuild.dataset import format
from speechbuild.dataset.shard_files import file_of

_ROWS_PER_READ = 4096
_LONGEST_ARRAY_HEADER = 4096


class StoredField(NamedTuple):
    """How the shards hold an audio or array field."""

    #: The name of its file in a sample, such as `flac` or `log_mel.npy`.
    member: str
    #: The number of an array's axes. None for audio.
    dimensions: int | None


def read_stored_fields(folder: Path, description: dict[str, Any]) -> dict[str, StoredField]:
    """Return how each audio and array field is stored, judged by the first sample that has it."""
    fields_by_member = {
        member: field for field in description["fields"] for member in format.member_names([field])
    }
    found: dict[str, StoredField] = {}
    with pa.OSFile(os.fsencode(folder / format.INDEX)) as file:
        index = pyarrow.parquet.ParquetFile(file)
        for rows in index.iter_batches(_ROWS_PER_READ, columns=["shard", "members"]):
            for member, field in fields_by_member.items():
                if field in found:
                    continue
                stored = _read_first(folder, rows, member)
                if stored is not None:
                    found[field] = stored
            if len(found) == len(description["fields"]):
                break
    return dict(sorted(found.items()))


def front_matter(name: str, patterns: dict[str, str]) -> str:
    """Return the YAML at the head of a card. `patterns` has a glob for the files of each split."""
    keys: dict[str, Any] = {"pretty_name": name, "tags": ["audio", "speechbuild"]}
    if patterns:
        files = [
            {"split": hub_name, "path": patterns[split]}
            for split, hub_name in _hub_split_names(patterns).items()
        ]
        keys["configs"] = [{"config_name": "default", "data_files": files}]
    return f"---\n{yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)}---"


def _hub_split_names(splits: Iterable[str]) -> dict[str, str]:
    """Return each split's name for `datasets`, which takes no `-` and reserves `all`."""
    names: dict[str, str] = {}
    # Names that need no change come first, so that they keep their spelling.
    for split in sorted(splits, key=lambda split: (bool(re.search(r"\W", split)), split)):
        name = re.sub(r"\W", "_", split)
        while name in ("all", *names.values()):
            name += "_"
        names[split] = name
    return names


def _read_first(folder: Path, rows: pa.RecordBatch, member: str) -> StoredField | None:
    """Describe the first member of this name in these rows of the index, if there is one."""
    members = rows["members"].flatten()
    # Arrow's own search would import pandas.
    names = members.field("name").to_pylist()
    if member not in names:
        return None
    first = names.index(member)
    if not member.endswith(".npy"):
        return StoredField(member, None)
    row = rows["members"].value_parent_indices()[first].as_py()
    shard = Path(file_of(rows["shard"][row].as_py(), member)).name
    with open(folder / format.SHARDS / shard, "rb") as file:
        file.seek(members[first]["offset"].as_py())
        return StoredField(member, len(format.shape_in(file.read(_LONGEST_ARRAY_HEADER))))
