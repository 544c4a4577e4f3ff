"""Takes from a cue all that is not said: styling, entities and the names of sounds."""

import html
import re
from collections.abc import Iterable

from speechbuild_corpora.reading.files import composed

_RUBY = re.compile(r"<rt\b[^<>]*>.*?(</rt>|(?=</ruby>)|$)")
_BREAK = re.compile(r"<br\s*/?>|\\[Nnh](?![a-z])", re.IGNORECASE)
_STYLE = re.compile(
    r"</?(?:[bicsuv]|em|font|lang|ruby|span|strong)(?:[.\s][^<>]*)?>|<[\d:.]{5,}>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w+;")
# Marks of direction, and the space of no width.
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")

_NOTE = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|<[^\s\d<>][^<>]*>|\u3010[^\u3011]*\u3011")
_ASIDE = re.compile(r"[(\uff08]([^()\uff08\uff09]*)[)\uff09]|(?<![\w*])\*([^*]+)\*(?![\w*])")
_SOUND = re.compile(
    r"\b(applau[sd]|breath|cheer|chuckl|clap|cough|cry|gasp|giggl|groan|grunt|laugh|music|noise"
    r"|pause|scoff|scream|sigh|silence|sniff|sob|throat|whisper)(s|e|es|ing|ter|ping|bing)?\b",
    re.IGNORECASE,
)
_UNHEARD = re.compile(
    r"[\[({<][^\])}>]*\b(inaudible|unintelligible|indistinct\w*|indiscernible|unclear|cross-?talk"
    r"|foreign|bleep\w*|unk|spn|_+)\b[^\])}>]*[\])}>]|\[\?+\]|\(\(\s*\)\)|\*{3,}",
    re.IGNORECASE,
)
_MUSICAL_NOTES = re.compile("[\u2669-\u266c\U0001f3b5\U0001f3b6]")
_SPACE_BEFORE_A_STOP = re.compile(r" *\0+ *(?=[,.!?])")
_LEADING_STOP = re.compile(r"^\s*\0+\s*[,.:]")
# Chinese and Japanese, with their punctuation.
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_WORDS_IN_A_SOUND = 4


def without_styling(line: str) -> str:
    """Return a line of SRT or WebVTT as plain text."""
    line = _STYLE.sub("", _BREAK.sub(" ", _RUBY.sub("", line)))
    line = _ENTITY.sub(lambda entity: html.unescape(entity[0]), line)
    return " ".join(_INVISIBLE.sub("", line).split())


def without_sounds(text: str) -> str:
    """Return a text without notes such as `[music]` and `(laughs)`, or "" if no word is left."""
    # A NUL marks each place, so that no space or comma is left astray.
    text = _NOTE.sub("\0", _MUSICAL_NOTES.sub(" ", text))
    text = _ASIDE.sub(lambda aside: "\0" if _is_a_sound(aside) else aside[0], text)
    text = _SPACE_BEFORE_A_STOP.sub("", _LEADING_STOP.sub("", text)).replace("\0", " ")
    if not any(map(str.isalnum, text)):
        return ""
    return composed(" ".join(text.split()))


def why_not_speech(written: str, said: str) -> tuple[str, str] | None:
    """Return a reason and a detail if a cue cannot ship, given its text in both forms."""
    unheard = _UNHEARD.search(written)
    if unheard:
        return "incomplete_text", f"{unheard[0]:.60} stands for words that its text lacks"
    if not said:
        return "no_speech", f"it has only {written!r:.60}" if written.strip() else "it has no text"
    if _MUSICAL_NOTES.search(written):
        return "music", f"it is sung: {written!r:.60}"
    return None


def joined(parts: Iterable[str]) -> str:
    """Join lines or cues with spaces, but not within a script that has none."""
    text = ""
    for part in filter(None, parts):
        if text and not _UNSPACED.match(text[-1] + part[0]):
            text += " "
        text += part
    return text


def _is_a_sound(aside: re.Match[str]) -> bool:
    """Tell whether words in parentheses or asterisks name a sound. Otherwise they are said."""
    inside = aside[1] or aside[2] or ""
    before, after = (
        each.strip("\0 ") for each in (aside.string[: aside.start()], aside.string[aside.end() :])
    )
    if not before and not after:
        return True
    if len(inside.split()) > _WORDS_IN_A_SOUND or inside.endswith((".", "!", "?")):
        return False
    if _SOUND.search(inside):
        return True
    is_between_sentences = before[-1:] in ".!?\u3002" and not after[:1].islower()
    return is_between_sentences and aside[1] is not None and after[:1] not in tuple(",.!?")
