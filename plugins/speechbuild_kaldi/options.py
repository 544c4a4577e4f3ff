"""The options of `torchaudio.compliance.kaldi.fbank`."""

from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator


class FbankOptions(BaseModel):
    """The defaults are torchaudio's, but for `num_mel_bins` and `snip_edges`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    #: In Hz. The audio is resampled to this rate for the features alone.
    sample_rate: int = Field(
        16000, ge=1000, validation_alias=AliasChoices("sample_rate", "sample_frequency")
    )
    #: The number of mel filters.
    num_mel_bins: int = Field(80, ge=4)
    #: Make only the frames that fit within the clip. Otherwise its ends are reflected.
    snip_edges: bool = False
    #: Milliseconds in a frame.
    frame_length: float = Field(25, gt=0, allow_inf_nan=False)
    #: Milliseconds from one frame to the next.
    frame_shift: float = Field(10, gt=0, allow_inf_nan=False)
    #: The window function. `povey` is a Hann window to the power of 0.85.
    window_type: Literal["povey", "hanning", "hamming", "blackman", "rectangular"] = "povey"
    #: The constant term of the `blackman` window.
    blackman_coeff: float = 0.42
    #: Pad each frame with zeros to a power of two for the FFT.
    round_to_power_of_two: bool = True
    #: The standard deviation of Gaussian noise that is added, where full scale is 32768.
    dither: float = Field(0, ge=0)
    #: Subtract each frame's mean from its samples.
    remove_dc_offset: bool = True
    #: The share of the previous sample that is subtracted from each sample.
    preemphasis_coefficient: float = Field(0.97, ge=0, le=1)
    #: The lower edge of the mel filters, in Hz.
    low_freq: float = Field(20, ge=0)
    #: The upper edge of the mel filters, in Hz. Zero or less counts down from half the sample rate.
    high_freq: float = 0
    #: The warp factor of vocal tract length normalisation. 1 turns the warp off.
    vtln_warp: float = Field(1, gt=0)
    #: The warp's lower knee, in Hz.
    vtln_low: float = 100
    #: The warp's upper knee, in Hz. A negative value counts down from half the sample rate.
    vtln_high: float = -500
    #: Filter the power spectrum. Otherwise the magnitudes are filtered.
    use_power: bool = True
    #: Take the natural logarithm of the filters' outputs.
    use_log_fbank: bool = True
    #: Add each frame's log energy as a first column.
    use_energy: bool = False
    #: Measure that energy before pre-emphasis and the window.
    raw_energy: bool = True
    #: The lowest value of that energy, before the logarithm.
    energy_floor: float = Field(1, ge=0)
    #: Make that energy the last column, as HTK does.
    htk_compat: bool = False
    #: Subtract each column's mean over the clip.
    subtract_mean: bool = False
    #: A clip of fewer seconds is dropped.
    min_duration: float = Field(0, ge=0)
    #: Has no effect, since the audio is mono by now. `resample` chooses a channel.
    channel: Literal[-1, 0] = -1

    @property
    def window_size(self) -> int:
        """`frame_length` in samples."""
        return int(self.sample_rate * self.frame_length * 0.001)

    @property
    def window_shift(self) -> int:
        """`frame_shift` in samples."""
        return int(self.sample_rate * self.frame_shift * 0.001)

    @property
    def fft_size(self) -> int:
        """The length of a frame once it is padded for the transform."""
        size = self.window_size
        if self.round_to_power_of_two:
            return 1 << (size - 1).bit_length()
        return size

    @property
    def top_frequency(self) -> float:
        """`high_freq` in Hz, also where it counts down from half the sample rate."""
        if self.high_freq > 0:
            return self.high_freq
        return self.sample_rate / 2 + self.high_freq

    @property
    def vtln_knees(self) -> tuple[float, float]:
        """The frequencies between which the warp is a plain scaling."""
        high = self.vtln_high
        if high < 0:
            high += self.sample_rate / 2
        return self.vtln_low * max(1, self.vtln_warp), high * min(1, self.vtln_warp)

    def frame_count(self, samples: int) -> int:
        """Return a clip's frames: 0 if it is shorter than a window, or than `min_duration`."""
        if samples < max(self.window_size, self.min_duration * self.sample_rate):
            return 0
        if self.snip_edges:
            return 1 + (samples - self.window_size) // self.window_shift
        return (samples + self.window_shift // 2) // self.window_shift

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.window_size < 2 or self.window_shift < 1:
            raise ValueError("frame_length and frame_shift are in milliseconds, and are too small")
        if self.fft_size % 2:
            raise ValueError(
                f"without round_to_power_of_two, a frame of {self.fft_size} samples is odd"
            )
        if not self.low_freq < self.top_frequency <= self.sample_rate / 2:
            raise ValueError(
                f"low_freq and high_freq should ascend to at most {self.sample_rate / 2:g} Hz"
            )
        low, high = self.vtln_knees
        if self.vtln_warp != 1 and not self.low_freq < low < high < self.top_frequency:
            raise ValueError("vtln_low and vtln_high should ascend between low_freq and high_freq")
        return self
