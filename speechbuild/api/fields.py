"""The one form that a text and a speaker have, whatever format they came in."""

import re
from typing import Any

#: The forms of a transcript that every step knows, beginning with the one that steps prefer.
TEXT_FORMS = ("normalized_text", "text", "raw_text")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LINE_BREAK = re.compile(r"\r\n?|[\v\f\x85]")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1f\x7f-\x9f]")
# As pandas and spreadsheets write a whole number. 007 and 1.000 are names.
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]00?")


def tidy_fields(fields: dict[str, Any]) -> None:
    """Give a row's texts and speaker their one form, in place. Raise ValueError if one has none.

    Each becomes a string without colour codes, control characters or spaces around it. The
    speakers 12, 12.0 and " 12 " become "12". Every source's rows get this treatment.
    """
    for name in (*TEXT_FORMS, "speaker"):
        value = fields.get(name)
        if type(value) in (int, float):
            value = str(value) if value == value else None
        if isinstance(value, str):
            value = _without_controls(name, value).strip()
            if name == "speaker" and value.endswith("0"):
                whole = _WHOLE_NUMBER.fullmatch(value)
                value = whole[1] if whole else value
        elif value is not None and name in ("text", "speaker"):
            # Readers that infer a schema need one type for each of these.
            raise ValueError(f"{name} should be text, not {value!r:.60}")
        if name in fields:
            fields[name] = value


def _without_controls(name: str, text: str) -> str:
    if text.isprintable():
        return text
    if "\0" in text:
        raise ValueError(f"its {name} has a NUL byte, so it is not text")
    return _CONTROL.sub("", _LINE_BREAK.sub("\n", _COLOUR_CODE.sub("", text)))
