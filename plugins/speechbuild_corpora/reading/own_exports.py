"""Undoes what speechbuild adds to a sample, for the sources that read its shards and exports."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from speechbuild_corpora.reading.parts import SourceSettings

# A build works these out again.
_DERIVED = ("key", "split", "sample_rate", "bucket", "gain")
# An export has these, and a shard does not.
_NUMBERS = ("speaker_id", "label_id", "dataset_id")


def remove_derived(fields: dict[str, Any], numbers: Iterable[str] = _NUMBERS) -> None:
    """Remove what described a sample's place in its dataset, and the numbers of its names."""
    for name in _DERIVED:
        fields.pop(name, None)
    for name in numbers:
        if type(fields.get(name)) in (int, list):
            del fields[name]


def is_exported_list(file: str | os.PathLike[str]) -> bool:
    """Tell whether an export wrote a list. Its clips are cut already, whatever times it carries."""
    path = Path(file)
    for folder in path.parents[:2]:
        with suppress(OSError, ValueError, TypeError):
            record = json.loads((folder / ".speechbuild-export.json").read_bytes())
            return str(path.relative_to(folder)) in record
    return False


class OwnIds:
    """Gives a sample its id again, or SOURCE/ID if two sources of its dataset had that id."""

    def __init__(self, read_ids: Callable[[], Iterable[Any]]) -> None:
        """`read_ids` goes through the ids of all samples. It is called only if an id is wanted."""
        self._read_ids = read_ids

    def __call__(self, source: Any, name: Any) -> str:
        return f"{source}/{name}" if str(name) in self._shared else str(name)

    @cached_property
    def _shared(self) -> set[str]:
        return {name for name, count in Counter(map(str, self._read_ids())).items() if count > 1}


def with_own_splits(root: Path, sources: list[SourceSettings]) -> list[SourceSettings]:
    """Return the sources, each in its split if `root` is a dataset or an export.

    A split's name may be any word, so the name alone does not show that it is held out.
    """
    splits: Mapping[str, Any] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        folder = root.parent if root.name in ("shards", "data") else root
        splits = dict(json.loads((folder / "dataset.json").read_bytes())["splits"])
    held_out = splits.keys() - {"train"}
    # An export's list may be called valid_list.txt or valid_manifest.json.
    names = [each.get("name", "") for each in sources]
    names = [name if name in held_out else re.sub("_(list|manifest)$", "", name) for name in names]
    return [
        each | {"split": name} if name in held_out else each
        for each, name in zip(sources, names, strict=True)
    ]
