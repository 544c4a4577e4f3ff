"""How much of each of SNAC's codebooks is in use. Few codes mean wrong weights or odd audio."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild.report.charts import Chart, ranking

CODEBOOK, CODES_PER_FRAME = 4096, 7
_SEPARATOR = CODEBOOK + 1


def codebook_charts(tokens: Sequence[NDArray[Any]]) -> Iterator[Chart]:
    """Yield a chart of how often each code is used, for each level of the tokens."""
    found = [frames for frames in map(_frames, tokens) if frames is not None]
    if not found or len({each.shape[1] for each in found}) > 1:
        return
    frames = np.concatenate(found)
    levels = np.array(_levels(0, frames.shape[1]))
    for level in np.unique(levels):
        counts = np.bincount(frames[:, levels == level].ravel(), minlength=CODEBOOK)
        shares = counts[counts > 0] / counts.sum()
        perplexity = np.exp(-(shares * np.log(shares)).sum())
        note = (
            f"{len(shares):,} of {CODEBOOK:,} codes in {counts.sum():,} tokens, perplexity "
            f"{perplexity:,.0f}"
        )
        yield ranking(f"SNAC level {level}, codes by rank", note, counts)


def _frames(tokens: NDArray[Any]) -> NDArray[np.int64] | None:
    """Return (frames, codes) from any layout, or None for another plugin's field `snac`."""
    if tokens.dtype.kind not in "iu" or not tokens.size:
        return None
    codes = tokens.astype(np.int64)
    if codes.ndim == 1 and codes[0] > _SEPARATOR:
        # A language model's token ids. Their offset only relabels the codes, which are ranked.
        whole = len(codes) // CODES_PER_FRAME * CODES_PER_FRAME
        codes = (codes[:whole] % CODEBOOK).reshape(-1, CODES_PER_FRAME)
    elif codes.ndim == 1:
        marks = np.flatnonzero(codes == _SEPARATOR)
        if len(marks) > 1:
            codes = codes[: marks[-1] // marks[1] * marks[1]].reshape(-1, marks[1])[:, 1:]
    has_frames = codes.ndim == 2 and codes.shape[1] in (1, 3, 7, 15, 31) and codes.size
    if has_frames and 0 <= codes.min() <= codes.max() < CODEBOOK:
        return codes
    return None


def _levels(level: int, width: int) -> list[int]:
    """Return the level of each code in a frame, whose codes are a binary tree in pre-order."""
    if width:
        return [level, *_levels(level + 1, width // 2) * 2]
    return []
