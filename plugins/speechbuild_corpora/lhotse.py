import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading import commands
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import Paths, composed, roots_for
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.lhotse_audio import AudioFinder, JsonObject, open_audio
from speechbuild_corpora.reading.numbers import seconds
from speechbuild_corpora.reading.own_exports import OwnIds, remove_derived, with_own_splits
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings, as_sources
from speechbuild_corpora.reading.shar import is_shar

_EXTENSIONS = (".jsonl.gz", ".jsonl", ".json.gz", ".json")
_FIELDS = {"text": "text", "speaker": "speaker", "language": "lang", "gender": "gender"}
# Lhotse rounds its times to 8 decimals, and its recipes often to fewer.
_SLACK_SECONDS = 1e-3
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


class Lhotse(PartedSource):
    """Lhotse's cuts, Shar, or recordings with supervisions. Each supervision is an utterance."""

    name = "lhotse"
    version = 2

    #: Manifests of cuts or of recordings, or a folder of them.
    path: Paths
    #: By default the file named as the recordings are, with `supervisions` for `recordings`.
    supervisions: Path | None = None
    #: What audio paths are relative to; by default the manifest's folder, or one above it.
    audio_root: Path | None = None
    #: Whether to run the shell commands that recordings name as their sources.
    allow_commands: bool = False

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise folders of Shar, and manifests of cuts or recordings, also in `manifests`."""
        if path.is_dir():
            folders = [path] if _holds_shar(path) else filter(_holds_shar, path.glob("[!.]*/"))
            parts = {folder.name: {"path": folder} for folder in folders}
            if parts:
                return with_own_splits(path, as_sources(parts))
        files = [path] if path.is_file() else _in_folder(path) or _in_folder(path / "manifests")
        names = {
            re.sub(r"[_-]?(cuts|recordings)|\.json.*", "", file.name).strip("_-."): {"path": file}
            for file in files
            if file.name.endswith(_EXTENSIONS) and _kind(file) in ("cuts", "recordings")
        }
        return with_own_splits(path, as_sources(names))

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each supervision, or each cut or recording where there are no supervisions."""
        for path in self._finder.expand(self.path):
            files = _in_folder(path) if path.is_dir() else [path]
            if not files:
                raise RecipeError(f"{path} has no manifest named for cuts or for recordings")
            own_ids = OwnIds(partial(_exported_ids, files))
            for file in files:
                self._parts.add(file.parent.name if file.name.startswith("cuts.") else file.name)
                kind = _kind(file)
                if kind == "supervisions":
                    raise RecipeError(f"{file} has supervisions. Name their recordings as `path`.")
                if kind == "recordings":
                    yield from self._recordings(file)
                else:
                    yield from self._cuts(file, own_ids)

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open a file, a URL, a command's output, a tar's member, or channels joined."""
        return open_audio(recording)

    def _audio_finder(self, file: Path) -> AudioFinder:
        return AudioFinder(file, roots_for(file.parent, self.audio_root), self.allow_commands)

    def _cuts(self, file: Path, own_ids: OwnIds) -> Iterator[Utterance | BadRow]:
        audio = self._audio_finder(file)
        for item in read_json_rows(file):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, cut = item
            try:
                if "recording" not in cut:
                    raise ValueError(f"a {cut.get('type', 'row')} without a recording is not read")
                cut_id = str(cut["id"])
                cut["custom"] = (cut.get("custom") or {}) | audio.shard.custom_of(cut_id)
                if _is_exported(cut):
                    remove_derived(cut["custom"])
                    cut["id"] = own_ids(cut["custom"]["source"], cut["supervisions"][0]["id"])
                supervisions = _within_recording(cut)
            except _MALFORMED as error:
                yield _bad_row(origin, cut, error)
                continue
            for supervision in supervisions:
                yield _utterance(supervision, cut["recording"], origin, audio, cut_id)

    def _recordings(self, file: Path) -> Iterator[Utterance | BadRow]:
        audio, recordings = self._audio_finder(file), {}
        for item in read_json_rows(file):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, recording = item
            name = str(recording.get("id"))
            if name in recordings:
                yield BadRow(origin, "an earlier recording has this id", name)
            else:
                recordings[name] = item
        beside = file.with_name(file.name.replace("recordings", "supervisions"))
        supervisions = self.supervisions
        if supervisions is None and beside != file and beside.exists():
            supervisions = beside
        if supervisions is None:
            for name, (origin, recording) in recordings.items():
                whole = {"id": name, "start": 0, "duration": recording.get("duration")}
                yield _utterance(whole, recording, origin, audio)
            return
        for item in read_json_rows(supervisions):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, supervision = item
            name = str(supervision.get("recording_id"))
            if name in recordings:
                yield _utterance(supervision, recordings[name][1], origin, audio)
            else:
                error = ValueError(f"{file.name} has no recording {name!r}")
                yield _bad_row(origin, supervision, error)


def _utterance(
    supervision: JsonObject,
    recording: JsonObject,
    origin: Origin,
    audio: AudioFinder,
    cut_id: str = "",
) -> Utterance | BadRow:
    try:
        found = audio.find(recording, supervision.get("channel"), cut_id)
        start, duration = _time(supervision, "start"), _time(supervision, "duration")
        is_whole = start == 0 and abs(duration - _time(recording, "duration")) < _SLACK_SECONDS
        if not is_whole:
            found = replace(found, offset=start, duration=duration)
        custom = supervision.get("custom") or {}
        # The dicts are manifests of arrays and of other recordings, with this machine's paths.
        fields = {name: value for name, value in custom.items() if not isinstance(value, dict)}
        fields |= {ours: supervision[its] for its, ours in _FIELDS.items() if its in supervision}
        name = composed(str(supervision["id"]))
        return Utterance(name, found, tidied(fields), origin, duration if is_whole else None)
    except _MALFORMED as error:
        return _bad_row(origin, supervision, error)


def _within_recording(cut: JsonObject) -> list[JsonObject]:
    """Return a cut's supervisions, timed from the start of its recording.

    A supervision that is alone in its cut, and lies within it, takes the cut's id.
    """
    given = cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]
    start = _time(given[0], "start")
    excess = start + _time(given[0], "duration") - _time(cut, "duration")
    is_alone = len(given) == 1 and start > -_SLACK_SECONDS and excess < _SLACK_SECONDS
    supervisions = []
    for each in given:
        supervision = each | {
            "start": round(_time(cut, "start") + _time(each, "start"), 8),
            "custom": (cut.get("custom") or {}) | (each.get("custom") or {}),
            "channel": cut.get("channel"),
        }
        if isinstance(cut.get("channel"), list) and "channel" in each:
            supervision["channel"] = each["channel"]
        if is_alone:
            supervision["id"] = cut["id"]
        supervisions.append(supervision)
    return supervisions


def _time(row: JsonObject, key: str) -> float:
    value = row[key] if type(row[key]) is float else seconds(row[key], key)
    if value is None:
        raise ValueError(f"its {key} is empty")
    return value


def _is_exported(cut: JsonObject) -> bool:
    """Tell whether speechbuild exported a cut. Its supervision then has the sample's id."""
    marks = {"source", "bucket"}
    return marks <= set(cut.get("custom") or ()) and len(cut.get("supervisions") or ()) == 1


