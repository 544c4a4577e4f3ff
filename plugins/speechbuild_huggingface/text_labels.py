"""Makes a transcript into the labels of a Hugging Face model, with that model's tokenizer."""

import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from speechbuild import DatasetReader, Language

# English-only Whisper has GPT-2's vocabulary, whose end token has this id.
_ENGLISH_ONLY_END = 50256


class TextLabels:
    """The ids that the tokenizer gives the text."""

    reads: tuple[str, ...] = ("text",)

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __call__(self, sample: Mapping[str, Any]) -> list[int]:
        text = self._spell(sample["text"], Language.of(sample.get("lang")))
        ids: list[int] = self._tokenizer(text, split_special_tokens=True)["input_ids"]
        if self._tokenizer.unk_token_id in ids:
            warnings.warn("the processor's tokenizer lacks some symbols of the text", stacklevel=1)
        return ids

    def _spell(self, text: str, language: Language) -> str:
        return text


class CharacterLabels(TextLabels):
    """A CTC model's characters: in its vocabulary's case, without punctuation that it lacks."""

    def __init__(self, tokenizer: Any, dataset: DatasetReader) -> None:
        super().__init__(tokenizer)
        self._known = set(tokenizer.get_vocab())
        if "lang" in dataset.column_names:
            self.reads = ("text", "lang")

    def _spell(self, text: str, language: Language) -> str:
        return " ".join("".join(self._spell_character(each, language) for each in text).split())

    def _spell_character(self, character: str, language: Language) -> str:
        if character in self._known:
            return character
        straight = character.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        # Greek's own rule for capitals drops accents, which a vocabulary may have.
        upper = language.upper(character) if character == "i" else character.upper()
        for form in (upper, language.lower(character), straight):
            if self._known.issuperset(form):
                return form
        category = unicodedata.category(character)
        if category == "Pd":
            return " "
        return "" if category.startswith("P") else character


class WhisperLabels(TextLabels):
    """The language, the task, the mark for no timestamps, the text and the end.

    The model puts the start token before them itself. English-only models take no language or task.
    """

    def __init__(self, tokenizer: Any, dataset: DatasetReader) -> None:
        super().__init__(tokenizer)
        self._is_multilingual = tokenizer.eos_token_id != _ENGLISH_ONLY_END
        self._codes = _whisper_codes(tokenizer)
        langs = [None]
        if "lang" in dataset.column_names:
            self.reads = ("text", "lang")
            langs = dataset.require_column("lang", "labels").unique().to_pylist()
        if self._is_multilingual:
            self._check_languages(langs)
        else:
            _warn_unless_english(langs)

    def __call__(self, sample: Mapping[str, Any]) -> list[int]:
        tokenizer, prompt = self._tokenizer, []
        if self._is_multilingual:
            prompt += [self._language_token(sample.get("lang"))]
            prompt += [f"<|{tokenizer.task or 'transcribe'}|>"]
        if not tokenizer.predict_timestamps:
            prompt += ["<|notimestamps|>"]
        text = tokenizer(sample["text"], add_special_tokens=False, split_special_tokens=True)
        return [*tokenizer.convert_tokens_to_ids(prompt), *text.input_ids, tokenizer.eos_token_id]

    def _check_languages(self, langs: Iterable[Any]) -> None:
        for lang in langs:
            self._language_token(lang)
            language = Language.of(lang)
            if language.written and not language.among(self._codes):
                warnings.warn(
                    f"this Whisper has no language {lang!r}, so those samples' labels say the "
                    f"processor's, {self._tokenizer.language!r}",
                    stacklevel=1,
                )
            elif not (language.written or self._tokenizer.language):
                warnings.warn(
                    "Whisper's labels say English for samples without a `lang`. Give the source "
                    "`set: {lang: ...}`, or give a processor that was loaded with `language=`.",
                    stacklevel=1,
                )

    def _language_token(self, lang: Any) -> str:
        """Return the token of the sample's language, or else of the tokenizer's, or of English."""
        names = [each for each in (lang, self._tokenizer.language) if Language.of(each).written]
        for name in names or ["en"]:
            code = Language.of(name).among(self._codes)
            if code:
                return f"<|{code}|>"
        raise ValueError(
            f"this Whisper has no language {names[0]!r}. Give `lang` as a code such as 'en', leave "
            "those samples out with `where`, or give a processor that was loaded with the nearest "
            "`language=`."
        )


def choose_text_labels(tokenizer: Any, dataset: DatasetReader) -> TextLabels:
    """Return what makes a sample's labels for the model that this tokenizer belongs to."""
    import transformers

    if isinstance(tokenizer, transformers.WhisperTokenizer):
        return WhisperLabels(tokenizer, dataset)
    if isinstance(tokenizer, transformers.Wav2Vec2CTCTokenizer):
        return CharacterLabels(tokenizer, dataset)
    return TextLabels(tokenizer)


def _whisper_codes(tokenizer: Any) -> tuple[str, ...]:
    """Return the codes of a Whisper's languages. Only the later models have Cantonese."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    ids = tokenizer.convert_tokens_to_ids([f"<|{code}|>" for code in LANGUAGES])
    pairs = zip(LANGUAGES, ids, strict=True)
    return tuple(code for code, number in pairs if number != tokenizer.unk_token_id)


def _warn_unless_english(langs: Iterable[Any]) -> None:
    others = [each for each in map(Language.of, langs) if each.written and each.code != "en"]
    if others:
        warnings.warn(
            f"this Whisper has English alone, and some samples' `lang` is {others[0].written!r}",
            stacklevel=1,
        )
