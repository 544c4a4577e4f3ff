"""Writes the formats that soundfile cannot."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray


def encode(
    path: Path, codec: str, blocks: Iterable[NDArray[Any]], rate: int, **muxer_options: str
) -> Path:
    """Each block is (frames, channels), with one or two channels."""
    with av.open(str(path), "w", options=muxer_options) as container:
        stream: Any = None
        position = 0
        for block in blocks:
            layout = ("mono", "stereo")[block.shape[1] - 1]
            stream = stream or container.add_stream(codec, rate=rate, layout=layout)
            planes = np.ascontiguousarray(block.T, np.float32)
            frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
            frame.sample_rate, frame.pts = rate, position
            position += len(block)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
