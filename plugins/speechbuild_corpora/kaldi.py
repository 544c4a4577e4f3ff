import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from speechbuild import BadRow, Origin, Recording, Source, Utterance, tidy_fields
from speechbuild_corpora.reading import commands
from speechbuild_corpora.reading.arks import open_in_ark
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import composed, locate_above, roots_for
from speechbuild_corpora.reading.keyed_lines import read_keyed_lines
from speechbuild_corpora.reading.numbers import seconds, stated_seconds
from speechbuild_corpora.reading.own_exports import with_own_splits
from speechbuild_corpora.reading.parts import SourceSettings, as_sources

_FIELDS = {"text": "text", "utt2spk": "speaker", "utt2lang": "lang", "utt2gender": "gender"}
_IN_ARCHIVE = re.compile(r"(.+):(\d{1,18})")
# The default of `extract-segments --max-overshoot`.
_OVERRUN_SECONDS = 0.5


class _Map:
    """One of Kaldi's files of `key value`."""

    def __init__(self, path: Path, *, required: bool = False) -> None:
        self._path = path
        self.lines: dict[str, tuple[int | None, str]] = {}
        #: Lines that cannot be read.
        self.faults: list[BadRow] = []
        #: For a key that has two values: where they are.
        self._conflicts: dict[str, str] = {}
        if not (required or path.exists()):
            return
        for item in read_keyed_lines(path):
            if isinstance(item, BadRow):
                self.faults.append(item)
                continue
            (_, line), text = item
            key, *rest = text.split(None, 1)
            key, value = composed(key), "".join(rest).strip()
            if not value and re.search("[,;]", key):
                cause = f"expected a key, a space and a value, not {text!r:.60}"
                self.faults.append(BadRow(Origin(path, line), cause))
                continue
            first, known = self.lines.setdefault(key, (line, value))
            if known != value:
                self._conflicts[key] = f"{path.name} has {key!r} on lines {first} and {line}"

    def get(self, key: str) -> str | None:
        """Return a key's value, or None. Raise ValueError if the file gives it two."""
        if key in self._conflicts:
            raise ValueError(f"{self._conflicts[key]}, which differ")
        return self.lines[key][1] if key in self.lines else None

    def origin(self, key: str) -> Origin:
        """Return the first line that has a key."""
        return Origin(self._path, self.lines[key][0])


class Kaldi(Source):
    """A Kaldi data directory: wav.scp, and any of text, segments and utt2spk."""

    name = "kaldi"
    version = 2

    #: The data directory.
    path: Path
    #: What audio paths are relative to; by default the directory, or a folder above it.
    audio_root: Path | None = None
    #: Whether to run the shell commands in wav.scp.
    allow_commands: bool = False

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise each folder with a wav.scp, down to data/*/ or ESPnet's dump/raw/*/."""
        if path.name == "wav.scp":
            return [{"path": path.parent}]
        for pattern in ("wav.scp", "*/wav.scp", "data/*/wav.scp", "dump/raw/*/wav.scp"):
            found = {file.parent.name: {"path": file.parent} for file in path.glob(pattern)}
            if found:
                return with_own_splits(path, as_sources(found))
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each line of `segments`, or of wav.scp if there is no `segments`."""
        folder = self.path.parent if self.path.is_file() else self.path
        audio = _Map(folder / "wav.scp", required=True)
        segments = _Map(folder / "segments") if (folder / "segments").exists() else None
        fields = {field: _Map(folder / name) for name, field in _FIELDS.items()}
        durations, roots = _Map(folder / "utt2dur"), roots_for(folder, self.audio_root)
        genders = _Map(folder / "spk2gender")
        speakers = {_as_speaker(name): name for name in genders.lines}
        recordings: dict[str, Recording] = {}

        def recording(key: str) -> Recording:
            if key not in recordings:
                written = audio.get(key)
                if not written:
                    raise ValueError(f"wav.scp has no audio for {key!r}")
                recordings[key] = self._recording(written, roots, folder / "wav.scp")
            return recordings[key] if segments else recordings.pop(key)

        rows = segments or audio
        for each in filter(None, (audio, segments, genders, *fields.values())):
            yield from each.faults
        for key in rows.lines:
            try:
                own = {field: each.get(key) for field, each in fields.items() if each.lines}
                if genders.lines and not own.get("gender"):
                    # Without utt2spk, Kaldi takes each utterance for its own speaker.
                    speaker = _as_speaker(own.get("speaker") or key)
                    own["gender"] = genders.get(speakers.get(speaker, speaker))
                if segments:
                    source, span = _segment(segments.get(key) or "")
                    found = replace(recording(source), overrun=_OVERRUN_SECONDS, **span)
                    stated = None
                else:
                    found, stated = recording(key), stated_seconds(durations.get(key))
                yield Utterance(key, found, tidied(own), rows.origin(key), stated)
            except ValueError as error:
                setting = commands.setting_needed(error)
                yield BadRow(rows.origin(key), str(error), key, needs_setting=setting)
        for key in fields["text"].lines:
            if key not in rows.lines:
                cause = f"it is not in {'segments' if segments else 'wav.scp'}"
                yield BadRow(fields["text"].origin(key), cause, key)

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open a file, a command's output, or the audio at an offset in an archive."""
        if commands.is_command(recording):
            return commands.run_command(recording)
        if recording.member is None:
            return super().open(recording)
        return open_in_ark(recording.path, int(recording.member))

    def _recording(self, written: str, roots: list[str], scp: Path) -> Recording:
        if written.endswith("|"):
            return commands.command_recording(written[:-1].strip(), self.allow_commands, roots, scp)
        found = _IN_ARCHIVE.fullmatch(written)
        if found:
            return Recording(locate_above(roots, found[1]), member=found[2].zfill(18))
        return Recording(locate_above(roots, written))


def _as_speaker(name: str) -> str:
    """Return a speaker as it ships, so that one file's 12.0 is another's 12."""
    fields = {"speaker": name}
    tidy_fields(fields)
    return fields["speaker"]


def _segment(value: str) -> tuple[str, dict[str, Any]]:
    """Parse `recording start end [channel]`. An end of -1 means the end of the recording."""
    words = value.split()
    if len(words) not in (3, 4) or not all(word.isdecimal() for word in words[3:]):
        raise ValueError(
            f"expected an utterance, a recording, a start and an end, not {value!r:.60}"
        )
    start, end = (seconds(word, "a time", comma_is_decimal=True) or 0.0 for word in words[1:3])
    if end != -1 and not end > start:
        raise ValueError(f"it ends at {words[2]}, which is not after its start at {words[1]}")
    duration = None if end == -1 else round(end - start, 9)
    channel = int(words[3]) if words[3:] else None
    return composed(words[0]), {"offset": start, "duration": duration, "channel": channel}
