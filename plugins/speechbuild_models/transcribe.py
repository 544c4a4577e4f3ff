from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from speechbuild import Audio, Drop, Model
from speechbuild_models.base import ModelStep
from speechbuild_models.files import read_json

if TYPE_CHECKING:
    from speechbuild_models.whisper import Whisper


class Transcribe(ModelStep):
    """Give each clip that has no transcript Whisper's."""

    name = "transcribe"
    version = 1
    reads = ("audio",)
    optional_reads = ("text",)
    writes = ("text", "transcript_confidence")
    score_directions: ClassVar = {"transcript_confidence": "higher"}
    settings_files = (*ModelStep.settings_files, "tokenizer.json", "merges.txt", "normalizer.json")

    #: A hub name, or a folder.
    model: Model = "openai/whisper-large-v3-turbo"
    #: A code such as `en`. By default it is detected for each clip, which errs on short ones.
    language: str | None = None
    #: Whether to replace the transcripts that are there.
    overwrite: bool = False

    @property
    def _head(self) -> str:
        return "WhisperForConditionalGeneration"

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it has the language."""
        step = super().prepare(sample_rate)
        marks = read_json(Path(step.model) / "generation_config.json").get("lang_to_id")
        languages = sorted(mark.strip("<|>") for mark in marks or ["en"])
        if self.language not in (None, *languages):
            raise ValueError(
                f"{self.model} has no language {self.language!r}. It has {', '.join(languages)}."
            )
        return step

    def setup(self, device: str) -> None:
        """Load Whisper onto the device."""
        from speechbuild_models import whisper

        self._whisper: Whisper = whisper.Whisper(Path(self.model), self.language, device)

    def process(self, audio: Audio, text: Any) -> dict[str, Any]:
        """Return the clip's transcript and its confidence. Drop a clip with no speech."""
        if text and text.strip() and not self.overwrite:
            return {"text": text, "transcript_confidence": 1.0}
        # Whisper would silently leave out the rest of a longer clip.
        most = self._whisper.max_seconds
        if audio.duration > most:
            detail = f"{audio.duration:.3f} s is over Whisper's {most:g} s. Begin with `split`."
            raise Drop("too_long", detail)
        # Whisper makes up words for silence.
        if not audio.samples.any():
            raise Drop("no_speech", "every sample is zero")
        hypothesis = self._whisper.transcribe(audio)
        if not hypothesis.is_finished:
            raise Drop("endless_transcript", f"Whisper did not stop: {hypothesis.text:.80}")
        if not any(character.isalnum() for character in hypothesis.text):
            raise Drop("no_speech", "Whisper heard no word")
        return {"text": hypothesis.text, "transcript_confidence": round(hypothesis.confidence, 4)}
