"""Reads tar headers, text and JSON. No member is extracted, and none is unpickled."""

import io
import json
import tarfile
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from speechbuild import (
    BadRow,
    DatasetError,
    Origin,
    RecipeError,
    Recording,
    Utterance,
    open_dataset,
)
from speechbuild_corpora.reading.columns import ALIASES, tidied
from speechbuild_corpora.reading.files import Paths, composed, is_audio
from speechbuild_corpora.reading.lines import MAX_LINE
from speechbuild_corpora.reading.numbers import stated_seconds
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings, numbered_parts, part_of

_EXTENSIONS = (".tar", ".tar.gz", ".tgz")
_TEXTS = {"txt": "text", "text": "text", "transcript": "text", "cls": "label"}
# A build works these out again.
_DERIVED = ("sample_rate", "bucket", "gain")

#: The tar entries of one sample, by extension.
TarEntries = dict[str, tarfile.TarInfo]


class WebDataset(PartedSource):
    """WebDataset shards, speechbuild's own among them: each sample's audio, text and JSON."""

    name = "webdataset"
    version = 1

    #: Tars, or a folder of them.
    path: Paths
    #: What follows the key in the name of the audio's member, where a sample has several.
    audio: str | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a tar, or a folder of tars whose first sample has audio."""
        if path.is_file():
            return [{"path": path}] if path.suffix == ".tar" else []
        tars = [
            file for pattern in ("[!.]*.tar", "*/[!.]*.tar") for file in sorted(path.glob(pattern))
        ]
        with suppress(RecipeError):
            if tars and isinstance(next(cls(path=tars[0]).utterances(), None), Utterance):
                return numbered_parts(path, tars)
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each sample of each tar, without reading its audio."""
        renamed: dict[Path, dict[str, str]] = {}
        for file in self._finder.expand(self.path, _EXTENSIONS):
            self._parts.add(part_of(file))
            if file.parent not in renamed:
                renamed[file.parent] = _shared_ids(file.parent.parent)
            with open(file, "rb") as stream:
                for key, members in _samples(file, stream):
                    if isinstance(members, BadRow):
                        yield members
                        continue
                    try:
                        yield self._utterance(file, stream, key, members, renamed[file.parent])
                    except (ValueError, RecursionError) as error:
                        yield BadRow(Origin(file), f"{key}: {error}", composed(key))

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes of a sample's audio, whose `member` is `offset+size`."""
        offset, size = map(int, (recording.member or "").split("+"))
        with open(recording.path, "rb") as tar:
            tar.seek(offset)
            return io.BytesIO(tar.read(size))

    def _utterance(
        self, file: Path, stream: IO[bytes], key: str, members: TarEntries, renamed: dict[str, str]
    ) -> Utterance:
        fields: Any = json.loads(_text(stream, members["json"])) if "json" in members else {}
        if not isinstance(fields, dict):
            raise ValueError("its JSON is not an object")
        is_ours = fields.keys() >= {"id", "bucket", "sample_rate"}
        if is_ours:
            for name in _DERIVED:
                fields.pop(name, None)
        else:
            for field, others in ALIASES.items():
                for other in others:
                    if field not in fields and other in fields:
                        fields[field] = fields.pop(other)
            for extension, field in _TEXTS.items():
                if extension in members:
                    fields[field] = _text(stream, members[extension]).strip()
        audio = members[self._audio_among(members, is_ours)]
        recording = Recording(file, member=f"{audio.offset_data:018d}+{audio.size}")
        own = fields.pop("id", None)
        name = renamed.get(key) or composed(key if own in (None, "") else str(own))
        stated = stated_seconds(fields.pop("duration", None))
        return Utterance(name, recording, tidied(fields), Origin(file), stated)

    def _audio_among(self, members: TarEntries, is_ours: bool) -> str:
        default = "flac" if is_ours else ""
        chosen = (self.audio or default).lower().removeprefix(".")
        if chosen:
            found = [name for name in members if name == chosen]
        else:
            found = [name for name in members if is_audio(f".{name}")]
        if len(found) != 1:
            cause = "choose its audio with `audio`" if found else f"it has no {chosen or 'audio'}"
            raise ValueError(f"{cause}; its members are {', '.join(members)}")
        return found[0]


def _samples(file: Path, stream: IO[bytes]) -> Iterator[tuple[str, TarEntries | BadRow]]:
    """Yield each sample's key with its entries, or with a BadRow.

    A sample is a run of members whose names agree up to the first dot after the last slash.
    """
    try:
        tar = tarfile.open(fileobj=stream, mode="r:")  # noqa: SIM115
    except tarfile.TarError:
        raise RecipeError(
            f"{file} is not a plain tar. If it is compressed, undo that first, as with gunzip."
        ) from None
    entries, damage = [], None
    try:
        for entry in tar:
            folder, slash, name = entry.name.removeprefix("./").rpartition("/")
            stem, dot, extension = name.partition(".")
            if stem and dot and not entry.isdir():
                entries.append((folder + slash + stem, extension.lower(), entry))
        # tarfile takes a cut or a damaged header for the end.
        stream.seek(tar.offset)
        if stream.read(2 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
            raise tarfile.ReadError
    except tarfile.TarError:
        damage = "the tar is cut short or damaged here, and what follows is lost"
    samples = [(key, list(own)) for key, own in groupby(entries, key=lambda entry: entry[0])]
    last = samples.pop()[0] if damage and samples else ""
    for key, own in samples:
        members = {extension: entry for _, extension, entry in own}
        if len(members) < len(own) or not all(entry.isreg() for entry in members.values()):
            yield key, BadRow(Origin(file), f"{key}: a member is repeated, or is a link", key)
        else:
            yield key, members
    if damage:
        yield last, BadRow(Origin(file), f"{last}: {damage}", last or None)


def _text(stream: IO[bytes], member: tarfile.TarInfo) -> str:
    if member.size > MAX_LINE:
        raise ValueError(f"a text or JSON member may have {MAX_LINE:,} bytes at most")
    stream.seek(member.offset_data)
    return stream.read(member.size).decode("utf-8-sig")


def _shared_ids(folder: Path) -> dict[str, str]:
    """Return SOURCE/ID by key, for each id that two sources of a speechbuild dataset share."""
    try:
        index = open_dataset(folder).index.select(["key", "source", "id"]).to_pydict()
    except DatasetError:
        return {}
    counts = Counter(index["id"])
    rows = zip(index["key"], index["source"], index["id"], strict=True)
    return {key: f"{source}/{name}" for key, source, name in rows if counts[name] > 1}
