"""Foresees the numberings that a build would not simply continue."""

from typing import Any

from speechbuild.api.numbering import Numbering
from speechbuild.dataset.numbers import is_numbering
from speechbuild.job.run import Run
from speechbuild.publish.previous import PreviousDataset
from speechbuild.publish.renumbering import is_trained_as_before
from speechbuild.steps import statistics
from speechbuild.steps.summaries import wrap_errors


def foresee_numberings(
    run: Run, previous: PreviousDataset | None, unchanged: set[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return the numberings as far as the settings decide them, and a warning for each of the rest.

    `unchanged` names the statistics whose settings are those of the last build.
    """
    values: dict[str, Any] = {}
    warnings = []
    old = previous.description["statistics"] if previous and not run.setup.is_trial else {}
    end = len(run.job.steps)
    for numbering in statistics.statistics_at(run, end):
        name = numbering.name
        if not (previous and isinstance(numbering, Numbering) and is_numbering(old.get(name))):
            continue
        owner = run.job.owners.get(name)
        if owner is not None and not run.paths.statistics(owner).exists():
            if is_trained_as_before(run, previous, name) and not run.setup.renumber:
                warnings.append(
                    f"a build would train {name} again, and be refused if that moves a number. To "
                    f"keep it, set `extends: {run.output}`. To start afresh, use --renumber."
                )
            else:
                warnings.append(_may_renumber(name))
        elif numbering.libraries:
            # A dry run loads no library, since one may bring torch.
            if name not in unchanged:
                warnings.append(_may_renumber(name))
        elif not numbering.learned:
            values[name] = statistics.finish_value(run, end, numbering, [{}])
        elif not _would_continue(numbering, old[name]):
            warnings.append(_may_renumber(name))
    return values, warnings


def _would_continue(numbering: Numbering, old: dict[str, Any]) -> bool:
    """Return whether a numbering keeps the old symbols, as tried on an empty corpus."""
    with wrap_errors(numbering):
        kept = numbering.keep_numbers(old, numbering.finish({}))
    return bool(kept["symbols"][: len(old["symbols"])] == old["symbols"])


def _may_renumber(name: str) -> str:
    return f"a build may renumber {name}, which breaks checkpoints of the last one"
