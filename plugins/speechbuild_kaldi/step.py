from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, Drop, Step
from speechbuild_kaldi.options import FbankOptions

_KALDI_SCALE = 32768


class Fbank(Step, FbankOptions):
    """Kaldi's log mel filter banks, of shape (frames, bins)."""

    name = "fbank"
    version = 2
    libraries = ("numpy", "torch")
    reads = ("audio", "seed")
    after_augmentation: ClassVar = {"fbank": "recompute"}

    @property
    def writes(self) -> list[Array]:
        """The filter banks, with their frame rate."""
        return [Array("fbank", rate=self.sample_rate / self.window_shift)]

    def prepare_to_recompute(self, fields: Collection[str]) -> "Fbank":
        """Return a step on the fused kernels, if they serve the settings."""
        if self.dither or self.use_energy or not self.round_to_power_of_two:
            return self
        return _FusedStep(**self.model_dump())

    def setup(self, device: str) -> None:
        """Import torch, which takes seconds."""
        from speechbuild_kaldi.blocked import BlockedFbank

        self._device = device
        self._blocked = BlockedFbank(self, _KALDI_SCALE)

    def process_batch(self, audio: list[Audio], seed: list[int]) -> list[dict[str, Any] | Drop]:
        """Return each clip's filter banks, or a Drop if it is too short for one frame."""
        # On the CPU, results must not depend on the batch even in their last bit.
        if self._device == "cpu":
            return [self._compute_alone(clip, each) for clip, each in zip(audio, seed, strict=True)]
        return self._compute(audio, seed)

    def _compute_alone(self, clip: Audio, seed: int) -> dict[str, Any] | Drop:
        if self.dither or self.use_energy:
            return self._compute([clip], [seed])[0]
        return _outcome(clip, self._blocked(clip.resampled(self.sample_rate).samples))

    def _compute(self, audio: list[Audio], seeds: list[int]) -> list[dict[str, Any] | Drop]:
        import torch

        from speechbuild_kaldi.batched import compute

        clips = [torch.from_numpy(clip.resampled(self.sample_rate).samples) for clip in audio]
        batch = torch.nn.utils.rnn.pad_sequence(clips, batch_first=True).to(self._device)
        features, counts = compute(batch * _KALDI_SCALE, [len(clip) for clip in clips], self, seeds)
        results = zip(audio, features.cpu().numpy(), counts.tolist(), strict=True)
        return [_outcome(clip, values[:count]) for clip, values, count in results]


def _outcome(clip: Audio, features: NDArray[np.float32]) -> dict[str, Any] | Drop:
    if not len(features):
        return Drop("too_short", f"{clip.duration:.3f} s is under one frame, or min_duration")
    return {"fbank": features}


class _FusedStep(Fbank):
    """`fbank` in a loader. Its last bits differ, so a build never takes it."""

    def setup(self, device: str) -> None:
        """Load the kernels."""
        from speechbuild_kaldi.fused import FusedFbank

        self._fused = FusedFbank(self, _KALDI_SCALE)

    def process_batch(self, audio: list[Audio], seed: list[int]) -> list[dict[str, Any] | Drop]:
        """Return each clip's filter banks."""
        return [{"fbank": self._fused(clip.resampled(self.sample_rate).samples)} for clip in audio]
