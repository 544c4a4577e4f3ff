"""What the steps that run Whisper share: the model, and the choice of each clip's language."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

from speechbuild import Language
from speechbuild_models.base import ModelStep
from speechbuild_models.whisper.backend import Backend
from speechbuild_models.whisper.files import read_language_tokens
from speechbuild_models.whisper.recogniser import Whisper


class UnsupportedLanguage(Exception):
    """The model lacks a row's language."""


class WhisperStep(ModelStep):
    """Runs Whisper in the step's language, or else in the row's, or else in the one it detects."""

    libraries = (*ModelStep.libraries, "ctranslate2", *Language.libraries)  # type: ignore[assignment]
    settings_files = (*ModelStep.settings_files, "tokenizer.json", "merges.txt", "normalizer.json")

    #: The language of every row. By default each row's `lang`. For a row without one it is
    #: detected, which errs on short clips.
    language: str | None = None
    #: The weights' type on a CPU. A GPU takes float32.
    cpu_precision: Literal["int8", "float32"] = "int8"

    @property
    def optional_reads(self) -> list[str]:
        """The row's language, unless the step names one."""
        return [] if self.language else ["lang"]

    @property
    def _head(self) -> str:
        return "WhisperForConditionalGeneration"

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it has the language."""
        # An older install of the extra has `transformers` and lacks this.
        if find_spec("ctranslate2") is None:
            raise ValueError(
                "it needs an extra. In your clone of speechbuild, run: pip install '.[models]'"
            )
        step = super().prepare(sample_rate)
        codes, language = _codes_in(Path(step.model)), Language.of(self.language)
        if language.written and not language.among(codes):
            raise ValueError(
                f"{self.model} has no language {self.language!r}. It has {', '.join(codes)}."
            )
        return step

    def setup(self, device: str) -> None:
        """Load Whisper onto the device."""
        self._whisper = Whisper(Path(self.model), self._load_backend(device))
        self._codes = _codes_in(Path(self.model))

    def _load_backend(self, device: str) -> Backend:
        if device == "cpu":
            from speechbuild_models.whisper.cpu import CpuBackend

            return CpuBackend(Path(self.model), self.file_patterns, self.cpu_precision)
        from speechbuild_models.whisper.gpu import GpuBackend

        return GpuBackend(Path(self.model), device)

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
    return sorted(read_language_tokens(folder)) or ["en"]
