import math
from typing import Any, Literal

from speechbuild import Language, Model, Step
from speechbuild_models import error_rates
from speechbuild_models.error_rates import Comparison, compare, main_script, script_family
from speechbuild_models.hearing import Hear
from speechbuild_models.spoken_numbers import can_spell_numbers

# A detected language is taken above the first probability, and trusted above the second.
_LIKELY_LANGUAGE, _SURE_LANGUAGE = 0.5, 0.8
# Whisper itself takes a mean log probability under -1 for a failure.
_LEAST_CONFIDENCE = math.exp(-1)
# Whisper often mishears a few words, and they are then all of a shorter text.
_FEWEST_LETTERS = 20


class CheckText(Step):
    """Compare each transcript with what Whisper hears. The transcript stays as it is."""

    name = "check_text"
    version = 2
    reads = ("_hearing",)
    expected_reads = ("text",)
    writes = ("heard", "cer", "wer", "text_mismatch", "text_unchecked")
    libraries = error_rates.LIBRARIES
    # The model's files count in the key of `Hear` alone.
    file_patterns = ()

    #: A Whisper model's hub name, or its folder.
    model: Model = "openai/whisper-small"
    #: The language of every row. By default each row's `lang`. For a row without one it is
    #: detected, which errs on short clips.
    language: str | None = None
    #: The weights' type on a CPU. A GPU takes float32.
    cpu_precision: Literal["int8", "float32"] = "int8"

    @property
    def optional_reads(self) -> list[str]:
        """The text, and its normalised form, which counts in its place as in the `text` step."""
        return ["text", "normalized_text"]

    @property
    def preceded_by(self) -> list[Step]:
        """The transcription, which is cached apart from the comparison."""
        return [Hear(model=self.model, language=self.language, cpu_precision=self.cpu_precision)]

    @property
    def score_directions(self) -> dict[str, Literal["higher", "lower"]]:
        """The error rates are better when low."""
        return dict.fromkeys(("cer", "wer", "text_mismatch"), "lower")

    def process(self, _hearing: dict[str, Any], text: Any, normalized_text: Any) -> dict[str, Any]:
        """Return what was heard, with the error rates or else the reason why there are none."""
        if isinstance(normalized_text, str) and normalized_text.strip():
            text = normalized_text
        heard, language = _hearing["text"], Language.of(_hearing["language"])
        fields = {"heard": heard, "cer": None, "wer": None, "text_mismatch": 0.0}
        if heard is None:
            return fields | {"text_unchecked": "unsupported_language"}
        comparison = compare(text or "", heard, language)
        reason = _reason_to_doubt(_hearing, text or "", comparison, language)
        if reason:
            return fields | {"text_unchecked": reason}
        cer, wer = round(comparison.cer, 4), round(comparison.wer, 4)
        is_reliable = (
            _hearing["confidence"] >= _LEAST_CONFIDENCE
            and _hearing["language_probability"] >= _SURE_LANGUAGE
            and comparison.length >= _FEWEST_LETTERS
        )
        mismatch = cer if is_reliable else 0.0
        return fields | {"cer": cer, "wer": wer, "text_mismatch": mismatch, "text_unchecked": None}


def _reason_to_doubt(
    hearing: dict[str, Any], text: str, comparison: Comparison, language: Language
) -> str | None:
    """Return why a difference between the two texts would not be the transcript's fault."""
    if not comparison.given:
        return "no_text"
    if comparison.given == comparison.heard:
        return None
    if not hearing["is_finished"]:
        return "endless_transcript"
    if hearing["language_probability"] < _LIKELY_LANGUAGE:
        return "uncertain_language"
    own = script_family(language.script)
    if comparison.is_transliterated and main_script(text) == own:
        return "other_script"
    given_digits, heard_digits = (
        any(map(str.isdecimal, each)) for each in (comparison.given, comparison.heard)
    )
    if given_digits != heard_digits and not can_spell_numbers(language):
        return "unspelled_numbers"
    return None
