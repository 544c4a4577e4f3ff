"""A finished row as the files of a sample."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from speechbuild.api.writer import Member, Sample
from speechbuild.cache.packs import Packs
from speechbuild.cache.records import Blob
from speechbuild.dataset.buckets import bucket_of
from speechbuild.dataset.format import decode_array, encode_array, member_name, sample_key
from speechbuild.dataset.shard_files import JSON_PART, WHOLE, placeholder_for
from speechbuild.digests import canonical_json, digest_of
from speechbuild.errors import BuildError
from speechbuild.job.job import Job
from speechbuild.sources.rows import Row

_FLOAT_BYTES = {"float32": 4, "float64": 8}


def metadata_of(row: Row, buckets: Sequence[float]) -> dict[str, Any]:
    """Return the content of a sample's JSON member."""
    return row.scalars | {
        "id": row.id,
        "text": row.scalars.get("text") or "",
        "speaker": row.scalars.get("speaker") or "",
        "duration": row.duration,
        "sample_rate": row.blobs["audio"].sample_rate,
        "bucket": bucket_of(row.duration, buckets),
    }


def shipped_blobs(row: Row, job: Job) -> dict[str, Blob]:
    """Return the audio and arrays that go into the shard, by field."""
    if job.fields is None:
        return row.blobs
    return {field: blob for field, blob in row.blobs.items() if field in job.fields}


def shipped_dtype(blob: Blob, job: Job) -> str:
    return "float16" if job.float16 and blob.dtype in _FLOAT_BYTES else blob.dtype


def sample_of(row: Row, job: Job, packs: Packs, part: str = WHOLE) -> Sample:
    """Return a row's sample, or one part of it.

    The cache holds FLAC and .npy, so members are copied, not encoded.
    """
    members = []
    if part in (WHOLE, JSON_PART):
        metadata = metadata_of(row, job.buckets)
        inline = {"json": canonical_json(metadata), "txt": metadata["text"].encode()}
        members += [Member(name, len(data), partial(bytes, data)) for name, data in inline.items()]
    for field, blob in sorted(shipped_blobs(row, job).items()):
        name = _member_of(field, blob)
        if part not in (WHOLE, name):
            continue
        if shipped_dtype(blob, job) == blob.dtype:
            members.append(Member(name, blob.size, partial(packs.read, blob)))
        else:
            # The header keeps its length: only one digit in it changes.
            size = blob.size - math.prod(blob.shape) * (_FLOAT_BYTES[blob.dtype] - 2)
            members.append(Member(name, size, partial(_as_float16, packs, blob, field, row.id)))
    if not members:
        members.append(Member(placeholder_for(part), 0, partial(bytes)))
    return Sample(sample_key(row.source, row.id), members)


def audio_part_of(row: Row, packs: Packs) -> Sample:
    """Return a sample with just the row's audio, whether or not the audio ships."""
    audio = row.blobs["audio"]
    member = Member(_member_of("audio", audio), audio.size, partial(packs.read, audio))
    return Sample(sample_key(row.source, row.id), [member])


def digest_parts(row: Row, job: Job) -> dict[str, str]:
    """Return the digest of each part that a row's sample has."""
    digests = {JSON_PART: digest_of(row.source, metadata_of(row, job.buckets))}
    for field, blob in shipped_blobs(row, job).items():
        content = blob.digest, shipped_dtype(blob, job)
        digests[_member_of(field, blob)] = digest_of(row.source, row.id, content)
    return digests


def digest_sample(row: Row, job: Job) -> str:
    """Return the digest of all that ships of a row."""
    blobs = {
        field: (blob.digest, shipped_dtype(blob, job))
        for field, blob in shipped_blobs(row, job).items()
    }
    return digest_members(row.source, metadata_of(row, job.buckets), blobs)


def digest_members(source: str, metadata: dict[str, Any], blobs: dict[str, tuple[str, str]]) -> str:
    """Return a sample's digest. `blobs` has the digest and the dtype of each audio and array."""
    return digest_of(source, metadata, blobs)


def _member_of(field: str, blob: Blob) -> str:
    return member_name(field, is_audio=blob.sample_rate is not None)


def _as_float16(packs: Packs, blob: Blob, field: str, utterance: str) -> bytes:
    array = decode_array(packs.read(blob))
    with np.errstate(over="ignore"):
        halved = array.astype(np.float16)
    overflows = np.isinf(halved) & np.isfinite(array)
    if overflows.any():
        raise BuildError(
            f"the {field} of {utterance!r} has the value {array[overflows][0]:g}, and float16 ends "
            "at 65504. Take `dtype: float16` out of `shards`, or leave the field out of `fields`."
        )
    return encode_array(halved)
