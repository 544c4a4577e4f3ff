"""The part of `split` that listens. With `by_speaker` it is a step of its own, cached apart."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Array, Model, Recording, Step, fetch_model, require_extra
from speechbuild_models.speaker_embedding import find_resemblyzer_weights
from speechbuild_models.splitting.cuts import FRAME_SECONDS
from speechbuild_models.splitting.turns import find_turns, near_a_voice

if TYPE_CHECKING:
    from speechbuild_models.splitting.activity import Frames, Silero

_MODEL_FILE = "onnx/model.onnx"


class Detector(Step):
    """The settings that tell speech from pauses."""

    optional_reads = ("text",)

    #: Silero VAD tells speech from other sound, and needs the extra `vad`.
    detector: Literal["energy", "silero"] = "energy"
    #: For `energy`: how many dB under the loudest half second a pause is.
    top_db: float = Field(35, gt=0)
    #: For `silero`: the probability at which speech begins.
    threshold: float = Field(0.5, gt=0, lt=1)
    #: Listen to this channel, counted from 0, in place of the mean of all.
    channel: int | None = Field(None, ge=0)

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

    def _frames_of(self, recording: Recording) -> "Frames":
        from speechbuild import decode_windows
        from speechbuild_models.splitting.activity import Frames

        return Frames(decode_windows(recording, self.channel))


class FindTurns(Detector):
    """Find a recording's speech, and who speaks until when."""

    name = "turns"
    version = 1
    reads = ("recording",)
    #: For each frame, whether it is speech and its score. For each stretch, its three fields.
    writes = (Array("_activity"), Array("_stretches"))
    file_patterns = (_MODEL_FILE,)

    model: Model

    @property
    def libraries(self) -> list[str]:
        """Those of the detector and of the two models."""
        return [*super().libraries, "librosa", "numpy", "onnxruntime", "resemblyzer", "torch"]

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the segmentation model."""
        require_extra("speakers", "by_speaker")
        folder = fetch_model(self.model, [_MODEL_FILE])
        if not (folder / _MODEL_FILE).is_file():
            raise ValueError(f"{self.model} has no {_MODEL_FILE}")
        return super().prepare(sample_rate).model_copy(update={"model": folder})

    def setup(self, device: str) -> None:
        """Load the models."""
        from speechbuild_models.splitting.segmentation import Segmentation
        from speechbuild_models.voice_encoder import VoiceEncoder

        super().setup(device)
        self._segment = Segmentation(Path(self.model, _MODEL_FILE))
        self._encoder = VoiceEncoder(find_resemblyzer_weights(), device)

    def process(self, recording: Recording, text: Any) -> dict[str, Any]:
        """Return the activity and the stretches. A row with a text has none."""
        from speechbuild_models.splitting.activity import by_energy
        from speechbuild_models.splitting.segmentation import Voices
        from speechbuild_models.splitting.similar_voices import divide_turns

        nothing = {"_activity": np.empty((0, 2), np.float32), "_stretches": np.empty((0, 3), int)}
        if has_text(text):
            return nothing
        frames, parts = self._frames_of(recording), list[NDArray[np.float32]]()
        verdicts = self._segment(_noting_levels(frames, parts))
        whole = int(frames.seconds / FRAME_SECONDS)
        if not whole:
            return nothing
        voices = Voices(*(each[:whole] for each in verdicts))
        activity = loud = by_energy(np.concatenate(parts)[:whole], self.top_db)
        if self._silero:
            activity = self._silero(self._frames_of(recording), self.threshold)
        is_speech = activity.is_speech[:whole] & near_a_voice(voices)
        # Silero bridges the short pauses, in which voices also change.
        is_pause = ~(is_speech & loud.is_speech)
        stretches = find_turns(voices, is_pause, loud.scores)
        stretches = divide_turns(stretches, is_pause, self._frames_of(recording), self._encoder)
        return {
            "_activity": np.stack([is_speech, activity.scores[:whole]], axis=1),
            "_stretches": np.array(stretches),
        }


def has_text(text: Any) -> bool:
    """Tell whether a row has a transcript, which a cut would make wrong."""
    return bool(text and text.strip())


def _noting_levels(
    frames: Iterable[NDArray[np.float32]], levels: list[NDArray[np.float32]]
) -> Iterator[NDArray[np.float32]]:
    """Pass the frames on, and append their levels to a list."""
    from speechbuild_models.splitting.activity import levels_of

    for each in frames:
        levels.append(levels_of(each))
        yield each
