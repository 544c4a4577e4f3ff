"""Mixes channels to mono, without letting opposite polarities cancel the speech."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from speechbuild.decoding.decoder import Block, faulty

# Float files may exceed full scale, but near float32's limit the resampler overflows.
_MAX_SAMPLE = 1e20
# Channels cancel if their sum has under this share of the power that unrelated ones would give.
_CANCELLED_SHARE = 0.5
# One frame in so many is enough to compare channels.
_STRIDE = 7


def mix_to_mono(read: Callable[[], Iterable[Block]], channel: int | None) -> NDArray[np.float32]:
    """Return one channel of the blocks that `read` gives, or else the mean of all.

    If channels cancel in the mean, the blocks are read again, and those channels are inverted.
    """
    parts = [np.empty(0, np.float32)]
    # By the number of channels, which can change where two files were joined.
    covariances: dict[int, NDArray[np.float64]] = {}
    for block in read():
        block = _checked(block, channel)
        count = block.shape[1]
        parts.append(block[:, 0] if count == 1 else block.mean(axis=1))
        if count > 1 and len(block):
            covariances[count] = covariances.get(count, 0) + _covariance(block)
    signs = {count: _signs(each) for count, each in covariances.items() if _cancels(each)}
    if signs:
        parts = [(block * signs.get(block.shape[1], 1)).mean(axis=1) for block in read()]
    return np.concatenate(parts)


def _checked(block: Block, channel: int | None) -> Block:
    if channel is not None:
        if channel >= block.shape[1]:
            raise faulty("no_such_channel", f"it has {block.shape[1]}, counted from 0")
        block = block[:, channel, None]
    if not -_MAX_SAMPLE < block.min(initial=0) <= block.max(initial=0) < _MAX_SAMPLE:
        raise faulty("not_finite", "it has NaN, infinite or enormous samples")
    return block


def _covariance(block: Block) -> NDArray[np.float64]:
    channels = np.array(block[::_STRIDE].T, np.float64, order="C")
    channels -= channels.mean(axis=1, keepdims=True)
    return channels @ channels.T


def _cancels(covariance: NDArray[np.float64]) -> bool:
    return bool(covariance.sum() < _CANCELLED_SHARE * covariance.trace())


def _signs(covariance: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return -1 for each channel whose strongest sound is opposite to the first channel's."""
    is_negative = np.linalg.eigh(covariance).eigenvectors[:, -1] < 0
    return np.where(is_negative == is_negative[0], 1, -1).astype(np.float32)
