"""Looks for wrong transcripts, by how hard a small transducer finds each.

A model learns a wrong transcript by heart as readily as a right one. So the corpus is halved, a
model is trained on each half, and every utterance is scored by the model that never saw it.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from speechbuild_rnnt.validation import control
from speechbuild_rnnt.validation.batches import MAX_WORK, Batcher
from speechbuild_rnnt.validation.corpus import Corpus, Example
from speechbuild_rnnt.validation.training import train
from speechbuild_rnnt.validation.transducer import Transducer

# What is held in memory at once, whatever `probe_hours` is.
_TRAINING_BYTES, _CHUNK = 400_000_000, 500
_LEAST_LISTED = 100
# About half of all wrong transcripts score worse than the control's median. This leaves a margin.
_LISTED_PER_PLAIN_CASE = 3


class ProbeResult(NamedTuple):
    summary: str
    findings: dict[str, Any]
    suspects: list[dict[str, Any]]
    warnings: list[str]


def probe(corpus: Corpus, steps: int, hours: float, seed: int, device: str) -> ProbeResult:
    """Train the two models, and return the transcripts that they find hardest."""
    random, batcher = np.random.default_rng(seed), Batcher(corpus, device)
    rows = random.permutation(len(corpus.dataset))
    rows = rows[[batcher.work(corpus.frames[row], corpus.tokens[row]) <= MAX_WORK for row in rows]]
    large = len(corpus.dataset) - len(rows)
    rows = rows[np.cumsum(corpus.durations[rows]) <= hours * 3600].tolist()
    causes = {
        f"have more than {MAX_WORK:,} frames x tokens x symbols": large,
        "are beyond probe_hours": len(corpus.dataset) - large - len(rows),
    }
    warnings = [
        f"the probe left out {count:,} that {why}" for why, count in causes.items() if count
    ]
    halves = [rows[0::2], rows[1::2]] if len(rows) > 1 else []
    scores: dict[int, float] = {}
    controls: list[float] = []
    models = []
    for own, other in zip(halves, reversed(halves), strict=True):
        models.append(train(_as_many_as_fit(corpus.read(other)), batcher, steps // 2, random))
        utterances = corpus.read(own)
        first = chunk = list(islice(utterances, _CHUNK))
        controls += _scores(models[-1], batcher, control.shuffled(first, random)).values()
        while chunk:
            scores |= _scores(models[-1], batcher, chunk)
            chunk = list(islice(utterances, _CHUNK))

    findings = control.judge(list(scores.values()), controls)
    findings |= {"scored": len(scores), "share_scored": len(scores) / len(corpus.dataset)}
    if findings["verdict"] == "inconclusive":
        summary = f"the probe is inconclusive: {_why(findings['control'])}"
        return ProbeResult(summary, findings, [], warnings)
    plain = sum(score > findings["control"]["median_score"] for score in scores.values())
    # Nobody in the better half is a suspect, however small the corpus.
    count = min(max(_LEAST_LISTED, _LISTED_PER_PLAIN_CASE * plain), len(scores) // 2)
    worst = sorted(scores, key=lambda row: -scores[row])[:count]
    heard: dict[int, str] = {}
    for own, model in zip(halves, models, strict=True):
        heard |= _transcripts(model, batcher, corpus, set(own).intersection(worst))
    suspects = [
        {
            "id": corpus.value("id", row),
            "score": round(scores[row], 3),
            "text": corpus.value("text", row),
            "heard": heard[row],
        }
        for row in worst
    ]
    summary = (
        f"the probe scored {len(scores):,} transcripts and lists the {count:,} worst, of which "
        f"{min(plain, count):,} score worse than a typical shuffled one"
    )
    return ProbeResult(summary, findings | {"worse_than_control": plain}, suspects, warnings)


def _as_many_as_fit(utterances: Iterable[Example]) -> list[Example]:
    held, size = [], 0
    for each in utterances:
        held.append(each)
        size += each.features.nbytes
        if size > _TRAINING_BYTES:
            break
    return held


def _scores(model: Transducer, batcher: Batcher, utterances: list[Example]) -> dict[int, float]:
    """Return the loss per token of each row."""
    scores: dict[int, float] = {}
    for batch in map(batcher.pad, batcher.by_length(utterances)):
        losses = model.losses(batch).cpu() / batch.token_counts
        scores.update(zip(batch.rows, losses.tolist(), strict=True))
    return scores


def _transcripts(
    model: Transducer, batcher: Batcher, corpus: Corpus, rows: Iterable[int]
) -> dict[int, str]:
    ordered = sorted(rows, key=lambda row: (corpus.frames[row], row))
    return {
        row: "".join(corpus.symbols[token] for token in tokens)
        for batch in map(batcher.pad, batcher.group(corpus.read(ordered)))
        for row, tokens in zip(batch.rows, model.transcribe(batch), strict=True)
    }


def _why(result: dict[str, Any] | None) -> str:
    if result is None:
        return "it could not score shuffled transcripts as a control, and accuses nobody"
    cause = "too few to be sure" if result["share_worse"] >= 0.95 else "which is not enough"
    return (
        f"{result['share_worse']:.0%} of {result['count']:,} shuffled transcripts scored worse "
        f"than a typical real one, {cause}, so it accuses nobody"
    )
