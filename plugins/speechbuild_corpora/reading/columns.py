"""The names that corpora give their columns, and the fields that those become."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from speechbuild_corpora.reading.files import composed

AUDIO = "audio_filepath"
Aliases = Mapping[str, Sequence[str]]

#: For each field, its other names.
ALIASES: Aliases = {
    "id": ("utt_id", "utterance_id"),
    "text": ("transcript", "transcription", "sentence", "text_original", "wrd"),
    "normalized_text": ("text_normalized", "normalised_text", "normalized_transcription"),
    "speaker": (
        *("speaker_id", "speaker_name", "spk", "spk_id", "client_id"),
        *("speakerid", "speakername", "spkid", "clientid"),
    ),
    "lang": ("language", "locale"),
}
AUDIO_ALIASES = (
    *("audio", "audio_file", "audio_path", "file", "file_name", "file_path", "filename"),
    *("filepath", "path", "wav", "wav_file", "wav_filename", "wav_path", "audio_filename"),
)
#: The names in manifests, tables and Parquet. spans.py has those of times.
ROW_ALIASES: Aliases = {**ALIASES, AUDIO: AUDIO_ALIASES}
#: Never numbers, so that 007 and 1e3 stay as typed.
TEXTS = frozenset({AUDIO, *ALIASES, "raw_text"})


def plain_name(header: str) -> str:
    """Return a header in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", composed(header).strip().lower())


def field_names(
    headers: Sequence[str], aliases: Aliases, mapped: Mapping[str, str | None]
) -> list[str]:
    """Return the field for each column.

    `mapped` has the recipe's choice of a header for some fields. None means that the field has no
    column.
    """
    names = [plain_name(header) or f"column_{at}" for at, header in enumerate(headers, 1)]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two columns are called {name!r}")
    chosen: dict[str, str] = {}
    for field, header in mapped.items():
        if header is not None:
            if plain_name(header) not in names:
                raise ValueError(f"there is no column {header!r}, only {', '.join(headers)}")
            chosen[plain_name(header)] = field
    for field, others in aliases.items():
        candidates = [name for name in names if name in others and name not in chosen]
        if field in mapped or field in names or not candidates:
            continue
        if len(candidates) > 1:
            raise ValueError(
                f"both {candidates[0]!r} and {candidates[1]!r} could be the {field}. Choose with "
                f"`columns: {{{field}: {candidates[0]}}}`."
            )
        chosen[candidates[0]] = field
    for name in names:
        # The recipe has given this column's name to another column, or to none.
        if name in mapped and not chosen.get(name):
            chosen[name] = f"source_{name}"
    return [chosen.get(name) or name for name in names]


def as_fields(names: Iterable[str]) -> tuple[str, ...]:
    """Return the fields that a recipe's `columns` means."""
    return tuple(AUDIO if name in ("audio", "path") else name for name in names)


def as_written(field: str) -> str:
    """Return a field as a recipe's `columns` names it."""
    return "audio" if field == AUDIO else field


def tidied(fields: dict[str, Any]) -> dict[str, Any]:
    """Put a row's strings in NFC, and fill a missing `text` from `normalized_text`, in place."""
    for name, value in fields.items():
        if type(value) is str and not value.isascii():
            fields[name] = composed(value)
    if "normalized_text" in fields and fields.get("text") is None:
        fields["text"] = fields["normalized_text"]
    return fields
