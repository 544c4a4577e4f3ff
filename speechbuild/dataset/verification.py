"""Checks a dataset's files against its checksums, and its index against its shards."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from threading import Event
from typing import IO, Any, NamedTuple

from speechbuild.dataset import format
from speechbuild.dataset.shard_files import file_of, files_of
from speechbuild.digests import blocks_of
from speechbuild.errors import DatasetError

_HASHING_THREADS = 4
_ROWS_PER_READ = 4096
_MAGIC = {"flac": b"fLaC", "npy": b"\x93NUMPY"}
#: The columns of the index that must equal those of a sample's JSON member.
_COMPARED = ("id", "text", "speaker", "duration", "sample_rate", "bucket")

#: What dataset.json says of each file, by the file's name within the dataset.
Expected = dict[str, dict[str, Any]]


class _OpenFile(NamedTuple):
    stream: IO[bytes]
    size: int


@dataclass
class Verification:
    """What `verify` found. The dataset is whole if there are no problems."""

    samples: int = 0
    shards: int = 0
    bytes: int = 0
    #: By file, relative to the dataset: the first thing found wrong with it.
    problems: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def verify(folder: Path, report: Callable[[int, int], None]) -> Verification:
    """Read every byte of a dataset, and return what is wrong with it.

    `report` is called with the number of files that are done, and the number in all.
    """
    format.refuse_half_published(folder)
    try:
        description = format.read_description(folder)
    except DatasetError as error:
        if isinstance(error, format.NewerFormatError) or not (folder / format.INDEX).exists():
            raise
        return Verification(problems={format.DESCRIPTION: "it is missing or damaged"})
    try:
        fingerprint_matches = format.fingerprint_of(description) == description["fingerprint"]
        is_sound = fingerprint_matches and format.is_sound(description)
        shards = {f"{format.SHARDS}/{shard['name']}": shard for shard in description["shards"]}
        shard_files = format.shard_paths_in(description)
        other_files = {name: {"sha256": sha256} for name, sha256 in description["files"].items()}
        drop_count = sum(description["dropped"].values())
    except (LookupError, TypeError, AttributeError):
        is_sound = False
    if not is_sound:
        return Verification(problems={format.DESCRIPTION: "it does not match its own checksum"})

    problems = _check_files(folder, shard_files | other_files, report)
    damaged = {*problems}
    for name, shard in shards.items():
        if any(f"{format.SHARDS}/{file['name']}" in problems for file in files_of(shard)):
            damaged.add(name)
    later_problems = {
        format.INDEX: _check_index(folder, shards, damaged),
        format.DROPPED: _check_dropped(folder, drop_count),
        format.VALIDATION: _check_findings(folder),
    }
    for name, problem in later_problems.items():
        if problem:
            problems.setdefault(name, problem)
    return Verification(
        samples=sum(shard["count"] for shard in shards.values()),
        shards=len(shards),
        bytes=sum(shard["bytes"] for shard in shards.values()),
        problems=problems,
        warnings=_describe_stray_shards(folder, shard_files),
    )


def _check_files(
    folder: Path, expected: Expected, report: Callable[[int, int], None]
) -> dict[str, str]:
    """Return the problem of each file whose size or checksum is not as expected."""
    problems = {}
    stop = Event()
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        try:
            found = threads.map(
                lambda name: _check_file(folder, name, expected[name], stop), expected
            )
            for done, (name, problem) in enumerate(zip(expected, found, strict=True), 1):
                report(done, len(expected))
                if problem:
                    problems[name] = problem
        finally:
            # After Ctrl-C, the pool would wait for every shard to be hashed.
            stop.set()
    return problems


def _check_file(folder: Path, name: str, expected: dict[str, Any], stop: Event) -> str | None:
    if stop.is_set():
        return None
    if not format.may_have_checksum(name):
        return f"{format.DESCRIPTION} names it, but no dataset has such a file"
    checksum = hashlib.sha256()
    try:
        with open(folder / name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if "bytes" in expected and size != expected["bytes"]:
                return f"it has {size:,} bytes, not {expected['bytes']:,}"
            for block in blocks_of(file):
                if stop.is_set():
                    return None
                checksum.update(block)
    except FileNotFoundError:
        return "it is missing"
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    if checksum.hexdigest() != expected["sha256"]:
        return "its checksum is wrong"
    return None


def _check_index(folder: Path, shards: Expected, damaged: Collection[str]) -> str | None:
    """Return the first way in which the index disagrees with the shards that are not damaged."""
    import pyarrow
    import pyarrow.parquet

    if format.INDEX in damaged:
        return None
    columns = [*_COMPARED, "key", "source", "split", "shard", "members"]
    bucket_counts: dict[str, Counter[int]] = {name: Counter() for name in shards}
    try:
        with pyarrow.OSFile(os.fsencode(folder / format.INDEX)) as file:
            index = pyarrow.parquet.ParquetFile(file)
            batches = index.iter_batches(_ROWS_PER_READ, columns=columns)
            rows = (row for batch in batches for row in batch.to_pylist())
            for file_name, shard_rows in groupby(rows, key=lambda row: row["shard"]):
                name = f"{format.SHARDS}/{file_name}"
                if name not in shards:
                    return f"it lists {name}, which {format.DESCRIPTION} does not"
                if name not in damaged:
                    bucket_counts[name] += _check_rows(folder, shards[name], shard_rows)
    except (OSError, ValueError, LookupError, TypeError, pyarrow.ArrowException) as error:
        return str(error)
    for name, shard in shards.items():
        expected = Counter(dict(enumerate(shard["bucket_counts"])))
        if name not in damaged and bucket_counts[name] != expected:
            count = bucket_counts[name].total()
            return f"its {count:,} rows for {name} are not that shard's {shard['count']:,} samples"
    return None


def _check_rows(
    folder: Path, shard: dict[str, Any], rows: Iterable[dict[str, Any]]
) -> Counter[int]:
    """Return how many of the rows are in each bucket. Raise ValueError for a row that is wrong."""
    keys = set()
    bucket_counts: Counter[int] = Counter()
    with ExitStack() as stack:
        opened = {
            name: _OpenFile(stack.enter_context(open(folder / format.SHARDS / name, "rb")), size)
            for name, size in map(itemgetter("name", "bytes"), files_of(shard))
        }
        for row in rows:
            if row["key"] in keys or not _matches_shard(row, shard, opened):
                raise ValueError(f"its row for {row['id']!r} does not match {shard['name']}")
            keys.add(row["key"])
            bucket_counts[row["bucket"]] += 1
    return bucket_counts


def _matches_shard(
    row: dict[str, Any], shard: dict[str, Any], opened: dict[str, _OpenFile]
) -> bool:
    """Return whether the row's byte ranges hold the sample that the row describes."""
    if row["key"] != format.sample_key(row["source"], row["id"]) or row["split"] != shard["split"]:
        return False
    contents = {}
    for member in row["members"]:
        offset, size = member["offset"], member["size"]
        file = opened.get(file_of(shard["name"], member["name"]))
        if file is None or not 0 <= offset <= offset + size <= file.size:
            return False
        encoding = member["name"].rpartition(".")[2]
        magic = _MAGIC.get(encoding)
        if magic is None:
            contents[encoding] = os.pread(file.stream.fileno(), size, offset)
        elif os.pread(file.stream.fileno(), len(magic), offset) != magic:
            return False
    try:
        scalars = json.loads(contents["json"])
        text_matches: bool = contents["txt"] == row["text"].encode()
        return text_matches and all(scalars[name] == row[name] for name in _COMPARED)
    except (ValueError, LookupError, TypeError):
        return False


def _check_dropped(folder: Path, expected: int) -> str | None:
    try:
        lines = sum(1 for _ in format.read_dropped(folder))
    except DatasetError:
        return "it is missing or damaged"
    if lines != expected:
        return f"it has {lines:,} lines, and {format.DESCRIPTION} counts {expected:,}"
    return None


def _check_findings(folder: Path) -> str | None:
    try:
        format.read_findings(folder)
    except DatasetError:
        return "it is missing or damaged"
    return None


def _describe_stray_shards(folder: Path, shards: Expected) -> list[str]:
    listed = {folder / name for name in shards}
    return [
        f"{format.SHARDS}/{path.name} is not part of the dataset, though a glob would find it"
        for path in sorted((folder / format.SHARDS).glob("[!.]*"))
        if path not in listed
    ]
