"""One cache namespace as `cache gc` sees it: what it holds, what is needed, and compaction."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from speechbuild.cache import catalogues, files
from speechbuild.cache.packs import (
    SECONDS_PER_PACK,
    Author,
    Packs,
    PackWriter,
    key_prefixes,
    read_pack,
)
from speechbuild.cache.records import Blob, Result
from speechbuild.cache.store import Cache
from speechbuild.digests import canonical_json
from speechbuild.errors import CacheDamage, is_disk_full

#: The kind of record that lists the results that a task used.
KEYS = "keys"
TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp")

_NAMESPACE_NAME = re.compile(r"\w+-[0-9a-f]{32}")
_PACK_NAME = re.compile(r"\w{12}-[0-9a-f]{12,}\.pack")
_RECORD_NAME = re.compile(r"[0-9a-f]{32}\.[a-z]+")
# Stands where a pack's name has the run that computed it.
_NO_RUN = Author("0" * 12, 0)
_SMALL_PACK = 1 << 20
_MERGED_PACK = 64 << 20
# At most, beside the results themselves. A blob's offset gains digits in a merged pack.
_BYTES_PER_PACK, _BYTES_PER_KEY, _BYTES_PER_BLOB = 90, 17, 8


@dataclass
class _Pack:
    path: Path
    size: int
    seconds: float
    keys: NDArray[np.uint64]
    sizes: NDArray[np.int64]
    #: False for a result that an earlier pack holds too.
    unique: NDArray[np.bool_]
    needed: NDArray[np.bool_]

    @property
    def compacted_size(self) -> int:
        if not self.needed.any():
            return 0
        size = int(self.sizes[self.needed].sum()) + _BYTES_PER_PACK
        return max(size, self.size) if self.needed.all() else size

    @property
    def waste(self) -> float:
        return float(self.sizes[~self.needed].sum() / self.sizes.sum())

    @property
    def needed_seconds(self) -> float:
        return self.seconds * (1 - self.waste)


def namespaces_of(cache: Cache) -> list[Path]:
    return sorted(
        each for each in cache.packs.root.glob("*") if _NAMESPACE_NAME.fullmatch(each.name)
    )


def sizes_in(folder: Path, *names: re.Pattern[str]) -> dict[Path, int]:
    """Return the sizes of the files with such names. Any other file is not ours to remove."""
    sizes = {}
    for path in sorted(folder.glob("*")):
        if any(name.fullmatch(path.name) for name in names):
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
    return sizes


def files_in(namespace: Path) -> dict[Path, int]:
    return sizes_in(namespace, _PACK_NAME, _RECORD_NAME, TEMPORARY_NAME)


class Namespace:
    """The packs and records of one plugin with one fingerprint. Only `need` keeps any of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = files_in(folder)
        self._packs = list(_read_packs(self._files))
        self._records = {path for path in self._files if _RECORD_NAME.fullmatch(path.name)}
        self._needed_records: set[Path] = set()
        self.size = sum(self._files.values())
        self.results = sum(int(pack.unique.sum()) for pack in self._packs)

    def need(self, records: list[str] | None) -> None:
        """Keep these records and the results that they list. None keeps everything."""
        if records is None:
            paths, keys = self._records, None
        else:
            paths = {self.folder / name for name in records}
            keys = _keys_listed_in(paths)
        self._needed_records |= paths & self._records
        for pack in self._packs:
            if keys is None:
                pack.needed |= pack.unique
            else:
                pack.needed |= pack.unique & catalogues.find_among(pack.keys, keys)

    def compacted_size(self) -> int:
        """Return the most that is left once all waste is gone."""
        records = sum(self._files[path] for path in self._needed_records)
        return records + sum(pack.compacted_size for pack in self._packs)

    def freeable(self, tolerated_waste: float) -> int:
        """Return about how many bytes `sweep` would free."""
        rewritten = [pack for group in self._to_merge(tolerated_waste) for pack in group]
        unused = sum(self._files[path] for path in self._unused())
        return unused + sum(max(0, pack.size - pack.compacted_size) for pack in rewritten)

    def sweep(self, tolerated_waste: float) -> None:
        """Remove unneeded files, and then merge small and wasteful packs.

        Removing comes first because the disk may be full. The caller holds the namespace's lock.
        """
        for path in self._unused():
            path.unlink(missing_ok=True)
        for group in self._to_merge(tolerated_waste):
            try:
                self._merge(group)
            except OSError as error:
                # The other namespaces may still have room to give.
                if not is_disk_full(error):
                    raise

    def _unused(self) -> set[Path]:
        needed_packs = {pack.path for pack in self._packs if pack.needed.any()}
        return self._files.keys() - self._needed_records - needed_packs

    def _to_merge(self, tolerated_waste: float) -> list[list[_Pack]]:
        packs = [pack for pack in self._packs if pack.needed.any()]
        chosen = [pack for pack in packs if pack.waste > tolerated_waste or pack.size < _SMALL_PACK]
        return [group for group in _groups(chosen) if len(group) > 1 or group[0].waste]

    def _merge(self, group: list[_Pack]) -> None:
        packs = Packs(self.folder.parent)
        seconds = sum(pack.needed_seconds for pack in group)
        with PackWriter(packs, self.folder.name, _NO_RUN, seconds) as writer:
            for pack in group:
                results = read_pack(pack.path).results.items()
                for (key, result), needed in zip(results, pack.needed, strict=True):
                    if needed:
                        with suppress(CacheDamage):
                            writer.add(key, _copied(result, packs, writer))
        for pack in group:
            pack.path.unlink()


