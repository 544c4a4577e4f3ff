"""The beta-binomial prior that lets a TTS model learn its own alignment."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special


def exact_prior(frames: int, tokens: int) -> NDArray[np.float32]:
    """Return the prior of shape (T frames, N tokens).

    Row m of 1..T is the pmf over k of 0..N-1, with n = N - 1, a = m and b = T + 1 - m.

    With whole a and b that is C(k+a-1, k) C(n-k+b-1, n-k) / C(n+T, n). The second factor is the
    first with both axes reversed, so one table of factorials gives it all.
    """
    log_factorials = special.gammaln(np.arange(1, frames + tokens + 1))
    rows, columns = np.arange(frames)[:, None], np.arange(tokens)
    ways = log_factorials[rows + columns] - log_factorials[rows] - log_factorials[columns]
    in_all = (
        log_factorials[frames + tokens - 1] - log_factorials[frames] - log_factorials[tokens - 1]
    )
    return np.asarray(np.exp(ways + ways[::-1, ::-1] - in_all), dtype=np.float32)


def interpolated_prior(frames: int, tokens: int) -> NDArray[np.float32]:
    """Return NeMo's prior: resized from a rounded size, with roles swapped, and not normalised."""
    rounded_frames = 50 * max(1, round((frames + 1) / 50))
    rounded_tokens = 10 * max(1, round((tokens + 1) / 10))
    rounded = _swapped(rounded_frames, rounded_tokens)
    factors = frames / rounded.shape[0], tokens / rounded.shape[1]
    return np.asarray(ndimage.zoom(rounded, factors, order=1))


@lru_cache(maxsize=128)
def _swapped(frames: int, tokens: int) -> NDArray[np.float32]:
    return exact_prior(tokens, frames).T
