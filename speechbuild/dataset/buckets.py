"""Duration buckets."""

from bisect import bisect_left
from collections.abc import Sequence

# Fixed, not fitted: boundaries that followed the corpus would rewrite every shard as it grew.
LADDER = tuple(round(2 ** (step / 4), 6) for step in range(-8, 25))


def bucket_of(duration: float, boundaries: Sequence[float]) -> int:
    """Return the number of a duration's bucket.

    Bucket i holds boundaries[i - 1] < duration <= boundaries[i]. The first bucket has no lower
    bound, and the last has no upper bound.
    """
    return bisect_left(boundaries, duration)
