from collections.abc import Collection
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from speechbuild import Array, Audio, Drop, Step
from speechbuild_features.pitch_grid import C2, C7, PitchGrid

Kind = Literal["log_mel", "energy", "pitch", "voiced_mask", "p_voiced"]
_FROM_PYIN = ("pitch", "voiced_mask", "p_voiced")


class Features(Step):
    """The features of NeMo's TTSDataset, each with 1 + samples // hop_length frames."""

    name = "features"
    version = 2
    reads = ("audio",)
    libraries = ("numba", "numpy", "torch")
    after_augmentation: ClassVar = dict.fromkeys(get_args(Kind), "recompute")

    #: The fields to write. `pitch` brings `voiced_mask` and `p_voiced` with it.
    kinds: frozenset[Kind] = Field(frozenset({"log_mel", "energy", "pitch"}), min_length=1)
    #: Samples in the FFT. It must be even.
    n_fft: int = Field(1024, ge=4, multiple_of=2)
    #: Samples in the window, and in a frame of pYIN. By default n_fft.
    win_length: int | None = Field(None, ge=2)
    #: Samples from one frame to the next. By default n_fft / 4.
    hop_length: int | None = Field(None, ge=1)
    #: The STFT's window function. `none` is rectangular.
    window: Literal["hann", "hamming", "blackman", "bartlett", "none"] | None = "hann"
    #: The number of mel filters.
    n_mels: int = Field(80, ge=1)
    #: The lower edge of the mel filters, in Hz.
    fmin: float = Field(0, ge=0)
    #: The upper edge of the mel filters, in Hz. By default half the sample rate.
    fmax: float | None = Field(None, gt=0)
    #: The lowest pitch that pYIN considers, in Hz. The default is the note C2.
    pitch_fmin: float = Field(C2, gt=0)
    #: The highest pitch that pYIN considers, in Hz. The default is the note C7.
    pitch_fmax: float = Field(C7, gt=0, allow_inf_nan=False)
    #: The value that fills a batch.
    pad_value: float = Field(0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _fit_the_window(self) -> Self:
        if self._win_length > self.n_fft:
            raise ValueError(f"win_length ({self._win_length}) is above n_fft ({self.n_fft})")
        return self

    @property
    def _win_length(self) -> int:
        return self.win_length or self.n_fft

    @property
    def _hop_length(self) -> int:
        return self.hop_length or self.n_fft // 4

    @property
    def _names(self) -> list[str]:
        names: set[str] = set(self.kinds)
        if "pitch" in self.kinds:
            names.update(_FROM_PYIN)
        return sorted(names)

    @property
    def writes(self) -> list[Array]:
        """An array for each kind, all with the same hop length."""
        return [
            Array(
                name,
                time_axis=1 if name == "log_mel" else 0,
                hop_length=self._hop_length,
                pad=0 if name == "voiced_mask" else self.pad_value,
            )
            for name in self._names
        ]

    def prepare(self, sample_rate: int | None) -> Self:
        """Refuse frequencies that the sample rate or the window cannot serve."""
        if sample_rate is not None:
            nyquist = sample_rate / 2
            if not self.fmin < (self.fmax or nyquist) <= nyquist:
                raise ValueError(f"fmin and fmax should ascend to at most {nyquist:g} Hz")
            if not self.kinds.isdisjoint(_FROM_PYIN):
                self._pitch_grid(sample_rate)
        return self

    def prepare_to_recompute(self, fields: Collection[str]) -> Self:
        """Return the step for these kinds alone, since pYIN costs far more than a spectrogram."""
        return self.model_copy(update={"kinds": frozenset(fields)})

    def setup(self, device: str) -> None:
        """Import torch and the kernels, which takes seconds."""
        if self.kinds & {"log_mel", "energy"}:
            import speechbuild_features.spectra
        if not self.kinds.isdisjoint(_FROM_PYIN):
            import speechbuild_features.pyin  # noqa: F401

    def process(self, audio: Audio) -> dict[str, Any]:
        """Return the features. Drop a clip that is too short for one frame."""
        if len(audio.samples) <= self.n_fft // 2:
            needed = self.n_fft // 2 + 1
            raise Drop("too_short", f"{len(audio.samples)} samples; a frame needs {needed}")
        self.prepare(audio.sample_rate)
        fields: dict[str, Any] = {}
        if self.kinds & {"log_mel", "energy"}:
            from speechbuild_features import spectra

            window = spectra.window(self.window or "none", self._win_length, self.n_fft)
            filters = spectra.mel_filters(
                audio.sample_rate, self.n_fft, self.n_mels, self.fmin, self.fmax
            )
            fields["log_mel"], fields["energy"] = spectra.log_mel_and_energy(
                audio.samples, window, self._hop_length, filters
            )
        if not self.kinds.isdisjoint(_FROM_PYIN):
            from speechbuild_features.pyin import pyin

            pitch, voiced, probability = pyin(audio.samples, self._pitch_grid(audio.sample_rate))
            fields["pitch"] = pitch.astype(np.float32)
            fields["voiced_mask"] = voiced
            fields["p_voiced"] = probability.astype(np.float32)
        return {name: fields[name] for name in self._names}

    def _pitch_grid(self, sample_rate: int) -> PitchGrid:
        return PitchGrid(
            sample_rate, self._win_length, self._hop_length, self.pitch_fmin, self.pitch_fmax
        )
