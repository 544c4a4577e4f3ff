"""SNAC's last convolution and its residual quantiser, in the few dimensions that decide a code.

Each level sees only 8 linear functions of the latent, and all that comes between is linear. So the
latent is projected first, once for each tap of that convolution, and what a level takes away from
the later ones is looked up by its code.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild_snac.kernels import TAPS, Floats
from speechbuild_snac.streams import Doubles, doubles
from speechbuild_snac.tiles import LANES

_SEARCHED_AT_ONCE = 16
# As in torch.nn.functional.normalize.
_LEAST_NORM = 1e-12


class Quantiser:
    def __init__(self, convolution: Any, levels: Any) -> None:
        inward = np.hstack([doubles(level.in_proj.weight[:, :, 0].T) for level in levels])
        taps = doubles(convolution.weight[:, 0])
        projection = (taps[:, :, None] * inward[:, None]).reshape(len(taps), -1)
        #: What `codes` wants the latent multiplied by.
        self.projection: Doubles = np.pad(projection, ((0, 0), (0, -projection.shape[1] % LANES)))
        biases = np.concatenate([doubles(level.in_proj.bias) for level in levels])
        self._bias = doubles(convolution.bias) @ inward + biases
        self._levels = [_Level(level, inward) for level in levels]

    def codes(self, projected: Floats, pending_bias: Doubles) -> list[NDArray[np.int64]]:
        """Return each level's codes, given the latent times `projection`."""
        length, width = len(projected), len(self._bias)
        residual = np.zeros((length + TAPS - 1, width))
        for tap in range(TAPS):
            columns = slice(tap * width, (tap + 1) * width)
            residual[TAPS - 1 - tap :][:length] += projected[:, columns] + pending_bias[columns]
        residual = residual[TAPS // 2 :][:length] + self._bias
        found = []
        for level, own in zip(self._levels, np.hsplit(residual, len(self._levels)), strict=True):
            found.append(level.nearest(own.reshape(-1, level.stride, own.shape[1]).mean(axis=1)))
            residual -= level.taken[found[-1]].repeat(level.stride, axis=0)
        return found


class _Level:
    def __init__(self, level: Any, inward: Doubles) -> None:
        self.stride: int = level.stride
        codebook = doubles(level.codebook.weight)
        outward = doubles(level.out_proj.weight[:, :, 0].T) @ inward
        #: For each code: what it takes from the residual, as every level sees that.
        self.taken: Doubles = codebook @ outward + doubles(level.out_proj.bias) @ inward
        directions = _normalised(codebook)
        self._directions = np.ascontiguousarray(directions.T, np.float32)
        self._half_norms = np.asarray((directions**2).sum(axis=1) / 2, np.float32)

    def nearest(self, vectors: Doubles) -> NDArray[np.int64]:
        """Return the code whose direction is nearest to each vector's."""
        directions = _normalised(vectors).astype(np.float32)
        parts = np.split(directions, range(_SEARCHED_AT_ONCE, len(vectors), _SEARCHED_AT_ONCE))
        nearness = (part @ self._directions - self._half_norms for part in parts)
        return np.concatenate([each.argmax(axis=1) for each in nearness])


def _normalised(rows: Doubles) -> Doubles:
    norms: Doubles = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.maximum(norms, _LEAST_NORM)
