"""Takes a partition past a step, once each row's result is known."""

from collections.abc import Iterable

from msgspec.structs import replace

from speechbuild.cache.records import Result
from speechbuild.drops import DropRecord
from speechbuild.errors import BuildError
from speechbuild.job.job import StepSpec
from speechbuild.sources.partition_manifest import PartitionManifest
from speechbuild.sources.rows import Row, drop_row
from speechbuild.sources.splits import drop_if_withheld, split_of_group, stretch_of
from speechbuild.steps.lookup import apply_output


def apply_results(
    step: StepSpec, manifest: PartitionManifest, results: Iterable[Result | None]
) -> PartitionManifest:
    """Return the rows and the drops after a step. A row that it does not apply to has no result."""
    after = PartitionManifest(
        [], list(manifest.dropped), list(manifest.step_counts), list(manifest.playable)
    )
    for row, result in zip(manifest.rows, results, strict=True):
        if result and result.drop:
            after.add_drop(row, step, result.drop)
            continue
        pieces = [row]
        if result:
            pieces = _pieces_of(step, row, result)
            for suffix, drop in result.left_out.items():
                after.dropped.append(
                    drop_row(replace(row, id=row.id + suffix), step.plugin.label, drop)
                )
        for piece in pieces:
            finished = finish_row(step, piece)
            withheld = drop_after_splitting(step, finished)
            if withheld:
                after.dropped.append(drop_row(finished, "splits", withheld, step.earlier_scores))
            else:
                after.rows.append(finished)
    return after


def _pieces_of(step: StepSpec, row: Row, result: Result) -> list[Row]:
    try:
        return [apply_output(row, output) for output in result.outputs]
    except BuildError as error:
        raise BuildError(f"the step {step.plugin.label} failed: {error}") from None


def finish_row(step: StepSpec, row: Row) -> Row:
    """Remove the temporary fields that are used up, and let the split follow a speaker or a cut."""
    if step.removes:
        scalars = {name: value for name, value in row.scalars.items() if name not in step.removes}
        blobs = {name: blob for name, blob in row.blobs.items() if name not in step.removes}
        row = replace(row, scalars=scalars, blobs=blobs)
    if step.splits and row.source in step.splits.sources:
        group = row.scalars.get("speaker") or row.root_key
        if step.splits.follows == "recording":
            group = stretch_of(row.span)
        row = replace(row, split=split_of_group(step.splits.shares, group))
    return row


def drop_after_splitting(step: StepSpec, row: Row) -> DropRecord | None:
    """Return the drop for a row that its publisher holds out, and that is now in train."""
    if step.splits and step.splits.drops_leaks:
        return drop_if_withheld(row.split, row.held_out_in)
    return None
