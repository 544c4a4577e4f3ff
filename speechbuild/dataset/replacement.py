"""Finds the harm that one finished dataset would do by taking the place of another."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechbuild.dataset.numbers import is_numbering

# A dataset may lose this share of its clips, or fewer than this many, without anyone being asked.
_TOLERATED_SHARE = 0.05
_FEWEST_REFUSED = 5


def count_clips(description: dict[str, Any]) -> int:
    """Return the number of clips in all of a dataset's splits."""
    return sum(int(split["count"]) for split in description["splits"].values())


def count_shared_clips(old_index: Path, new_index: Path) -> int:
    """Return how many clips of the old index have the same source and id in the new one."""
    import pyarrow.compute
    import pyarrow.parquet

    old = pyarrow.parquet.read_table(old_index, columns=["key"])["key"]
    new = pyarrow.parquet.read_table(new_index, columns=["key"])["key"]
    return len(old.filter(pyarrow.compute.is_in(old, value_set=new)))


def describe_harm(old: dict[str, Any], new: dict[str, Any], shared: int | None) -> Iterator[str]:
    """Yield a sentence for each reason not to replace the old dataset with the new one.

    `old` and `new` are the content of each dataset.json. `shared` is the number of clips that are
    in both, or None if the old index cannot be read.
    """
    if old["name"] != new["name"]:
        yield "The names differ."
    total = count_clips(old)
    if shared is None:
        yield "The index there is missing or damaged, so the clips cannot be compared."
    elif _loses_too_many(total, count_clips(new), shared):
        yield f"{total - shared:,} of the {total:,} clips there would be lost."
    for name, before in old["statistics"].items():
        after = new["statistics"].get(name)
        if is_numbering(before) and is_numbering(after):
            yield from _describe_renumbering(name, before["symbols"], after["symbols"])


def _loses_too_many(old: int, new: int, shared: int) -> bool:
    # However small they are, two datasets that have few clips in common are not one dataset.
    if shared < min(old, new) / 2:
        return True
    lost = old - shared
    return lost >= _FEWEST_REFUSED and lost > _TOLERATED_SHARE * old


def _describe_renumbering(name: str, old: list[Any], new: list[Any]) -> Iterator[str]:
    """Symbols that are added or removed at the end change the meaning of no number."""
    moved = [number for number in range(min(len(old), len(new))) if old[number] != new[number]]
    if moved:
        first = moved[0]
        yield (
            f"{len(moved):,} of the {len(old):,} numbers in `{name}` would change their meaning: "
            f"{first} is {old[first]!r:.60} there, and {new[first]!r:.60} here."
        )
