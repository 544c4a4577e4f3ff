"""The costly half of `segment`. It never sees the text, so a correction does not rerun it."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, Drop, Recording
from speechbuild_models.base import ModelStep
from speechbuild_models.segmenting.heard import Heard
from speechbuild_models.spelling import Alphabet

if TYPE_CHECKING:
    from speechbuild_models.segmenting.emissions import CtcListener

#: Seconds that are heard beyond each end of a span, since its times may be off.
REACH = 2.5
#: The fields that hold a `Heard`, in the order of its own.
HEARD_FIELDS = tuple(f"_{each.name}" for each in fields(Heard))
# Seconds. Spans up to this long are decoded whole, in one pass over their file.
_SHORT_SPAN = 120


class Listen(ModelStep):
    """Write down the letters that a model hears in a recording, with their times."""

    name = "listen"
    version = 1
    reads = ("recording",)
    writes = tuple(map(Array, HEARD_FIELDS))
    libraries = (*ModelStep.libraries, "av", "soxr")  # type: ignore[assignment]

    channel: int | None = None

    @property
    def _head(self) -> str:
        return "ForCTC"

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it spells in letters."""
        step = super().prepare(sample_rate)
        Alphabet(Path(step.model))
        return step

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        from speechbuild_models.segmenting import emissions

        self._listener: CtcListener = emissions.CtcListener(Path(self.model), device)

    def process_batch(self, recording: list[Recording]) -> Iterator[dict[str, Any] | Drop]:
        """Yield what is heard in each recording or span."""
        for parts in self._decoded(map(widened, recording)):
            try:
                if isinstance(parts, Drop):
                    raise parts
                heard = self._listener.listen(_resampled(parts, self._listener.sample_rate), None)
                yield {name: getattr(heard, name[1:]) for name in HEARD_FIELDS}
            except Drop as drop:
                yield drop

    def _decoded(self, spans: Iterable[Recording]) -> Iterator[Iterable[Audio] | Drop]:
        """Yield the audio of each span, in parts."""
        from speechbuild import decode_spans, decode_windows

        def kind(span: Recording) -> tuple[Any, ...]:
            is_short = span.duration is not None and span.duration <= _SHORT_SPAN
            return is_short, span.digest, span.path

        for (is_short, *_), alike in groupby(spans, key=kind):
            if is_short:
                for audio in decode_spans(list(alike), self.channel, _SHORT_SPAN + 1):
                    yield audio if isinstance(audio, Drop) else [audio]
            else:
                yield from (decode_windows(span, self.channel) for span in alike)


def widened(span: Recording) -> Recording:
    """Return the audio that is listened to for a row: its span, and what is near it in its file."""
    offset = max(0.0, span.offset - REACH)
    if span.duration is None:
        return replace(span, offset=offset)
    duration = span.offset - offset + span.duration + REACH
    # A rounded time may itself be a little past the end.
    return replace(span, offset=offset, duration=duration, overrun=span.overrun + REACH + 0.1)


def _resampled(parts: Iterable[Audio], sample_rate: int) -> Iterator[NDArray[np.float32]]:
    import soxr

    stream = None
    for part in parts:
        stream = stream or soxr.ResampleStream(part.sample_rate, sample_rate, 1)
        yield stream.resample_chunk(part.samples)
    if stream:
        yield stream.resample_chunk(np.empty(0, np.float32), last=True)
