"""How much of each of a codec's codebooks is in use. Few codes mean wrong weights or odd audio."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speechbuild.report.charts import Chart, ranking

_CHARTS = 9


def codebook_charts(field: str, counts_by_level: NDArray[np.int64]) -> Iterator[Chart]:
    """Yield a chart of how often each code is used, for the first levels and for the last."""
    levels = list(enumerate(counts_by_level))
    del levels[_CHARTS - 1 : -1]
    for level, counts in levels:
        if not counts.any():
            continue
        shares = counts[counts > 0] / counts.sum()
        perplexity = np.exp(-(shares * np.log(shares)).sum())
        note = (
            f"{len(shares):,} of {len(counts):,} codes in {counts.sum():,} tokens, perplexity "
            f"{perplexity:,.0f}"
        )
        yield ranking(f"{field}, level {level}: codes by rank", note, counts)
