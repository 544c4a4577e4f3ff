"""A dataset at a URL, as a push sees it: what is there, and which of it pushes wrote."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from speechbuild.dataset import format
from speechbuild.errors import RecipeError
from speechbuild.remote import files as remote
from speechbuild.remote.urls import without_credentials

T = TypeVar("T")
#: For each name that a push wrote to: the SHA-256, and what the store then said of the file. It is
#: None until the file is known to be whole.
PushRecord = dict[str, tuple[str, remote.Entry] | None]

_RECORD = f"{format.WORK}/pushed.json"
# Has the dataset.json and the index of the last whole dataset, while a push replaces its files.
_WITHDRAWN = f"{format.WORK}/withdrawn"
_THREADS = 8
_SECONDS_BETWEEN_RECORDS = 30


class Mirror:
    """The files at a URL, and the record kept beside them of which ones pushes wrote."""

    def __init__(self, url: str) -> None:
        self._url = url
        #: The URL for messages, without credentials.
        self.location = without_credentials(url)
        self._present = dict(self._list())
        self._content = self._read(format.DESCRIPTION)
        #: The checksums of the dataset that is there.
        self.live: dict[str, str] = {}
        #: The content of the last whole dataset's dataset.json, even if a push has withdrawn it.
        self.previous: dict[str, Any] | None = None
        self._previous_index = format.INDEX
        sizes = {}
        if self._content is None:
            self._find_withdrawn()
        else:
            description = self.previous = self._decode(self._content, format.DESCRIPTION)
            self.live = format.checksums_in(description)
            for name, file in format.shard_paths_in(description).items():
                sizes[name] = file["bytes"]
        self._saved = self._read(_RECORD)
        try:
            self._record = msgspec.json.decode(self._saved or b"", type=PushRecord)
        except msgspec.DecodeError:
            self._record = self._infer_record(sizes)
        self._record = {name: each for name, each in self._record.items() if name in self._present}

    def holds(self, name: str, sha256: str) -> bool:
        """Return whether a push wrote this content under this name, and it is still there."""
        return self._record.get(name) == (sha256, self._present.get(name))

    def download_previous_index(self, file: Path) -> bool:
        """Download the index of the last whole dataset, and tell whether it is sound."""
        if self.previous is None or self._previous_index not in self._present:
            return False
        remote.download(f"{self._url}/{self._previous_index}", str(file))
        return format.sha256_of(file) == format.checksums_in(self.previous).get(format.INDEX)

    def claim(self, names: Collection[str], beside_a_dataset: Collection[str]) -> None:
        """Record that this push will write these files. Raise if one is there and is not ours.

        The files in `beside_a_dataset` have no checksum. They are ours if a dataset is there.
        """
        ours = {*self._record, *self.live}
        if self.live:
            ours.update(beside_a_dataset)
        for name in names:
            if name in self._present and name not in ours:
                raise RecipeError(
                    f"{self.location} holds {name}, which is not of a dataset that was pushed "
                    "there. Move it, or choose another URL."
                )
        for name in (*names, *self.live):
            self._record.setdefault(name, None)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Save the record however the block ends, so that the next push repeats no transfer."""
        if None in self._record.values():
            self._save()
        try:
            yield
        except BaseException:
            with suppress(OSError):
                self._save()
            raise
        self._save()

    def each(
        self,
        transfer: Callable[[str], T],
        names: Sequence[str],
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[T]:
        """Call `transfer` for each name in threads, and save the record now and then."""
        results: list[T] = []
        saved_at = time.monotonic()
        threads = ThreadPoolExecutor(_THREADS)
        try:
            for result in threads.map(transfer, names):
                results.append(result)
                report(len(results), len(names))
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_RECORDS:
                    self._save()
                    saved_at = time.monotonic()
        finally:
            threads.shutdown(cancel_futures=True)
        return results

    def upload(self, file: Path, name: str) -> None:
        """Upload a file. It does not count as whole until `remember` is called."""
        self._record[name] = None
        remote.upload(file, f"{self._url}/{name}")

    def copy(self, staged: str, name: str, sha256: str) -> None:
        """Copy an uploaded file to its final name, and record it as whole."""
        remote.copy(f"{self._url}/{staged}", f"{self._url}/{name}")
        self.remember(name, sha256)

    def remember(self, name: str, sha256: str) -> None:
        """Record that a file is whole and has this checksum."""
        entry = remote.entry_of(f"{self._url}/{name}")
        if entry is None:
            raise OSError(f"{self.location}/{name} is not there after it was written")
        self._present[name] = entry
        self._record[name] = sha256, entry

    def withdraw(self) -> None:
        """Remove dataset.json, and keep what the next push needs if this one is interrupted."""
        self._save()
        if self._content is None:
            return
        for name in (format.INDEX, format.DESCRIPTION):
            if name in self._present:
                kept = f"{_WITHDRAWN}/{name}"
                remote.copy(f"{self._url}/{name}", f"{self._url}/{kept}")
                self._present[kept] = self._present[name]
        remote.remove(f"{self._url}/{format.DESCRIPTION}")
        self._content = None

    def publish(self, description: bytes) -> None:
        """Write dataset.json, unless it already has this content."""
        if description != self._content:
            remote.write(f"{self._url}/{format.DESCRIPTION}", description)

    def remove_all_but(self, names: Collection[str]) -> int:
        """Remove the other files that pushes wrote. Return how many were an earlier dataset's."""
        folders = (f"{format.STAGED}/", f"{_WITHDRAWN}/")
        temporary = {name for name in self._present if name.startswith(folders)}
        stale = (self._record.keys() & self._present.keys()) - {*names} - temporary
        self.each(lambda name: remote.remove(f"{self._url}/{name}"), [*stale, *temporary])
        return len(stale)

    def _infer_record(self, shard_sizes: dict[str, int]) -> PushRecord:
        """Return a record for a dataset that has none, as after another tool copied it.

        A shard of the right size is taken to be whole. The other files' sizes are not known.
        """
        record: PushRecord = {}
        for name, sha256 in self.live.items():
            entry = self._present.get(name)
            if entry and entry.size == shard_sizes.get(name):
                record[name] = sha256, entry
            elif entry:
                record[name] = None
        return record

    def _find_withdrawn(self) -> None:
        name = f"{_WITHDRAWN}/{format.DESCRIPTION}"
        content = self._read(name)
        if content is not None:
            self.previous = self._decode(content, name)
            self._previous_index = f"{_WITHDRAWN}/{format.INDEX}"

    def _decode(self, content: bytes, name: str) -> dict[str, Any]:
        return format.decode_description(content, f"{self.location}/{name}")

    def _list(self) -> Iterator[tuple[str, remote.Entry]]:
        for folder in ("", *format.FOLDERS, format.WORK, format.STAGED, _WITHDRAWN):
            with suppress(FileNotFoundError):
                for name, entry in remote.entries_in(f"{self._url}/{folder}".rstrip("/")).items():
                    if entry:
                        yield f"{folder}/{name}".lstrip("/"), entry

    def _read(self, name: str) -> bytes | None:
        return remote.read(f"{self._url}/{name}") if name in self._present else None

    def _save(self) -> None:
        content = msgspec.json.encode(dict(self._record), order="sorted")
        if content != self._saved:
            remote.write(f"{self._url}/{_RECORD}", content)
            self._saved = content
