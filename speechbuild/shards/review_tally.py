"""Counts what the decisions of a review did, and finds those that did nothing."""

from collections import Counter, defaultdict
from typing import Any

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset.format import is_training_split
from speechbuild.decisions.rulings import Expectation
from speechbuild.drops import REVIEWED, STALE_CORRECTION
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import PartitionManifest

_CASES_SHOWN = 3


class Tally(Struct):
    """What the decisions did to one partition."""

    #: The digests of the decisions that were applied.
    applied: set[int] = set()
    counts: dict[str, int] = {}
    #: The clips that outdate a correction, and those that a keep did not bring back.
    stale: list[str] = []
    not_kept: list[str] = []
    #: The name and a split of each speaker that others were merged into.
    merged: set[tuple[str, str]] = set()


def merged_speakers(run: Run) -> list[str]:
    """Return the speakers that others were merged into, if splits go by speaker."""
    splits = run.job.steps[-1].review.splits
    origins = splits.origins if splits else {}
    return sorted(name for name, own in origins.items() if len(own) > 1)


def tally_decisions(run: Run, manifest: PartitionManifest) -> Tally:
    """Return the tally of a finished partition's rows and drops."""
    merged, counts = set(merged_speakers(run)), Counter[str]()
    tally = Tally(counts=counts)
    for row in manifest.rows:
        if merged and row.scalars.get("speaker") in merged:
            tally.merged.add((row.scalars["speaker"], row.split))
        if row.ruling:
            tally.applied.update(row.ruling.applied)
            counts["overruled"] += row.ruling.has_overruled
            counts["texts"] += row.ruling.texts is not None
            counts["speakers"] += row.ruling.speaker is not None
    for drop, row, _ in manifest.drops():
        if row.ruling is None:
            continue
        tally.applied.update(row.ruling.applied)
        counts["dropped"] += drop.reason == REVIEWED
        if drop.reason == STALE_CORRECTION:
            tally.stale.append(repr(row.id))
        elif row.ruling.verdict == "keep":
            tally.not_kept.append(f"{row.id!r} ({drop.reason})")
    return tally


class ReviewTally:
    """Takes in one partition at a time."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._applied: set[int] = set()
        self._counts = Counter(dropped=0, overruled=0, texts=0, speakers=0)
        self._stale: list[str] = []
        self._not_kept: list[str] = []
        #: The splits of each speaker that others were merged into.
        self._merged: dict[str, set[str]] = defaultdict(set)

    def add(self, tally: Tally) -> None:
        self._applied |= tally.applied
        self._counts.update(tally.counts)
        self._stale += tally.stale
        self._not_kept += tally.not_kept
        for speaker, split in tally.merged:
            self._merged[speaker].add(split)

    def refuse_leaks(self) -> None:
        """Raise BuildError if a merge shows a held-out speaker to be in train too."""
        for name, splits in sorted(self._merged.items()):
            if len(set(map(is_training_split, splits))) > 1:
                raise BuildError(
                    f"splits go by speaker, and since a merge {name!r} is in "
                    f"{' and '.join(sorted(splits))}, as a source's own `split` demands. Drop "
                    "that speaker's clips in one of them, or undo the merge."
                )

    def describe(self) -> dict[str, Any] | None:
        """Return what dataset.json says of the review, or None if there are no decisions."""
        review = self._run.job.provenance.get("review")
        if review is None:
            return None
        expected = files.load(self._run.paths.expected_decisions, list[Expectation])
        unapplied = [each for each in expected if each.digest not in self._applied]
        problems = {
            "these decisions match no clip or speaker, and were not applied": _cited(unapplied),
            "these decisions were applied, though the audio has changed since. To confirm one, "
            "delete its `recording`": _cited([each for each in expected if each.has_new_audio]),
            "these clips were dropped, since they have part of a clip whose text was corrected "
            "before the cuts moved. Correct or keep them again": sorted(self._stale),
            "these clips stay dropped, for a reason that a keep does not overrule": sorted(
                self._not_kept
            ),
        }
        if self._run.setup.is_trial:
            problems = {}
        warnings = [
            f"{review['file']}: {problem}: {_listed(cases)}"
            for problem, cases in problems.items()
            if cases
        ]
        return {**self._counts, "renames": len(self._run.job.renames), "warnings": warnings}


def _cited(decisions: list[Expectation]) -> list[str]:
    ordered = sorted(decisions, key=lambda each: each.line)
    return [f"{each.name!r} (line {each.line})" for each in ordered]


def _listed(cases: list[str]) -> str:
    shown = ", ".join(cases[:_CASES_SHOWN])
    if len(cases) > _CASES_SHOWN:
        return f"{shown}, and {len(cases) - _CASES_SHOWN:,} more"
    return shown
