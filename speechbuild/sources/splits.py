"""Assigns splits by hash, so that an utterance stays in its split as the corpus grows."""

from speechbuild.digests import hash_point
from speechbuild.recipe.schema import Splits


def split_of(splits: Splits, key: str, speaker: str | None, recording: str) -> str:
    """Return a row's split, from its key, its speaker or its recording's digest."""
    if not splits.shares:
        return "train"
    group = {"utterance": key, "speaker": speaker or key, "recording": recording}[splits.by]
    # Each split draws from what is left with a hash of its own, so adding one barely moves another.
    left = 1.0
    for name, share in sorted(splits.shares.items()):
        if hash_point(f"split {name}", group) / 2**64 * left < share:
            return name
        left -= share
    return "train"
