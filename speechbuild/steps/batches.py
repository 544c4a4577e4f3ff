"""Groups the utterances that a step must compute into batches."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

from speechbuild.api.step import Step, is_batched
from speechbuild.job.devices import usable_gpu_memory
from speechbuild.job.plugins import LoadedPlugins
from speechbuild.job.run import Run
from speechbuild.sources.locations import Location
from speechbuild.sources.rows import Row
from speechbuild.steps.fields import FieldLoader

_MAX_UTTERANCES = 64
# In seconds of audio, with its padding. The second is for a GPU whose memory is not known.
_CPU_SECONDS, _GPU_SECONDS = 30, 240
# At 32 kHz, one activation of SNAC's first block takes 8 MB a second, and several are alive.
_SECONDS_PER_GB = 15
# Beyond this, such an activation at 44 kHz has more elements than a 32-bit index can count.
_MAX_GPU_SECONDS = 720
_MAX_RECORDING_BYTES = 1 << 20


class Miss(NamedTuple):
    """A row whose result is not in the cache."""

    key: str
    row: Row


class Batcher:
    """Makes one step's batches, and makes them smaller once one has run out of memory."""

    def __init__(self, step: Step, device: str) -> None:
        # Not the step itself, whose model could then never be unloaded.
        self._reads_recordings = "recording" in step.reads
        self._is_batched = is_batched(step)
        self._max_seconds: float = _padded_seconds_on(device)

    def batches(self, misses: list[Miss], loader: FieldLoader) -> Iterator[list[Miss]]:
        """Yield the batches. A step that is not batched gets one utterance at a time."""
        if self._reads_recordings:
            groups = _by_recording(misses, loader.locations.recordings)
        else:
            groups = self._by_length(misses)
        for group in groups:
            if self._is_batched:
                yield group
            else:
                yield from ([miss] for miss in group)

    def shrink_below(self, batch: list[Miss]) -> None:
        """Keep later batches to half the padded length of this one."""
        padded_seconds = len(batch) * max(map(_seconds, batch))
        self._max_seconds = min(self._max_seconds, padded_seconds / 2)

    def _by_length(self, misses: list[Miss]) -> Iterator[list[Miss]]:
        """Yield the longest first: like lengths need little padding, and memory runs out early."""
        batch: list[Miss] = []
        for miss in sorted(misses, key=lambda miss: (-_seconds(miss), miss.key)):
            if batch and not self._has_room(batch):
                yield batch
                batch = []
            batch.append(miss)
        if batch:
            yield batch

    def _has_room(self, batch: list[Miss]) -> bool:
        padded_seconds = (len(batch) + 1) * _seconds(batch[0])
        return len(batch) < _MAX_UTTERANCES and padded_seconds <= self._max_seconds


# By step index. They last as long as the process keeps the run's plugins loaded.
_batchers: WeakKeyDictionary[LoadedPlugins, dict[int, Batcher]] = WeakKeyDictionary()


def batcher_for(run: Run, step_index: int, device: str) -> Batcher:
    """Return this process's batcher for a step, which remembers its limit between tasks.

    Call it once the step is set up, so that the limit leaves room for the model.
    """
    batchers = _batchers.setdefault(run.plugins, {})
    if step_index not in batchers:
        batchers[step_index] = Batcher(run.load_step(step_index), device)
    return batchers[step_index]


def _padded_seconds_on(device: str) -> float:
    """Return how much audio a batch may hold, which on a GPU follows the memory that is left."""
    if device == "cpu":
        return _CPU_SECONDS
    memory = usable_gpu_memory(device)
    if memory is None:
        return _GPU_SECONDS
    return min(memory / 1e9 * _SECONDS_PER_GB, _MAX_GPU_SECONDS)


def _by_recording(misses: list[Miss], locations: dict[str, Location]) -> Iterator[list[Miss]]:
    """Keep a recording's spans together and in order, so that it is decoded once.

    Recordings follow their files and members, so that an archive is read from front to back.
    """

    def order(miss: Miss) -> tuple[str, str, str, float]:
        span = miss.row.span
        location = locations[span.digest]
        return location.path, location.member or "", span.digest, span.offset

    batch: list[Miss] = []
    size = 0
    for digest, spans in groupby(sorted(misses, key=order), key=lambda miss: miss.row.span.digest):
        stamp = locations[digest].stamp
        batch.extend(spans)
        size += stamp[0] if stamp else _MAX_RECORDING_BYTES
        if size >= _MAX_RECORDING_BYTES or len(batch) >= _MAX_UTTERANCES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _seconds(miss: Miss) -> float:
    return miss.row.duration if "audio" in miss.row.blobs else 0.0
