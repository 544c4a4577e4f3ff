"""The drops that follow the last step: copies of held-out audio, and those of a review."""

from speechbuild.dataset.format import sample_key
from speechbuild.drops import HELD_OUT_COPY, DropRecord
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import DropDetails, PartitionManifest, load_manifest
from speechbuild.sources.reviewed_rows import drop_by_review
from speechbuild.steps.leaks import Copies, copies_in
from speechbuild.steps.records import last_manifest

_NO_AUDIO = DropRecord("missing_field", "no step gave it audio")


def finished_manifest(run: Run, partition: int) -> PartitionManifest:
    """Return a partition with just the rows that ship."""
    manifest = load_manifest(last_manifest(run, partition))
    return finish_manifest(run, manifest, copies_in(run, partition))


def finish_manifest(run: Run, manifest: PartitionManifest, copies: Copies) -> PartitionManifest:
    """Return a partition's last manifest without its copies and what a review dropped."""
    finished, scores = manifest.without_rows(), run.job.scores
    for row in manifest.rows:
        twin = copies.get(sample_key(row.source, row.id)) if copies else None
        decided = drop_by_review(row, drops_leaks=run.job.drops_leaks)
        if "audio" not in row.blobs:
            finished.add_drop(row, "shards", _NO_AUDIO)
        elif twin:
            source, name, split = twin
            detail = (
                f"it has the audio of {name!r}, of the source {source!r}, in the split {split!r}"
            )
            details = DropDetails(copy_of=(source, name))
            finished.add_drop(row, "splits", DropRecord(HELD_OUT_COPY, detail), scores, details)
        elif decided:
            details = DropDetails(may_keep=decided.reason != HELD_OUT_COPY)
            finished.add_drop(row, "review", decided, scores, details)
        else:
            finished.rows.append(row)
    return finished
