from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild import Statistic


class Vocabulary(Statistic):
    """The characters of every split in code point order, after a symbol for padding."""

    name = "vocabulary"
    reads = ("text_tokens",)
    # Another plugin's `text_tokens` need not be code points.
    automatic = False

    def summarize(self, text_tokens: NDArray[np.int32]) -> dict[str, int]:
        return Counter(map(chr, text_tokens.tolist()))

    def merge(self, left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
        for symbol, count in right.items():
            left[symbol] = left.get(symbol, 0) + count
        return left

    def finish(self, summary: dict[str, int]) -> dict[str, Any]:
        symbols = sorted(summary)
        return {"symbols": ["<pad>", *symbols], "counts": [0, *map(summary.get, symbols)]}
