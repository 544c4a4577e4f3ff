"""The fields of a row, as plugins receive them and as cache keys count them."""

from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np

from speechbuild.api.step import Sidecar
from speechbuild.audio import Audio, encode_pcm, to_pcm
from speechbuild.dataset.format import decode_array
from speechbuild.digests import digest_bytes
from speechbuild.job.run import Run
from speechbuild.recipe.schema import Only
from speechbuild.sources.locations import SourceLocations, load_locations
from speechbuild.sources.recordings import read_sidecar, recording_at
from speechbuild.sources.rows import Row
from speechbuild.steps.held_audio import held_audio


def identify(row: Row, field: str) -> Any:
    """Return a JSON value that stands for a field's value, or None if the row lacks the field."""
    if field == "recording":
        return row.span.as_key()
    if field == "seed":
        return "derived from the key"
    if field in row.blobs:
        return {"\0blob": row.blobs[field].digest}
    return _scalar(row, field)


def has_field(row: Row, field: str) -> bool:
    return identify(row, field) is not None


def is_selected(row: Row, only: Only) -> bool:
    """Tell whether a step with this `only` applies to a row."""
    return only.selects(partial(_scalar, row))


class FieldLoader:
    """Loads the fields of one partition's rows."""

    def __init__(self, run: Run, partition: int) -> None:
        self._run = run
        self._partition = partition
        self._held = held_audio(run.token, partition)
        #: The digest of each clip's samples as they were handed out, by that of its FLAC.
        self._handed_out: dict[str, str] = {}

    @cached_property
    def locations(self) -> SourceLocations:
        return load_locations(self._run.paths, self._partition)

    def sidecar(self, row: Row, label: str) -> Sidecar | None:
        """Return the file that the step with this label wants beside a row."""
        if not row.sidecars or label not in row.sidecars:
            return None
        name, digest = row.sidecars[label]
        if digest is None:
            return Sidecar(name)
        path = self.locations.sidecars[digest]
        return Sidecar(name, path, partial(read_sidecar, path, digest))

    def load(self, row: Row, field: str, key: str) -> Any:
        """Return a fresh copy of a field, so that a plugin that changes it harms nothing."""
        if field == "recording":
            location = self.locations.recordings[row.span.digest]
            return recording_at(self._run.plugins.source(location.source), location, row.span)
        if field == "seed":
            return int(key[:8], 16)
        blob = row.blobs.get(field)
        if blob is None:
            return deepcopy(_scalar(row, field))
        data = self._run.cache.packs.read(blob)
        if not blob.sample_rate:
            return decode_array(data)
        audio = self._held.decode(blob, data)
        self._handed_out[blob.digest] = _digest_samples(audio)
        return audio

    def as_flac(self, row: Row, audio: Audio) -> bytes:
        """Return audio as FLAC.

        Audio that a step left as it was is copied, since encoding takes longer than most steps.
        """
        blob = row.blobs.get("audio")
        if (
            blob
            and (blob.shape, blob.sample_rate) == (audio.samples.shape, audio.sample_rate)
            and self._handed_out.get(blob.digest) == _digest_samples(audio)
        ):
            return self._run.cache.packs.read(blob)
        if blob:
            self._held.release(blob.digest)
        pcm = to_pcm(audio)
        flac = encode_pcm(pcm, audio.sample_rate)
        self._held.hold(digest_bytes(flac), pcm)
        return flac


def _digest_samples(audio: Audio) -> str:
    return digest_bytes(np.ascontiguousarray(audio.samples).data)


def _scalar(row: Row, field: str) -> Any:
    if field in ("id", "source", "split"):
        return getattr(row, field)
    if field == "duration" and "audio" in row.blobs:
        return row.duration
    if field == "sample_rate" and "audio" in row.blobs:
        return row.blobs["audio"].sample_rate
    return row.scalars.get(field)
