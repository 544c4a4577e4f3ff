"""Holds the samples of the partition that a process is working on, for its next steps.

They are the very integers that the FLAC in the cache has, under that FLAC's digest. So a step gets
the same audio whether it was held or decoded.
"""

from functools import lru_cache
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from speechbuild.audio import Audio, decode_flac, from_pcm, to_pcm
from speechbuild.cache.records import Blob

#: 70 minutes at 16 kHz.
_MAX_BYTES = 128 << 20


class HeldAudio:
    """Once it is full it takes no more, since each step reads every clip once."""

    def __init__(self) -> None:
        self._samples: dict[str, NDArray[np.int16]] = {}
        self._bytes = 0
        # A GPU's worker loads and stores in different threads.
        self._lock = Lock()

    def hold(self, digest: str, pcm: NDArray[np.int16]) -> None:
        """Keep the samples of the FLAC with this digest, if there is room."""
        with self._lock:
            if digest not in self._samples and self._has_room(len(pcm)):
                self._samples[digest] = pcm
                self._bytes += pcm.nbytes

    def release(self, digest: str) -> None:
        """Make room, once a step has replaced a clip."""
        with self._lock:
            pcm = self._samples.pop(digest, None)
            if pcm is not None:
                self._bytes -= pcm.nbytes

    def decode(self, blob: Blob, flac: bytes) -> Audio:
        """Return a fresh copy of a blob's audio, given its bytes."""
        pcm = self._samples.get(blob.digest)
        if pcm is not None and blob.sample_rate:
            return from_pcm(pcm, blob.sample_rate)
        audio = decode_flac(flac)
        if self._has_room(len(audio.samples)):
            self.hold(blob.digest, to_pcm(audio))
        return audio

    def _has_room(self, samples: int) -> bool:
        return self._bytes + 2 * samples <= _MAX_BYTES


@lru_cache(maxsize=1)
def held_audio(_run: str, _partition: int) -> HeldAudio:
    """Return what this process holds of a run's partition, and let go of any other."""
    return HeldAudio()
