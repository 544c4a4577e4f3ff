"""Assigns splits by hash, so that an utterance stays in its split as the corpus grows."""

from collections.abc import Mapping

from speechbuild.dataset.format import is_training_split
from speechbuild.digests import hash_point
from speechbuild.drops import HELD_OUT_COPY, DropRecord
from speechbuild.recipe.schema import Splits
from speechbuild.sources.rows import Span

_STRETCH_SECONDS = 20


def split_of(splits: Splits, key: str, speaker: str | None, span: Span) -> str:
    """Return a row's split, from its key, its speaker, its recording or its place in that."""
    if splits.by == "piece":
        return split_of_group(splits.shares, stretch_of(span))
    group = {"utterance": key, "speaker": speaker or key, "recording": span.digest}[splits.by]
    return split_of_group(splits.shares, group)


def stretch_of(span: Span) -> str:
    """Name the stretch of its recording in which a span begins, which seldom moves with a cut."""
    return f"{span.digest} {int(span.offset // _STRETCH_SECONDS)}"


def split_of_group(shares: Mapping[str, float], group: str) -> str:
    """Return the split of all the rows that have this key, speaker, recording or stretch."""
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
