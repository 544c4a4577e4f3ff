"""A corpus often comes in parts, such as train-clean-100 and test-other."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from speechbuild_corpora.reading.finding import Finder, SearchingSource

Settings = dict[str, Any]

_HELD_OUT = re.compile(
    r"(?<![a-z])(dev|val|test|eval)(elopment|id|idation|ing|uation)?(set)?(?![a-z])", re.IGNORECASE
)
_NUMBERING = re.compile(r"\d+(-of-\d+.*)?$")


class PartedSource(SearchingSource):
    """Warns if it mixes a publisher's test set with other data."""

    #: The names of the parts that have been read.
    _parts: set[str] = PrivateAttr(default_factory=set)

    @property
    def notes(self) -> list[str]:
        kinds = {_held_out_as(name): name for name in sorted(self._parts, reverse=True)}
        if len(kinds) < 2:
            return super().notes
        return [
            *super().notes,
            f"it reads {' and '.join(sorted(kinds.values()))} as one. To keep them apart, give "
            "each a source with its own `split`.",
        ]


def as_sources(parts: Mapping[str, Settings]) -> list[Settings]:
    """What `recognise` returns: the publisher's held-out parts keep their splits."""
    if len(parts) == 1:
        return list(parts.values())
    sources = []
    for name in sorted(parts, key=lambda name: (bool(_held_out_as(name)), name)):
        split = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100]
        sources.append(
            parts[name] | {"name": name} | ({"split": split} if _held_out_as(name) else {})
        )
    return sources


def part_of(file: Path) -> str:
    """`train` for both train-00001-of-00008.parquet and train/0001.parquet."""
    return _NUMBERING.sub("", file.stem).strip("-_.") or file.parent.name


def numbered_parts(root: Path, files: Iterable[Path]) -> list[Settings]:
    """A source for each series of numbered files."""
    series: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        series[file.with_stem(_NUMBERING.sub("*", file.stem, count=1))].append(file)
    names = {pattern: part_of(own[0]) for pattern, own in series.items()}
    if len(set(names.values())) < len(names):
        names = {each: os.path.relpath(each.with_suffix(""), root).strip("*-_/") for each in series}
    return as_sources(
        {
            names[pattern]: {"path": pattern if set(Finder().expand(pattern)) == set(own) else own}
            for pattern, own in series.items()
        }
    )


def _held_out_as(name: str) -> str | None:
    found = _HELD_OUT.search(name)
    return found[1].lower() if found and "train" not in name.lower() else None


def names_a_split(name: str) -> bool:
    return "train" in name.lower() or _held_out_as(name) is not None