def _exported_ids(files: list[Path]) -> Iterator[Any]:
    for item in chain.from_iterable(map(read_json_rows, files)):
        with suppress(*_MALFORMED):
            if not isinstance(item, BadRow) and _is_exported(item[1]):
                yield item[1]["supervisions"][0]["id"]


def _holds_shar(folder: Path) -> bool:
    return is_shar(folder) and any(_kind(each) == "cuts" for each in _in_folder(folder)[:1])


def _bad_row(origin: Origin, row: JsonObject, error: Exception) -> BadRow:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    name = str(row["id"]) if "id" in row else None
    return BadRow(origin, cause, name, needs_setting=commands.setting_needed(error))


def _kind(file: Path) -> str | None:
    marks = {"sources": "recordings", "recording_id": "supervisions", "supervisions": "cuts"}
    for item in islice(read_json_rows(file), 10):
        for key, kind in marks.items():
            if not isinstance(item, BadRow) and key in item[1]:
                return kind
    return None


def _in_folder(folder: Path) -> list[Path]:
    """Return a folder's manifests of cuts, which hold everything, or else of recordings."""
    for kind in ("cuts", "recordings"):
        named = sorted(folder.glob(f"*{kind}*"))
        files = [each for each in named if each.name.endswith(_EXTENSIONS)]
        if files:
            return files
    return []
