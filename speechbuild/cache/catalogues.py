"""Catalogues: files that tell which of a namespace's packs hold a key, so that few are opened.

A catalogue only spares work. A pack is opened unless a catalogue rules it out.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.digests import digest_of
from speechbuild.errors import CacheDamage
from speechbuild.grouping import in_groups

SUFFIX = ".catalogue"

_KEYS_PER_CATALOGUE = 1 << 21
# The sections of a catalogue.
_NAMES, _KEYS, _OWNERS = range(3)


def covered_by(catalogues: Iterable[Path]) -> set[str]:
    """Return the names of the packs that these catalogues cover."""
    return {name for each in catalogues for name in files.load_if_sound(each, list[str]) or ()}


def ruled_out_by(
    catalogues: Iterable[Path], prefixes: NDArray[np.uint64], on_damage: Callable[[Path], None]
) -> set[str]:
    """Return the names of the packs that have no key with one of these prefixes."""
    ruled_out = set()
    for path in catalogues:
        try:
            names = files.load(path, list[str], _NAMES)
            keys = np.frombuffer(files.load_bytes(path, _KEYS), "<u8")
            owners = np.frombuffer(files.load_bytes(path, _OWNERS), "<u4")
        except CacheDamage:
            on_damage(path)
            continue
        holders = np.unique(owners[find_among(keys, prefixes)]).tolist()
        ruled_out |= set(names).difference(names[number] for number in holders)
    return ruled_out


def find_among(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return which of the keys are among the wanted ones, which are sorted."""
    if not len(wanted):
        return np.zeros(len(keys), bool)
    nearest = np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)
    return np.asarray(wanted[nearest] == keys)


def write_catalogues(folder: Path, packs: Iterable[tuple[str, NDArray[np.uint64]]]) -> None:
    """Catalogue some packs, given the name of each and the prefixes of its keys."""
    for group in in_groups(packs, lambda pack: len(pack[1]), _KEYS_PER_CATALOGUE):
        names, each = zip(*group, strict=True)
        keys = np.concatenate(each)
        owners = np.repeat(np.arange(len(names), dtype="<u4"), list(map(len, each)))
        # Sorted keys are several times as quick to search for.
        order = np.argsort(keys)
        path = folder / f"{digest_of(names)}{SUFFIX}"
        files.save(path, names, keys[order].tobytes(), owners[order].tobytes())
