"""The names and encodings that make up the dataset format."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild.dataset.shard_files import files_of
from speechbuild.digests import digest_of
from speechbuild.errors import DatasetError

#: The newest version. It adds `layout: by_field`, and any other dataset is written as version 1.
FORMAT_VERSION = 2

DESCRIPTION = "dataset.json"
INDEX = "index.parquet"
DROPPED = "dropped.jsonl"
FLAGGED = "flagged.jsonl"
#: Digests of each sample and of its audio, which the next build compares itself with.
DIGESTS = "digests.npy"
VALIDATION = "validation.json"
REPORT, CARD = "report.html", "README.md"
SHARDS = "shards"
#: The folder of the files that statistics write, such as a tokenizer.
STATISTICS = "statistics"
FOLDERS = (SHARDS, STATISTICS)
#: The files whose checksums dataset.json has, beside the shards.
CHECKSUMMED = (INDEX, DROPPED, FLAGGED, DIGESTS)
#: The builder's own folder inside the output: its lock, and the files of a running build.
WORK = ".speechbuild"
#: The folders of running builds, and the shards that are written but not yet published.
RUNS, STAGED = f"{WORK}/runs", f"{WORK}/staged"
#: Where the hosts of a cluster meet.
CLUSTER = f"{WORK}/cluster"
#: Lists the files that builds have put in the output, which alone they may remove.
OWNED = f"{WORK}/files.json"
#: Vouches for a validation.json that `validate` wrote, so that a build with nothing to do keeps it.
VALIDATED = f"{WORK}/validated"
#: Holds copies of dataset.json and the digests, so that damage to those loses no numbering.
SPARE = f"{WORK}/spare"
#: Holds the descriptions that were replaced by one with other numbers.
RENUMBERED = f"{WORK}/renumbered"
#: For the report: the work of the build that last changed the dataset, and its sounds and images.
LAST_WORK, MEDIA = f"{WORK}/work", f"{WORK}/media"
#: Also for the report: the few dropped clips that it plays.
DROPPED_CLIPS = f"{WORK}/dropped-clips"
#: For the review page: the fields of the dropped clips, and where their audio can be had.
REVIEW = f"{WORK}/review"
#: The names that corpus steps gave, also to clips that later steps dropped or renamed.
GIVEN_NAMES = f"{WORK}/given-names"
#: The list of owned files while they are renamed into place. Readers refuse a folder that has it.
JOURNAL = f"{WORK}/publishing.json"
#: In the folder of an export: the list of its files, which alone the next export may remove.
EXPORTED = ".speechbuild-export.json"
#: Added to the name of an export's folder while its files are replaced.
UNFINISHED = ".unfinished"
#: In the folder of an export: the samples that the export's trainer cannot take.
LEFT_OUT = "left_out.jsonl"

RESERVED_FIELDS = frozenset(
    {"id", "key", "source", "split", "shard", "members", "bucket"}
    | {"audio", "recording", "duration", "sample_rate", "seed"}
)


class NewerFormatError(DatasetError):
    """A dataset is from a later speechbuild. Unlike a damaged one, it must not be built over."""


def sample_key(source: str, utterance_id: str) -> str:
    """Return the key that names a sample's files in a shard.

    The key is 96 bits in hexadecimal: short, free of dots, and unique in any real corpus.
    """
    return digest_of(source, utterance_id)[:24]


def is_training_split(split: str) -> bool:
    """Return whether a split is for training. Every other split is held out."""
    return split.startswith("train")


def fingerprint_of(description: dict[str, Any]) -> str:
    """Return the digest of the keys of dataset.json that decide what a reader gets."""
    keys = ("splits", "fields", "buckets", "shards", "statistics")
    return digest_of({key: description[key] for key in keys})


def checksum_of(description: dict[str, Any]) -> str:
    """Return the digest of every key of dataset.json but the checksum itself."""
    return digest_of({key: value for key, value in description.items() if key != "checksum"})


def is_sound(description: dict[str, Any]) -> bool:
    """Return whether a description matches its own checksum."""
    return checksum_of(description) == description.get("checksum")


def may_have_checksum(name: str) -> bool:
    """Return whether dataset.json may list a checksum for a file of this name."""
    return name in CHECKSUMMED or os.path.dirname(name) in FOLDERS


def scores_in(description: dict[str, Any]) -> dict[str, Any]:
    """Return what a description says of each score, in the order of the steps that give them."""
    scores = description.get("scores", {})
    return {name: scores[name] for name in sorted(scores, key=lambda n: scores[n].get("place", 0))}


def shard_paths_in(description: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return what a description says of each shard's files, by their names within the dataset."""
    return {
        f"{SHARDS}/{file['name']}": file
        for each in description["shards"]
        for file in files_of(each)
    }


