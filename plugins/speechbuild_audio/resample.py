from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from pydantic import Field

from speechbuild import Audio, Drop, Recording, Step
from speechbuild_audio.level import within_full_scale

_SECONDS_HELD = 60


class Resample(Step):
    """Decode each recording to mono audio at one sample rate."""

    name = "resample"
    version = 2
    reads = ("recording",)
    writes = ("audio", "gain")
    libraries = ("av",)

    #: The rate of the decoded audio, in Hz.
    sample_rate: int = Field(22050, ge=1000, le=384_000)
    #: Take this channel, counted from 0, in place of the mean of all.
    channel: int | None = Field(None, ge=0)
    #: The most seconds in a clip, which is held in memory whole. A recording that is read in spans
    #: may be longer.
    max_duration: float = Field(3 * 3600, gt=0, le=1e9)

    @property
    def output_sample_rate(self) -> int:
        """The rate of the decoded audio."""
        return self.sample_rate

    def process_batch(self, recording: list[Recording]) -> Iterable[dict[str, Any] | Drop]:
        """Return the audio and its gain, or a Drop, for each span.

        The result is a list, which callers and subclasses may index, unless the spans are too long
        to hold at once.
        """
        results = self._results(recording)
        is_long = sum(span.duration or 0 for span in recording) > _SECONDS_HELD
        if is_long and type(self) is Resample:
            return results
        return list(results)

    def _results(self, recording: list[Recording]) -> Iterator[dict[str, Any] | Drop]:
        from speechbuild import decode_spans

        for _, spans in groupby(recording, key=lambda span: (span.digest, span.path)):
            for decoded in decode_spans(list(spans), self.channel, self.max_duration):
                yield decoded if isinstance(decoded, Drop) else self._convert(decoded)

    def _convert(self, audio: Audio) -> dict[str, Any]:
        scaled, gain = within_full_scale(audio.resampled(self.sample_rate).samples)
        return {"audio": Audio(scaled, self.sample_rate), "gain": gain}
