"""Counts what the decisions of a review did, and finds those that did nothing."""

from collections import Counter
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset.format import is_training_split
from speechbuild.decisions.rulings import Expectation
from speechbuild.drops import REVIEWED, STALE_CORRECTION
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import PartitionManifest

_CASES_SHOWN = 3


class ReviewTally:
    """Takes in one partition at a time."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._applied: set[int] = set()
        self._counts = Counter(dropped=0, overruled=0, texts=0, speakers=0)
        self._stale: list[str] = []
        self._not_kept: list[str] = []
        splits = run.job.steps[-1].review.splits
        origins = splits.origins if splits else {}
        #: If splits go by speaker: the splits of each speaker that others were merged into.
        self._merged = {name: set[str]() for name, own in origins.items() if len(own) > 1}

    def add(self, manifest: PartitionManifest) -> None:
        """Add a finished partition's rows and drops."""
        for row in manifest.rows:
            if self._merged and row.scalars.get("speaker") in self._merged:
                self._merged[row.scalars["speaker"]].add(row.split)
            if row.ruling:
                self._applied.update(row.ruling.applied)
                self._counts["overruled"] += row.ruling.has_overruled
                self._counts["texts"] += row.ruling.texts is not None
                self._counts["speakers"] += row.ruling.speaker is not None
        for drop, row, _ in manifest.drops():
            if row.ruling is None:
                continue
            self._applied.update(row.ruling.applied)
            self._counts["dropped"] += drop.reason == REVIEWED
            if drop.reason == STALE_CORRECTION:
                self._stale.append(repr(row.id))
            elif row.ruling.verdict == "keep":
                self._not_kept.append(f"{row.id!r} ({drop.reason})")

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
