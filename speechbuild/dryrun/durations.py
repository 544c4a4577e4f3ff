"""The lengths of the sources' utterances, before any trimming, found without decoding."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from speechbuild.api.source import Recording
from speechbuild.api.step import Drop, written_names
from speechbuild.audio import stated_duration
from speechbuild.callbacks import swallowed_errors
from speechbuild.job.run import Run
from speechbuild.sources.locations import Location, load_first_rows, load_locations
from speechbuild.sources.rows import Row
from speechbuild.steps.lookup import StepLookup, apply_output

_PERCENTILES = (0, 5, 25, 50, 75, 95, 99, 100)


def describe_corpus(run: Run) -> dict[str, Any]:
    """Return the sources' number of rows, their hours, and the spread of their lengths."""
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
    rows = load_first_rows(run.paths, partition)
    locations = load_locations(run.paths, partition).recordings
    decoded = _decoded_before(run, rows)
    headers: dict[str, float | None] = {}
    for row in rows:
        span = row.span
        if row.root_key in decoded:
            yield decoded[row.root_key]
        elif span.duration is not None:
            yield span.duration
        else:
            if span.digest not in headers:
                headers[span.digest] = _read_header(run, locations[span.digest])
            whole = headers[span.digest]
            yield whole - span.offset if whole and whole > span.offset else None


def _decoded_before(run: Run, rows: list[Row]) -> dict[str, float | None]:
    """Return the lengths that the cache has, by row. They are surer than a header, and quicker."""
    step_index = next(
        step_index
        for step_index in range(len(run.job.steps))
        if {"audio", "recording"} & set(written_names(run.load_step(step_index)))
    )
    step = run.load_step(step_index)
    if "recording" in written_names(step) or step.statistics:
        return {}
    lookup = StepLookup(run, step_index, {})
    keys = [lookup.key_of(row) for row in rows]
    hits = lookup.find(keys)
    decoded: dict[str, float | None] = {}
    for row, key in zip(rows, keys, strict=True):
        if key not in hits:
            continue
        result = hits[key].result
        if result.drop and result.drop.faulty:
            decoded[row.root_key] = None
        elif len(result.outputs) == 1:
            decoded[row.root_key] = apply_output(row, result.outputs[0]).duration
    return decoded


def _read_header(run: Run, location: Location) -> float | None:
    source = run.plugins.source(location.source)
    recording = Recording(location.path, member=location.member)
    with suppress(Drop), swallowed_errors(), source.open(recording) as stream:
        return stated_duration(stream)
    return None
