"""Audio as a value: mono samples that can be resampled, stored and read back."""

import io
from dataclasses import KW_ONLY, dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

_FULL_SCALE = 32768
# FFmpeg would also follow a playlist, to other files or hosts.
_CONTAINERS = {"format_whitelist": "aac,matroska,mov,mp3"}


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples, with full scale at 1."""

    samples: NDArray[np.float32]
    sample_rate: int
    _: KW_ONLY
    #: For a step that changes a clip's length: the second of the given audio at which this begins,
    #: and how many times as fast this plays. Word times are moved to match.
    start: float | None = None
    speed: float = 1.0

    def __post_init__(self) -> None:
        samples = np.asarray(self.samples, dtype=np.float32)
        if samples.ndim != 1:
            raise ValueError(f"audio must be mono, of shape (samples,); got {samples.shape}")
        object.__setattr__(self, "samples", samples)
        object.__setattr__(self, "sample_rate", int(self.sample_rate))

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.sample_rate

    def resampled(self, sample_rate: int) -> "Audio":
        """Return this audio at another rate: soxr HQ, to exactly ceil(n * ratio) samples."""
        if sample_rate == self.sample_rate:
            return self
        import soxr

        length = -(-len(self.samples) * sample_rate // self.sample_rate)
        samples = soxr.resample(self.samples, self.sample_rate, sample_rate, quality="HQ")[:length]
        padded = np.concatenate([samples, np.zeros(length - len(samples), np.float32)])
        return Audio(padded, sample_rate, start=self.start, speed=self.speed)


def to_pcm(audio: Audio) -> NDArray[np.int16]:
    """Return the samples rounded to 16 bits, and clipped at full scale."""
    scaled = audio.samples * np.float32(_FULL_SCALE)
    np.rint(scaled, out=scaled)
    return scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1, out=scaled).astype(np.int16)


def from_pcm(pcm: NDArray[np.int16], sample_rate: int) -> Audio:
    """Return the audio that a FLAC of these samples decodes to."""
    return Audio(np.multiply(pcm, np.float32(1 / _FULL_SCALE)), sample_rate)


def encode_flac(audio: Audio) -> bytes:
    """Round to 16-bit PCM, clipping at full scale, and compress without further loss."""
    return encode_pcm(to_pcm(audio), audio.sample_rate)


def encode_pcm(pcm: NDArray[np.int16], sample_rate: int) -> bytes:
    """Return 16-bit samples as FLAC."""
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, pcm, sample_rate, "PCM_16", format="FLAC")
    return file.getvalue()


def stated_duration(stream: IO[bytes]) -> float | None:
    """Return the seconds that an audio file's header states, or None if it cannot be read."""
    import soundfile

    try:
        with soundfile.SoundFile(stream) as file:
            return float(file.frames / file.samplerate)
    except soundfile.LibsndfileError:
        stream.seek(0)
    import av

    try:
        with av.open(stream, "r", options=_CONTAINERS, metadata_errors="ignore") as container:
            if container.duration:
                return container.duration / av.time_base
            return None
    except av.FFmpegError:
        return None


def decode_flac(data: bytes) -> Audio:
    """Decode what `encode_flac` wrote."""
    import soundfile

    return Audio(*soundfile.read(io.BytesIO(data), dtype="float32"))
