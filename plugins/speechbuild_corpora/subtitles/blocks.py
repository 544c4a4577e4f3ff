"""Cuts SRT and WebVTT into a block for each cue, which webvtt-py then parses.

Given a whole file, every parser either skips a cue with malformed times or adds its text to the cue
before it, and none tells the line.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.lines import Line, undecodable
from speechbuild_corpora.subtitles.cues import check_times

# A line of times, even a damaged one: a time beside an arrow, or two full times.
_TIMING = re.compile(
    r"^\W*\d+:\d[\w:., ]{0,16}[-\u2013\u2014= ]{0,4}[>\u2192]|-->\s*\d+:\d+[:.]\d"
    r"|^\W*\d+:\d+[:.]\d[\d.,]*\W{1,6}\d+:\d+[:.]\d"
)
_WHOLE_SECONDS = re.compile(r"(\d:\d\d:\d\d)(?![\d.])")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_NO_TIMES = "this text has no line of times, such as `00:00:01,000 --> 00:00:02,500`"


@dataclass(slots=True)
class Caption:
    """A cue as it is shown."""

    origin: Origin
    start: float
    end: float
    #: With their markup. The first may be blank.
    lines: list[str]
    #: Whether the cue before it could not be read.
    follows_a_fault: bool = False


def read_captions(lines: Sequence[Line], is_vtt: bool) -> Iterator[Caption | BadRow]:
    """Yield each cue of a file, and a BadRow for each that is malformed."""
    timings = [at for at, (_, line) in enumerate(lines) if _TIMING.search(line)]
    follows_a_fault = False
    for at, stop in pairwise([-1, *timings, len(lines)]):
        body = lines[at + 1 : stop]
        if stop < len(lines):
            body = _without_identifier(body, is_vtt, at >= 0)
        paragraphs = _paragraphs(body)
        items = _strays(paragraphs) if at < 0 else _cue(lines[at], paragraphs, is_vtt)
        for item in items:
            if isinstance(item, Caption):
                item.follows_a_fault = follows_a_fault
            follows_a_fault = isinstance(item, BadRow)
            yield item


def _without_identifier(body: Sequence[Line], is_vtt: bool, is_in_a_cue: bool) -> Sequence[Line]:
    """Return the lines between two timings, less the number or name of the second cue."""
    filled = [at for at, (_, line) in enumerate(body) if line.strip()]
    if not filled:
        return body
    last = filled[-1]
    is_number = body[last][1].strip().isdecimal()
    touches_timing = last == len(body) - 1
    stands_alone = last > 0 and not body[last - 1][1]
    if touches_timing and (is_number or (is_vtt and stands_alone)):
        return body[:last]
    # In some files a blank line follows every line.
    if is_number and (not is_in_a_cue or (stands_alone and len(filled) > 1)):
        return body[:last]
    return body


def _paragraphs(body: Sequence[Line]) -> list[list[Line]]:
    """Return the runs of lines between empty lines. A line of spaces is part of its run."""
    runs = (list(run) for _, run in groupby(body, key=lambda line: bool(line[1])))
    return [run for run in runs if any(line.strip() for _, line in run)]


def _strays(paragraphs: list[list[Line]]) -> list[Caption | BadRow]:
    """Return a BadRow for each paragraph that is neither a header nor a comment."""
    return [BadRow(run[0][0], _NO_TIMES) for run in paragraphs if not _is_comment(run)]


def _is_comment(paragraph: list[Line]) -> bool:
    return bool(_NOT_A_CUE.match(paragraph[0][1]))


def _cue(timing: Line, paragraphs: list[list[Line]], is_vtt: bool) -> list[Caption | BadRow]:
    """Return the cue that a line of times begins, and what follows it without times."""
    origin, times = timing
    count = 0
    for run in paragraphs:
        is_apart = run[0][0].line != (origin.line or 0) + 1
        is_numbered = run[0][1].strip().isdecimal() and (count > 0 or len(run) > 1)
        if is_apart and (is_numbered or (is_vtt and _is_comment(run))):
            break
        count += 1
    text = [line for run in paragraphs[:count] for _, line in run]
    try:
        if is_vtt and count > 1:
            line = paragraphs[1][0][0].line
            raise ValueError(f"line {line} follows a blank line, and has no times of its own")
        cue: Caption | BadRow = _parse(origin, times, text)
    except ValueError as error:
        cue = BadRow(origin, str(error))
    return [cue, *_strays(paragraphs[count:])]


def _parse(origin: Origin, times: str, text: list[str]) -> Caption:
    import webvtt
    from webvtt.vtt import parse_item

    cause = undecodable("".join(text))
    if cause:
        raise ValueError(f"{cause}, or set `encoding`")
    # SRT differs from WebVTT in its comma.
    parsed = parse_item([_WHOLE_SECONDS.sub(r"\1.000", times.replace(",", "."))])
    if not isinstance(parsed, webvtt.Caption):
        raise ValueError(
            f"its times should be as in `00:00:01,000 --> 00:00:02,500`, not {times!r:.80}"
        )
    start, end = (each.in_milliseconds() / 1000 for each in (parsed.start_time, parsed.end_time))
    check_times(start, end)
    return Caption(origin, start, end, text)