def checksums_in(description: dict[str, Any]) -> dict[str, str]:
    """Return the SHA-256 of each file that a description lists, by its name within the dataset."""
    try:
        shards = {name: file["sha256"] for name, file in shard_paths_in(description).items()}
        checksums: dict[str, str] = shards | description["files"]
    except (LookupError, TypeError, AttributeError) as error:
        raise DatasetError(f"{DESCRIPTION} is damaged: {error!r}") from None
    for name in checksums:
        if not may_have_checksum(name):
            raise DatasetError(f"{DESCRIPTION} names {name!r}, which is no file of a dataset")
    return checksums


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def member_name(field: str, is_audio: bool) -> str:
    """Return the name of a field's file in a sample, without the sample's key."""
    if field == "audio":
        return "flac"
    return f"{field}.flac" if is_audio else f"{field}.npy"


def member_names(fields: Iterable[str]) -> set[str]:
    """Return every name that the files of these fields may have, as audio or as arrays."""
    return {member_name(field, is_audio) for field in fields for is_audio in (True, False)}


def encode_array(array: NDArray[Any]) -> bytes:
    """Return the content of the array's .npy file."""
    file = io.BytesIO()
    np.save(file, np.asarray(array, order="C"), allow_pickle=False)
    return file.getvalue()


def decode_array(data: bytes) -> NDArray[Any]:
    """Return the array in an .npy file's content.

    This is faster than `np.load`, which parses each header again, though many arrays share one.
    """
    return view_array(data).copy()


def view_array(data: bytes | memoryview) -> NDArray[Any]:
    """Return the array in an .npy file's content, without copying its values."""
    header = _header_of(data)
    shape, dtype = _read_header(header)
    return np.frombuffer(data, dtype, offset=len(header)).reshape(shape)


def shape_in(start_of_array: bytes) -> tuple[int, ...]:
    """Return an array's shape from the first bytes of its .npy file."""
    return _read_header(_header_of(start_of_array))[0]


def _header_of(data: bytes | memoryview) -> bytes:
    return bytes(data[: 10 + int.from_bytes(data[8:10], "little")])


@lru_cache(maxsize=16384)
def _read_header(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    file = io.BytesIO(header)
    try:
        np.lib.format.read_magic(file)
        shape, is_transposed, dtype = np.lib.format.read_array_header_1_0(file)
    except (SyntaxError, TokenError) as error:
        raise ValueError(f"an array's header is damaged: {error}") from None
    if is_transposed:
        raise ValueError("an array is in Fortran's order")
    return shape, dtype


def encode_document(content: Any) -> bytes:
    """Return JSON as a dataset's files have it: indented, in UTF-8, and without NaN."""
    return (json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def refuse_half_published(folder: Path | str) -> None:
    """Raise DatasetError if a build has begun to replace the folder's files and not finished."""
    if os.path.exists(f"{folder}/{JOURNAL}"):
        raise DatasetError(
            f"{folder} is half published: a build is replacing its files, or died while it did. "
            "Let that build finish, or run it again."
        )


def read_description(folder: Path) -> dict[str, Any]:
    """Return the content of a dataset's dataset.json, or raise DatasetError."""
    return read_description_file(folder / DESCRIPTION)


def read_description_file(file: Path) -> dict[str, Any]:
    """Return the content of a dataset.json, or of a copy under another name."""
    try:
        return decode_description(file.read_bytes(), file)
    except (FileNotFoundError, NotADirectoryError):
        raise not_a_dataset(file.parent) from None


def not_a_dataset(folder: object) -> DatasetError:
    """Return the error for a folder or URL that has no dataset.json."""
    return DatasetError(f"{folder} is not a dataset: it has no {DESCRIPTION}")


def decode_description(content: bytes, file: object) -> dict[str, Any]:
    """Parse a dataset.json and check its format version. `file` is for messages."""
    try:
        description: dict[str, Any] = json.loads(content)
        version = int(description["format_version"])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError) as error:
        raise DatasetError(f"{file} is damaged, or is not speechbuild's: {error!r:.200}") from None
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{file} has format version {version}, and this speechbuild reads up to "
            f"{FORMAT_VERSION}. Upgrade speechbuild."
        )
    return description


def read_dropped(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each line of dropped.jsonl."""
    return _read_lines(folder / DROPPED)


def read_flagged(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each line of flagged.jsonl."""
    return _read_lines(folder / FLAGGED)


def _read_lines(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            yield from map(json.loads, file)
    except (FileNotFoundError, ValueError) as error:
        raise DatasetError(f"{path} is missing or damaged: {error}") from None


def read_findings(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the content of validation.json: each check's findings, under its name."""
    file = folder / VALIDATION
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise DatasetError(f"{file} is missing or damaged: {error}") from None
