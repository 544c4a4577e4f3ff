"""Checks a dataset's files against its checksums, and its index against its shards."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from pathlib import Path
from typing import IO, Any

from speechbuild.dataset import format
from speechbuild.digests import blocks_of
from speechbuild.errors import DatasetError

_HASHING_THREADS = 4
_MAGIC = {"flac": b"fLaC", "npy": b"\x93NUMPY"}
_COMPARED = ("id", "text", "speaker", "duration", "sample_rate", "bucket")


@dataclass
class Verdict:
    samples: int = 0
    shards: int = 0
    bytes: int = 0
    #: By file, relative to the dataset: the first thing found wrong with it.
    problems: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def verify(folder: Path, report: Callable[[int, int], None]) -> Verdict:
    """Reads every byte. `report` is told how many of how many files are done."""
    format.refuse_half_published(folder)
    try:
        info = format.read_description(folder)
    except DatasetError as error:
        if isinstance(error, format.NewerFormatError) or not (folder / format.INDEX).exists():
            raise
        return Verdict(problems={format.DESCRIPTION: "it is missing or damaged"})
    try:
        sound = format.is_sound(info) and format.fingerprint_of(info) == info["fingerprint"]
        shards = {f"{format.SHARDS}/{shard['name']}": shard for shard in info["shards"]}
        documents = {name: {"sha256": each} for name, each in info.get("files", {}).items()}
        drops = sum(info["dropped"].values())
    except (LookupError, TypeError, AttributeError):
        sound = False
    if not sound:
        return Verdict(problems={format.DESCRIPTION: "it does not match its own checksum"})
    verdict = Verdict(
        sum(shard["count"] for shard in shards.values()),
        len(shards),
        sum(shard["bytes"] for shard in shards.values()),
        _Checksums(folder).problems(shards | documents, report),
    )
    for name, problem in (*_in_index(folder, shards, verdict.problems), *_in_others(folder, drops)):
        verdict.problems.setdefault(name, problem)
    listed = {folder / name for name in shards}
    verdict.warnings = [
        f"{format.SHARDS}/{path.name} is not part of the dataset, though a glob would find it"
        for path in sorted((folder / format.SHARDS).glob("[!.]*"))
        if path not in listed
    ]
    return verdict


class _Checksums:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stopping = False

    def problems(
        self, expected: dict[str, dict[str, Any]], report: Callable[[int, int], None]
    ) -> dict[str, str]:
        problems = {}
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            try:
                found = threads.map(self._problem, expected, expected.values())
                for done, (name, problem) in enumerate(zip(expected, found, strict=True), 1):
                    report(done, len(expected))
                    if problem:
                        problems[name] = problem
            finally:
                self._stopping = True
        return problems

    def _problem(self, name: str, expected: dict[str, Any]) -> str | None:
        if self._stopping:
            return None
        if name not in format.CHECKSUMMED and os.path.dirname(name) not in format.FOLDERS:
            return f"{format.DESCRIPTION} names it, but no dataset has such a file"
        checksum = hashlib.sha256()
        try:
            with open(self._folder / name, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size != expected.get("bytes", size):
                    return f"it has {size:,} bytes, not {expected['bytes']:,}"
                for block in takewhile(lambda _: not self._stopping, blocks_of(file)):
                    checksum.update(block)
        except FileNotFoundError:
            return "it is missing"
        except OSError as error:
            return f"it cannot be read: {error.strerror}"
        return None if checksum.hexdigest() == expected["sha256"] else "its checksum is wrong"


def _in_index(
    folder: Path, shards: dict[str, dict[str, Any]], damaged: dict[str, str]
) -> Iterator[tuple[str, str]]:
    import pyarrow
    import pyarrow.parquet

    if format.INDEX in damaged:
        return
    buckets: dict[str, Counter[int]] = {name: Counter() for name in shards}
    try:
        with pyarrow.OSFile(os.fsencode(folder / format.INDEX)) as index:
            columns = [*_COMPARED, "key", "source", "split", "shard", "members"]
            batches = pyarrow.parquet.ParquetFile(index).iter_batches(4096, columns=columns)
            rows = (row for batch in batches for row in batch.to_pylist())
            for name, own in groupby(rows, key=lambda row: f"{format.SHARDS}/{row['shard']}"):
                if name not in shards:
                    raise ValueError(f"it lists {name}, which {format.DESCRIPTION} does not")
                if name not in damaged:
                    buckets[name].update(_checked_buckets(folder / name, shards[name], own))
    except (OSError, ValueError, LookupError, TypeError, pyarrow.ArrowException) as error:
        yield format.INDEX, str(error)
        return
    for name, shard in shards.items():
        if name not in damaged and buckets[name] != Counter(
            dict(enumerate(shard["bucket_counts"]))
        ):
            found = buckets[name].total()
            yield (
                format.INDEX,
                f"its {found:,} rows for {name} are not that shard's {shard['count']:,} samples",
            )


def _checked_buckets(
    path: Path, shard: dict[str, Any], rows: Iterator[dict[str, Any]]
) -> Iterator[int]:
    seen = set()
    with open(path, "rb") as file:
        for row in rows:
            if row["key"] in seen or not _is_in_place(file, shard, row):
                raise ValueError(f"its row for {row['id']!r} does not match {shard['name']}")
            seen.add(row["key"])
            yield row["bucket"]


def _is_in_place(file: IO[bytes], shard: dict[str, Any], row: dict[str, Any]) -> bool:
    if (row["key"], row["split"]) != (format.sample_key(row["source"], row["id"]), shard["split"]):
        return False
    found = {}
    for member in row["members"]:
        offset, size, encoding = member["offset"], member["size"], member["name"].rpartition(".")[2]
        if not 0 <= offset <= offset + size <= shard["bytes"]:
            return False
        magic = _MAGIC.get(encoding)
        found[encoding] = os.pread(file.fileno(), len(magic) if magic else size, offset)
        if magic and found[encoding] != magic:
            return False
    try:
        metadata = json.loads(found["json"])
        return found["txt"] == row["text"].encode() and all(
            metadata[name] == row[name] for name in _COMPARED
        )
    except (ValueError, LookupError, TypeError):
        return False


def _in_others(folder: Path, drops: int) -> Iterator[tuple[str, str]]:
    try:
        if (lines := sum(1 for _ in format.read_dropped(folder))) != drops:
            yield (
                format.DROPPED,
                f"it has {lines:,} lines, and {format.DESCRIPTION} counts {drops:,}",
            )
    except DatasetError:
        yield format.DROPPED, "it is missing or damaged"
    try:
        format.read_findings(folder)
    except DatasetError:
        yield format.VALIDATION, "it is missing or damaged"
