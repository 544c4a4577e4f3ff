"""Turns the sources' rows into the first rows of a build, accounting for each one."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from msgspec import Struct

from speechbuild.api.source import BadRow, Origin, Utterance
from speechbuild.cache.records import Refusal
from speechbuild.cache.store import Cache
from speechbuild.dataset.format import sample_key
from speechbuild.digests import digest_of
from speechbuild.engine.recordings import Place, locate
from speechbuild.engine.rows import Row, Span
from speechbuild.engine.scalars import as_columns, printable
from speechbuild.engine.splits import split_of
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.recipe.model import Recipe, SourceEntry


class Listed(Struct, frozen=True, gc=False):
    row: Row
    digest: str
    place: Place
    origin: str


class DroppedLine(Struct, frozen=True):
    """A line of dropped.jsonl."""

    id: str | None
    source: str
    origin: str
    step: str
    reason: str
    detail: str


@dataclass
class Listing:
    rows: list[Listed] = field(default_factory=list)
    rejected: list[DroppedLine] = field(default_factory=list)
    #: By source: all its rows, and those among the rejected that are unreadable.
    totals: Counter[str] = field(default_factory=Counter)
    faulty: Counter[str] = field(default_factory=Counter)


def read_source(source: SourceEntry, limit: int | None) -> list[Utterance | BadRow]:
    try:
        items = [_checked(item, source) for item in islice(source.plugin.utterances(), limit)]
    except RecipeError as error:
        raise source.error(str(error)) from None
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise source.error(f"cannot read {error.filename}: {error.strerror}") from None
    except Exception as error:
        raise BuildError(f"{source.where}: {source.label}: {describe(error)}") from error
    if not items:
        raise source.error("the source has no rows")
    return items


def list_rows(recipe: Recipe, store: Cache, read: list[list[Utterance | BadRow]]) -> Listing:
    listing = Listing()
    for source, items in zip(recipe.sources, read, strict=True):
        _SourceLister(recipe, source, listing).add(items, store)
    return listing


def _checked(item: Utterance | BadRow, source: SourceEntry) -> Utterance | BadRow:
    if not (isinstance(item, Utterance | BadRow) and isinstance(item.origin, Origin)):
        raise BuildError(
            f"it should yield an Utterance or a BadRow with an Origin, not {item!r:.200}"
        )
    if isinstance(item, BadRow):
        return item
    recording = item.recording
    try:
        f"{item.id}{recording.path}".encode()
        columns = as_columns({**item.fields, **source.columns})
    except (TypeError, ValueError) as error:
        return BadRow(item.origin, str(error), item.id)
    if not 0 <= recording.offset < math.inf:
        return BadRow(item.origin, f"offset should be 0 or more, not {recording.offset}", item.id)
    if recording.duration is not None and not 0 < recording.duration < math.inf:
        return BadRow(item.origin, f"duration should be above 0, not {recording.duration}", item.id)
    return replace(item, id=str(item.id), fields=columns)


class _SourceLister:
    def __init__(self, recipe: Recipe, source: SourceEntry, listing: Listing) -> None:
        self._recipe = recipe
        self._source = source
        self._listing = listing
        self._relative = cache(lambda file: printable(os.path.relpath(file, recipe.folder)))

    def add(self, items: list[Utterance | BadRow], store: Cache) -> None:
        source = self._source
        self._listing.totals[source.label] = len(items)
        utterances = []
        for item in items:
            if isinstance(item, BadRow):
                self._reject(
                    item.id, self._cite(item.origin), Refusal("bad_row", item.detail, True)
                )
            else:
                utterances.append(item)
        recordings = [utterance.recording for utterance in utterances]
        with store.known_files(source.plugin.name, source.plugin.model_dump_json()) as known:
            located = locate(source.label, source.plugin, recordings, known)
        listed = []
        for utterance, found in zip(utterances, located, strict=True):
            if found is None:
                detail = f"no such file: {self._relative(os.fspath(utterance.recording.path))}"
                refusal = Refusal("missing_audio", detail, True)
                self._reject(utterance.id, self._cite(utterance.origin), refusal)
            else:
                listed.append(self._listed(utterance, *found))
        # By digest, so that the same duplicate wins in any order of rows.
        first: dict[str, Listed] = {}
        for each in sorted(listed, key=lambda each: each.digest):
            if (winner := first.setdefault(each.row.id, each)) is not each:
                refusal = Refusal("duplicate_id", f"the row at {winner.origin} is kept", False)
                self._reject(each.row.id, each.origin, refusal)
        self._listing.rows.extend(first.values())

    def _listed(self, utterance: Utterance, digest: str, place: Place) -> Listed:
        label, recording = self._source.label, utterance.recording
        key = sample_key(label, utterance.id)
        speaker = utterance.fields.get("speaker")
        split = self._source.split or split_of(self._recipe.splits, key, speaker, digest)
        duration = None if recording.duration is None else float(recording.duration)
        span = Span(digest, float(recording.offset), duration)
        row = Row(utterance.id, label, split, key, span, dict(utterance.fields), {})
        return Listed(row, digest_of(row), place, self._cite(utterance.origin))

    def _cite(self, origin: Origin) -> str:
        file = self._relative(os.fspath(origin.file))
        return file if origin.line is None else f"{file}:{origin.line}"

    def _reject(self, utterance_id: str | None, origin: str, refusal: Refusal) -> None:
        label = self._source.label
        name = None if utterance_id is None else printable(str(utterance_id))
        self._listing.rejected.append(
            DroppedLine(name, label, origin, "source", refusal.reason, printable(refusal.detail))
        )
        self._listing.faulty[label] += refusal.faulty


def refuse_faulty_sources(
    totals: dict[str, int], faulty: Counter[str], limit: float, lines: list[DroppedLine]
) -> None:
    """An unmounted disk must not replace a good dataset with a small one."""
    for source, count in faulty.items():
        if count > limit * totals[source]:
            own = [line for line in lines if line.source == source]
            raise BuildError(
                f"{count} of the {totals[source]} rows of the source {source!r} are unreadable, "
                f"which is more than max_faulty ({limit:g}) allows.\n{examples(own)}"
            )


def examples(lines: list[DroppedLine]) -> str:
    shown = [f"  {line.origin}: {line.reason}: {line.detail}" for line in lines[:5]]
    return "\n".join(shown + [f"  and {len(lines) - 5} more"] * (len(lines) > 5))
