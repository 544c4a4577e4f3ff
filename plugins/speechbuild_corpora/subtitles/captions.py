"""Reads SRT and WebVTT."""

from collections.abc import Sequence

from speechbuild import BadRow
from speechbuild_corpora.reading.lines import Line
from speechbuild_corpora.subtitles.blocks import Caption, read_captions
from speechbuild_corpora.subtitles.cues import Cue, Track
from speechbuild_corpora.subtitles.markup import joined, why_not_speech, without_sounds
from speechbuild_corpora.subtitles.rolling import unrolled
from speechbuild_corpora.subtitles.speakers import Turn, turns_of

_FULL_STOPS = (".", "\u3002", "\u0964", "\u06d4", "\u0589", "\u1362")


def read_srt_or_vtt(lines: Sequence[Line]) -> Track:
    """Return the cues of a file. Its first line tells the format, since people rename files."""
    is_vtt = next((line for _, line in lines if line.strip()), "").lstrip().startswith("WEBVTT")
    items = list(read_captions(lines, is_vtt))
    shown = sorted((each for each in items if isinstance(each, Caption)), key=_start)
    captions, is_running = unrolled(shown)
    turns = turns_of([caption.lines for caption in captions])
    cues = list(map(_cue, captions, turns))
    spoken = [cue for cue in cues if cue.text]
    # Films name only a speaker who is out of sight, and mark other turns with dashes.
    has_dashes = any(turn.mark[:1] not in ">" for own in turns for turn in own)
    if spoken and spoken[0].speaker and not has_dashes:
        _carry_speakers(cues, turns)
    # Without full stops or names, nothing would show where one person stops and another begins.
    stops = sum(any(stop in (cue.text or "") for stop in _FULL_STOPS) for cue in spoken)
    has_fragments = is_running or 20 * stops >= len(spoken) or all(cue.speaker for cue in spoken)
    return Track(cues, [each for each in items if isinstance(each, BadRow)], has_fragments)


def _start(caption: Caption) -> float:
    return caption.start


def _cue(caption: Caption, turns: Sequence[Turn]) -> Cue:
    texts = [without_sounds(turn.text) for turn in turns]
    spoken = [turn for turn, text in zip(turns, texts, strict=True) if text]
    text = joined(texts)
    cue = Cue(caption.origin, caption.start, caption.end, text)
    cue.drop = why_not_speech(" ".join(turn.text for turn in turns), text)
    cue.opens_turn = caption.follows_a_fault or any(turn.mark for turn in turns)
    cue.is_overlapped = len(spoken) > 1
    if len(spoken) == 1:
        cue.speaker = spoken[0].speaker
    return cue


def _carry_speakers(cues: Sequence[Cue], turns: Sequence[Sequence[Turn]]) -> None:
    """Give each cue without a name the speaker who was named last, in place."""
    speaker = None
    for cue, own in zip(cues, turns, strict=True):
        if cue.opens_turn or any(turn.speaker for turn in own):
            speaker = own[-1].speaker if own else None
        else:
            cue.speaker = speaker
