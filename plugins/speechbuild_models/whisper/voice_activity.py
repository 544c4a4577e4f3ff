"""Tells, by Silero VAD, whether and where a clip has speech."""

from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speechbuild_models.whisper.backend import SAMPLE_RATE

_MODEL = "silero_vad/data/silero_vad_16k_sequence.onnx"
# The model takes each frame with the end of the one before.
_FRAME, _CONTEXT = 512, 64
FRAME_SECONDS = _FRAME / SAMPLE_RATE
# Silero misses quiet speech and tightly cut words, so a clip gets this peak and silent margins.
_LEVEL, _MARGIN_FRAMES = 0.5, 8
_PEAK_FRAMES, _BLOCK_FRAMES = 3, 32
# Bounds on the peak. Music reaches the second now and then, but for a small share of its frames.
_POSSIBLE, _LIKELY, _SURE = 0.65, 0.88, 0.95
_LEAST_SHARE = 0.15


class Activity(NamedTuple):
    """Silero's view of a clip."""

    #: For each frame that it listened to.
    is_speech: NDArray[np.bool_]
    #: The highest probability of speech, averaged over a tenth of a second.
    peak: float

    @property
    def may_be_speech(self) -> bool:
        """Whether the clip is worth transcribing."""
        if self.peak >= _LIKELY:
            return True
        return self.peak >= _POSSIBLE and bool(self.is_speech.mean() >= _LEAST_SHARE)

    @property
    def is_surely_speech(self) -> bool:
        """Whether the clip has speech, whatever Whisper makes of it."""
        return self.peak >= _SURE


class Silero:
    """Silero's model for whole clips, on one core."""

    def __init__(self) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Importing the package would import torch.
        path = distribution("silero-vad").locate_file(_MODEL)
        self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])

    def listen(self, samples: NDArray[np.float32], until_sure: bool) -> Activity:
        """Return the activity in a clip at Whisper's rate, or in as much as proves it speech."""
        centred = samples - samples.mean()
        margin = _MARGIN_FRAMES * _FRAME
        padding = (_CONTEXT + margin, margin + -len(samples) % _FRAME)
        padded = np.pad(centred * (_LEVEL / max(np.abs(centred).max(), 1e-9)), padding)
        frames = sliding_window_view(padded, _CONTEXT + _FRAME)[::_FRAME].copy()
        hidden = cell = np.zeros((1, 1, 128), np.float32)
        found, peak = np.zeros(0, np.float32), 0.0
        for first in range(0, len(frames), _BLOCK_FRAMES):
            inputs = {"input": frames[first : first + _BLOCK_FRAMES], "h": hidden, "c": cell}
            block, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            found = np.append(found, block)
            peak = float(sliding_window_view(found, _PEAK_FRAMES).mean(axis=1).max())
            if until_sure and peak >= _SURE:
                break
        return Activity(found[_MARGIN_FRAMES : len(frames) - _MARGIN_FRAMES] > 0.5, peak)
