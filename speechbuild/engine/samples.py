"""A finished row as the files of a sample."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from speechbuild.api.writer import Member, Sample
from speechbuild.cache.packs import Packs
from speechbuild.dataset.buckets import bucket_of
from speechbuild.dataset.format import member_name, sample_key
from speechbuild.digests import canonical_json, digest_of
from speechbuild.engine.rows import Row


def metadata_of(row: Row, buckets: Sequence[float]) -> dict[str, Any]:
    """The JSON member."""
    return row.scalars | {
        "id": row.id,
        "text": row.scalars.get("text") or "",
        "speaker": row.scalars.get("speaker") or "",
        "duration": row.duration,
        "sample_rate": row.blobs["audio"].sample_rate,
        "bucket": bucket_of(row.duration, buckets),
    }


def sample_of(row: Row, buckets: Sequence[float], packs: Packs) -> Sample:
    """The cache holds audio as FLAC and arrays as .npy, so members are copied, not encoded."""
    metadata = metadata_of(row, buckets)
    inline = {"json": canonical_json(metadata), "txt": metadata["text"].encode()}
    members = [Member(name, len(data), partial(bytes, data)) for name, data in inline.items()]
    for field, blob in sorted(row.blobs.items()):
        name = member_name(field, is_audio=blob.sample_rate is not None)
        members.append(Member(name, blob.size, partial(packs.read, blob)))
    return Sample(sample_key(row.source, row.id), members)


def digest_sample(row: Row, buckets: Sequence[float]) -> str:
    blobs = {field: blob.digest for field, blob in row.blobs.items()}
    return digest_of(row.source, metadata_of(row, buckets), blobs)
