"""Takes the stamps of a source's files: their stats, or their sizes and ETags at a URL."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from xxhash import xxh3_64_intdigest

from speechbuild.cache.digest_cache import Stamp, settled_before, stamp_of
from speechbuild.remote import files as remote

# Any other error, such as a lack of permission, is the machine's fault and fails the build.
_NO_SUCH_FILE = {errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP}
_THREADS = 16
# A listing brings a thousand ETags at once, but of a folder that may have millions.
_FILES_WORTH_A_LISTING = 16
# As its ctime, for a remote file without a version: it never settles.
_NEVER = 1 << 62


class Stamper:
    """Takes stamps. With `may_list` it lists a remote folder once many of its files are wanted."""

    def __init__(self, may_list: bool) -> None:
        #: Whether every file is old enough for its stamp to stand for its content.
        self.is_settled = True
        self._settled_before = settled_before()
        self._may_list = may_list
        self._last: tuple[str | None, Stamp | None] = None, None
        self._asked: Counter[str] = Counter()
        #: None for a folder that may not be listed.
        self._folders: dict[str, dict[str, remote.Entry | None] | None] = {}

    def local(self, path: str) -> Stamp | None:
        """Return a local file's stamp, or None if there is no such file."""
        # The spans of a recording, and the members of an archive, usually follow each other.
        last_path, stamp = self._last
        if path != last_path:
            stamp = self._stat(path)
            self._last = path, stamp
        return stamp

    def _stat(self, path: str) -> Stamp | None:
        try:
            status = os.stat(path)
        except ValueError:  # a NUL in the path
            return None
        except OSError as error:
            if error.errno in _NO_SUCH_FILE:
                return None
            raise
        if status.st_ctime_ns >= self._settled_before:
            self.is_settled = False
        return stamp_of(status) if stat.S_ISREG(status.st_mode) else None

    def many(self, places: Iterable[str]) -> dict[str, Stamp | None]:
        """Return the stamps of paths and URLs, taken in threads since each may be a round trip."""
        distinct = list(dict.fromkeys(places))
        folders: Counter[str] = Counter()
        if self._may_list:
            urls = (each for each in distinct if remote.is_url(each) and not remote.is_http(each))
            folders.update(each.rpartition("/")[0] for each in urls)
        self._asked.update(folders)
        unlisted = folders.keys() - self._folders.keys()
        due = [each for each in unlisted if self._asked[each] >= _FILES_WORTH_A_LISTING]
        threads = ThreadPoolExecutor(_THREADS)
        try:
            self._folders.update(zip(due, threads.map(_list_folder, due), strict=True))
            return dict(zip(distinct, threads.map(self._one, distinct), strict=True))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _one(self, place: str) -> Stamp | None:
        if not remote.is_url(place):
            return self.local(place)
        folder, _, name = place.rpartition("/")
        # A name that a listing lacks may be spelt otherwise there, or name a version.
        entry = (self._folders.get(folder) or {}).get(name) or remote.entry_of(place)
        if entry and entry.version is None:
            self.is_settled = False
        return remote_stamp(entry)


def remote_stamp(entry: remote.Entry | None) -> Stamp | None:
    """Return the stamp of a remote file. One without a version is never trusted."""
    if entry is None:
        return None
    if entry.version is None:
        return entry.size, 0, _NEVER, 0
    return entry.size, xxh3_64_intdigest(entry.version.encode()) >> 1, 0, 0


def _list_folder(folder: str) -> dict[str, remote.Entry | None] | None:
    with suppress(FileNotFoundError, PermissionError):
        return remote.entries_in(folder)
    return None
