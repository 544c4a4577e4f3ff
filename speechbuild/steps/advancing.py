"""Takes a partition past a step, once each row's result is known."""

from collections.abc import Iterable

from msgspec.structs import replace

from speechbuild.cache.records import Result
from speechbuild.drops import IGNORED, DropRecord
from speechbuild.errors import BuildError
from speechbuild.job.job import StepSpec
from speechbuild.sources.partition_manifest import DropDetails, PartitionManifest
from speechbuild.sources.reviewed_rows import may_overrule, overruling, reviewed
from speechbuild.sources.rows import Row, scores_of
from speechbuild.sources.splits import drop_if_withheld, split_of_group, stretch_of
from speechbuild.steps.lookup import apply_output


def apply_results(
    step: StepSpec, manifest: PartitionManifest, results: Iterable[Result | None]
) -> PartitionManifest:
    """Return the rows and the drops after a step. A row that it does not apply to has no result."""
    after, label = manifest.without_rows(), step.plugin.label
    for row, result in zip(manifest.rows, results, strict=True):
        pieces = [row]
        if result and result.drop:
            kept = overruling(row, step.review, result.drop)
            if kept is None:
                details = _details_of(step, row, result.drop)
                after.add_drop(row, label, result.drop, step.earlier_scores, details)
                continue
            pieces = [kept]
        elif result:
            pieces = _pieces_of(step, row, result)
            _add_left_out(after, step, row, result)
        for piece in pieces:
            finished = finish_row(step, piece)
            withheld = drop_after_splitting(step, finished)
            if withheld:
                after.add_drop(finished, "splits", withheld, step.earlier_scores)
            else:
                after.rows.append(finished)
    return after


def _details_of(step: StepSpec, row: Row, drop: DropRecord) -> DropDetails:
    # A report is passed around, so it plays only the clips that were dropped for a score.
    is_scored = step.reads_scores and bool(scores_of(row, step.earlier_scores))
    return DropDetails(is_scored and drop.reason != IGNORED, may_overrule(step.review, drop))


def _add_left_out(after: PartitionManifest, step: StepSpec, row: Row, result: Result) -> None:
    """Record the parts that a step left out. They have none of the row's fields."""
    for suffix, drop in result.left_out.items():
        part = replace(row, id=row.id + suffix, scalars={}, blobs={}, ruling=None)
        cut = result.left_out_cuts.get(suffix)
        if cut:
            part = replace(part, span=replace(row.span, offset=cut[0], duration=cut[1]))
        details = DropDetails(is_left_out=True, has_a_place=bool(cut))
        after.add_drop(part, step.plugin.label, drop, details=details)


def _pieces_of(step: StepSpec, row: Row, result: Result) -> list[Row]:
    try:
        return [apply_output(row, output) for output in result.outputs]
    except BuildError as error:
        raise BuildError(f"the step {step.plugin.label} failed: {error}") from None


def finish_row(step: StepSpec, row: Row) -> Row:
    """Remove the used-up fields, let the split follow a speaker or a cut, and apply decisions."""
    if step.removes:
        scalars = {name: value for name, value in row.scalars.items() if name not in step.removes}
        blobs = {name: blob for name, blob in row.blobs.items() if name not in step.removes}
        row = replace(row, scalars=scalars, blobs=blobs)
    if step.splits and row.source in step.splits.sources:
        group = row.scalars.get("speaker") or row.root_key
        if step.splits.follows == "recording":
            group = stretch_of(row.span)
        row = replace(row, split=split_of_group(step.splits.shares, group))
    return reviewed(row, step.review)


def drop_after_splitting(step: StepSpec, row: Row) -> DropRecord | None:
    """Return the drop for a row that its publisher holds out, and that is now in train."""
    if step.splits and step.splits.drops_leaks:
        return drop_if_withheld(row.split, row.held_out_in)
    return None
