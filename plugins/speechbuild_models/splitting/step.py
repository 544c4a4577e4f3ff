import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from speechbuild import Drop, Model, Piece, Recording, Step
from speechbuild_models.splitting.cuts import FRAME_SECONDS, Cutter, Limits
from speechbuild_models.splitting.detection import Detector, FindTurns, has_text
from speechbuild_models.splitting.turns import Kind

# The models often give less speech than this to the wrong voice.
_LEAST_SPEECH_SECONDS = 0.5
_DROPS = {
    Kind.TWO_VOICES: ("two_voices", "two people speak at once"),
    Kind.UNCLEAR: ("unclear_voice", "the voice changes, and no pause tells where"),
}


class Split(Detector):
    """Cut long recordings into spans at their pauses. A row with a transcript stays whole."""

    name = "split"
    version = 2
    writes = ("recording",)
    makes_pieces = True
    # The model's files count in the key of `FindTurns` alone.
    file_patterns = ()

    #: Also cut where the voice changes, and leave out stretches with two voices. It needs the
    #: extra `speakers`.
    by_speaker: bool = False
    #: For `by_speaker`: the hub name or folder of pyannote's segmentation model, as ONNX.
    model: Model = "onnx-community/pyannote-segmentation-3.0"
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
    def reads(self) -> list[str]:
        """The recording, and with `by_speaker` what `FindTurns` found in it."""
        if self.by_speaker:
            return ["recording", "_activity", "_stretches"]
        return ["recording"]

    @property
    def preceded_by(self) -> list[Step]:
        """With `by_speaker`, the pass that runs the models."""
        if not self.by_speaker:
            return []
        return [FindTurns(**{name: getattr(self, name) for name in FindTurns.model_fields})]

    def setup(self, device: str) -> None:
        """Load the detector, unless `FindTurns` has run it."""
        if not self.by_speaker:
            super().setup(device)

    def process(
        self, recording: Recording, text: Any, _activity: Any = None, _stretches: Any = None
    ) -> dict[str, Any] | list[Piece]:
        """Return a piece for each span of speech, or the whole recording if it has a text."""
        if has_text(text):
            return {"recording": recording}
        if self.by_speaker:
            is_speech, scores = _activity[:, 0] > 0, _activity[:, 1]
            seconds = len(scores) * FRAME_SECONDS
        else:
            is_speech, scores, seconds = self._detect(recording)
        if len(scores) < self._limits().shortest:
            raise Drop("too_short", f"{seconds:.3f} s is too short for `min_duration`")
        if self.by_speaker:
            pieces = list(self._cut_turns(recording, is_speech, scores, _stretches.tolist()))
        else:
            spans = Cutter(is_speech, scores, self._limits()).spans()
            pieces = [_piece(recording, first, last) for first, last in spans]
        if not pieces:
            finder = "by_speaker" if self.by_speaker else self.detector
            raise Drop("no_speech", f"{finder} finds none in its {seconds:.1f} s")
        return pieces

    def _detect(self, recording: Recording) -> tuple[NDArray[np.bool_], NDArray[np.float32], float]:
        """Return the detector's verdict and score for each whole frame, and the duration."""
        from speechbuild_models.splitting.activity import by_energy, levels_of

        frames = self._frames_of(recording)
        if self._silero:
            is_speech, scores = self._silero(frames, self.threshold)
        else:
            is_speech, scores = by_energy(np.concatenate(list(map(levels_of, frames))), self.top_db)
        whole = int(frames.seconds / FRAME_SECONDS)
        return is_speech[:whole], scores[:whole], frames.seconds

    def _cut_turns(
        self,
        recording: Recording,
        is_speech: NDArray[np.bool_],
        scores: NDArray[np.float32],
        stretches: list[list[int]],
    ) -> Iterator[Piece]:
        """Yield the spans of each turn, and a dropped piece for any other stretch with speech."""
        limits = self._limits()
        for low, high, kind in stretches:
            speech = is_speech[low:high].sum() * FRAME_SECONDS
            if not speech:
                continue
            if kind != Kind.ONE_VOICE:
                yield _piece(recording, low, high, Drop(*_DROPS[Kind(kind)]))
            elif speech < _LEAST_SPEECH_SECONDS:
                detail = f"{speech:.2f} s of speech is too little to tell its voice"
                yield _piece(recording, low, high, Drop("unclear_voice", detail))
            elif high - low < limits.shortest:
                detail = f"the turn's {(high - low) * FRAME_SECONDS:.2f} s is under `min_duration`"
                yield _piece(recording, low, high, Drop("short_turn", detail))
            else:
                for first, last in Cutter(is_speech[low:high], scores[low:high], limits).spans():
                    yield _piece(recording, low + first, low + last)

    def _limits(self) -> Limits:
        frame = FRAME_SECONDS
        others = (round(each / frame) for each in (self.min_pause, self.max_pause, self.margin))
        return Limits(math.ceil(self.min_duration / frame), int(self.max_duration / frame), *others)


def _piece(recording: Recording, first: int, last: int, drop: Drop | None = None) -> Piece:
    """Return the piece between two frames, which is left out if there is a drop."""
    start, end = (round(each * FRAME_SECONDS, 3) for each in (first, last))
    cut = recording.cut(start, round(end - start, 3))
    return Piece(f"@{start:.3f}-{end:.3f}", drop or {"recording": cut}, recording=cut)
