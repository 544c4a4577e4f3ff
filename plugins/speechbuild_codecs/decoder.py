"""From codes back to audio."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speechbuild import Audio, require_extra
from speechbuild_codecs import models


class Decoder:
    """Turns codes into audio. `model` is a hub name or a folder, as for the `codec` step."""

    def __init__(
        self, model: str | os.PathLike[str] = models.DEFAULT_MODEL, device: str = "cpu"
    ) -> None:
        require_extra("models", "this decoder")
        from speechbuild_codecs.loading import load_network

        if isinstance(model, os.PathLike) or os.path.isdir(model):
            model = Path(model)
        self._shape = models.fetch_shape(model)
        self._network = load_network(models.fetch_codec(model), device)

    def decode(self, codes: ArrayLike, scale: ArrayLike | None = None) -> Audio:
        """Return the audio of one clip's (frames, codebooks), which ends at a whole frame.

        Frames of padding at the end are left out, so a row of a batch will do. `scale` is for a
        model that normalises its chunks: the clip's `codes_scale`, or one level for all frames.
        """
        frames = np.asarray(codes)
        checked = self._without_padding(frames)
        if not self._shape.has_scales:
            return self._network.decode(checked)
        if scale is None:
            raise ValueError("this model also needs the clip's scale, which is `codes_scale`")
        scales = np.asarray(scale, np.float32)
        if scales.shape not in ((), (len(frames),)):
            raise ValueError(f"{len(frames)} frames cannot have scales of shape {scales.shape}")
        return self._network.decode(checked, np.broadcast_to(scales, len(frames)))

    def _without_padding(self, codes: NDArray[np.generic]) -> NDArray[np.int64]:
        """Return the frames before any padding. Raise ValueError unless all are valid codes."""
        most, size = self._shape.codebooks, self._shape.codebook_size
        if codes.ndim != 2 or not 1 <= codes.shape[1] <= most or codes.dtype.kind not in "iu":
            raise ValueError(
                f"codes should be integers of shape (frames, codebooks), with codebooks up to "
                f"{most}, not {codes.dtype} of shape {codes.shape}"
            )
        frames = codes.astype(np.int64)
        filled = np.flatnonzero((frames != size).any(axis=1))
        if not len(filled):
            raise ValueError("there are no frames to decode")
        frames = frames[: filled[-1] + 1]
        wrong = np.argwhere((frames < 0) | (frames >= size))
        if len(wrong):
            frame, level = wrong[0]
            raise ValueError(
                f"frame {frame} has {frames[frame, level]} at level {level}, and codes go from 0 "
                f"to {size - 1}"
            )
        return frames
