import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading.columns import AUDIO, tidied
from speechbuild_corpora.reading.files import Paths, composed
from speechbuild_corpora.reading.finding import SearchingSource
from speechbuild_corpora.reading.json_rows import Row, read_json_rows
from speechbuild_corpora.reading.own_exports import OwnIds, remove_derived, with_own_splits
from speechbuild_corpora.reading.parts import SourceSettings, as_sources
from speechbuild_corpora.reading.rows import utterance_of
from speechbuild_corpora.reading.tars import EXTENSIONS, members_by_name, open_member

_SHARDED = "sharded_manifests"
_NUMBER = re.compile(r"\d+(?=\D*$)")
# The second row of a file has FILE-sub1.wav, though the tar has FILE.wav alone.
_REPEAT = re.compile(r"-sub\d+(?=(\.\w+)?$)")
# Only these decide a row's audio in NeMo. Any other column may describe audio that was cut before.
_ACTED_ON = (AUDIO, "id", "offset", "duration", "_skipme")


class NemoTarred(SearchingSource):
    """NeMo's tarred datasets: audio_0.tar and on, with tarred_audio_manifest.json."""

    name = "nemo_tarred"
    version = 1

    #: The dataset's folder, or its manifests.
    path: Paths
    #: The tars, if not all those beside the manifests. Rows of other shards are then not read.
    tars: Paths | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a manifest, its folder, or folders of splits and buckets."""
        if path.is_file():
            is_manifest = path.suffix in (".json", ".jsonl") and _has_shards(path)
            return [{"path": path}] if is_manifest and _tars_of(_home_of(path)) else []
        for pattern in (".", "[!.]*/", "[!.]*/[!.]*/"):
            parts = {}
            for folder in [path] if pattern == "." else sorted(path.glob(pattern)):
                manifests = manifests_in(folder)
                name = os.path.relpath(folder, path)
                if len(manifests) == 1:
                    parts[name] = {"path": folder}
                else:
                    parts |= {os.path.normpath(f"{name}/{m.stem}"): {"path": m} for m in manifests}
            if parts:
                return with_own_splits(path, as_sources(parts))
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each manifest, with its audio's place in a tar."""
        manifests = self._manifests()
        own_ids = OwnIds(lambda: (row[1].get("id") for row in _rows(manifests)))
        chosen = self._finder.expand(self.tars, EXTENSIONS) if self.tars else None
        shards_in = cache(lambda home: _Shards(home, chosen))
        for manifest in manifests:
            shards = shards_in(_home_of(manifest))
            for item in read_json_rows(manifest):
                row = item if isinstance(item, BadRow) else _utterance(*item, shards, own_ids)
                if row:
                    yield row

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes of a tar's member."""
        return open_member(recording.path, recording.member or "")

    def _manifests(self) -> list[Path]:
        files = []
        for path in self._finder.expand(self.path):
            found = manifests_in(path) if path.is_dir() else [path]
            if len(found) != 1:
                raise RecipeError(
                    f"{path} should have tars and one manifest for them, and has {len(found)}. "
                    "Name the manifest as `path`."
                )
            files += self._finder.expand(found[0])
        return files


class _Shards:
    """The tars of one dataset. Each is listed when a row first needs it."""

    def __init__(self, home: Path, chosen: list[Path] | None) -> None:
        self._is_selection = chosen is not None
        self._tars = _tars_of(home) if chosen is None else chosen
        if not self._tars:
            raise RecipeError(f"{home} has no tar. Name the tars with `tars`.")
        self._by_number: dict[str, list[Path]] = {}
        for tar in self._tars:
            self._by_number.setdefault(str(_number_of(tar)), []).append(tar)
        self._members = cache(_members_by_stem)

    def find(self, name: str, shard_id: Any) -> tuple[Path, str] | None:
        """Return a row's tar and member, or None if its shard was not chosen.

        Raise ValueError if the audio is missing.
        """
        tars = self._tars
        if shard_id is not None:
            tars = self._by_number.get(str(shard_id).removesuffix(".0"), [])
        for spelling in (name, _REPEAT.sub("", name)):
            for tar in tars:
                members = self._members(tar)
                member = members.get(spelling) or members.get(os.path.splitext(spelling)[0])
                if member:
                    return tar, member
        if self._is_selection and (shard_id is None or not tars):
            return None
        if not tars:
            raise ValueError(f"no tar has the number of its shard_id, {shard_id!r:.60}")
        place = "the tars" if shard_id is None else f"{tars[0].name}, which may be cut short"
        raise ValueError(f"{name!r} is not in {place}")