def _read_packs(sizes: dict[Path, int]) -> Iterator[_Pack]:
    """Yield the sound packs, the largest first, so that repeats are taken out of the smaller."""
    found = []
    for path in sorted(sizes, key=lambda path: -sizes[path]):
        if path.suffix != ".pack":
            continue
        with suppress(CacheDamage):
            pack = read_pack(path)
            if pack.results:
                each = np.array([_size_of(result) for result in pack.results.values()])
                found.append((path, pack.seconds, key_prefixes(pack.results), each))
    if not found:
        return
    every_key = np.concatenate([keys for _, _, keys, _ in found])
    unique = np.zeros(len(every_key), bool)
    unique[np.unique(every_key, return_index=True)[1]] = True
    for path, seconds, keys, each in found:
        yield _Pack(
            path, sizes[path], seconds, keys, each, unique[: len(keys)], np.zeros(len(keys), bool)
        )
        unique = unique[len(keys) :]


def _size_of(result: Result) -> int:
    blobs = sum(blob.size + _BYTES_PER_BLOB for blob in result.blobs())
    return len(canonical_json(result)) + _BYTES_PER_KEY + blobs


def _keys_listed_in(records: Iterable[Path]) -> NDArray[np.uint64] | None:
    """Return the sorted keys that records list, or None if a list is lost."""
    try:
        lists = [files.load_bytes(each) for each in records if each.suffix == f".{KEYS}"]
    except CacheDamage:
        return None
    return np.sort(np.frombuffer(b"".join(lists), "<u8"))


def _groups(packs: list[_Pack]) -> Iterator[list[_Pack]]:
    """Yield groups of packs to merge, each with no more work in it than an ordinary pack."""
    group: list[_Pack] = []
    size = seconds = 0.0
    for pack in sorted(packs, key=lambda pack: pack.needed_seconds):
        size, seconds = size + pack.compacted_size, seconds + pack.needed_seconds
        if group and (size > _MERGED_PACK or seconds > SECONDS_PER_PACK):
            yield group
            group, size, seconds = [], pack.compacted_size, pack.needed_seconds
        group.append(pack)
    if group:
        yield group


def _copied(result: Result, packs: Packs, writer: PackWriter) -> Result:
    def copy(blob: Blob) -> Blob:
        return writer.add_blob(packs.read(blob), blob.dtype, blob.shape, blob.sample_rate)

    outputs = [
        replace(output, blobs={name: copy(blob) for name, blob in output.blobs.items()})
        for output in result.outputs
    ]
    return replace(result, outputs=outputs)
