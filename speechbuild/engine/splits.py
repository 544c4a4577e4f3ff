"""Assigns splits by hash, so that an utterance stays in its split as the corpus grows."""

from speechbuild.digests import position_of
from speechbuild.recipe.schema import Splits


def split_of(splits: Splits, key: str, speaker: str | None, recording: str) -> str:
    if not splits.shares:
        return "train"
    group = {"utterance": key, "speaker": speaker or key, "recording": recording}[splits.by]
    point = position_of("split", group) / 2**64
    for name, share in sorted(splits.shares.items()):
        if point < share:
            return name
        point -= share
    return "train"
