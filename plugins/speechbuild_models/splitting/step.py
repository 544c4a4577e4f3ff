import math
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from speechbuild import Drop, Piece, Recording, Step, require_extra
from speechbuild_models.splitting.cuts import Cutter, Limits

if TYPE_CHECKING:
    from speechbuild_models.splitting.activity import Silero


class Split(Step):
    """Cut long recordings into spans at their pauses. A row with a transcript stays whole."""

    name = "split"
    version = 2
    reads = ("recording",)
    optional_reads = ("text",)
    writes = ("recording",)
    makes_pieces = True

    #: Silero VAD tells speech from other sound, and needs the extra `vad`.
    detector: Literal["energy", "silero"] = "energy"
    #: Seconds. Less speech joins its neighbour, or is given the silence around it.
    min_duration: float = Field(1, ge=0.1, le=3600)
    #: Seconds. Longer speech is cut at its longest pause, or else where it is weakest.
    max_duration: float = Field(20, le=3 * 3600)
    #: Seconds. A shorter pause is cut at only to keep under `max_duration`.
    min_pause: float = Field(0.5, gt=0, le=3600)
    #: Seconds. Speech that is too short is not joined across a longer pause.
    max_pause: float = Field(2, gt=0, le=3600)
    #: The seconds that are kept before and after the speech.
    margin: float = Field(0.15, ge=0, le=10)
    #: For `energy`: how many dB under the loudest half second a pause is.
    top_db: float = Field(35, gt=0)
    #: For `silero`: the probability at which speech begins.
    threshold: float = Field(0.5, gt=0, lt=1)
    #: Listen to this channel, counted from 0, in place of the mean of all.
    channel: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _leave_room_for_a_cut(self) -> Self:
        # A tenth of a second covers the rounding to frames.
        least = round(2 * self.min_duration + 0.1, 6)
        if self.max_duration < least:
            raise ValueError(
                f"max_duration should be at least {least:g}, a little over twice min_duration, so "
                "that a longer span can be cut in two"
            )
        return self

    @property
    def libraries(self) -> list[str]:
        """The decoder, and Silero's libraries if it is the detector."""
        if self.detector == "silero":
            return ["av", "silero-vad", "torch"]
        return ["av"]

    def prepare(self, sample_rate: int | None) -> Self:
        """Refuse `silero` if its extra is not installed."""
        if self.detector == "silero":
            require_extra("vad", "silero")
        return self

    def setup(self, device: str) -> None:
        """Load Silero, if it is the detector."""
        from speechbuild_models.splitting import activity

        self._silero: Silero | None = activity.Silero() if self.detector == "silero" else None

    def process(self, recording: Recording, text: Any) -> dict[str, Any] | list[Piece]:
        """Return a piece for each span of speech, or the whole recording if it has a text."""
        from speechbuild import decode_windows
        from speechbuild_models.splitting.activity import FRAME_SECONDS, Frames, by_energy

        if text and text.strip():
            return {"recording": recording}
        frames = Frames(decode_windows(recording, self.channel))
        if self._silero:
            is_speech, scores = self._silero(frames, self.threshold)
        else:
            is_speech, scores = by_energy(frames, self.top_db)
        whole = int(frames.seconds / FRAME_SECONDS)
        limits = self._limits(FRAME_SECONDS)
        if whole < limits.shortest:
            raise Drop("too_short", f"{frames.seconds:.3f} s is too short for `min_duration`")
        pieces = []
        for first, last in Cutter(is_speech[:whole], scores[:whole], limits).spans():
            start, end = (round(each * FRAME_SECONDS, 3) for each in (first, last))
            cut = recording.cut(start, round(end - start, 3))
            pieces.append(Piece(f"@{start:.3f}-{end:.3f}", {"recording": cut}))
        if not pieces:
            raise Drop("no_speech", f"{self.detector} finds none in its {frames.seconds:.1f} s")
        return pieces

    def _limits(self, frame: float) -> Limits:
        others = (round(each / frame) for each in (self.min_pause, self.max_pause, self.margin))
        return Limits(math.ceil(self.min_duration / frame), int(self.max_duration / frame), *others)
