"""Finds a clip's audio: in its shard, in the cache, or else in its source."""

import io
import mmap
import os
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl
import soundfile

from speechbuild.api.step import Drop
from speechbuild.audio import Audio, to_pcm
from speechbuild.cache.store import Cache
from speechbuild.dataset import format
from speechbuild.dataset.shard_reader import MemberBytes, SampleDict, SampleLocation, ShardReader
from speechbuild.dataset.store import LocalStore
from speechbuild.decoding.spans import decode_windows
from speechbuild.errors import CacheDamage, SpeechbuildError, describe
from speechbuild.recipe.model import Recipe
from speechbuild.review.clips import Clips
from speechbuild.shards.review_files import SOUNDS, Sound
from speechbuild.sources.recordings import recording_at

#: A longer clip is played only this far.
LONGEST_SECONDS = 300
_CLIPS_HELD = 8


class NoAudio(SpeechbuildError):
    """A clip's audio cannot be had. The message says why."""


class Sounds:
    def __init__(self, clips: Clips, recipe: Recipe) -> None:
        self._clips, self._packs = clips, Cache(recipe.cache, read_only=True).packs
        self._sources = {entry.label: entry.plugin for entry in recipe.sources}
        self._reader = ShardReader(LocalStore(str(clips.folder)), clips.info)
        #: The page asks for a clip's sound and then for its picture.
        self.audio = lru_cache(_CLIPS_HELD)(self._load)

    def sample(self, number: int, fields: Collection[str]) -> SampleDict:
        """Return a kept clip with some of its arrays."""
        shard, members = self._fetch(number, {"json", *format.member_names(fields)})
        scalars = {name: self._clips.value(name, number) for name in ("id", "source")}
        return self._reader.decode(shard, scalars, members)

    def _fetch(self, number: int, names: set[str]) -> tuple[str, MemberBytes]:
        """Return the name of a kept clip's shard, and some of the clip's members."""
        file = self._clips.folder / format.INDEX
        index = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        row = index.select("id", "shard", "members").slice(number, 1).collect()
        name, shard, members = row.row(0)
        wanted = [each for each in members if each["name"] in names]
        ranges = {each["name"]: (each["offset"], each["size"]) for each in wanted}
        location = SampleLocation(name, os.path.basename(shard), ranges)
        return location.shard, self._reader.fetch([location])[0]

    def _load(self, number: int) -> Audio:
        clips = self._clips
        if clips.is_kept[number] and "audio" in clips.info["fields"]:
            return _decode(self._fetch(number, {"flac"})[1]["flac"])
        sound = self._find(number)
        if sound.audio:
            with suppress(CacheDamage):
                return _decode(self._packs.read(sound.audio))
        try:
            return self._from_source(sound)
        except Drop as drop:
            raise NoAudio(f"Its file does not decode: {drop.detail}") from None
        except (OSError, SpeechbuildError) as error:
            cause = describe(error).replace(" during the build", " since the build")
            raise NoAudio(f"It is not in the cache, and its source fails: {cause}") from None

    def _find(self, number: int) -> Sound:
        clips, drop = self._clips, self._clips.drop_of(number)
        if drop and drop["step"] == "source":
            raise NoAudio("Its row was dropped before its audio was read.")
        if clips.contents is None:
            raise NoAudio("This copy of the dataset has no record of it. The next change adds one.")
        key = format.sample_key(clips.value("source", number), clips.value("id", number))
        with (
            suppress(ValueError),
            open(clips.folder / format.REVIEW / SOUNDS, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as lines,
        ):
            # Within a string these quotes would be escaped.
            start = lines.find(f'["{key}",'.encode())
            if start >= 0:
                return msgspec.json.decode(lines[start : lines.find(b"\n", start)], type=Sound)
        raise NoAudio("It has no place in a recording.")

    def _from_source(self, sound: Sound) -> Audio:
        source = self._sources.get(sound.location.source)
        if source is None:
            raise NoAudio(f"the recipe has no source {sound.location.source!r} now")
        recording, parts = recording_at(source, sound.location, sound.span), []
        for part in decode_windows(recording, None):
            parts.append(part.samples)
            if sum(map(len, parts)) >= LONGEST_SECONDS * part.sample_rate:
                break
        if not sum(map(len, parts)):
            raise Drop("empty", "it has no samples")
        return Audio(np.concatenate(parts)[: LONGEST_SECONDS * part.sample_rate], part.sample_rate)


def as_wav(audio: Audio) -> bytes:
    """Return 16-bit WAV with a header of 44 bytes, from which the page also draws the waveform."""
    pcm = to_pcm(Audio(np.nan_to_num(audio.samples), audio.sample_rate))
    file = io.BytesIO()
    soundfile.write(file, pcm, audio.sample_rate, "PCM_16", format="WAV")
    return file.getvalue()


def _decode(flac: bytes) -> Audio:
    with soundfile.SoundFile(io.BytesIO(flac)) as file:
        return Audio(file.read(LONGEST_SECONDS * file.samplerate, "float32"), file.samplerate)
