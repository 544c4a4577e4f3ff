"""Which hosts are alive. Each rewrites a file of its own, and watches those of the others.

No clocks are compared: a host is dead once its file has stood still for ten of the watcher's own
beats. So a watcher that was itself frozen, or cut off from the files, takes nobody for dead.
"""

import io
import os
import socket
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.digests import canonical_json
from speechbuild.errors import RecipeError

TIMEOUT_VARIABLE = "SPEECHBUILD_HOST_TIMEOUT"
_BEATS_PER_TIMEOUT = 10


def host_timeout() -> float:
    """Return the seconds of silence after which a host is dead. Other waits are multiples of it."""
    text = os.environ.get(TIMEOUT_VARIABLE) or "30"
    with suppress(ValueError):
        if 1 <= float(text) <= 86400:
            return float(text)
    raise RecipeError(f"{TIMEOUT_VARIABLE} should be from 1 to 86400 seconds, not {text!r}")


class Heartbeat(Struct):
    """The content of a host's file."""

    workers: int
    gpus: int
    #: The epoch in which it was found to be like the leader.
    epoch: int | None = None
    beat: int = 0


@dataclass
class _Sighting:
    heartbeat: Heartbeat
    #: The watcher's beat at which the file last changed.
    at: int
    #: Whether it was seen to change, and so is not what a crash left behind.
    was_seen_beating: bool


class Heartbeats:
    """Use in a `with` block. It beats in a thread of the parent, which runs no step."""

    def __init__(self, folder: Path, workers: int, gpus: int, timeout: float) -> None:
        machine = "".join(each for each in socket.gethostname() if each.isalnum() or each in "-.")
        self.name = f"{machine}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        self.me = Heartbeat(workers, gpus)
        self.timeout = timeout
        self._folder = folder
        self._sightings: dict[str, _Sighting] = {}
        self._lock = threading.Lock()
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> "Heartbeats":
        self._beat()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        with suppress(OSError):
            (self._folder / self.name).unlink()

    def alive(self) -> dict[str, Heartbeat]:
        """Return the living hosts by name, as of the last look. This host is among them."""
        return {
            name: each.heartbeat
            for name, each in self._sightings.items()
            if self.me.beat - each.at <= _BEATS_PER_TIMEOUT
        } | {self.name: self.me}

    def is_alive(self, name: str) -> bool:
        """Return whether a host lives, with a new look if it may have just come or left."""
        if name not in self.alive() or not (self._folder / name).exists():
            self.look()
        return name in self.alive()

    def was_seen_beating(self, name: str) -> bool:
        sighting = self._sightings.get(name)
        return sighting is not None and sighting.was_seen_beating

    def look(self) -> None:
        """Read every host's file."""
        with self._lock:
            sightings = {}
            for name in os.listdir(self._folder):
                known = self._sightings.get(name)
                # A file that is being written may be torn.
                heartbeat = files.load_if_sound(self._folder / name, Heartbeat)
                if heartbeat and (known is None or heartbeat.beat != known.heartbeat.beat):
                    sightings[name] = _Sighting(heartbeat, self.me.beat, known is not None)
                elif known:
                    sightings[name] = known
            self._sightings = sightings

    def remove_dead(self) -> None:
        for name in self._sightings.keys() - self.alive().keys():
            (self._folder / name).unlink(missing_ok=True)

    def _keep_beating(self) -> None:
        while not self._leaving.wait(self.timeout / _BEATS_PER_TIMEOUT):
            with suppress(OSError):
                self._beat()

    def _beat(self) -> None:
        content = io.BytesIO()
        files.write_section(content, canonical_json(self.me))
        self._folder.mkdir(parents=True, exist_ok=True)
        # In place: NFS shows a file's new content on opening it, but not a new file of its name.
        with open(os.open(self._folder / self.name, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(content.getvalue())
        self.look()
        self.me.beat += 1
