"""The file of decisions: a JSON object on each line, in the order in which they were made."""

import unicodedata
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from speechbuild.api.fields import tidy_fields
from speechbuild.api.text_files import read_text
from speechbuild.digests import digest_bytes
from speechbuild.errors import RecipeError

DEFAULT_NAME = "decisions.jsonl"

Action = Literal["keep", "drop", "set_text", "set_speaker", "rename_speaker", "merge_speaker"]

#: The keys that each action needs.
_NEEDS = {
    "keep": ("id",),
    "drop": ("id",),
    "set_text": ("id", "text"),
    "set_speaker": ("id", "speaker"),
    "rename_speaker": ("speaker", "to"),
    "merge_speaker": ("speaker", "to"),
}


class Decision(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One line of the file."""

    action: Action
    id: str | None = None
    text: str | None = None
    #: The text that the correction replaces.
    was: str | None = None
    speaker: str | None = None
    to: str | None = None
    note: str | None = None
    source: str | None = None
    #: For a clip that a step cut or made: the id of the source's row that it comes from.
    row: str | None = None
    #: For a clip that is part of a file: where it lies, in seconds from the file's start.
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    #: The first 16 digits of the audio file's digest, by which a clip with a new id is found.
    recording: str | None = None
    #: When it was made. The lines of one action have the same time, and are undone together.
    at: str | None = None

    @property
    def is_about_a_clip(self) -> bool:
        return "id" in _NEEDS[self.action]

    @property
    def span(self) -> tuple[float, float] | None:
        if self.start is None or self.end is None:
            return None
        return self.start, self.end


class Decisions(NamedTuple):
    """The content of a file of decisions."""

    path: Path
    #: By the number of the line.
    lines: dict[int, Decision]
    digest: str


_decode = msgspec.json.Decoder(Decision).decode


def read_decisions(path: Path) -> Decisions:
    """Read a file, which has no decisions if it does not exist. Raise RecipeError for bad lines."""
    return parse_decisions(path, read_content(path))


def read_content(path: Path) -> str:
    """Return the text of a file of decisions, in which every line ends with a newline."""
    if not path.exists():
        return ""
    try:
        content = read_text(path).rstrip()
    except ValueError as error:
        raise RecipeError(str(error)) from None
    return f"{content}\n" if content else ""


def parse_decisions(path: Path, content: str) -> Decisions:
    """Return the decisions in what `read_content` gave."""
    lines = {}
    for number, line in enumerate(content.split("\n"), 1):
        if not line.strip():
            continue
        try:
            lines[number] = checked(_decode(line))
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
                cause = "it marks a merge conflict. Delete the markers, and keep both sides."
            raise RecipeError(f"{path}:{number}: this is no decision: {cause}") from None
    return Decisions(path, lines, digest_bytes(content.encode()))


def format_decision(decision: Decision) -> str:
    """Return a decision's line, with its newline."""
    return msgspec.json.format(msgspec.json.encode(decision), indent=0).decode() + "\n"


def checked(decision: Decision) -> Decision:
    """Return a decision with its texts in the form that a source's have, or raise ValueError."""
    needed = _NEEDS[decision.action]
    for key in ("id", "text", "speaker", "to"):
        if key not in needed and getattr(decision, key) is not None:
            raise ValueError(f"`{decision.action}` takes no `{key}`")
    texts = {key: _tidy(key, getattr(decision, key)) for key in needed}
    for key, value in texts.items():
        if not value:
            raise ValueError(f"`{decision.action}` needs `{key}`, which must not be empty")
    if (decision.start is None) != (decision.end is None):
        raise ValueError("give both `start` and `end`, or neither")
    if decision.span and not 0 <= decision.span[0] < decision.span[1]:
        raise ValueError("`start` should be 0 or more, and before `end`")
    digest = decision.recording
    if digest is not None and (len(digest) != 16 or digest.strip("0123456789abcdef")):
        raise ValueError("`recording` should be 16 hexadecimal digits")
    return replace(decision, **texts)


def _tidy(key: str, value: str | None) -> str | None:
    if key == "id" or value is None:
        return value
    field = "text" if key == "text" else "speaker"
    fields = {field: unicodedata.normalize("NFC", value)}
    tidy_fields(fields)
    return fields[field]
