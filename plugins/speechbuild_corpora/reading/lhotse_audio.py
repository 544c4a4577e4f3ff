"""Finds and opens the audio of Lhotse's recordings."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from speechbuild import Recording, Url
from speechbuild_corpora.reading import channel_files, commands, tars
from speechbuild_corpora.reading.files import locate_above
from speechbuild_corpora.reading.shar import Shard

#: A cut, a recording or a supervision.
JsonObject = dict[str, Any]


class AudioFinder:
    """Finds the audio of the recordings in one manifest."""

    def __init__(self, manifest: Path, roots: list[str], allow_commands: bool) -> None:
        self._manifest, self._roots, self._allow_commands = manifest, roots, allow_commands
        self.shard = Shard(manifest)

    def find(self, recording: JsonObject, channel: Any, cut_id: str) -> Recording:
        """Return one channel of a recording, a list of them, or all for None.

        Raise ValueError if only Lhotse could give that audio.
        """
        for transform in recording.get("transforms") or ():
            if transform["name"] != "Resample":
                raise ValueError(f"its transform {transform['name']} is applied only by Lhotse")
        sources = [each | {"channels": _numbers(each["channels"])} for each in recording["sources"]]
        present = {each for source in sources for each in source["channels"]}
        wanted = present if channel is None else set(_numbers(channel))
        if not wanted or not wanted <= present:
            raise ValueError(f"it has the channels {sorted(wanted)}, of only {sorted(present)}")
        used = [source for source in sources if wanted.intersection(source["channels"])]
        if wanted == set(used[0]["channels"]):
            return self._locate(used[0], cut_id)
        if len(wanted) == 1:
            own = used[0]["channels"].index(min(wanted))
            return replace(self._locate(used[0], cut_id), channel=own)
        parts = []
        for source in sorted(used, key=lambda source: min(source["channels"])):
            picked = [at for at, each in enumerate(source["channels"]) if each in wanted]
            parts.append((self._locate(source, cut_id), picked))
        return channel_files.joined_recording(parts)

    def _locate(self, source: JsonObject, cut_id: str) -> Recording:
        written = source["source"]
        if source["type"] == "command":
            allowed = self._allow_commands
            return commands.command_recording(written, allowed, self._roots, self._manifest)
        if source["type"] == "file":
            return Recording(locate_above(self._roots, written))
        if source["type"] == "url":
            return Recording(Url(written))
        if source["type"] == "shar":
            return self.shard.recording_of(cut_id)
        raise ValueError(f"its audio is of the type {source['type']!r}, not a file")


def _numbers(channels: Any) -> list[int]:
    return list(map(int, channels)) if isinstance(channels, list) else [int(channels)]


def open_audio(recording: Recording) -> AbstractContextManager[IO[bytes]]:
    """Open what `AudioFinder.find` returned."""
    if commands.is_command(recording):
        return commands.run_command(recording)
    if channel_files.is_joined(recording):
        return channel_files.open_joined(recording, open_audio)
    if recording.member:
        return tars.open_member(recording.path, recording.member)
    return Recording(recording.path).open()
