"""Each field by its outside reference. Nothing here calls speechbuild."""

import warnings
from importlib.metadata import version
from typing import Any

import kaldi_native_fbank
import librosa
import numpy as np
import torch
import torchaudio.compliance.kaldi
from numpy.typing import NDArray

Samples = NDArray[np.float32]

#: Further than this (70 dB) below the strongest bin of its frame, float32's rounding makes
#: torchaudio and Kaldi's own code disagree with each other.
NOISE_FLOOR = np.log(1e7)


# From 1.0 on, librosa prunes its Viterbi search unless told not to.
_EXACT: dict[str, Any] = {} if version("librosa") < "1" else {"transition_min_prob": None}


def resample(samples: Samples, rate: int, target: int) -> Samples:
    return librosa.resample(samples, orig_sr=rate, target_sr=target)


def log_mel_and_energy(
    samples: Samples,
    rate: int,
    n_fft: int = 1024,
    win_length: int = 1024,
    hop_length: int = 256,
    window: str = "hann",
    n_mels: int = 80,
    **mel: Any,
) -> tuple[Samples, Samples]:
    shape = torch.ones(win_length)
    if window != "none":
        shape = getattr(torch, f"{window}_window")(win_length, periodic=False)
    spectrum = torch.stft(
        torch.from_numpy(samples), n_fft, hop_length, win_length, shape, return_complex=True
    )
    magnitude = (torch.view_as_real(spectrum).pow(2).sum(-1) + 1e-9).sqrt()
    filters = torch.from_numpy(librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=n_mels, **mel))
    log_mel = (filters @ magnitude).clamp(min=torch.finfo(torch.float32).tiny).log()
    return log_mel.numpy(), torch.linalg.norm(magnitude, dim=0).numpy()


def pyin(samples: Samples, rate: int, **changes: Any) -> tuple[NDArray[Any], ...]:
    options = {"frame_length": 1024, "hop_length": 256, "fill_na": 0.0}
    options |= {"fmin": float(librosa.note_to_hz("C2")), "fmax": float(librosa.note_to_hz("C7"))}
    arguments: dict[str, Any] = options | _EXACT | changes
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "With fmin")
        return librosa.pyin(samples, sr=rate, **arguments)


def viterbi(observed: NDArray[np.float64], transition: NDArray[np.float64]) -> NDArray[Any]:
    return np.asarray(librosa.sequence.viterbi(observed, transition, **_EXACT), dtype=np.int64)


def fbank(samples: Samples, **changes: Any) -> Samples:
    options = {"num_mel_bins": 80, "snip_edges": False} | changes
    waveform = torch.from_numpy(samples)[None] * 32768
    return np.asarray(torchaudio.compliance.kaldi.fbank(waveform, **options))


def native_fbank(samples: Samples) -> Samples:
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges = False
    options.mel_opts.num_bins = 80
    extractor = kaldi_native_fbank.OnlineFbank(options)
    extractor.accept_waveform(16000, (samples * 32768).tolist())
    extractor.input_finished()
    return np.stack([extractor.get_frame(frame) for frame in range(extractor.num_frames_ready)])


def above_noise_floor(log_fbank: Samples) -> NDArray[np.bool]:
    return np.asarray(log_fbank > log_fbank.max(axis=1, keepdims=True) - NOISE_FLOOR)


@torch.inference_mode()
def snac_codes(model: Any, samples: Samples) -> list[NDArray[np.int64]]:
    return [level[0].numpy() for level in model.encode(torch.from_numpy(samples)[None, None])]


def snac_frames(codes: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Depth first, by walking the tree."""

    def walk(depth: int, index: int) -> list[int]:
        if depth == len(codes):
            return []
        return [codes[depth][index], *walk(depth + 1, 2 * index), *walk(depth + 1, 2 * index + 1)]

    return np.array([walk(0, frame) for frame in range(len(codes[0]))])
