"""Puts report.html together. Each of the constants here bounds a cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.errors import DatasetError
from speechbuild.report.charts import Chart, histogram
from speechbuild.report.clips import Clip
from speechbuild.report.codecs import Codecs
from speechbuild.report.index_summary import GROUPS, IndexSummary
from speechbuild.report.media import HIGHEST_HZ, LOWEST_HZ, Media
from speechbuild.report.rendering import render
from speechbuild.report.scores import score_cards, worst_ids
from speechbuild.report.suspects import (
    Line,
    Suspect,
    interleave,
    reasons_in,
    suspects_of,
    tables_in,
)

_MEASURED, _PLAYED, _SUSPECTS, _NAMES, _COLUMNS = 200, 8, 6, 12, 24
# Shown elsewhere, or of no interest.
_OWN_COLUMNS = {*GROUPS, "id", "key", "shard", "members", "bucket", "duration", "text"}


def render_report(folder: Path, work: Sequence[Any], decodes: bool) -> tuple[str, list[str]]:
    """Return the HTML of a dataset's report, and warnings about what it lacks.

    `work` is what each step did in its build. `decodes` lets codecs load their models.
    """
    try:
        return _render(folder, work, decodes)
    except (ValueError, LookupError, RuntimeError, pa.ArrowException) as error:
        raise DatasetError(
            f"cannot read {folder}: {error!r:.200}. `speechbuild verify` tells what is damaged."
        ) from error


def _render(folder: Path, work: Sequence[Any], decodes: bool) -> tuple[str, list[str]]:
    info, findings = format.read_description(folder), format.read_findings(folder)
    flags = reasons_in(folder / format.FLAGGED, info["flagged"])
    tables = {name: list(tables_in(each)) for name, each in findings.items()}
    suspects = suspects_of(list(chain(*tables.values())), flags, _SUSPECTS)
    wanted = {each.id for each in suspects} | worst_ids(info)
    index, media = IndexSummary(folder, info, wanted), Media(folder)
    rows = index.random_rows.slice(0, _MEASURED).to_pylist()
    clips = [Clip(folder, info["fields"], row) for row in rows]
    played = [
        (Clip(folder, info["fields"], row), why) for row, why in _played(index, suspects, rows)
    ]
    media.prepare(clips, [clip for clip, _ in played])
    lengths = {f"{name}_len" for name in info["fields"]}
    scalars = [
        name for name in index.random_rows.column_names if name not in _OWN_COLUMNS | lengths
    ]
    unrated = [name for name in scalars if name not in info.get("scores", {})]
    codecs = Codecs(info, media, decodes)
    utterances = [
        _utterance(clip, media, scalars) | {"why": why, "reconstructions": codecs.sounds(clip)}
        for clip, why in played
    ]
    page = render(
        "report.html",
        info=info,
        groups={group: _shares(index, group) for group in GROUPS},
        speakers=len(index.counts["speaker"].keys() - {""}),
        durations=histogram("Durations", index.durations, " s", log=True, marks=info["buckets"]),
        drops=reasons_in(folder / format.DROPPED, info["dropped"]),
        flags=flags,
        scores=score_cards(folder, info, index.wanted_rows, media),
        measured=len(clips),
        signals=[*filter(None, _signal_charts(clips, media)), *codecs.charts(clips)],
        sampled=len(index.random_rows),
        scalars=[_scalar(name, index.random_rows[name]) for name in unrated[:_COLUMNS]],
        unshown=unrated[_COLUMNS:],
        work=work,
        findings=findings,
        tables=tables,
        utterances=utterances,
        could_decode=codecs.could_decode,
        pitch_ticks=[(_height(each), each) for each in (100, 200, 500, 1000, 2000, 5000)],
    )
    media.save()
    return page, list(codecs.failures.values())


def _played(
    index: IndexSummary, suspects: list[Suspect], random_rows: list[Line]
) -> list[tuple[Line, str]]:
    """Return the rows to play, each with why it is suspect: suspects, then each source in turn."""
    named = [
        (row, "; ".join(each.why for each in suspects if each.is_in(row)))
        for suspect in suspects
        for row in filter(suspect.is_in, index.wanted_rows)
    ]
    by_source = defaultdict(list)
    for row in random_rows:
        by_source[row["source"]].append((row, ""))
    played: dict[str, tuple[Line, str]] = {}
    for row, why in (
        *named[:_SUSPECTS],
        *interleave(by_source.values()),
    ):
        played.setdefault(row["key"], (row, why))
    return list(played.values())[:_PLAYED]


def _shares(index: IndexSummary, group: str) -> list[tuple[str, int, float]]:
    """Return names with their counts and seconds, the longest first, and the rest as one."""
    counts, seconds = index.counts[group], index.seconds[group]
    names = sorted(seconds, key=lambda name: (-seconds[name], name))
    rest = names[_NAMES:]
    shares = [(name or "(none)", counts[name], seconds[name]) for name in names[:_NAMES]]
    if rest:
        totals = sum(counts[name] for name in rest), sum(seconds[name] for name in rest)
        shares.append((f"({len(rest):,} more)", *totals))
    return shares


def _signal_charts(clips: list[Clip], media: Media) -> Iterator[Chart | None]:
    levels = [level for level in map(media.level, clips) if level is not None]
    yield histogram("Level, RMS", levels, " dBFS")
    pitches = [each.ravel() for each in _arrays(clips, "pitch")]
    yield histogram("Pitch of voiced frames", np.concatenate([[], *pitches]), " Hz", log=True)


def _arrays(clips: list[Clip], field: str) -> list[NDArray[Any]]:
    arrays = (clip.array(field) for clip in clips)
    return [array for array in arrays if array is not None]


def _scalar(name: str, column: pa.ChunkedArray) -> dict[str, Any]:
    """Describe a column: a chart if it has numbers that vary, and its commonest values."""
    counts = column.drop_null().value_counts().to_pylist()
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    chart = None
    if is_number and len(counts) > 3:
        chart = histogram(name, column.drop_null().to_pylist(), "")
    common = sorted(counts, key=lambda each: -each["counts"])[:4]
    return {"name": name, "chart": chart, "common": common, "distinct": len(counts)}


def _utterance(clip: Clip, media: Media, scalars: list[str]) -> dict[str, Any]:
    return {
        "row": clip.row,
        "seconds": clip.seconds,
        "sound": media.sound(clip),
        "picture": media.picture(clip),
        "pitch": _pitch_line(clip.array("pitch")),
        "scalars": {
            name: clip.row[name]
            for name in scalars[:_COLUMNS]
            if clip.row[name] not in (None, "", clip.row["text"])
        },
    }


def _pitch_line(pitch: Any) -> str:
    """Return an SVG path of the pitch, with a gap at each unvoiced frame."""
    if pitch is None or pitch.ndim != 1:
        return ""
    parts, is_drawing = [], False
    # No more points than the picture can show.
    values = pitch[:: len(pitch) // 4000 + 1].tolist()
    for at, hertz in enumerate(values):
        is_voiced = 0 < hertz < math.inf
        if is_voiced:
            point = f"{100 * at / max(len(values) - 1, 1):.2f} {_height(hertz):.1f}"
            parts.append(f"L{point}" if is_drawing else f"M{point}h0")
        is_drawing = is_voiced
    return "".join(parts)


def _height(hertz: float) -> float:
    return 100 * math.log(HIGHEST_HZ / hertz) / math.log(HIGHEST_HZ / LOWEST_HZ)
