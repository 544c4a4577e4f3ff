"""The hash stage: turns each scanned row into a `Row`, with its audio's digest and its split.

Every row that a source lists ends up in the table, as a row or as a drop.
"""

import os
from collections.abc import Sequence
from functools import lru_cache

from speechbuild.cache.store import Cache
from speechbuild.dataset.format import sample_key
from speechbuild.digests import number_of
from speechbuild.drops import DropRecord, refuse_faulty_sources
from speechbuild.profiler import timed
from speechbuild.progress import Progress
from speechbuild.recipe.model import Recipe
from speechbuild.sources.hasher import Hasher, NameHasher
from speechbuild.sources.locations import Location
from speechbuild.sources.row_table import LocatedRow, RowTable
from speechbuild.sources.rows import Row, Span, timed_columns
from speechbuild.sources.scalars import printable, tidy_columns
from speechbuild.sources.scanned_rows import ScannedRow
from speechbuild.sources.source_scan import SourceScan
from speechbuild.sources.splits import drop_if_withheld, split_of


@timed("hashing")
def hash_sources(
    recipe: Recipe, cache: Cache, sources: Sequence[SourceScan], progress: Progress
) -> RowTable:
    """Hash the audio that the digest cache lacks, and return the rows. This drains the scans."""
    table = RowTable()
    total = sum(source.row_count for source in sources)
    kind = NameHasher if _names_will_do(recipe, cache) else Hasher
    for source in sources:
        with (
            cache.digest_cache(source.digest_scope) as digest_cache,
            kind(source.entry.plugin, digest_cache) as hasher,
        ):
            maker = _RowMaker(recipe, source, hasher, table)
            for batch in source.drain():
                maker.add_batch(batch)
                if hasher.hashed:
                    progress.update("hashing audio", table.totals.total(), total)
    table.drop_repeated_ids()
    refuse_faulty_sources(table.totals, table.faulty, recipe.max_faulty, table.rejected)
    return table


def _names_will_do(recipe: Recipe, cache: Cache) -> bool:
    """Return whether this is a dry run in which the audio's content would decide nothing."""
    if not cache.read_only or recipe.extends or recipe.splits.by in ("recording", "piece"):
        return False
    return not any(each.exists() for each in (cache.packs.root, cache.builds, recipe.output))


class _RowMaker:
    """Adds the rows of one source to the table."""

    def __init__(self, recipe: Recipe, source: SourceScan, hasher: Hasher, table: RowTable) -> None:
        self._recipe = recipe
        self._source = source
        self._label = source.entry.label
        self._hasher = hasher
        self._table = table
        self._shown_file = lru_cache(None)(lambda file: printable(self._shown(file)))

    def add_batch(self, batch: list[ScannedRow]) -> None:
        """Hash a batch's recordings, and add each row to the table or reject it."""
        self._table.totals[self._label] += len(batch)
        usable = []
        for scanned in batch:
            drop = scanned.drop or self._tidy(scanned)
            if drop:
                self._reject(scanned, drop)
            else:
                usable.append(scanned)
        for scanned, digest in zip(usable, self._hasher.hash_recordings(usable), strict=True):
            if isinstance(digest, str):
                self._add(scanned, digest)
            else:
                self._reject(scanned, digest)
                # No stamp would show that the cause is gone.
                self._source.distrust_stamps()

    def _tidy(self, scanned: ScannedRow) -> DropRecord | None:
        """Tidy a row's columns, and return a drop if they are wrong or its audio is missing."""
        try:
            tidy_columns(scanned.fields)
        except ValueError as error:
            return DropRecord("bad_row", str(error), faulty=True)
        if scanned.stamp is None and scanned.digest is None:
            path = self._shown(scanned.path or ".")
            return DropRecord("missing_audio", f"no such file: {path}", faulty=True)
        return None

    def _add(self, scanned: ScannedRow, digest: str) -> None:
        key, splits = sample_key(self._label, scanned.id), self._recipe.splits
        speaker = scanned.fields.get("speaker")
        span = Span(digest, scanned.offset, scanned.duration, scanned.channel, scanned.overrun)
        split = self._source.entry.split or split_of(splits, key, speaker, span)
        withheld = drop_if_withheld(split, scanned.held_out_in)
        if withheld and splits.leaks == "drop":
            self._reject(scanned, withheld)
            self._table.withheld.append(number_of(key))
            return
        sidecars, sidecar_paths = {}, {}
        for label, sidecar in (scanned.sidecars or {}).items():
            content = self._hasher.hash_sidecar(sidecar)
            sidecars[label] = sidecar.name, content
            if content and sidecar.path:
                sidecar_paths[content] = sidecar.path
        row = Row(
            id=scanned.id,
            source=self._label,
            split=split,
            root_key=key,
            span=span,
            scalars=scanned.fields,
            blobs={},
            sidecars=sidecars or None,
            held_out_in=scanned.held_out_in,
            timed=timed_columns(scanned.fields, span),
        )
        location = Location(self._label, scanned.path, scanned.member, scanned.stamp)
        origin = self._origin(scanned)
        self._table.append(
            LocatedRow(row, location, origin, scanned.stated_duration, sidecar_paths)
        )

    def _reject(self, scanned: ScannedRow, drop: DropRecord) -> None:
        utterance_id = scanned.drop.id if scanned.drop else scanned.id
        self._table.reject(self._label, utterance_id, self._origin(scanned), drop)

    def _origin(self, scanned: ScannedRow) -> str:
        file = self._shown_file(scanned.file)
        return file if scanned.line is None else f"{file}:{scanned.line}"

    def _shown(self, path: str) -> str:
        """Return a URL as it is, and a path relative to the recipe."""
        return path if "://" in path else os.path.relpath(path, self._recipe.folder)
