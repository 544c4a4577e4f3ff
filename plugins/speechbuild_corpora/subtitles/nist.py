"""Reads NIST's STM and RTTM, whose lines each name their recording."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.files import composed
from speechbuild_corpora.reading.lines import Line, is_comment, undecodable
from speechbuild_corpora.reading.numbers import seconds
from speechbuild_corpora.reading.spans import channel_number
from speechbuild_corpora.subtitles.cues import Cue, Track, check_times
from speechbuild_corpora.subtitles.markup import why_not_speech, without_sounds

#: The name of a line's recording, its channel as it is written, and its cue.
_Row = tuple[str, str, Cue]

_OTHER_RTTM_TYPES = frozenset(
    "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P".split()  # noqa: E501, SIM905
)
_NOT_GIVEN = ("<na>", "na", "<unk>")
_LABEL = re.compile(r"^<\S*>\s*")
_ALTERNATIVES = re.compile(r"\{([^{}/]*)/[^{}]*\}")
# TED-LIUM numbers pronunciations, writes <unk> for noise, and once ended each line with its id.
_NOT_SAID = re.compile(r"(?<=\w)\(\d\)|<unk>|\(%\w+\)|%\w+|(?<!\S)@(?!\S)|\(\S+-[\d.]+-\S+\)$")
# NIST puts a word in parentheses if a recogniser may leave it out.
_OPTIONAL_WORD = re.compile(r"(?<!\S)\(([^\s()]+)\)(?!\S)")


def read_stm(lines: Sequence[Line]) -> dict[str, Track]:
    """Return the segments of each recording. Malformed lines are under the empty name."""
    return _tracks(lines, _stm_row)


def read_rttm(lines: Sequence[Line]) -> dict[str, Track]:
    """Return the turns of each recording. Malformed lines are under the empty name."""
    return _tracks(lines, _rttm_row)


def _tracks(lines: Sequence[Line], parse: Callable[[Origin, str], _Row | None]) -> dict[str, Track]:
    rows: dict[str, list[tuple[str, Cue]]] = defaultdict(list)
    rejected = []
    for origin, line in _records(lines):
        try:
            cause = undecodable(line)
            if cause:
                raise ValueError(f"{cause}, or set `encoding`")
            row = parse(origin, composed(line))
        except ValueError as error:
            rejected.append(BadRow(origin, str(error)))
            continue
        if row:
            rows[row[0]].append(row[1:])
    tracks = {name: Track(list(_with_channels(own))) for name, own in rows.items()}
    if rejected:
        tracks[""] = Track(rejected=rejected)
    return tracks


def _records(lines: Sequence[Line]) -> Iterator[Line]:
    for origin, line in lines:
        line = line.strip()
        if line and not line.startswith(";;") and not is_comment(line):
            yield origin, line


def _stm_row(origin: Origin, line: str) -> _Row:
    cells = line.split(maxsplit=5)
    if len(cells) < 5:
        raise ValueError("it should be `FILE CHANNEL SPEAKER START END TEXT`")
    name, channel, speaker = cells[:3]
    start, end = _seconds(cells[3], "start"), _seconds(cells[4], "end")
    written = _LABEL.sub("", "".join(cells[5:]))
    if "ignore_time_segment_in_scoring" in written.lower():
        skipped = "skipped", "it is marked ignore_time_segment_in_scoring"
        return name, channel, Cue(origin, start, end, "", drop=skipped)
    check_times(start, end)
    words = _NOT_SAID.sub("", _ALTERNATIVES.sub(r"\1", written))
    text = without_sounds(_OPTIONAL_WORD.sub(r"\1", words))
    drop = why_not_speech(words if text else written, text)
    return name, channel, Cue(origin, start, end, text, _given(speaker), drop=drop)


def _rttm_row(origin: Origin, line: str) -> _Row | None:
    cells = line.split()
    if cells[0].upper() in _OTHER_RTTM_TYPES:
        return None
    if cells[0].upper() != "SPEAKER" or len(cells) < 8:
        raise ValueError("it should be `SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME`")
    # pyannote wrote names of files and of speakers with their spaces.
    at = 3
    for place in range(3, len(cells) - 4):
        if cells[place + 2 : place + 4] == ["<NA>", "<NA>"]:
            at = place
            break
    start, duration = _seconds(cells[at], "start"), _seconds(cells[at + 1], "duration")
    end = round(start + duration, 9)
    check_times(start, end)
    speaker = cells[at + 4]
    if cells[-2:] == ["<NA>", "<NA>"]:
        speaker = " ".join(cells[at + 4 : -2]) or speaker
    return (
        " ".join(cells[1 : at - 1]),
        cells[at - 1],
        Cue(origin, start, end, None, _given(speaker)),
    )


def _seconds(cell: str, column: str) -> float:
    return seconds(cell, f"its {column}", comma_is_decimal=True) or 0.0


def _given(speaker: str) -> str | None:
    return None if speaker.lower() in _NOT_GIVEN else speaker


def _with_channels(rows: Sequence[tuple[str, Cue]]) -> Iterator[Cue]:
    """Yield one recording's cues with their channels. Most files say 1 to mean all the audio."""
    written = {channel for channel, _ in rows}
    first = 0 if "0" in written else 1
    for channel, cue in rows:
        if written not in ({"0"}, {"1"}):
            cue.channel = channel_number(channel, first)
        yield cue
