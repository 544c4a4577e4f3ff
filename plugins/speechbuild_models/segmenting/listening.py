"""The costly half of `segment`. It never sees the text, so a correction does not rerun it."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import groupby, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, Drop, Recording
from speechbuild_models.base import ModelStep
from speechbuild_models.segmenting.heard import Heard
from speechbuild_models.spelling import Alphabet
from speechbuild_models.whisper.step import UnsupportedLanguage, WhisperStep

#: Seconds that are heard beyond each end of a span, since its times may be off.
REACH = 2.5
#: The fields that hold a `Heard`, in the order of its own.
HEARD_FIELDS = tuple(f"_{each.name}" for each in fields(Heard))
# Seconds. Spans up to this long are decoded whole, in one pass over their file.
_SHORT_SPAN = 120
_WINDOWS_ON_A_GPU = 12

Samples = NDArray[np.float32]


class Window(NamedTuple):
    """As much of a recording as a model takes at once."""

    samples: Samples
    #: The frames that count. The others are context.
    kept: slice
    language: str | None = None


class Listener(Protocol):
    """A kind of model."""

    sample_rate: int

    def windows(self, parts: Iterable[Samples]) -> Iterator[Window]:
        """Yield a recording's windows, given its samples in parts of any length."""

    def hear(self, windows: list[Window]) -> Iterable[Any]:
        """Return what the model makes of each window."""

    def join(self, results: list[Any]) -> Heard:
        """Return what is heard in a recording, given the result for each of its windows."""


class _Listen(ModelStep):
    """Write down the letters that a model hears in a recording, with their times."""

    name = "listen"
    reads = ("recording",)
    writes = tuple(map(Array, HEARD_FIELDS))

    channel: int | None = None

    def _start(self, listener: Listener, device: str) -> None:
        self._listener = listener
        self._batch_size = 1 if device == "cpu" else _WINDOWS_ON_A_GPU

    def _language_for(self, lang: Any) -> str | None:
        """Return the language to tell the model. Raise Drop if the model lacks the row's."""
        return None

    def process_batch(
        self, recording: list[Recording], lang: list[Any] | None = None
    ) -> Iterator[dict[str, Any] | Drop]:
        """Yield what is heard in each recording or span. A batch of windows may cover several."""
        windows = self._windows(recording, lang or repeat(None))
        for _, own in groupby(self._results(windows), key=itemgetter(0)):
            results = [result for _, result in own]
            if isinstance(results[-1], Drop):
                yield results[-1]
            else:
                heard = self._listener.join(results)
                yield {name: getattr(heard, name[1:]) for name in HEARD_FIELDS}

    def _results(self, windows: Iterator[tuple[int, Window | Drop]]) -> Iterator[tuple[int, Any]]:
        for batch in iter(lambda: list(islice(windows, self._batch_size)), []):
            results = iter(self._listener.hear([w for _, w in batch if isinstance(w, Window)]))
            for row, window in batch:
                yield row, window if isinstance(window, Drop) else next(results)

    def _windows(
        self, recordings: list[Recording], langs: Iterable[Any]
    ) -> Iterator[tuple[int, Window | Drop]]:
        """Yield each row's number with each of its windows. A Drop is the last of its row."""
        decoded = _decoded(map(widened, recordings), self.channel)
        for row, (parts, lang) in enumerate(zip(decoded, langs, strict=False)):
            try:
                if isinstance(parts, Drop):
                    raise parts
                language = self._language_for(lang)
                for window in self._listener.windows(_at_rate(parts, self._listener.sample_rate)):
                    yield row, window._replace(language=language)
            except Drop as drop:
                yield row, drop


class ListenByCtc(_Listen):
    """Listen with a CTC model."""

    version = 1
    libraries = (*ModelStep.libraries, "av", "soxr")  # type: ignore[assignment]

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
        from speechbuild_models.segmenting.ctc_listener import CtcListener

        self._start(CtcListener(Path(self.model), device), device)


class ListenByWhisper(WhisperStep, _Listen):
    """Listen with Whisper."""

    version = 1
    libraries = (*WhisperStep.libraries, "av", "onnxruntime", "silero-vad", "soxr")  # type: ignore[assignment]

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        from speechbuild_models.segmenting.whisper_listener import WhisperListener

        super().setup(device)
        self._start(WhisperListener(self._whisper), device)

    def _language_for(self, lang: Any) -> str | None:
        try:
            return self._code_for(lang)
        except UnsupportedLanguage as error:
            raise Drop("unsupported_language", str(error)) from None


def widened(span: Recording) -> Recording:
    """Return the audio that is listened to for a row: its span, and what is near it in its file."""
    offset = max(0.0, span.offset - REACH)
    if span.duration is None:
        return replace(span, offset=offset)
    duration = span.offset - offset + span.duration + REACH
    # A rounded time may itself be a little past the end.
    return replace(span, offset=offset, duration=duration, overrun=span.overrun + REACH + 0.1)


def _decoded(spans: Iterable[Recording], channel: int | None) -> Iterator[Iterable[Audio] | Drop]:
    """Yield the audio of each span, in parts."""
    from speechbuild import decode_spans, decode_windows

    def kind(span: Recording) -> tuple[Any, ...]:
        is_short = span.duration is not None and span.duration <= _SHORT_SPAN
        return is_short, span.digest, span.path

    for (is_short, *_), alike in groupby(spans, key=kind):
        if is_short:
            for audio in decode_spans(list(alike), channel, _SHORT_SPAN + 1):
                yield audio if isinstance(audio, Drop) else [audio]
        else:
            yield from (decode_windows(span, channel) for span in alike)


def _at_rate(parts: Iterable[Audio], sample_rate: int) -> Iterator[Samples]:
    import soxr

    stream = None
    for part in parts:
        stream = stream or soxr.ResampleStream(part.sample_rate, sample_rate, 1)
        yield stream.resample_chunk(part.samples)
    if stream:
        yield stream.resample_chunk(np.empty(0, np.float32), last=True)
