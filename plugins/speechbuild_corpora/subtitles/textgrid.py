"""Reads Praat's TextGrids, in the long and the short form."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any, Literal

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.files import composed
from speechbuild_corpora.reading.lines import Line, undecodable
from speechbuild_corpora.subtitles.cues import Cue, Track, check_times
from speechbuild_corpora.subtitles.markup import why_not_speech, without_sounds

Unit = Literal["utterances", "words", "other"]

_STRING = r'"(?:[^"]|"")*"'
_TIER_COUNT = re.compile(r"<exists>\D*(\d+)")
_TIER_SIZE = re.compile(rf'"(?:Interval|Text)Tier"[^"]*{_STRING}(?:\D+[\d.e+-]+){{2}}\D+(\d+)')
_UNITS: dict[Unit, str] = {
    "utterances": r"utt(erance)?s?|sent(ence)?s?|phrases?|te?xt|trans(cript(ion)?s?)?|ortho\w*"
    r"|speech|ipus?|turns?|default|trn",
    "words": r"w(or)?ds?|tokens?(align)?|ort(-mau)?|mots?",
    "other": r"phone(me|tic)?s?|phon(align)?|phn|segments?|syll?(able)?s?|tones?|breaks?|misc|pos"
    r"|notes?|comments?|noises?|events?|silences|translations?|gloss|mau|mas|kan(-mau)?",
}
# The Montreal Forced Aligner writes `ann - words`, and ELAN `words@ann`.
_NAMES = [
    (unit, re.compile(form, re.IGNORECASE))
    for unit, names in _UNITS.items()
    for form in (rf"((?P<speaker>.*?)[ _/-]+)?({names})", rf"({names})( - |[@_-])(?P<speaker>.+)")
]
_PAUSES = ("", "sil", "sp", "#", "_", "<sil>", "<eps>", "<p:>", "<p>")
# The median lengths in seconds under which the intervals of a tier are phones, and words.
_PHONE, _WORD = 0.15, 0.7


@dataclass
class _Tier:
    name: str
    origin: Origin
    #: Without the pauses. Each has its text as it is written.
    cues: list[Cue]
    unit: Unit
    speaker: str | None


def read_textgrid(lines: Sequence[Line], chosen: Collection[str]) -> Track:
    """Return the intervals of the tiers that hold speech, or of those that are chosen by name."""
    try:
        tiers = [tier for tier in _tiers(lines) if tier.cues]
    except ValueError as error:
        return Track(rejected=[BadRow(lines[0][0], str(error))])
    have_utterances = {tier.speaker for tier in tiers if tier.unit == "utterances"}
    track = Track()
    for tier in tiers:
        cause = _why_unused(tier, have_utterances, chosen)
        if cause:
            detail = f"the tier {tier.name!r} {cause}"
            track.rejected.append(BadRow(tier.origin, detail, reason="other_tier"))
            continue
        for cue in tier.cues:
            try:
                track.cues.append(_cleaned(cue, tier))
            except ValueError as error:
                track.rejected.append(BadRow(cue.origin, str(error)))
    return track


def _why_unused(tier: _Tier, have_utterances: set[str | None], chosen: Collection[str]) -> str:
    if chosen:
        return "" if tier.name in chosen else "is not among `tiers`"
    if tier.unit == "other":
        return "has neither utterances nor words. To read it, name it in `tiers`."
    is_covered = {tier.speaker, None} & have_utterances or (have_utterances and not tier.speaker)
    if tier.unit == "words" and is_covered:
        return "has single words, and another tier has their utterances"
    return ""


def _cleaned(cue: Cue, tier: _Tier) -> Cue:
    written = cue.text or ""
    cause = undecodable(written + tier.name)
    if cause:
        raise ValueError(f"{cause}, or set `encoding`")
    check_times(cue.start, cue.end)
    cue.text = without_sounds(written)
    cue.drop = why_not_speech("<spn>" if written == "spn" else written, cue.text)
    cue.speaker, cue.is_word = tier.speaker, tier.unit == "words"
    return cue


def _tiers(lines: Sequence[Line]) -> Iterator[_Tier]:
    text = "".join(f"{line}\n" for _, line in lines)
    parsed = _parse(text)
    # After the header's two, the strings are each tier's class, its name and its labels.
    origins = list(_origins_of_strings(text, lines))[2:]
    if len(origins) != sum(2 + len(tier["entries"]) for tier in parsed):
        raise ValueError('it has a quote mark that is not doubled, as in "he said ""no"""')
    places = iter(origins)
    for tier in parsed:
        _, origin = next(places), next(places)
        entries = [(next(places), entry) for entry in tier["entries"]]
        if tier["class"] != "IntervalTier":
            continue
        cues = [
            Cue(place, float(start), float(end), label)
            for place, (start, end, label) in entries
            if label.lower() not in _PAUSES
        ]
        name = composed(tier["name"].strip())
        yield _Tier(name, origin, cues, *_unit_and_speaker(name, cues))


def _parse(text: str) -> list[dict[str, Any]]:
    """Return praatio's tiers, once they are counted. It takes a file cut short for a whole."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    count = _TIER_COUNT.search(text)
    if "ooTextFile" not in text[:100] or not count:
        raise ValueError("it is not a TextGrid with tiers. In Praat, use `Save as text file`.")
    try:
        tiers: list[dict[str, Any]] = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except (PraatioException, ValueError, IndexError):
        raise ValueError("it is cut short, or lacks a time or a text") from None
    stated = [int(size) for size in _TIER_SIZE.findall(text)]
    found = [len(tier["entries"]) for tier in tiers]
    if found != stated or len(tiers) != int(count[1]):
        raise ValueError(
            f"it is cut short or damaged: it states {count[1]} tiers with {sum(stated)} intervals, "
            f"and has {len(tiers)} with {sum(found)}"
        )
    return tiers


def _origins_of_strings(text: str, lines: Sequence[Line]) -> Iterator[Origin]:
    line = position = 0
    for string in re.finditer(_STRING, text):
        line += text.count("\n", position, string.start())
        position = string.start()
        yield lines[line][0]


def _unit_and_speaker(name: str, cues: Sequence[Cue]) -> tuple[Unit, str | None]:
    """Return what a tier's intervals are and whose, by its name or else by their lengths."""
    measured = _measured_unit(cues)
    for unit, form in _NAMES:
        found = form.fullmatch(name)
        if not found:
            continue
        # People also give these names to tiers of whole utterances.
        is_vague = unit == "words" or name.lower().startswith("segment")
        if is_vague and _has_sentences(cues):
            return "utterances", found["speaker"]
        return measured if unit == "utterances" else unit, found["speaker"]
    return measured, name or None


def _has_sentences(cues: Sequence[Cue]) -> bool:
    return 2 * sum(" " in (cue.text or "") for cue in cues) > len(cues)


def _measured_unit(cues: Sequence[Cue]) -> Unit:
    if not cues or _has_sentences(cues):
        return "utterances"
    seconds = median(cue.end - cue.start for cue in cues)
    if seconds < _PHONE:
        return "other"
    # Someone who only says "yes" now and then has short intervals too, but they lie apart.
    touching = sum(earlier.end == later.start for earlier, later in pairwise(cues))
    return "words" if seconds < _WORD and 2 * touching > len(cues) else "utterances"
