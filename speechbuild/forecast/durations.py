"""The lengths of the sources' utterances, before any trimming, found without decoding."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from speechbuild.api.source import Recording, Source
from speechbuild.api.step import Drop, written_names
from speechbuild.audio import stated_duration
from speechbuild.engine.callbacks import swallowed_errors
from speechbuild.engine.keys import StepKeys, updated
from speechbuild.engine.recordings import Place
from speechbuild.engine.rows import Row, load_ledger
from speechbuild.engine.run import Run

_PERCENTILES = (0, 5, 25, 50, 75, 95, 99, 100)


def describe_corpus(run: Run) -> dict[str, Any]:
    seconds = array("d")
    for partition in run.partitions:
        seconds.extend(each for each in _durations(run, partition) if each is not None)
    percentiles = np.percentile(seconds, _PERCENTILES).tolist() if seconds else []
    rows = sum(run.setup.totals.values())
    return {
        "rows": rows,
        "unusable": rows - len(seconds),
        "hours": float(np.sum(seconds)) / 3600,
        "percentiles": dict(zip(map(str, _PERCENTILES), percentiles, strict=False)),
    }


def _durations(run: Run, partition: int) -> Iterator[float | None]:
    rows = load_ledger(run.ledger(0, partition)).rows
    places = run.whereabouts(partition).places
    decoded = _decoded_before(run, rows)
    headers: dict[str, float | None] = {}
    for row in rows:
        span = row.span
        if row.root in decoded:
            yield decoded[row.root]
        elif span.duration is not None:
            yield span.duration
        else:
            if span.digest not in headers:
                headers[span.digest] = _read_header(run, places[span.digest])
            whole = headers[span.digest]
            yield whole - span.offset if whole and whole > span.offset else None


def _decoded_before(run: Run, rows: list[Row]) -> dict[str, float | None]:
    """The cache knows more than a header does, and spares opening each file."""
    position = next(
        position
        for position in range(len(run.job.steps))
        if {"audio", "recording"} & set(written_names(run.step(position)))
    )
    step = run.step(position)
    if "recording" in written_names(step) or step.statistics:
        return {}
    step_keys = StepKeys(run, position, {})
    keys = {row.root: step_keys.of(row) for row in rows}
    hits = run.cache.packs.find(
        run.job.steps[position].plugin.shelf, set(filter(None, keys.values()))
    )
    decoded: dict[str, float | None] = {}
    for row in rows:
        if hit := hits.get(keys[row.root] or ""):
            if hit.result.refusal and hit.result.refusal.faulty:
                decoded[row.root] = None
            elif len(hit.result.outputs) == 1:
                decoded[row.root] = updated(row, hit.result.outputs[0]).duration
    return decoded


def _read_header(run: Run, place: Place) -> float | None:
    source = run.plugin(Source, run.setup.sources[place.source])
    recording = Recording(place.path, member=place.member)
    with suppress(Drop), swallowed_errors(), source.open(recording) as stream:
        return stated_duration(stream)
    return None
