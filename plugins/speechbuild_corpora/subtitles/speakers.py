"""Finds who speaks in a caption, and tells a person's name from a label such as SPEAKER_00."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from speechbuild_corpora.subtitles.markup import joined, without_styling

_ROLE = (
    r"speaker|spk|spkr|sp|s|p|voice|person|participant|talker|tier|channel|track|sprecher(in)?"
    r"|locuteur|hablante|orador|спикер|说话人|發言人|发言人|話者|unknown|unidentified|male|female|m|f"
    r"|man|woman|boy|girl|child|narrator|announcer|reporter|host|guest|moderator|audience|member"
    r"|interviewer|interviewee|respondent|caller|agent|customer|doctor|patient|teacher|student"
    r"|instructor|professor|operator|both|all"
)
_ANONYMOUS = re.compile(
    rf"(({_ROLE})[ _#-]*){{1,3}}(\d{{1,2}}|(?<=[ _-])[a-z])?"
    r"|(speaker|spk)[ _-]?\d+|[a-z]|\d{1,2}",
    re.IGNORECASE,
)
_NUMBERED = r"(?i:speaker|spk)[ _-]?(?:\d+|[A-Z]\b)"
_VOICE = re.compile(r"(?=<v[.\s])")
_VOICE_NAME = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_DASH = r"[-\u2010\u2013\u2014](?![-\d])"
_MARK = re.compile(rf"(?:>>+|{_DASH})\s*")
# Within a line, a dash begins a turn only if the line began with one.
_ARROWS = re.compile(r"\s(?=>>)")
_ARROWS_OR_DASH = re.compile(rf"\s(?=>>)|(?<=[.!?\])])\s(?={_DASH})")
_PREFIX = re.compile(
    rf"[\[(](?P<numbered>{_NUMBERED})[\])]:?\s*"
    r"|\[?(?P<name>[^\W\d_][\w.'\u2019#-]*(?: [\w.'\u2019#-]+){0,3})\]?"
    r"(?: ?\([^()]*\)| ?\[[^\[\]]*\])?(?::(?:\s+|$)|\uff1a\s*)"
)


@dataclass(slots=True)
class Turn:
    """What one person says within a caption."""

    text: str
    speaker: str | None = None
    #: The dash or the arrows that begin it, if any.
    mark: str = ""


def is_anonymous(label: str) -> bool:
    """Tell whether a label is a number or a role, which means another person in another file."""
    return _ANONYMOUS.fullmatch(label) is not None


def turns_of(captions: Sequence[Sequence[str]]) -> list[list[Turn]]:
    """Return the turns in each caption of a file, given its lines with their markup."""
    parts = [[part for line in lines for part in _parts(line)] for lines in captions]
    names = _names(parts)
    return [_turns(own, names) for own in parts]


def _parts(line: str) -> list[Turn]:
    """Cut a line wherever a voice tag or a mark begins a turn."""
    parts = []
    for span in _VOICE.split(line):
        voice = _VOICE_NAME.match(span)
        speaker = without_styling(voice[1]) if voice else None
        text = without_styling(span)
        if not text and not speaker:
            continue
        for piece in (_ARROWS_OR_DASH if _MARK.match(text) else _ARROWS).split(text):
            mark = _MARK.match(piece)
            if mark:
                parts.append(Turn(piece[mark.end() :], speaker, mark[0].strip()))
            else:
                parts.append(Turn(piece, speaker))
            speaker = None
    return parts


def _names(captions: Sequence[Sequence[Turn]]) -> set[str]:
    """Return which of the words before a colon are speakers, and not said, as `Note:` is."""
    spoken = [parts for parts in captions if parts]
    if any(part.speaker for parts in spoken for part in parts):
        return set()
    found = [
        (prefix, part)
        for parts in spoken
        for part in parts
        for prefix in filter(None, [_PREFIX.match(part.text)])
    ]
    counts = Counter(_label(prefix) for prefix, _ in found)
    recurring = {label for label, count in counts.items() if count > 1}
    openings = [_PREFIX.match(parts[0].text) for parts in spoken]
    # A transcript names the speaker of most cues, or of its first cue and then of each turn.
    names_most = 2 * sum(map(bool, openings)) > max(2, len(spoken))
    names_turns = bool(openings and openings[0] and _label(openings[0]) in recurring)
    names = set()
    for prefix, part in found:
        label, said = _label(prefix), part.text[prefix.end() :]
        is_like_a_name = not any(word.islower() for word in (label.split()[-1], label[0], said[:1]))
        if (
            re.fullmatch(_NUMBERED, label)
            or (label.isupper() and len(label) > 1)
            or (label.istitle() and said.isupper() and len(said.split()) > 1)
            or (is_like_a_name and (names_most or names_turns or part.mark.startswith(">")))
            or (label in recurring and names_most)
        ):
            names.add(label)
    return names


def _label(prefix: re.Match[str]) -> str:
    return prefix["numbered"] or prefix["name"]


def _turns(parts: Sequence[Turn], names: set[str]) -> list[Turn]:
    turns: list[Turn] = []
    for part in parts:
        prefix = _PREFIX.match(part.text)
        if prefix and _label(prefix) in names:
            part = Turn(part.text[prefix.end() :], _label(prefix), part.mark)
        goes_on = turns and not part.mark and part.speaker in (None, turns[-1].speaker)
        if goes_on:
            turns[-1].text = joined([turns[-1].text, part.text])
        else:
            turns.append(part)
    return turns
