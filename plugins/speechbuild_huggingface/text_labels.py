"""Makes a transcript into the labels of a Hugging Face model, with that model's tokenizer."""

import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from speechbuild import DatasetReader

# English-only Whisper has GPT-2's vocabulary, whose end token has this id.
_ENGLISH_ONLY_END = 50256
# Corpora's codes for languages that Whisper knows by another code.
_WHISPER_CODES = {"cmn": "zh", "fil": "tl", "in": "id", "iw": "he", "jv": "jw", "nb": "no"}


class TextLabels:
    """The ids that the tokenizer gives the text."""

    reads: tuple[str, ...] = ("text",)

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __call__(self, sample: Mapping[str, Any]) -> list[int]:
        text = self._spell(sample["text"])
        ids: list[int] = self._tokenizer(text, split_special_tokens=True)["input_ids"]
        if self._tokenizer.unk_token_id in ids:
            warnings.warn("the processor's tokenizer lacks some symbols of the text", stacklevel=1)
        return ids

    def _spell(self, text: str) -> str:
        return text


class CharacterLabels(TextLabels):
    """A CTC model's characters: in its vocabulary's case, without punctuation that it lacks."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._known = set(tokenizer.get_vocab())

    def _spell(self, text: str) -> str:
        return " ".join("".join(map(self._spell_character, text)).split())

    def _spell_character(self, character: str) -> str:
        straight = character.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        for form in (character, character.upper(), character.lower(), straight):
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
        if not self._is_multilingual:
            return
        langs = [None]
        if "lang" in dataset.index.column_names:
            self.reads = ("text", "lang")
            langs = dataset.index["lang"].unique().to_pylist()
        self._check_languages(langs)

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
            if not (lang or self._tokenizer.language):
                warnings.warn(
                    "Whisper's labels say English for samples without a `lang`. Give the source "
                    "`set: {lang: ...}`, or give a processor that was loaded with `language=`.",
                    stacklevel=1,
                )

    def _language_token(self, lang: Any) -> str:
        """Return the token of the sample's language, or else of the tokenizer's, or of English."""
        names = [str(each) for each in (lang, self._tokenizer.language) if each] or ["en"]
        for name in names:
            token = f"<|{_whisper_code(name)}|>"
            # Only the later models have Cantonese.
            if self._tokenizer.convert_tokens_to_ids(token) != self._tokenizer.unk_token_id:
                return token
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
        return CharacterLabels(tokenizer)
    return TextLabels(tokenizer)


def _whisper_code(lang: str) -> str:
    """Return Whisper's code for a language's English name, or for a tag such as en-US."""
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    name = lang.strip().lower().replace("_", "-").partition("-")[0]
    return str(TO_LANGUAGE_CODE.get(name) or _WHISPER_CODES.get(name, name))
