from typing import Any, ClassVar

from speechbuild import Audio, Drop, Model
from speechbuild_models.whisper_step import UnsupportedLanguage, WhisperStep


class Transcribe(WhisperStep):
    """Give each clip that has no transcript Whisper's."""

    name = "transcribe"
    version = 2
    reads = ("audio",)
    writes = ("text", "transcript_confidence")
    score_directions: ClassVar = {"transcript_confidence": "higher"}

    #: A hub name, or a folder.
    model: Model = "openai/whisper-large-v3-turbo"
    #: Whether to replace the transcripts that are there.
    overwrite: bool = False

    @property
    def optional_reads(self) -> list[str]:
        """The text that is there, and the row's language."""
        return ["text", *super().optional_reads]

    def process(self, audio: Audio, text: Any, lang: Any = None) -> dict[str, Any]:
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
        try:
            hypothesis = self._whisper.transcribe(audio, self._code_for(lang))
        except UnsupportedLanguage as error:
            raise Drop("unsupported_language", str(error)) from None
        if not hypothesis.is_finished:
            raise Drop("endless_transcript", f"Whisper did not stop: {hypothesis.text:.80}")
        if not any(character.isalnum() for character in hypothesis.text):
            raise Drop("no_speech", "Whisper heard no word")
        return {"text": hypothesis.text, "transcript_confidence": round(hypothesis.confidence, 4)}