def manifests_in(folder: Path) -> list[Path]:
    """Return the manifest, or the pattern of manifests, of each dataset whose tars are here."""
    # Each time a dataset is added to, it gets a whole manifest with a higher version.
    whole = folder.glob("tarred_audio_manifest_version_*.json")
    for file in (*sorted(whole, key=_number_of)[-1:], folder / "tarred_audio_manifest.json"):
        if file.is_file() and _tars_of(folder):
            return [file]
    if any(folder.glob(f"{_SHARDED}/manifest_*.json")) and _tars_of(folder):
        return [folder / _SHARDED / "manifest_*.json"]
    if not _tars_in(folder):
        return []
    return [file for file in sorted(folder.glob("[!.]*.json*")) if _has_shards(file)]


def manifests_of(tar: Path) -> list[Path]:
    """Return the manifests that describe a tar, from its folder or the one above."""
    above = tar.parent.parent
    return manifests_in(tar.parent) or ([] if _tars_in(above) else manifests_in(above))


def _utterance(
    origin: Origin, fields: dict[str, Any], shards: _Shards, own_ids: OwnIds
) -> Utterance | BadRow | None:
    """Return a row's utterance, or None if its shard was not chosen."""
    name, shard_id = fields.get(AUDIO), fields.pop("shard_id", None)
    if not name:
        return BadRow(origin, f"the row has no {AUDIO}; it has {', '.join(fields) or 'nothing'}")
    if fields.keys() >= {"id", "key", "bucket", "source", "speaker_name"}:
        _undo_export(fields, own_ids)
    given = {key: fields.pop(key) for key in _ACTED_ON if key in fields}
    row = utterance_of(given, "", origin, lambda file, *_: composed(os.path.splitext(file)[0]))
    try:
        found = shards.find(composed(str(name)), shard_id)
    except ValueError as error:
        return BadRow(origin, str(error), row.id)
    if found is None:
        return None
    if isinstance(row, BadRow):
        return row
    recording = replace(row.recording, path=found[0], member=found[1])
    return replace(row, recording=recording, fields=tidied(fields))


def _undo_export(fields: dict[str, Any], own_ids: OwnIds) -> None:
    """Give a row that speechbuild exported its speaker's name and its id again."""
    # The export adds underscores to this key until no field of the dataset has it.
    name_key = max((key for key in fields if key.rstrip("_") == "speaker_name"), key=len)
    fields["speaker"] = fields.pop(name_key)
    fields["id"] = own_ids(fields["source"], fields["id"])
    fields.pop("sampling_rate", None)
    remove_derived(fields)


def _members_by_stem(tar: Path) -> dict[str, str]:
    """Return members by name and by stem, since `--force_codec` may leave a row's extension."""
    members = {composed(name): member for name, member in members_by_name(tar).items()}
    return {os.path.splitext(name)[0]: member for name, member in members.items()} | members


def _rows(manifests: list[Path]) -> Iterator[Row]:
    for manifest in manifests:
        yield from (item for item in read_json_rows(manifest) if not isinstance(item, BadRow))


def _has_shards(file: Path) -> bool:
    with suppress(RecipeError, IsADirectoryError):
        for item in islice(read_json_rows(file), 10):
            if not isinstance(item, BadRow):
                return item[1].keys() >= {AUDIO, "shard_id"}
    return False


def _home_of(manifest: Path) -> Path:
    return manifest.parent.parent if manifest.parent.name == _SHARDED else manifest.parent


def _tars_of(home: Path) -> list[Path]:
    """Return the tars in a folder, or else those of its only subfolder that has any."""
    found = _tars_in(home)
    if found:
        return found
    below = list(filter(None, map(_tars_in, home.glob("[!.]*/"))))
    return below[0] if len(below) == 1 else []


def _tars_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*.t*") if file.name.endswith(EXTENSIONS))


def _number_of(file: Path) -> int:
    found = _NUMBER.search(file.name.removesuffix(".bz2"))
    return int(found[0]) if found else -1
