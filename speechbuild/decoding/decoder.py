"""What `spans.py` asks of a decoder, and the way to read a format that cannot be sought in."""

from collections import deque
from collections.abc import Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from speechbuild.api.step import Drop

#: (frames, channels)
Block = NDArray[np.float32]
BLOCK_FRAMES = 1 << 16
_MIN_SAMPLE_RATE, _MAX_SAMPLE_RATE = 1000, 768_000


def faulty(reason: str, detail: str) -> Drop:
    """Return a Drop for unreadable data, which counts towards `max_faulty`."""
    return Drop(reason, detail, faulty=True)


def lost_after(seconds: float) -> Drop:
    """Return the Drop for a file that has a gap after this many seconds."""
    return faulty("unreadable_audio", f"audio is lost after {seconds:.1f} s, which shifts the rest")


def check_rate(rate: int) -> None:
    """Raise Drop for a sample rate that only a damaged header would state."""
    if not _MIN_SAMPLE_RATE <= rate <= _MAX_SAMPLE_RATE:
        raise faulty("unreadable_audio", f"its header states a rate of {rate} Hz")


class Decoder:
    """Reads ranges of frames from one open recording."""

    rate: int
    #: The number of frames. It can be trusted once a read has come up short.
    length: int

    def read(self, start: int, stop: int) -> Iterator[Block]:
        """Yield the frames from `start` to `stop` that exist. Raise Drop if they are damaged."""
        raise NotImplementedError

    def exceeds(self, frames: int) -> bool:
        """Tell whether the file plainly has more than this many frames, without decoding it."""
        raise NotImplementedError

    def truncation(self) -> str | None:
        """Return the sign that the file was cut short, if any. Ask after a short read."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what the decoder holds. The stream stays open."""
        raise NotImplementedError


class Sequential(Decoder):
    """Always decodes from the start, since a lossy sample depends on where decoding began.

    One pass serves spans that come in order. Only the blocks of the current span are held.
    """

    def __init__(self) -> None:
        self._blocks: Generator[Block] | None = None
        self._held: deque[tuple[int, Block]] = deque()
        self._damage: Drop | None = None
        self._passed = self.length = 0

    def decode(self) -> Generator[Block]:
        """Yield the whole file, in blocks that are the same whatever is asked for."""
        raise NotImplementedError

    def read(self, start: int, stop: int) -> Iterator[Block]:
        """Yield a range of frames. Decoding starts again if the range is before the last one."""
        if self._blocks is None or start < self._passed:
            self.close()
            self._blocks = self.decode()
        self._passed = start
        while self._held and self._held[0][0] + len(self._held[0][1]) <= start:
            self._held.popleft()
        while self.length < stop:
            block = self._next(self._blocks)
            if block is None:
                break
            if self.length + len(block) > start:
                self._held.append((self.length, block))
            self.length += len(block)
        for first, block in self._held:
            if first < stop:
                yield block[max(0, start - first) : stop - first]

    def close(self) -> None:
        """End the current pass."""
        if self._blocks:
            self._blocks.close()
        self._held.clear()
        self._blocks, self._damage, self.length = None, None, 0

    def _next(self, blocks: Iterator[Block]) -> Block | None:
        try:
            if self._damage is None:
                return next(blocks, None)
        except Drop as damage:
            self._damage = damage
        raise faulty(self._damage.reason, self._damage.detail)
