"""Runs Resemblyzer's voice encoder, a three-layer LSTM on 40 mel bands.

Only the weights come from its package. Its code needs `webrtcvad`, which needs a compiler.
"""

from pathlib import Path

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from speechbuild import Audio

_RATE = 16000
_FFT, _HOP, _BANDS = 400, 160, 40
_LEVEL_DB = -30
#: The last window is left out if less than this share of it is audio.
_MIN_COVERAGE = 0.75
#: A pause is made of frames of 30 ms that are 30 dB under the loud ones. Three stay on each side.
_PAUSE_FRAME, _PAUSE_DB, _PAUSE_MARGIN = 480, 30, 3


class VoiceEncoder:
    """The encoder, on a device."""

    def __init__(self, weights: Path, device: str) -> None:
        self._layers = torch.nn.ModuleDict(
            {
                "lstm": torch.nn.LSTM(_BANDS, 256, num_layers=3, batch_first=True),
                "linear": torch.nn.Linear(256, 256),
            }
        )
        state = torch.load(weights, map_location="cpu", weights_only=True)["model_state"]
        self._layers.load_state_dict({name: state[name] for name in self._layers.state_dict()})
        self._layers.eval().to(device)
        self._device = device
        self._filters = torch.from_numpy(librosa.filters.mel(sr=_RATE, n_fft=_FFT, n_mels=_BANDS))

    def windows_of(self, audio: Audio, window: float, step: float) -> list[NDArray[np.float32]]:
        """Return the mels of each window of a clip that is not digital silence."""
        samples = shorten_pauses(audio.resampled(_RATE).samples)
        # The mels are not logarithmic, so the level would otherwise change the voice.
        samples = samples * (10 ** (_LEVEL_DB / 20) / np.sqrt(np.mean(samples**2)))
        size, stride = (max(round(seconds * _RATE / _HOP), 1) for seconds in (window, step))
        frames = 1 + len(samples) // _HOP
        starts = list(range(0, max(frames - size + stride + 1, 1), stride))
        if len(starts) > 1 and len(samples) / _HOP - starts[-1] < _MIN_COVERAGE * size:
            starts.pop()
        samples = np.pad(samples, (0, max((starts[-1] + size) * _HOP - len(samples), 0)))
        mels = self._mels(samples)
        return [mels[start : start + size] for start in starts]

    def embed(self, windows: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        """Return a vector of length 1 for each window."""
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.inference_mode(), exact:
            batch = torch.from_numpy(np.stack(windows)).to(self._device)
            _, (hidden, _) = self._layers["lstm"](batch)
            vectors = self._layers["linear"](hidden[-1]).relu()
            return torch.nn.functional.normalize(vectors).cpu().numpy()

    def _mels(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `librosa.feature.melspectrogram`, whose module is slow to load, frames first."""
        wave, window = torch.from_numpy(samples).float(), torch.hann_window(_FFT)
        spectra = torch.stft(
            wave, _FFT, _HOP, window=window, pad_mode="constant", return_complex=True
        )
        return np.asarray((self._filters @ spectra.abs().square()).T)


def shorten_pauses(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the samples with every pause cut down, since silence sounds alike in all voices."""
    power = np.add.reduceat(samples**2, np.arange(0, len(samples), _PAUSE_FRAME))
    is_loud = power > np.quantile(power, 0.95) * 10 ** (-_PAUSE_DB / 10)
    is_kept = binary_dilation(is_loud, iterations=_PAUSE_MARGIN)
    return np.asarray(samples[np.repeat(is_kept, _PAUSE_FRAME)[: len(samples)]])
