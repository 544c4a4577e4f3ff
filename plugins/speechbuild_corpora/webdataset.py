"""Reads tar headers, text and JSON. No member is extracted, and none is unpickled."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any

from speechbuild import (
    BadRow,
    DatasetError,
    Origin,
    RecipeError,
    Recording,
    Utterance,
    decode_text,
    open_dataset,
)
from speechbuild_corpora.nemo_tarred import NemoTarred, manifests_of
from speechbuild_corpora.reading import tars
from speechbuild_corpora.reading.aligned_tars import scalars_beside, with_audio
from speechbuild_corpora.reading.columns import ALIASES, tidied
from speechbuild_corpora.reading.files import Paths, composed, is_audio
from speechbuild_corpora.reading.finding import has_audio
from speechbuild_corpora.reading.lines import MAX_LINE
from speechbuild_corpora.reading.numbers import stated_seconds
from speechbuild_corpora.reading.own_exports import remove_derived, with_own_splits
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings, numbered_parts, part_of
from speechbuild_corpora.reading.shar import is_shar

_TEXTS = {"txt": "text", "text": "text", "transcript": "text", "cls": "label"}
# An archive with one of these is a corpus in some other layout, whose texts would be lost.
_LISTS = (".csv", ".tsv", ".jsonl", ".trans.txt", "transcripts.txt", "_list.txt", "txt.done.data")
_ENTRIES_SEARCHED = 100

#: The tar entries of one sample, by extension.
TarEntries = dict[str, tars.Entry]


class WebDataset(PartedSource):
    """WebDataset shards, speechbuild's own among them: each sample's audio, text and JSON."""

    name = "webdataset"
    version = 1
    # A download often lies beside what was unpacked from it, which a list may describe.
    recognition_order = 3

    #: Tars, or a folder of them.
    path: Paths
    #: What follows the key in the name of the audio's member, where a sample has several.
    audio: str | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a tar, or a folder of tars that begin with audio."""
        if path.is_file():
            return [{"path": path}] if path.name.lower().endswith(tars.EXTENSIONS) else []
        found = [file for above in ("", "*/") for file in sorted(path.glob(f"{above}[!.]*.t*"))]
        files = with_audio([file for file in found if file.suffix == ".tar"])
        if not files and not has_audio(path):
            files = [file for file in found if file.name.endswith(tars.EXTENSIONS)]
        with suppress(RecipeError, tars.CutShort):
            for first in files[:1]:
                entries = islice(tars.read_entries(first, _is_text), _ENTRIES_SEARCHED)
                if any(is_audio(entry.name) for entry in entries):
                    return with_own_splits(path, numbered_parts(path, files))
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each sample of each tar, without reading its audio."""
        chosen = (self.audio or "flac").lower().removeprefix(".")
        files = with_audio(self._finder.expand(self.path, tars.EXTENSIONS), chosen)
        for folder, group in groupby(files, key=lambda file: file.parent):
            own = tuple(group)
            self._parts.update(map(part_of, own))
            if is_shar(folder):
                raise RecipeError(
                    f"{folder} is Lhotse Shar, whose texts are in its cuts. Use a `lhotse` source."
                )
            manifests = manifests_of(own[0])
            if len(manifests) > 1:
                raise RecipeError(
                    f"{manifests[0].name} and {manifests[1].name} both describe the tars in "
                    f"{folder}. Give one of them to a `nemo_tarred` source."
                )
            if manifests:
                yield from NemoTarred(path=manifests[0], tars=own).utterances()
                continue
            renamed = _shared_ids(folder.parent)
            for file in own:
                yield from self._read(file, renamed)

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes of a sample's audio."""
        return tars.open_member(recording.path, recording.member or "")

    def _read(self, file: Path, renamed: dict[str, str]) -> Iterator[Utterance | BadRow]:
        scalars_file = scalars_beside(file)
        scalars = dict(_samples(scalars_file)) if scalars_file else {}
        for key, members in _samples(file):
            other = scalars.pop(key, None) if scalars_file else {}
            if isinstance(members, BadRow):
                yield members
                continue
            if not isinstance(other, dict):
                yield other or BadRow(Origin(file), f"{key}: the tar of JSON lacks it", key)
                continue
            try:
                yield self._utterance(file, key, members | other, renamed)
            except (ValueError, RecursionError) as error:
                yield BadRow(Origin(file), f"{key}: {error}", composed(key))
        for key in scalars:
            yield BadRow(Origin(file), f"{key}: it has JSON, and this tar lacks its audio", key)

    def _utterance(
        self, file: Path, key: str, members: TarEntries, renamed: dict[str, str]
    ) -> Utterance:
        fields: Any = json.loads(_text(members["json"])) if "json" in members else {}
        if not isinstance(fields, dict):
            raise ValueError("its JSON is not an object")
        is_ours = fields.keys() >= {"id", "bucket", "sample_rate"}
        if is_ours:
            remove_derived(fields, numbers=())
        else:
            for field, others in ALIASES.items():
                for other in others:
                    if field not in fields and other in fields:
                        fields[field] = fields.pop(other)
            for extension, field in _TEXTS.items():
                if extension in members:
                    fields[field] = _text(members[extension]).strip()
        recording = Recording(file, member=members[self._audio_among(members, is_ours)].member)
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


