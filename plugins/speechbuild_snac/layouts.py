"""Converts between SNAC's levels of codes and the three layouts of the `snac` field."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Layout = Literal["frames", "separator", "orpheus"]

CODEBOOK_SIZE = 4096
SEPARATOR = 4097
ORPHEUS_FIRST_TOKEN = 128266
ORPHEUS_LEVELS = 3
#: No layout has its padding value as a token.
PADDING: dict[Layout, int] = {
    "frames": CODEBOOK_SIZE,
    "separator": CODEBOOK_SIZE,
    "orpheus": 128263,
}


def codes_to_tokens(codes: Sequence[ArrayLike], layout: Layout = "frames") -> NDArray[Any]:
    """Lay out one clip's codes: a flat array per level, each twice as long as the one before."""
    levels = [np.asarray(level).reshape(-1) for level in codes]
    count = len(levels[0])
    if [len(level) for level in levels] != [count << depth for depth in range(len(levels))]:
        raise ValueError(f"each level should double the last; got {[len(each) for each in levels]}")
    slots = _slots(len(levels))
    frames = np.empty((count, len(slots)), np.int64)
    for depth, level in enumerate(levels):
        frames[:, slots == depth] = level.reshape(count, 1 << depth)
    _check_range(frames)
    check_layout(layout, len(levels))
    if layout == "frames":
        return frames.astype(np.uint16)
    if layout == "separator":
        return np.append(np.insert(frames, 0, SEPARATOR, axis=1), SEPARATOR).astype(np.uint16)
    return (frames + _orpheus_offsets()).reshape(-1).astype(np.int32)


def tokens_to_codes(
    tokens: ArrayLike, layout: Layout = "frames", levels: int = 3
) -> list[NDArray[np.int64]]:
    """Return a flat array of codes for each level. This inverts `codes_to_tokens`.

    Raise ValueError for a partial frame or a wrong token.
    """
    values = np.asarray(tokens, dtype=np.int64)
    slots = _slots(levels)
    check_layout(layout, levels)
    if layout == "frames":
        if values.ndim != 2 or values.shape[1] != len(slots):
            raise ValueError(
                f"{levels} levels need the shape (frames, {len(slots)}), not {values.shape}"
            )
        frames = values
    elif layout == "separator":
        frames = _separated_frames(values.reshape(-1), len(slots))
    else:
        partial = values.size % len(slots)
        if partial:
            raise ValueError(f"the last frame is partial: it has {partial} of {len(slots)} codes")
        frames = values.reshape(-1, len(slots)) - _orpheus_offsets()
    _check_range(frames)
    return [frames[:, slots == depth].reshape(-1) for depth in range(levels)]


def whole_frames(tokens: NDArray[Any], layout: Layout) -> NDArray[np.int64]:
    """Return (frames, codes) of the start of a clip's tokens, without a last partial frame."""
    values = tokens.astype(np.int64)
    if layout == "orpheus":
        width = len(_orpheus_offsets())
        values = values[: len(values) // width * width].reshape(-1, width) - _orpheus_offsets()
    elif layout == "separator":
        marks = np.flatnonzero(values == SEPARATOR)
        if len(marks) < 2:
            raise ValueError("the tokens hold no whole frame")
        values = values[: marks[-1]].reshape(-1, marks[1])[:, 1:]
    return values


def _slots(levels: int) -> NDArray[np.int64]:
    """Return the level of each code in a frame, whose codes are a binary tree in pre-order."""
    order = [levels - 1]
    for depth in reversed(range(levels - 1)):
        order = [depth, *order, *order]
    return np.array(order)


def _orpheus_offsets() -> NDArray[np.int64]:
    return ORPHEUS_FIRST_TOKEN + CODEBOOK_SIZE * np.arange(7, dtype=np.int64)


def _separated_frames(tokens: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Return the frames between separators. A prompt before the first one is skipped."""
    marks = np.flatnonzero(tokens == SEPARATOR)
    if not len(marks):
        raise ValueError(f"the tokens have no separator ({SEPARATOR})")
    ends = marks[1:] if marks[-1] == len(tokens) - 1 else np.append(marks[1:], len(tokens))
    starts = marks[: len(ends)] + 1
    wrong = np.flatnonzero(ends - starts != width)
    if len(wrong):
        number = wrong[0]
        size = ends[number] - starts[number]
        state = "partial" if size < width else "too long"
        raise ValueError(f"frame {number} is {state}: it has {size} of {width} codes")
    return np.take(tokens, starts[:, None] + np.arange(width))


def check_layout(layout: str, levels: int) -> None:
    """Raise ValueError unless a model with this many levels can use the layout."""
    if layout not in PADDING:
        raise ValueError(f"the layout should be one of {', '.join(PADDING)}, not {layout!r}")
    if layout == "orpheus" and levels != ORPHEUS_LEVELS:
        raise ValueError(f"the orpheus layout is for models of 3 levels, and this one has {levels}")


def _check_range(frames: NDArray[np.int64]) -> None:
    wrong = np.argwhere((frames < 0) | (frames >= CODEBOOK_SIZE))
    if len(wrong):
        raise ValueError(f"frame {wrong[0][0]} has no valid code in place {wrong[0][1]}")
