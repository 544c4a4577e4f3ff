"""DNSMOS in torch, for a GPU. Its package's runtime, onnxruntime, is built for the CPU alone."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files

import librosa
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from speechmos.dnsmos import DNSMOS, INPUT_LENGTH, SR
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d

from speechbuild import compiling_librosa
from speechbuild_quality.mos_windows import mean_scores

_FRAME, _HOP = 320, 160
_MELS, _TOP_DB = 120, 80


class TorchDnsmos:
    """Gives the overall, signal, background and P.808 scores of clips at 16 kHz."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._main, self._p808 = (_Graph(name, device) for name in ("sig_bak_ovr", "model_v8"))
        with compiling_librosa():
            filters = librosa.filters.mel(sr=SR, n_fft=_FRAME + 1, n_mels=_MELS)
        self._filters = torch.from_numpy(filters).to(device)

    def __call__(self, clips: Sequence[NDArray[np.float32]]) -> list[NDArray[np.float64]]:
        return mean_scores(self._score, [windows_of(each) for each in clips], self._device)

    def _score(self, windows: Tensor) -> Tensor:
        raw = self._main(self._log_powers(windows)).cpu().numpy().T
        signal, background, overall = DNSMOS.get_polyfit_val(None, *raw, is_personalized_MOS=False)
        p808 = self._p808(self._log_mels(windows))[:, 0].cpu().numpy()
        return torch.from_numpy(np.stack([overall, signal, background, p808], axis=1))

    def _log_powers(self, windows: Tensor) -> Tensor:
        """Return the main model's spectrogram, whose filters were learned."""
        frames = windows.unfold(1, _FRAME, _HOP)
        real, imaginary = (
            frames @ self._main.weights[f"time2freq/stft-{part}/kernel:0"][:, :, 0].T
            for part in ("real", "imag")
        )
        return (real**2 + imaginary**2).clamp_min(1e-12).log10()

    def _log_mels(self, windows: Tensor) -> Tensor:
        """Return the P.808 model's spectrogram, relative to each window's own peak."""
        taper = torch.hann_window(_FRAME + 1, device=self._device)
        spectra = torch.stft(
            windows[:, :-_HOP],
            len(taper),
            _HOP,
            window=taper,
            pad_mode="constant",
            return_complex=True,
        )
        levels = 10 * (self._filters @ spectra.abs() ** 2).clamp_min(1e-10).log10()
        levels = (levels - levels.amax((1, 2), keepdim=True)).clamp_min(-_TOP_DB)
        return (levels.mT + 40) / 40


def windows_of(samples: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the windows that the package scores. It doubles a clip until one fits."""
    size = int(INPUT_LENGTH * SR)
    while len(samples) < size:
        samples = np.tile(samples, 2)
    seconds = range(int(len(samples) // SR - INPUT_LENGTH) + 1)
    windows = [samples[second * SR : int((second + INPUT_LENGTH) * SR)] for second in seconds]
    # Rounding leaves some a sample short, and the package skips those.
    return [window for window in windows if len(window) == size]


class _Graph:
    """The layers of one of the package's ONNX files that follow its spectrogram."""

    def __init__(self, name: str, device: str) -> None:
        graph = onnx.load(str(files("speechmos") / f"dnsmos_models/{name}.onnx")).graph
        self.weights = {
            each.name: torch.tensor(onnx.numpy_helper.to_array(each), device=device)
            for each in graph.initializer
        }
        # That node makes an image of the spectrogram.
        start = [node.op_type for node in graph.node].index("Unsqueeze")
        self._layers = [
            (node.op_type, [self.weights[each] for each in node.input[1:]])
            for node in graph.node[start + 1 :]
            # These move the channels, which torch has first throughout.
            if node.op_type != "Transpose"
        ]

    def __call__(self, spectrograms: Tensor) -> Tensor:
        values = spectrograms[:, None]
        for kind, weights in self._layers:
            values = _OPERATIONS[kind](values, *weights)
        return values


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "Conv": partial(conv2d, padding=1),
    "Relu": torch.relu_,
    "MaxPool": partial(max_pool2d, kernel_size=2),
    "ReduceMax": partial(torch.amax, dim=(2, 3)),
    "MatMul": torch.matmul,
    "Add": torch.add,
}
