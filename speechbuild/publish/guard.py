"""Compares a build with the dataset that it replaces, and refuses one that does harm unasked."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.publish import harm, renumbering
from speechbuild.publish.comparison import Changes, Comparison
from speechbuild.publish.previous import PreviousDataset, find_replaced
from speechbuild.shards.layout import Layout, load_layout
from speechbuild.sources.sample_digests import Digests, load_digests
from speechbuild.steps.statistics import all_statistics


class Verdict(Struct):
    """How a build compares with the dataset that it replaces."""

    changes: Changes
    #: A sentence for each harm that the build would do.
    harms: list[str] = []
    #: The numberings that it moves.
    renumbered: list[str] = []
    #: Whether its numbers are those of a first build.
    has_fresh_numbers: bool = True


def guard_staged_dataset(
    run: Run, attempt: int, digests: Digests, shards: list[dict[str, Any]]
) -> dict[str, Any]:
    """Raise BuildError if the staged dataset would do harm unasked, and else save the verdict.

    Return its statistics, with the numbers of the replaced dataset kept.
    """
    unreadable = _unreadable_rows(run, load_layout(run, attempt))
    verdict, statistics = judge(run, digests, all_statistics(run), unreadable, shards)
    if verdict.harms and not run.setup.accept_changes:
        lines = [
            f"nothing was published to {run.output}, because:",
            *(f"  {sentence}" for sentence in verdict.harms),
            "The work is kept. If this is meant, build again with --accept-changes.",
        ]
        raise BuildError("\n".join(lines))
    files.save(run.paths.attempt(attempt).verdict, verdict)
    return statistics


def judge(
    run: Run,
    new: Digests,
    statistics: dict[str, Any],
    unreadable: Collection[int] = (),
    shards: list[dict[str, Any]] | None = None,
) -> tuple[Verdict, dict[str, Any]]:
    """Return the verdict on a build, and its statistics with the old numbers kept.

    `unreadable` has the keys of the rows that a step could not use. `shards` describes the new
    shards, of which a dry run has none.
    """
    verdict, comparison = Verdict(Changes(added=len(new))), None
    previous = find_replaced(run.output)
    if previous:
        comparison = _compare(run, previous, new, _shards_that_differ(previous, shards))
    if comparison:
        verdict.changes = comparison.changes()
    if run.setup.is_trial:
        return verdict, statistics
    if comparison:
        verdict.harms += harm.lost_rows(comparison, _readable_rows(run, new, unreadable))
        is_moved = harm.moved_into_training(comparison, run.job.provenance)
        if is_moved.any():
            verdict.harms.append(harm.describe_move(comparison, is_moved))
            verdict.harms += harm.moves_by_review(run.job.provenance)
        verdict.harms += harm.twins_in_training(comparison, run.job.provenance)
    if run.setup.extends and not verdict.harms:
        verdict.harms += _moves_from_ancestor(run, Path(run.setup.extends), new, comparison)
    if previous is None:
        return verdict, statistics
    renamed = comparison.renamed if comparison else {}
    numbered = renumbering.keep_numbers(run, statistics, previous, renamed)
    if numbered.unasked:
        verdict.harms.append(renumbering.describe_unasked(numbered.unasked, previous))
    verdict.renumbered = [*numbered.asked, *numbered.unasked]
    verdict.has_fresh_numbers = numbered.statistics == statistics
    return verdict, numbered.statistics


def _unreadable_rows(run: Run, layout: Layout) -> list[int]:
    """Return the keys of the rows that were faulty, or lacked a value that a step needs.

    The second kind counts only at a step that the replaced dataset has too. What a new or edited
    step drops is deliberate.
    """
    keys, previous = list(layout.unreadable), find_replaced(run.output)
    if previous:
        for total, step in zip(layout.steps, run.job.provenance["steps"], strict=True):
            if previous.has_step(step):
                keys += total.incomplete
    return keys


def _compare(
    run: Run, previous: PreviousDataset, new: Digests, shards_to_read: Collection[str]
) -> Comparison | None:
    old = previous.read_digests(shards_to_read)
    return None if old is None else Comparison(previous, old, new, list(run.setup.plugins.sources))


def _shards_that_differ(previous: PreviousDataset, shards: list[dict[str, Any]] | None) -> set[str]:
    """Return the shards to read in place of digests.npy, which a dataset of release 0.1 lacks."""
    if shards is None or previous.has_digests:
        return set()
    checksums = {shard.get("sha256") for shard in shards}
    return {
        each["name"] for each in previous.description["shards"] if each["sha256"] not in checksums
    }


def _readable_rows(run: Run, new: Digests, unreadable: Collection[int]) -> NDArray[np.void]:
    listed = load_digests(run.paths.listed)
    lost = np.setdiff1d(np.array(list(unreadable), np.uint64), new["row"])
    return listed[~np.isin(listed["row"], lost)]


def _moves_from_ancestor(
    run: Run, file: Path, new: Digests, replaced: Comparison | None
) -> Iterator[str]:
    """Yield a sentence if audio that the extended dataset held out is new in train."""
    ancestor = PreviousDataset(file.parent, file, format.read_description_file(file))
    if not format.is_sound(ancestor.description):
        return
    is_new_in_train = np.ones(len(new), bool)
    # A move that was accepted under this very `extends` is not refused again.
    if replaced and replaced.previous.provenance.get("extends") == run.job.provenance["extends"]:
        was_in_train = (replaced.partners >= 0) & replaced.old["trains"]
        is_new_in_train[replaced.partners[was_in_train]] = False
    shards = ancestor.description["shards"]
    held_out = [each["name"] for each in shards if not format.is_training_split(each["split"])]
    comparison = _compare(run, ancestor, new, held_out) if held_out else None
    if comparison:
        is_moved = harm.moved_into_training(comparison, run.job.provenance) & is_new_in_train
        if is_moved.any():
            yield harm.describe_move(comparison, is_moved)
        yield from harm.twins_in_training(comparison, run.job.provenance, is_new_in_train)
    elif not harm.splits_were_edited(ancestor, run.job.provenance):
        is_moved = harm.remembered_in_training(ancestor, new) & is_new_in_train
        if is_moved.any():
            yield (
                f"at least {is_moved.sum():,} clips in train were held out in {file}. "
                f"{harm.how_to_keep_splits(ancestor, {})}"
            )
