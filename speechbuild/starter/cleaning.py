"""The steps that `init --clean` writes. They score every clip, and drop only the plainly bad."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from speechbuild.api.models import NotDownloaded, allowing_downloads
from speechbuild.api.step import Step
from speechbuild.registry import Registry
from speechbuild.starter.recognition import Corpus
from speechbuild.starter.yaml_text import Line

_RECOGNISER = "openai/whisper-base"
#: Shorter clips tell too little of a voice.
_SECONDS_FOR_A_VOICE = 1.5
_ADVICE = (
    "The build shows each score, and what a bound would keep. Listen to the worst clips",
    "in report.html. Scores are cached, so a new bound takes seconds.",
)
_ON_SOUND = [
    ("snr_db: {min: 3}", "noise as loud as the speech; 18 for TTS"),
    ("clipped_share: {max: 0.1}", "harsh distortion; 0.005 for TTS"),
    ("bandwidth_hz: {min: 2500}", "6000 drops all telephone audio"),
    ("silence_share: {max: 0.98}", "hardly any sound"),
]
_ON_MOS = ("# mos: {min: 2.5}", "of 5; short or narrow-band clips score low")
_ON_TEXT = ("text_mismatch: {max: 0.6}", "`cer`, but 0 where Whisper is unsure")
_ON_SPEAKER = ("# speaker_match: {min: 0.6, missing: keep}", "would drop clips of another voice")


class Cleaning(NamedTuple):
    """The part of a recipe that finds bad clips."""

    lines: list[Line]
    #: For each step that is written as a comment: why it cannot run here.
    unavailable: dict[str, str]


def plan_cleaning(corpus: Corpus, earlier: Collection[str]) -> Cleaning:
    """Return the steps that suit a corpus, with the bounds on their scores.

    `earlier` names the steps that the recipe has already.
    """
    lines = [("", ""), *((f"# {each}", "") for each in _ADVICE)]
    if "quality" not in earlier:
        lines.append(("- quality", "noise, clipping, bandwidth and silence"))
    bounds, unavailable, registry = list(_ON_SOUND), {}, Registry()
    for name, settings, own_lines, own_bounds in _model_steps(corpus, earlier):
        if name in earlier:
            continue
        refusal = _refusal_of(registry.find(Step, name)(**settings))
        if refusal:
            unavailable[name] = refusal
            lines.append((f"# {name}: {refusal}", ""))
            own_lines, own_bounds = _as_comments(own_lines), _as_comments(own_bounds)
        lines += own_lines
        bounds += own_bounds
    lines.append(("- filter:", ""))
    if corpus.has_own_splits:
        lines.append(("    only: {split: train}", "the publisher's held-out sets stay whole"))
    lines.append(("    where:", ""))
    lines += [(f"      {bound}", why) for bound, why in bounds]
    lines += [("- dedupe", "keeps one copy of each recording"), ("", "")]
    return Cleaning(lines, unavailable)


def _model_steps(
    corpus: Corpus, earlier: Collection[str]
) -> Iterator[tuple[str, dict[str, Any], list[Line], list[Line]]]:
    """Yield the name, the settings, the lines and the bounds of each step that needs an extra."""
    yield "mos", {}, [("- mos", "how listeners would rate the sound")], [_ON_MOS]
    if ("text" in corpus.columns or "segment" in earlier) and "transcribe" not in earlier:
        line = f"- check_text: {{model: {_RECOGNISER}}}", "whisper-small is surer, and slower"
        yield "check_text", {"model": _RECOGNISER}, [line], [_ON_TEXT]
    if "speaker" in corpus.columns:
        line = "- find_speakers", "scores how well a clip fits its speaker"
        yield "speaker_embedding", {}, [("- speaker_embedding", ""), line], [_ON_SPEAKER]
    elif corpus.median_seconds >= _SECONDS_FOR_A_VOICE:
        line = "- find_speakers", "gives each clip a speaker"
        yield "speaker_embedding", {}, [("- speaker_embedding", ""), line], []


def _refusal_of(step: Step) -> str | None:
    """Return why a build would refuse a step, as for a missing extra. Nothing is downloaded."""
    try:
        for each in (*step.preceded_by, step):
            with allowing_downloads(False), suppress(NotDownloaded):
                each.prepare(None)
    except ValueError as error:
        return str(error)
    return None


def _as_comments(lines: list[Line]) -> list[Line]:
    return [(f"# {line.removeprefix('# ')}", why) for line, why in lines]
