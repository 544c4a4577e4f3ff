"""Lets each step that names utterances confirm that its names met their clips."""

from collections.abc import Iterator
from pathlib import Path

from speechbuild.api.step import BuildIds, Step
from speechbuild.dataset.format import read_dropped
from speechbuild.errors import BuildError, describe
from speechbuild.job.run import Run
from speechbuild.publish.previous import find_replaced, index_rows
from speechbuild.recipe.model import StepEntry

Ids = Iterator[tuple[str, str]]


def check_ids(run: Run, entry: StepEntry, step: Step, met: list[str], staging: Path) -> None:
    """Call a step's `check_ids`, and raise BuildError if it objects."""

    def shipped() -> Ids:
        for row in index_rows(staging, list({"source", "id", "split", *entry.only.columns})):
            if entry.only.selects(row.get):
                yield row["source"], row["id"]

    def replaced() -> Ids:
        previous = find_replaced(run.output)
        if previous and not (run.setup.accept_changes or run.setup.is_trial):
            yield from previous.read_ids()

    def dropped() -> Ids:
        return ((line["source"], line["id"]) for line in read_dropped(staging) if line["id"])

    try:
        step.check_ids(BuildIds(met, shipped, replaced, dropped))
    except Exception as error:
        cause = error if isinstance(error, ValueError) else describe(error)
        raise BuildError(f"{entry.where}: {entry.label}: {cause}") from error
