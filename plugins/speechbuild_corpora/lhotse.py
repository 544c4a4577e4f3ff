import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Url, Utterance
from speechbuild_corpora.reading import commands
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import Paths, composed, locate_above, roots_for
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.parts import PartedSource, Settings, as_sources

Manifest = dict[str, Any]

_EXTENSIONS = (".jsonl.gz", ".jsonl", ".json.gz", ".json")
_FIELDS = {"text": "text", "speaker": "speaker", "language": "lang", "gender": "gender"}
# Lhotse rounds its times to 8 decimals, and its recipes often to fewer.
_SLACK_SECONDS = 1e-3
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


class Lhotse(PartedSource):
    """Lhotse's cuts, or recordings with supervisions. Each supervision is an utterance."""

    name = "lhotse"
    version = 1

    #: Manifests of cuts or of recordings, or a folder of them.
    path: Paths
    #: By default the file named as the recordings are, with `supervisions` for `recordings`.
    supervisions: Path | None = None
    #: What audio paths are relative to; by default the manifest's folder, or one above it.
    audio_root: Path | None = None
    #: Whether to run the shell commands that recordings name as their sources.
    allow_commands: bool = False

    @classmethod
    def recognise(cls, path: Path) -> list[Settings]:
        files = [path] if path.is_file() else _in_folder(path) or _in_folder(path / "manifests")
        names = {
            re.sub(r"[_-]?(cuts|recordings)|\.json.*", "", file.name).strip("_-."): {"path": file}
            for file in files
            if file.name.endswith(_EXTENSIONS) and _kind(file) in ("cuts", "recordings")
        }
        return as_sources(names)

    def utterances(self) -> Iterator[Utterance | BadRow]:
        for path in self._finder.expand(self.path):
            files = _in_folder(path) if path.is_dir() else [path]
            if not files:
                raise RecipeError(f"{path} has no manifest named for cuts or for recordings")
            for file in files:
                self._parts.add(file.name)
                if (kind := _kind(file)) == "supervisions":
                    raise RecipeError(f"{file} has supervisions. Name their recordings as `path`.")
                yield from self._recordings(file) if kind == "recordings" else self._cuts(file)

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        if commands.is_command(recording):
            return commands.run_command(recording)
        return super().open(recording)

    def _cuts(self, file: Path) -> Iterator[Utterance | BadRow]:
        roots = roots_for(file.parent, self.audio_root)
        for item in read_json_rows(file):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, cut = item
            try:
                if "recording" not in cut:
                    raise ValueError(f"a {cut.get('type', 'row')} without a recording is not read")
                supervisions = _within_recording(cut)
            except _MALFORMED as error:
                yield _bad_row(origin, cut, error)
                continue
            for supervision in supervisions:
                yield self._utterance(supervision, cut["recording"], origin, roots)

    def _recordings(self, file: Path) -> Iterator[Utterance | BadRow]:
        roots, recordings = roots_for(file.parent, self.audio_root), {}
        for item in read_json_rows(file):
            if isinstance(item, BadRow):
                yield item
            elif (name := str(item[1].get("id"))) in recordings:
                yield BadRow(item[0], "an earlier recording has this id", name)
            else:
                recordings[name] = item
        beside = file.with_name(file.name.replace("recordings", "supervisions"))
        supervisions = self.supervisions or (beside if beside != file and beside.exists() else None)
        if supervisions is None:
            for name, (origin, recording) in recordings.items():
                whole = {"id": name, "start": 0, "duration": recording.get("duration")}
                yield self._utterance(whole, recording, origin, roots)
            return
        for item in read_json_rows(supervisions):
            if isinstance(item, BadRow):
                yield item
            elif (name := str(item[1].get("recording_id"))) in recordings:
                yield self._utterance(item[1], recordings[name][1], item[0], roots)
            else:
                yield _bad_row(*item, ValueError(f"{file.name} has no recording {name!r}"))

    def _utterance(
        self, supervision: Manifest, recording: Manifest, origin: Origin, roots: list[str]
    ) -> Utterance | BadRow:
        try:
            found = self._source(recording, supervision.get("channel"), roots, Path(origin.file))
            start, duration = float(supervision["start"]), float(supervision["duration"])
            is_whole = start == 0 and abs(duration - recording["duration"]) < _SLACK_SECONDS
            found = found if is_whole else replace(found, offset=start, duration=duration)
            custom = supervision.get("custom") or {}
            # The dicts are manifests of arrays and of other recordings, with this machine's paths.
            fields = {name: value for name, value in custom.items() if not isinstance(value, dict)}
            fields |= {
                ours: supervision[its] for its, ours in _FIELDS.items() if its in supervision
            }
            name = composed(str(supervision["id"]))
            return Utterance(name, found, tidied(fields), origin, duration if is_whole else None)
        except _MALFORMED as error:
            return _bad_row(origin, supervision, error)

    def _source(self, recording: Manifest, channel: Any, roots: list[str], file: Path) -> Recording:
        for transform in recording.get("transforms") or ():
            if transform["name"] != "Resample":
                raise ValueError(f"its transform {transform['name']} is applied only by Lhotse")
        sources = recording["sources"]
        wanted = {each for source in sources for each in source["channels"]}
        if channel is not None:
            wanted = set(channel) if isinstance(channel, list) else {channel}
        for source in sources:
            if wanted == set(source["channels"]):
                own = None
            elif len(wanted) == 1 and wanted < set(source["channels"]):
                own = source["channels"].index(min(wanted))
            else:
                continue
            written = source["source"]
            if source["type"] == "command":
                found = commands.command_recording(written, self.allow_commands, roots, file)
            elif source["type"] == "file":
                found = Recording(locate_above(roots, written))
            elif source["type"] == "url":
                found = Recording(Url(written))
            else:
                raise ValueError(f"its audio is of the type {source['type']!r}, not a file")
            return replace(found, channel=own)
        raise ValueError(f"its channels {sorted(wanted)} are neither one nor all of a single file")


def _within_recording(cut: Manifest) -> list[Manifest]:
    """A cut's supervisions, timed from the start of its recording. The only one takes its id."""
    own = cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]
    first, last = own[0]["start"], own[0]["start"] + own[0]["duration"]
    is_alone = len(own) == 1 and first > -_SLACK_SECONDS and last < cut["duration"] + _SLACK_SECONDS
    channels = cut.get("channel")
    return [
        each
        | {"start": round(cut["start"] + each["start"], 8)}
        | {"custom": (cut.get("custom") or {}) | (each.get("custom") or {})}
        | {"channel": each.get("channel", channels) if isinstance(channels, list) else channels}
        | ({"id": cut["id"]} if is_alone else {})
        for each in own
    ]


def _bad_row(origin: Origin, row: Manifest, error: Exception) -> BadRow:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return BadRow(origin, cause, str(row["id"]) if "id" in row else None)


def _kind(file: Path) -> str | None:
    marks = {"sources": "recordings", "recording_id": "supervisions", "supervisions": "cuts"}
    for item in islice(read_json_rows(file), 10):
        for key, kind in marks.items():
            if not isinstance(item, BadRow) and key in item[1]:
                return kind
    return None


def _in_folder(folder: Path) -> list[Path]:
    """Cuts hold their recordings and supervisions, so where there are both, they are enough."""
    for kind in ("cuts", "recordings"):
        named = sorted(folder.glob(f"*{kind}*"))
        if files := [each for each in named if each.name.endswith(_EXTENSIONS)]:
            return files
    return []
