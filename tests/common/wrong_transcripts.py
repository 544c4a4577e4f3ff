"""Plants wrong transcripts among the spoken digits."""

import random
from typing import Any


def spoil(rows: list[dict[str, Any]], count: int, seed: int) -> set[str]:
    """Give some rows another digit's transcript, and return their ids."""
    chance, words = random.Random(seed), sorted({row["text"] for row in rows})
    spoilt = chance.sample(rows, count)
    for row in spoilt:
        row["text"] = chance.choice([word for word in words if word != row["text"]])
    return {row["audio_filepath"].removesuffix(".wav") for row in spoilt}
