"""The hash stage: turns each scanned row into a `Row`, with its audio's digest and its split.

Every row that a source lists ends up in the table, as a row or as a drop. The cache keeps each
hashed batch, so a batch in which nothing was touched is only copied.
"""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from speechbuild.cache.store import Cache
from speechbuild.dataset.format import sample_key
from speechbuild.digests import number_of
from speechbuild.drops import DropRecord, refuse_faulty_sources
from speechbuild.profiler import timed
from speechbuild.progress import Progress
from speechbuild.recipe.model import Recipe
from speechbuild.sources.hashed_batches import HashedBatch, batch_files, load_batch, save_batch
from speechbuild.sources.hasher import Hasher, NameHasher
from speechbuild.sources.locations import LocatedRow, Location
from speechbuild.sources.row_table import RowTable, encode_batch, rejection
from speechbuild.sources.rows import Row, Span, timed_columns
from speechbuild.sources.scalars import printable, tidy_columns
from speechbuild.sources.scanned_rows import ScannedRow, decode_rows
from speechbuild.sources.source_scan import SourceScan
from speechbuild.sources.splits import drop_if_withheld, split_of


@timed("hashing")
def hash_sources(
    recipe: Recipe, cache: Cache, sources: Sequence[SourceScan], progress: Progress
) -> RowTable:
    """Hash the audio that the digest cache lacks, and return the rows."""
    table = RowTable()
    total = sum(source.row_count for source in sources)
    kind = NameHasher if _names_will_do(recipe, cache) else Hasher
    for source in sources:
        with (
            cache.digest_cache(source.digest_scope) as digest_cache,
            kind(source.entry.plugin, digest_cache) as hasher,
        ):
            maker = _RowMaker(recipe, source, hasher)
            for number, file in enumerate(batch_files(recipe, cache, source)):
                batch = load_batch(file) or maker.make(decode_rows(source.batches[number]))
                if batch.is_worth_keeping and len(source.batches) > 1 and not cache.read_only:
                    save_batch(file, batch)
                _add_batch(table, source.entry.label, batch, file)
                if hasher.hashed:
                    progress.update("hashing audio", table.totals.total(), total)
    table.drop_repeated_ids()
    refuse_faulty_sources(table.totals, table.faulty, recipe.max_faulty, table.rejected)
    return table


def _add_batch(table: RowTable, source: str, batch: HashedBatch, file: Path) -> None:
    table.add_batch(batch.lines, batch.numbers)
    table.totals[source] += batch.count
    table.rejected += batch.rejected
    table.withheld += batch.withheld
    table.cached_batches.append(file)


def _names_will_do(recipe: Recipe, cache: Cache) -> bool:
    """Return whether this is a dry run in which the audio's content would decide nothing."""
    if not cache.read_only or recipe.extends or recipe.splits.by in ("recording", "piece"):
        return False
    return not any(each.exists() for each in (cache.packs.root, cache.builds, recipe.output))


class _RowMaker:
    """Hashes the batches of one source."""

    def __init__(self, recipe: Recipe, source: SourceScan, hasher: Hasher) -> None:
        self._recipe = recipe
        self._source = source
        self._label = source.entry.label
        self._hasher = hasher
        self._shown_file = lru_cache(None)(lambda file: printable(self._shown(file)))

    def make(self, scanned_rows: list[ScannedRow]) -> HashedBatch:
        """Hash a batch's recordings, and make a row or a drop of each scanned row."""
        batch, usable, rows = HashedBatch(len(scanned_rows)), [], []
        batch.is_worth_keeping = all(map(self._may_be_kept, scanned_rows))
        for scanned in scanned_rows:
            drop = scanned.drop or self._tidy(scanned)
            if drop:
                batch.rejected.append(self._rejection(scanned, drop))
            else:
                usable.append(scanned)
        for scanned, digest in zip(usable, self._hasher.hash_recordings(usable), strict=True):
            if not isinstance(digest, str):
                batch.rejected.append(self._rejection(scanned, digest))
                # No stamp would show that the cause is gone.
                self._source.distrust_stamps()
                batch.is_worth_keeping = False
                continue
            located = self._locate(scanned, digest)
            withheld = drop_if_withheld(located.row.split, scanned.held_out_in)
            if withheld and self._recipe.splits.leaks == "drop":
                batch.rejected.append(self._rejection(scanned, withheld))
                batch.withheld.append(number_of(located.row.root_key))
            else:
                rows.append(located)
        batch.lines, batch.numbers = encode_batch(rows)
        return batch

    def _may_be_kept(self, scanned: ScannedRow) -> bool:
        """Return whether a row's stamps can be trusted, and its URLs can hold no credentials."""
        paths = scanned.path, *(each.path or "" for each in (scanned.sidecars or {}).values())
        if any("://" in path and ("@" in path or "?" in path) for path in paths):
            return False
        return self._hasher.would_repeat(scanned)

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

    def _locate(self, scanned: ScannedRow, digest: str) -> LocatedRow:
        key, splits = sample_key(self._label, scanned.id), self._recipe.splits
        speaker = scanned.fields.get("speaker")
        span = Span(digest, scanned.offset, scanned.duration, scanned.channel, scanned.overrun)
        split = self._source.entry.split or split_of(splits, key, speaker, span)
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
        return LocatedRow(row, location, origin, scanned.stated_duration, sidecar_paths)

    def _rejection(self, scanned: ScannedRow, drop: DropRecord) -> DropRecord:
        utterance_id = scanned.drop.id if scanned.drop else scanned.id
        return rejection(self._label, utterance_id, self._origin(scanned), drop)

    def _origin(self, scanned: ScannedRow) -> str:
        file = self._shown_file(scanned.file)
        return file if scanned.line is None else f"{file}:{scanned.line}"

    def _shown(self, path: str) -> str:
        """Return a URL as it is, and a path relative to the recipe."""
        return path if "://" in path else os.path.relpath(path, self._recipe.folder)
