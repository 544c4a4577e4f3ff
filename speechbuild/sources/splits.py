"""Assigns splits by hash, so that an utterance stays in its split as the corpus grows."""

from collections.abc import Mapping

from speechbuild.dataset.format import is_training_split
from speechbuild.digests import hash_point
from speechbuild.drops import HELD_OUT_COPY, DropRecord
from speechbuild.recipe.schema import Splits


def split_of(splits: Splits, key: str, speaker: str | None, recording: str) -> str:
    """Return a row's split, from its key, its speaker or its recording's digest."""
    group = {"utterance": key, "speaker": speaker or key, "recording": recording}[splits.by]
    return split_of_group(splits.shares, group)


def split_of_group(shares: Mapping[str, float], group: str) -> str:
    """Return the split of all the rows that have this key, speaker or recording."""
    # Each split draws from what is left with a hash of its own, so adding one barely moves another.
    left = 1.0
    for name, share in sorted(shares.items()):
        if hash_point(f"split {name}", group) / 2**64 * left < share:
            return name
        left -= share
    return "train"


def drop_if_withheld(split: str, held_out_in: str | None) -> DropRecord | None:
    """Return the drop for a row that would be in train, though its publisher holds it out."""
    if held_out_in and is_training_split(split):
        return DropRecord(HELD_OUT_COPY, f"its publisher has it in {held_out_in}")
    return None
