"""Checks the lengths in the index, which covers every utterance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from speechbuild_rnnt.validation.corpus import TOKENS, Corpus, Rows, fail

# Windows shorten an array a little. A codec pads by up to 0.4 s.
_SECONDS_SHORT, _SECONDS_LONG, _FRAMES_OFF = 0.1, 0.5, 2
# A second waveform, such as a prompt, has a length of its own.
_LOWEST_SAMPLE_RATE = 4000
# An outlier is this many robust deviations from the median, and at least this factor.
_DEVIATIONS, _FACTOR = 3.5, 2
_DEVIATION_PER_MAD = 1.4826
_LISTED = 100


class Oddities(NamedTuple):
    findings: dict[str, Any]
    warnings: list[str]


def require_consistent(corpus: Corpus) -> None:
    """Raise CheckFailed if an array is missing, is empty or does not last as its audio does."""
    causes: dict[int, str] = {}
    for name, lengths in ((corpus.features, corpus.frames), (TOKENS, corpus.tokens)):
        for row in np.flatnonzero(lengths < 1).tolist():
            causes.setdefault(row, f"it has no {name}" if lengths[row] else f"its {name} is empty")
    for name, field in corpus.fields.items():
        rate = field["rate"] if field["time_axis"] is not None else None
        if not rate or rate >= _LOWEST_SAMPLE_RATE or name in corpus.ignored:
            continue
        lengths = corpus.lengths_of(name)
        excess, slack = lengths / rate - corpus.durations, _FRAMES_OFF / rate
        wrong = (excess < -_SECONDS_SHORT - slack) | (excess > _SECONDS_LONG + slack)
        for row in np.flatnonzero(wrong & (lengths >= 0)).tolist():
            lasts = f"{lengths[row] / rate:.2f} s, and its audio {corpus.durations[row]:.2f} s"
            causes.setdefault(row, f"its {name} lasts {lasts}")
    if causes:
        raise fail([corpus.fault(*each) for each in causes.items()])


def too_many_tokens(corpus: Corpus, subsampling: int) -> Oddities:
    """Find the utterances with more tokens than frames, which CTC could not emit."""
    frames = -(-corpus.frames // subsampling)
    rows = np.flatnonzero(corpus.tokens > frames)
    return _oddities(
        corpus,
        rows[np.argsort(frames[rows] / corpus.tokens[rows], kind="stable")],
        f"more tokens than frames, once subsampled by {subsampling}",
        lambda row: {"tokens": int(corpus.tokens[row]), "frames": int(frames[row])},
    )


def rate_outliers(corpus: Corpus) -> Oddities:
    """Find the utterances whose tokens per second are far from the median."""
    rates = corpus.tokens / corpus.durations
    median = float(np.median(rates))
    distances = np.abs(np.log(rates / median))
    limit = max(_DEVIATIONS * _DEVIATION_PER_MAD * float(np.median(distances)), np.log(_FACTOR))
    rows = np.flatnonzero(distances > limit)
    return _oddities(
        corpus,
        rows[np.argsort(-distances[rows], kind="stable")],
        f"a rate far from the usual {median:.1f} tokens per second",
        lambda row: {"tokens_per_second": round(float(rates[row]), 2)},
    )


def _oddities(
    corpus: Corpus, rows: Rows, what: str, facts: Callable[[int], dict[str, Any]]
) -> Oddities:
    worst = [{"id": corpus.value("id", row), **facts(row)} for row in rows[:_LISTED].tolist()]
    subject = "1 utterance has" if len(rows) == 1 else f"{len(rows):,} utterances have"
    warnings = []
    if len(rows):
        figures = ", ".join(f"{value:,} {name}" for name, value in facts(int(rows[0])).items())
        warnings.append(f"{subject} {what}: {worst[0]['id']!r} has {figures.replace('_', ' ')}")
    return Oddities({"count": len(rows), "worst": worst}, warnings)