def _samples(file: Path) -> Iterator[tuple[str, TarEntries | BadRow]]:
    """Yield each sample's key with its entries, or with a BadRow."""
    entries: list[tars.Entry] = []
    damage = None
    try:
        entries.extend(tars.read_entries(file, _is_text))
    except tars.CutShort as error:
        damage = error
    samples = _grouped(entries)
    _refuse_packed_corpus(file, samples)
    last = _split(entries[-1].name)[0] if damage and entries else None
    for key, own in samples:
        members = {_split(entry.name)[1]: entry for entry in own}
        if key == last:
            continue
        if len(members) < len(own) or not all(entry.is_regular for entry in own):
            yield key, BadRow(Origin(file), f"{key}: a member is repeated, or is a link", key)
        else:
            yield key, members
    if damage:
        yield last or "", BadRow(Origin(file), f"{last or ''}: {damage}", last or None)


def _grouped(entries: Iterable[tars.Entry]) -> list[tuple[str, list[tars.Entry]]]:
    """Return each sample's key and entries.

    A sample is a run of entries with one key. `tar` packs a folder in any order, so a later run
    joins it unless that would repeat a name.
    """
    samples = []
    latest: dict[str, list[tars.Entry]] = {}
    for key, group in groupby(entries, key=lambda entry: _split(entry.name)[0]):
        run, earlier = list(group), latest.get(key, [])
        if earlier and {each.name for each in earlier}.isdisjoint(each.name for each in run):
            earlier += run
        elif key:
            latest[key] = run
            samples.append((key, run))
    return samples


def _refuse_packed_corpus(file: Path, samples: list[tuple[str, list[tars.Entry]]]) -> None:
    """Raise RecipeError if a tar has bare audio, and a list that may hold its texts."""
    alone = [own[0].name for _, own in samples if len(own) == 1]
    lists = [name for name in alone if name.lower().endswith(_LISTS)]
    if lists and any(map(is_audio, alone)):
        raise RecipeError(
            f"{file} is a packed corpus with the list {lists[0]!r}, not a shard. Unpack it, and "
            "run `speechbuild init` on its folder."
        )


def _split(name: str) -> tuple[str, str]:
    """Return the key and the extension, which meet at the first dot after the last slash."""
    folder, slash, file = name.rpartition("/")
    stem, dot, extension = file.partition(".")
    return (folder + slash + stem, extension.lower()) if stem and dot else ("", "")


def _is_text(name: str) -> bool:
    return _split(name)[1] in ("json", *_TEXTS)


def _text(entry: tars.Entry) -> str:
    if entry.content is None:
        raise ValueError(f"a text or JSON member may have {MAX_LINE:,} bytes at most")
    return decode_text(entry.content)


def _shared_ids(folder: Path) -> dict[str, str]:
    """Return SOURCE/ID by key, for each id that two sources of a speechbuild dataset share."""
    try:
        dataset = open_dataset(folder)
        names = ("key", "source", "id")
        index = {name: dataset.require_column(name, "webdataset").to_pylist() for name in names}
    except DatasetError:
        return {}
    counts = Counter(index["id"])
    rows = zip(index["key"], index["source"], index["id"], strict=True)
    return {key: f"{source}/{name}" for key, source, name in rows if counts[name] > 1}
