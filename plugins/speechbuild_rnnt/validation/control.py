"""The probe's control: whether its models can tell shuffled transcripts from the corpus's own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from speechbuild_rnnt.validation.corpus import Example

#: The least share of shuffled transcripts that must score worse than the median of the real ones.
#: By chance half do. The median stays honest while up to half of the real ones are wrong.
REQUIRED = 0.9
# 99% confidence, on one side.
_Z = 2.326


def shuffled(utterances: list[Example], random: np.random.Generator) -> list[Example]:
    """Pair each transcript with a clip that has another, and is about as long as its own.

    So a model that goes by length, or by how common a transcript is, cannot tell the two apart.
    """
    numbers: dict[bytes, int] = {}
    texts = np.array(
        [numbers.setdefault(each.tokens.tobytes(), len(numbers)) for each in utterances]
    )
    frames = np.array([len(each.features) for each in utterances])
    swapped = []
    for each, text in zip(utterances, texts, strict=True):
        others = np.flatnonzero(texts != text)
        if len(others):
            gaps = np.abs(frames[others] - len(each.features)) + random.random(len(others))
            swapped.append(each._replace(features=utterances[others[gaps.argmin()]].features))
    return swapped


def judge(real: Sequence[float], control: Sequence[float]) -> dict[str, Any]:
    """Return whether the shuffled transcripts score clearly worse than the real ones.

    The verdict goes by Wilson's lower bound on the share, so few clips prove nothing.
    """
    count = len(control)
    if not count or not np.isfinite([*real, *control]).all():
        return {"verdict": "inconclusive", "control": None}
    median = float(np.median(real))
    share = float(np.mean(np.array(control) > median))
    spread = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    bound = (share + _Z**2 / (2 * count) - spread) / (1 + _Z**2 / count)
    return {
        "verdict": "conclusive" if bound >= REQUIRED else "inconclusive",
        "median_score": round(median, 3),
        "control": {
            "count": count,
            "median_score": round(float(np.median(control)), 3),
            "share_worse": round(share, 3),
            "share_worse_at_least": math.floor(max(0, bound) * 1000) / 1000,
        },
    }
