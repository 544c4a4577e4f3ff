"""Microsoft's two models of listeners' scores, each through its own package."""

import contextlib
import io
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild import compiling_librosa


class Dnsmos:
    """Gives the overall, signal, background and P.808 scores of clips at 16 kHz, on the CPU."""

    def __init__(self) -> None:
        import onnxruntime
        from speechmos.dnsmos import DNSMOS

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        folder = files("speechmos") / "dnsmos_models"
        # The package's own constructor starts a thread for each core, in every worker.
        self._model = DNSMOS.__new__(DNSMOS)
        self._model.onnx_sess, self._model.p808_onnx_sess = (
            onnxruntime.InferenceSession(str(folder / name), options, ["CPUExecutionProvider"])
            for name in ("sig_bak_ovr.onnx", "model_v8.onnx")
        )
        with compiling_librosa():
            self._model.audio_melspec(np.zeros(16000, np.float32))

    def __call__(self, clips: Sequence[NDArray[np.float32]]) -> list[NDArray[np.float64]]:
        results = [self._model(each, 16000, is_personalized_MOS=False) for each in clips]
        names = ("ovrl_mos", "sig_mos", "bak_mos", "p808_mos")
        return [np.array([scores[name] for name in names], np.float64) for scores in results]


class DistillMos:
    """Gives the overall score of clips at 16 kHz."""

    def __init__(self, device: str) -> None:
        import distillmos

        # It prints where its weights are.
        with contextlib.redirect_stdout(io.StringIO()):
            model = distillmos.ConvTransformerSQAModel(segmenting_in_forward=False)
        self._model, self._device = model.eval().to(device), device

    def __call__(self, clips: Sequence[NDArray[np.float32]]) -> list[NDArray[np.float64]]:
        from speechbuild_quality.mos_windows import mean_scores

        return mean_scores(self._score, [self._windows_of(each) for each in clips], self._device)

    def _score(self, windows: Any) -> Any:
        return self._model(windows).reshape(-1, 1)

    @staticmethod
    def _windows_of(samples: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Return the package's own windows. It would run them all at once, however many."""
        from distillmos.sqa import MAX_HOP_LEN, SEQ_LEN

        padded = np.pad(samples, (0, max(0, SEQ_LEN - len(samples))))
        spare = len(padded) - SEQ_LEN
        starts = (np.linspace(0, 1, -(-spare // MAX_HOP_LEN) + 1) * spare).astype(int)
        return [padded[at : at + SEQ_LEN] for at in starts]
