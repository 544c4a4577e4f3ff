import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from speechbuild import (
    Drop,
    Language,
    Model,
    Piece,
    Recording,
    Sidecar,
    Step,
    Utterance,
    decode_text,
    read_text,
    tidy_fields,
)
from speechbuild_models.files import read_json
from speechbuild_models.segmenting.book import Book
from speechbuild_models.segmenting.heard import Heard
from speechbuild_models.segmenting.listening import HEARD_FIELDS, ListenByCtc, ListenByWhisper
from speechbuild_models.segmenting.other_texts import find_other_texts
from speechbuild_models.segmenting.text_files import TextFinder

_ENGLISH_MODEL, _OTHER_MODEL = "facebook/wav2vec2-base-960h", "openai/whisper-small"


class Segment(Step):
    """Cut a recording into sentences with their text. What does not match is left out."""

    name = "segment"
    version = 2
    reads = ("recording", *HEARD_FIELDS)
    libraries = ("numpy", "rapidfuzz", *Language.libraries)
    makes_pieces = True
    timed_fields = ("words",)
    score_directions: ClassVar = {"align_score": "higher"}
    # The model's files count in the key of the listening step alone.
    file_patterns = ()

    #: A CTC model that spells in letters, or a Whisper model, as a hub name or a folder. By default
    #: `facebook/wav2vec2-base-960h`, or `openai/whisper-small` if `language` is not English.
    model: Model | None = None
    #: The language of every row. By default each row's `lang`, or else English.
    language: str | None = None
    #: The text of the rows that have none. By default the one .txt beside their audio.
    text_file: Path | None = None
    #: Seconds. A shorter sentence joins its neighbour.
    min_duration: float = Field(default=1, ge=0, le=3600)
    #: Seconds. A longer sentence is divided at its clauses.
    max_duration: float = Field(default=20, ge=1, le=3600)
    #: Listen to this channel, counted from 0, in place of the mean of all.
    channel: int | None = Field(default=None, ge=0)
    #: Columns with the row's text in another form, which become null where the text changes. By
    #: default `normalized_text`, `raw_text`, phonemes, and columns with most words of `text`.
    other_texts: list[str] | None = None

    _finder: TextFinder = PrivateAttr(default_factory=TextFinder)

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.max_duration < 2 * self.min_duration:
            raise ValueError(
                f"max_duration should be at least {2 * self.min_duration:g}, twice min_duration, "
                "so that a longer sentence can be divided"
            )
        if self.language and not Language.of(self.language).is_known:
            raise ValueError(f"there is no language {self.language!r}")
        return self

    @property
    def optional_reads(self) -> list[str]:
        """The text in each form that the row has it in, and its language."""
        return ["text", "lang", *(self.other_texts or ())]

    @property
    def writes(self) -> list[str]:
        """The cut, with its text, its score and its words' times."""
        return ["recording", "text", "align_score", "words", *(self.other_texts or ())]

    @property
    def preceded_by(self) -> list[Step]:
        """The model's pass, which is cached apart from the text."""
        is_english = not self.language or Language.of(self.language).code == "en"
        model = self.model or (_ENGLISH_MODEL if is_english else _OTHER_MODEL)
        if _is_whisper(model):
            return [ListenByWhisper(model=model, language=self.language, channel=self.channel)]
        return [ListenByCtc(model=model, channel=self.channel)]

    def prepare(self, sample_rate: int | None) -> Self:
        """Refuse a `text_file` that cannot be read."""
        if self.text_file:
            read_text(self.text_file)
        self._finder = TextFinder()
        return self

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Settle `other_texts`, so that no clip inherits the text of its whole chapter."""
        if self.other_texts is not None:
            return self
        columns = find_other_texts(row for rows in sources.values() for row in rows)
        return self.model_copy(update={"other_texts": columns})

    def find_sidecar(self, utterance: Utterance) -> Sidecar | None:
        """Return the file with the row's text, if there is one."""
        return self._finder.find(utterance, self.text_file)

    def process(
        self, recording: Recording, text: Any, lang: Any, sidecar: Sidecar | None, **fields: Any
    ) -> list[Piece]:
        """Return a piece for each clip, and a dropped one for all audio and text that is left."""
        from speechbuild_models.segmenting.pieces import Segmentation

        book = _read_book(_choose_text(text, sidecar), self._language_for(lang))
        if not len(book):
            raise Drop("no_text", "its text has no words")
        heard = Heard(*(fields[name] for name in HEARD_FIELDS))
        pieces = Segmentation(recording, book, heard).pieces(self.min_duration, self.max_duration)
        for at, piece in enumerate(pieces):
            if not isinstance(piece.fields, Drop):
                is_same = piece.fields["text"] == text
                others = {
                    name: fields[name] if is_same else None for name in self.other_texts or ()
                }
                pieces[at] = Piece(piece.suffix, {**piece.fields, **others})
        return pieces

    def _language_for(self, lang: Any) -> Language:
        language = Language.of(self.language or lang)
        if not language.is_known:
            return Language.of("en")
        if language.code != "en" and not (self.model or self.language):
            cause = f"it is in {language.written!r}, and the default model is for English"
            raise Drop("unsupported_language", f"{cause}. Set `language`, or `model`.")
        return language


def _is_whisper(model: Path | str) -> bool:
    """Tell by a folder's configuration, or by a hub name, since nothing is downloaded yet."""
    if isinstance(model, str):
        return "whisper" in model.lower()
    config = model / "config.json"
    return config.is_file() and read_json(config).get("model_type") == "whisper"


def _choose_text(text: str | None, sidecar: Sidecar | None) -> str:
    """Return the file's text, with its lines, unless the row has a text with other words."""
    content = sidecar.read() if sidecar else None
    if sidecar is None or content is None:
        if text:
            return text
        found = f"several files could be its text: {sidecar.name}" if sidecar else "it has no text"
        raise Drop("no_text", f"{found}. Name one in `text_file`, or cut it with `split`.")
    try:
        whole = unicodedata.normalize("NFC", decode_text(content))
        tidied = {"text": whole}
        tidy_fields(tidied)
    except ValueError as error:
        if text:
            return text
        raise Drop("unreadable_text", f"{sidecar.name}: {error}", faulty=True) from None
    if text and text.split() != tidied["text"].split():
        return text
    # With the empty lines at its top, so that lines keep their numbers.
    return "\n" * whole.count("\n", 0, len(whole) - len(whole.lstrip())) + tidied["text"]


# The recordings of one book come in a row.
_read_book = lru_cache(maxsize=1)(Book)
