from collections import Counter
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from speechbuild import Array, Drop, Language, Model, Statistic, Step, fetch_model, require_extra
from speechbuild_text import normalizer
from speechbuild_text.cleaning import Cleaning
from speechbuild_text.tokenizers import espeak, huggingface, mandarin, phonemes
from speechbuild_text.tokenizers.characters import code_points, given_symbols
from speechbuild_text.tokenizers.sentencepiece import Algorithm, SentencePiece, Training
from speechbuild_text.tokenizers.subwords import Subwords
from speechbuild_text.unknown import describe_unknown
from speechbuild_text.vocabulary import SUBWORDS, TokenizerKind, Trained, Vocabulary, load_subwords

_SERVED_BY = {
    "vocabulary": ("chars", "phonemes"),
    "model": SUBWORDS,
    "vocab_size": ("sentencepiece",),
    "algorithm": ("sentencepiece",),
    "stress": ("phonemes",),
}
_LIBRARIES = {
    "phonemes": ["phonemizer", mandarin.LIBRARY, *Language.libraries],
    "sentencepiece": ["sentencepiece"],
    "huggingface": ["tokenizers", "transformers"],
}


class Text(Step, Cleaning):
    """Clean and tokenize the transcript, or its normalised form where the source gives one.

    Characters and phonemes are stored as code points, so a new one changes no other sample.
    """

    name = "text"
    version = 2
    reads = ("text",)
    file_patterns = huggingface.FILES
    after_augmentation: ClassVar = dict.fromkeys(
        ("text_tokens", "letter_tokens", "text_offsets", "word_spans"), "keep"
    )

    #: How the text becomes `text_tokens`. `none` only cleans the text.
    tokenizer: TokenizerKind | Literal["none"] = "chars"
    #: The characters or phonemes in the order of their ids, or a file of them.
    vocabulary: tuple[str, ...] | Path | None = None
    #: A SentencePiece model's file, or a Hugging Face tokenizer's name or folder.
    model: Model | None = None
    #: The number of tokens in a SentencePiece model that is trained.
    vocab_size: int = Field(1024, ge=4, le=1_000_000)
    #: The type of a SentencePiece model that is trained.
    algorithm: Algorithm = "unigram"
    #: Whether phonemes include stress marks.
    stress: bool = True
    #: What becomes of an utterance with a symbol that the tokenizer lacks.
    unknown: Literal["keep", "drop"] = "keep"
    #: Leave this unset. The build fills it in, so that eSpeak's version is in the cache key.
    espeak_version: str | None = None

    _subwords: Subwords | None = PrivateAttr(None)
    _phonemizers: dict[str, phonemes.Phonemizer] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _refuse_idle_settings(self) -> Self:
        changed = [
            name for name in _SERVED_BY if getattr(self, name) != Text.model_fields[name].default
        ]
        for name in changed:
            if self.tokenizer not in _SERVED_BY[name]:
                raise ValueError(f"`{name}` is for the tokenizer {' or '.join(_SERVED_BY[name])}")
            if self.model and name in ("vocab_size", "algorithm"):
                raise ValueError(f"`{name}` is for training a model, and `model` gives one")
        if self.tokenizer == "huggingface" and self.model is None:
            raise ValueError("name the tokenizer, as in `model: openai-community/gpt2`")
        return self

    @property
    def optional_reads(self) -> list[str]:
        """The other forms of the text, and `lang` where it can change the result."""
        fields = ["normalized_text", "raw_text"]
        if not self.language and (self.depends_on_language or self.tokenizer == "phonemes"):
            fields.append("lang")
        return fields

    @property
    def writes(self) -> list[str | Array]:
        """The cleaned and the raw text, and the arrays that the tokenizer gives."""
        if self.tokenizer == "none":
            return ["text", "raw_text"]
        phonemizer: dict[str, str | bool] = {"stress": self.stress}
        vocabulary = Vocabulary(
            tokenizer=self.tokenizer,
            given=self.vocabulary if isinstance(self.vocabulary, tuple) else None,
            model=self.model if isinstance(self.model, Path) else None,
            phonemizer=phonemizer if self.tokenizer == "phonemes" else None,
        )
        fields: list[str | Array] = [
            "text",
            "raw_text",
            Array("text_tokens", vocabulary=vocabulary),
        ]
        if self.tokenizer in SUBWORDS:
            fields.append(Array("text_offsets"))
        if self.tokenizer == "phonemes":
            fields.append(Array("word_spans"))
            if self._has_letters:
                fields.append(Array("letter_tokens", vocabulary=vocabulary))
        if self._may_lack_symbols:
            fields.append("unknown_symbols")
        return fields

    @property
    def libraries(self) -> list[str]:
        """The libraries of the tokenizer and of the cleaning."""
        return sorted({*_LIBRARIES.get(self.tokenizer, ()), *self.cleaning_libraries})

    @property
    def statistics(self) -> list[Statistic]:
        """The training of a SentencePiece model, if one is needed."""
        if self.tokenizer != "sentencepiece" or self.model:
            return []
        return [Training(**self.model_dump(include=set(Training.model_fields)))]

    @property
    def runs_in_plan(self) -> bool:
        """True unless it needs the normalizer or a subword model."""
        return not self.normalizer and self.tokenizer not in SUBWORDS

    @property
    def _may_lack_symbols(self) -> bool:
        return self.tokenizer != "chars" or self.vocabulary is not None

    @property
    def _has_letters(self) -> bool:
        """Whether letters ship beside the phonemes. A given vocabulary must have capitals."""
        return not isinstance(self.vocabulary, tuple) or any(
            len(each) == 1 and each.isupper() for each in self.vocabulary
        )

    def prepare(self, sample_rate: int | None) -> Self:
        """Read the given vocabulary, fetch the tokenizer, and check the language."""
        settled: dict[str, Any] = {}
        self._check_language()
        if self.vocabulary is not None:
            settled["vocabulary"] = given_symbols(self.vocabulary)
        if self.tokenizer == "phonemes":
            settled["espeak_version"] = espeak.espeak_version()
        if self.model and self.tokenizer == "sentencepiece":
            _check_sentencepiece(self.model)
        elif self.model:
            settled["model"] = _tokenizer_folder(self.model)
        return self.model_copy(update=settled)

    def _check_language(self) -> None:
        """Raise ValueError if a part of the step cannot serve the language that the step names."""
        language = Language.of(self.language)
        if self.normalizer:
            normalizer.check_language(language)
        if not language.written:
            return
        if self.tokenizer == "phonemes":
            espeak.espeak_version()
            if not espeak.voice_for(language):
                known = ", ".join(sorted(espeak.voice_names()))
                raise ValueError(f"eSpeak has no language {self.language!r}. It has {known}.")
        elif not language.is_known:
            raise ValueError(f"{self.language!r} is no language. Give a code such as `de`.")

    def process(
        self,
        text: str,
        normalized_text: Any,
        raw_text: Any,
        sentencepiece: Trained = None,
        lang: Any = None,
    ) -> dict[str, Any]:
        """Return the cleaned text and its tokens. Drop an utterance whose text is empty."""
        language = self.language_of(lang)
        cleaned = self.cleaned(text, normalized_text, language)
        if not cleaned.strip():
            cause = "cleaning leaves nothing of it" if text.strip() else "the transcript is empty"
            raise Drop("empty_text", cause)
        fields = {"text": cleaned, "raw_text": raw_text or text}
        if self.tokenizer == "none":
            return fields
        if self.tokenizer == "phonemes":
            arrays, unknown = self._phonemize(cleaned, language)
        else:
            arrays, unknown = self._tokenize(cleaned, sentencepiece)
        if unknown and (self.unknown == "drop" or not len(arrays["text_tokens"])):
            raise Drop("unknown_symbols", describe_unknown(Counter(unknown)))
        fields |= arrays
        if self._may_lack_symbols:
            fields["unknown_symbols"] = unknown
        return fields

    def _tokenize(self, text: str, trained: Trained) -> tuple[dict[str, Any], str]:
        """Return the arrays for a text, and the symbols in it that the tokenizer lacks."""
        if self.tokenizer == "sentencepiece" or self.tokenizer == "huggingface":
            if self._subwords is None:
                model = Path(self.model) if self.model else None
                self._subwords = load_subwords(self.tokenizer, model, trained)
            encoding = self._subwords.encode(text)
            ids, offsets = (np.array(each, dtype=np.int32) for each in encoding)
            unknown = self._subwords.unknown_symbols(text, encoding)
            return {"text_tokens": ids, "text_offsets": offsets}, unknown
        return {"text_tokens": code_points(text)}, self._not_given(text)

    def _phonemize(self, text: str, language: Language) -> tuple[dict[str, Any], str]:
        """Return the arrays for a text, and the symbols in it that have no phonemes or no id."""
        voice = espeak.voice_for(language) if language.written else "en-us"
        if voice is None:
            raise Drop("unsupported_language", f"eSpeak has no language {language.written!r}")
        if voice not in self._phonemizers:
            self._phonemizers[voice] = phonemes.Phonemizer(voice, self.stress)
        transcription = self._phonemizers[voice].transcribe(text)
        if transcription.unknown and transcription.says_nothing:
            lacking = describe_unknown(Counter(transcription.unknown))
            raise Drop("unknown_symbols", f"eSpeak's voice {voice} can read no word: {lacking}")
        arrays = {
            "text_tokens": code_points(transcription.phonemes),
            "word_spans": np.array(transcription.spans, dtype=np.int32).reshape(-1, 4),
        }
        unknown = transcription.unknown + self._not_given(transcription.phonemes)
        if self._has_letters:
            letters = phonemes.letters_of(text, language)
            arrays["letter_tokens"] = code_points(letters)
            unknown += self._not_given(
                "".join(letters[span[0] : span[1]] for span in transcription.spans)
            )
        return arrays, unknown

    def _not_given(self, symbols: str) -> str:
        if not isinstance(self.vocabulary, tuple):
            return ""
        lacking = set(symbols).difference(self.vocabulary)
        return "".join(each for each in symbols if each in lacking)


def _check_sentencepiece(model: Path | str) -> None:
    if not (isinstance(model, Path) and model.is_file()):
        raise ValueError(
            f"the model {model} is not a file. For a hub's, use tokenizer: huggingface"
        )
    try:
        SentencePiece(model.read_bytes())
    except ValueError as error:
        raise ValueError(f"{model}: {error}") from None


def _tokenizer_folder(model: Path | str) -> Path:
    require_extra("models", "this tokenizer")
    folder = fetch_model(model, huggingface.FILES)
    # Given only a config.json, transformers makes up an empty tokenizer.
    if not any(file for pattern in huggingface.FILES[1:] for file in folder.glob(pattern)):
        raise ValueError(f"{model} has no tokenizer's files")
    return folder
