"""What a build leaves in the cache about itself: for the collector, the next build, and `plan`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.cache.history import Latest, Needs
from speechbuild.engine import checking, shards, statistics
from speechbuild.engine.layout import Layout
from speechbuild.engine.listing import TRAITS
from speechbuild.engine.output import published_scope
from speechbuild.engine.plan import Plan
from speechbuild.engine.run import Run

_RECEIPT, _BASIS, _TRAITS = 1, 2, 3


class Receipt(Struct, frozen=True):
    """What a plan led to."""

    checksums: dict[str, str]
    #: The number of utterances that each step saw.
    seen: list[tuple[str, int]]
    #: The audio that was left after each.
    microseconds: list[int]
    #: Whether its numbers are those of a first build.
    has_fresh_numbers: bool


class Basis(Struct, frozen=True):
    """What a build was made from, to explain how the next one differs."""

    #: By title, in the order of the recipe.
    ingredients: list[tuple[str, dict[str, Any]]]
    writer: str
    shard_counts: dict[str, int]
    shard_contents: dict[str, str]


class LastBuild(NamedTuple):
    receipt: Receipt
    basis: Basis
    traits: NDArray[np.void]


def record_start(plan: Plan) -> None:
    """Until it has finished, a build may need anything on its shelves."""
    whole = _needs(plan, dict.fromkeys(plan.job.shelves))
    files.save(plan.history.started(plan.identity), whole)


def record_finish(
    plan: Plan, run: Run, layout: Layout, checksums: dict[str, str], has_fresh_numbers: bool
) -> None:
    """Precedes the renames, which it does not vouch for: a receipt is checked against the files."""
    # The cache may have been deleted during the build.
    plan.cache.claim()
    shelves: dict[str, Any] = {shelf: [] for shelf in plan.job.shelves}
    for record in _records(run, layout):
        shelves[record.parent.name].append(record.name)
    seen = [(label, sum(counts.values())) for label, counts in layout.steps]
    basis = Basis(
        list(plan.ingredients.items()),
        plan.job.writer.fingerprint,
        layout.counts,
        {shard.name: shard.content for shard in layout.shards},
    )
    files.save(
        plan.history.finished(plan.identity),
        _needs(plan, shelves),
        Receipt(checksums, seen, layout.microseconds, has_fresh_numbers),
        basis,
        plan.listing.traits.tobytes(),
    )


def mark_latest(plan: Plan, identity: str) -> None:
    plan.history.mark_latest(Latest(plan.job.name, plan.history.output, identity, plan.shortcut))


def load_receipt(plan: Plan, identity: str) -> Receipt | None:
    return files.load_if_sound(plan.history.finished(identity), Receipt, _RECEIPT)


def load_last_build(plan: Plan) -> LastBuild | None:
    if (latest := plan.history.latest()) is None:
        return None
    record = plan.history.finished(latest.identity)
    try:
        traits = np.frombuffer(files.load_bytes(record, _TRAITS), TRAITS)
        return LastBuild(
            files.load(record, Receipt, _RECEIPT), files.load(record, Basis, _BASIS), traits
        )
    except files.CacheDamage:
        return None


def _needs(plan: Plan, shelves: dict[str, list[str] | None]) -> Needs:
    scopes = [*plan.known_scopes, published_scope(plan.recipe.output)]
    stores = [plan.cache.known_files_store(scope).name for scope in scopes]
    return Needs(plan.job.name, plan.history.output, list(shelves.items()), stores)


def _records(run: Run, layout: Layout) -> Iterator[Path]:
    for partition in run.partitions:
        for position in range(len(run.job.steps)):
            yield run.ledger(position + 1, partition)
            yield run.keys_file(position, partition)
    for position in statistics.barriers(run):
        yield from statistics.records(run, position)
    for shard in layout.shards:
        yield shards.written_file(run, shard)
    for position in range(len(run.job.checks)):
        yield checking.passed_file(run, run.attempt, position)
