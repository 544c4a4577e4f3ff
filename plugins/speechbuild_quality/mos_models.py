"""Microsoft's two models of listeners' scores, each through its own package."""

import contextlib
import io
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from speechbuild import compiling_librosa


class Dnsmos:
    """Gives the overall, signal, background and P.808 scores of 16 kHz samples."""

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

    def __call__(self, samples: NDArray[np.float32]) -> list[float]:
        scores = self._model(samples, 16000, is_personalized_MOS=False)
        return [float(scores[f"{name}_mos"]) for name in ("ovrl", "sig", "bak", "p808")]


class DistillMos:
    """Gives the overall score of 16 kHz samples."""

    def __init__(self) -> None:
        import distillmos

        # It prints where its weights are.
        with contextlib.redirect_stdout(io.StringIO()):
            self._model = distillmos.ConvTransformerSQAModel(segmenting_in_forward=False).eval()

    def __call__(self, samples: NDArray[np.float32]) -> list[float]:
        import torch
        from distillmos.sqa import MAX_HOP_LEN, SEQ_LEN

        # These are the package's own windows. It would hold them all in memory at once.
        padded = torch.tensor(np.pad(samples, (0, max(0, SEQ_LEN - len(samples)))))
        spare = len(padded) - SEQ_LEN
        starts = (np.linspace(0, 1, -(-spare // MAX_HOP_LEN) + 1) * spare).astype(int)
        with torch.inference_mode():
            scores = [self._model(padded[None, at : at + SEQ_LEN]).item() for at in starts]
        return [float(np.mean(scores))]
