"""What the steps that run Whisper share: the model, and the choice of each clip's language."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from speechbuild import Language
from speechbuild_models.base import ModelStep
from speechbuild_models.files import read_json

if TYPE_CHECKING:
    from speechbuild_models.whisper import Whisper


class UnsupportedLanguage(Exception):
    """The model lacks a row's language."""


class WhisperStep(ModelStep):
    """Runs Whisper in the step's language, or else in the row's, or else in the one it detects."""

    libraries = (*ModelStep.libraries, *Language.libraries)  # type: ignore[assignment]
    settings_files = (*ModelStep.settings_files, "tokenizer.json", "merges.txt", "normalizer.json")

    #: The language of every row. By default each row's `lang`. For a row without one it is
    #: detected, which errs on short clips.
    language: str | None = None

    @property
    def optional_reads(self) -> list[str]:
        """The row's language, unless the step names one."""
        return [] if self.language else ["lang"]

    @property
    def _head(self) -> str:
        return "WhisperForConditionalGeneration"

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it has the language."""
        step = super().prepare(sample_rate)
        codes, language = _codes_in(Path(step.model)), Language.of(self.language)
        if language.written and not language.among(codes):
            raise ValueError(
                f"{self.model} has no language {self.language!r}. It has {', '.join(codes)}."
            )
        return step

    def setup(self, device: str) -> None:
        """Load Whisper onto the device."""
        from speechbuild_models import whisper

        self._whisper: Whisper = whisper.Whisper(Path(self.model), device)
        self._codes = _codes_in(Path(self.model))

    def _code_for(self, lang: Any) -> str | None:
        """Return Whisper's code for a row, or None to detect it. Raise UnsupportedLanguage."""
        language = Language.of(self.language or lang)
        if not language.written or language.code == "mul":
            return None
        code = language.among(self._codes)
        if code is None:
            raise UnsupportedLanguage(f"this Whisper has no language {language.written!r}")
        return code


def _codes_in(folder: Path) -> list[str]:
    """Return the codes of a model's languages."""
    config = read_json(folder / "generation_config.json")
    marks = config.get("lang_to_id") if config.get("is_multilingual") else None
    return sorted(mark.strip("<|>") for mark in marks or ["en"])
