"""Handles the parts that a corpus comes in, such as train-clean-100 and test-other."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from speechbuild_corpora.reading.finding import Finder, SearchingSource

#: The settings of one source, as a recipe has them.
SourceSettings = dict[str, Any]

_HELD_OUT = re.compile(
    r"(?<![a-z])(dev|val|test|eval)(elopment|id|idation|ing|uation)?(set)?(?![a-z])", re.IGNORECASE
)
# What follows the number of a shard that has a tar for each field.
_PART = re.compile(r"(?<=-\d{6})(\.\w+)?\.flac$")
_NUMBERING = re.compile(r"\d+(-of-\d+.*)?$")


class PartedSource(SearchingSource):
    """Warns if it mixes a publisher's test set with other data."""

    #: The names of the parts that have been read.
    _parts: set[str] = PrivateAttr(default_factory=set)

    @property
    def notes(self) -> list[str]:
        """The warnings about links, and one if held-out parts were read with other parts."""
        kinds = {_held_out_as(name): name for name in sorted(self._parts, reverse=True)}
        if len(kinds) < 2:
            return super().notes
        return [
            *super().notes,
            f"it reads {' and '.join(sorted(kinds.values()))} as one. To keep them apart, give "
            "each a source with its own `split`.",
        ]


def as_sources(parts: Mapping[str, SourceSettings]) -> list[SourceSettings]:
    """Return a source for each named part. The publisher's held-out parts keep their splits."""
    if len(parts) == 1:
        return list(parts.values())
    sources = []
    for name in sorted(parts, key=lambda name: (bool(_held_out_as(name)), name)):
        settings = parts[name] | {"name": name}
        if _held_out_as(name):
            settings["split"] = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100]
        sources.append(settings)
    return sources


def part_of(file: Path) -> str:
    """Return a file's part: `train` for train-00001-of-00008.parquet and train/0001.parquet."""
    if file.stem == "metadata":
        return file.parent.name
    return _NUMBERING.sub("", _split_name(file)[0]).strip("-_.") or file.parent.name


def _split_name(file: Path) -> tuple[str, str]:
    """Return a file's stem and its extension, of which `.tar.gz` and `.flac.tar` are two."""
    stem = _PART.sub("", file.stem) if file.suffix == ".tar" else file.stem.removesuffix(".tar")
    return stem, file.name.removeprefix(stem)


def numbered_parts(root: Path, files: Iterable[Path]) -> list[SourceSettings]:
    """Return a source for each series of numbered files."""
    series: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        stem, extension = _split_name(file)
        series[file.with_name(_NUMBERING.sub("*", stem, count=1) + extension)].append(file)
    names = {pattern: part_of(own[0]) for pattern, own in series.items()}
    if len(set(names.values())) < len(names):
        stems = {each: each.with_name(_split_name(each)[0]) for each in series}
        names = {each: os.path.relpath(stems[each], root).strip("*-_/") for each in series}
    parts = {}
    for pattern, own in series.items():
        is_exact = set(Finder().expand(pattern)) == set(own)
        parts[names[pattern]] = {"path": pattern if is_exact else own}
    return as_sources(parts)


def held_out_below(root: Path, folder: str | Path) -> str | None:
    """Return the name of a held-out part that lies on the way from a root down to a folder."""
    return next(filter(_held_out_as, Path(os.path.relpath(folder, root)).parts), None)


def _held_out_as(name: str) -> str | None:
    found = _HELD_OUT.search(name)
    # Kaldi's and ESPnet's recipes validate on train_dev, and train on train_nodev.
    if found and ("train" not in name.lower() or name == "train_dev"):
        return found[1].lower()
    return None


def names_a_split(name: str) -> bool:
    """Tell whether a name is that of a train, validation or test set."""
    return "train" in name.lower() or _held_out_as(name) is not None


def is_held_out(name: str) -> bool:
    """Tell whether a name is that of a validation or test set."""
    return _held_out_as(name) is not None
