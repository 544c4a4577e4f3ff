"""The publish stage: the last checks on a finished run, its build record, and the renames."""

from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.job.paths import AttemptPaths
from speechbuild.job.run import Run
from speechbuild.job.warnings import load_warnings
from speechbuild.profiler import timed
from speechbuild.publish import build_record
from speechbuild.publish.guard import Verdict
from speechbuild.publish.id_checks import check_ids
from speechbuild.publish.output import DOCUMENTS
from speechbuild.publish.previous import find_replaced, keep_given_names, keep_spares
from speechbuild.publish.renames import move_into_place
from speechbuild.publish.renumbering import keep_description
from speechbuild.publish.summary import Summary, summarize_build
from speechbuild.shards.layout import load_layout
from speechbuild.shards.output_files import clear_staged
from speechbuild.shards.review_files import publish_review_files
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.scan import Scan
from speechbuild.steps.corpus import corpus_steps, given_names, load_outcome


@timed("publishing")
def publish(scan: Scan, rows: RowTable, run: Run) -> Summary:
    """Move a finished run's dataset into place. The caller holds the output's lock."""
    attempt = run.attempts.current()
    paths, layout = run.paths.attempt(attempt), load_layout(run, attempt)
    for entry, step, total in zip(scan.recipe.steps, scan.settled.steps, layout.steps, strict=True):
        check_ids(run, entry, step, total.met, paths.staging)
    _stage_findings(run, paths)
    shards, documents = _staged_checksums(paths.staging)
    checksums = shards | documents
    verdict = files.load(paths.verdict, Verdict)
    warnings = [*load_warnings(run.paths), *_keep_old_numbers(run, verdict)]

    kept_names = any(load_outcome(run, each).kept_names for each in corpus_steps(run))
    is_fresh = verdict.has_fresh_numbers and not kept_names
    build_record.record_finish(scan, rows, run, checksums, is_fresh)
    keep_spares(paths.staging, run.output)
    keep_given_names(paths.staging, run.output, given_names(run))
    changed = move_into_place(paths.staging, run.output, checksums, run.cache)
    _keep_dropped_clips(paths.dropped_clips, run.output)
    publish_review_files(paths.review, run.output)
    build_record.mark_latest(scan, run.setup.identity)
    clear_staged(run.output)
    written = len(shards.keys() & changed)
    return summarize_build(scan, layout.steps, verdict.changes, written, warnings)


def _stage_findings(run: Run, paths: AttemptPaths) -> None:
    findings = {
        check.label: files.load(paths.findings(check_index), dict[str, Any])
        for check_index, check in enumerate(run.job.checks)
    }
    with files.open_to_write(paths.staging / format.VALIDATION) as file:
        file.write(format.encode_document(findings))


def _keep_dropped_clips(staged: Path, output: Path) -> None:
    if staged.exists():
        staged.replace(output / format.DROPPED_CLIPS)
    else:
        (output / format.DROPPED_CLIPS).unlink(missing_ok=True)


def _staged_checksums(staging: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the SHA-256 of each shard, and of each other file, by their names in the output."""
    description = format.read_description(staging)
    shards = {name: file["sha256"] for name, file in format.shard_paths_in(description).items()}
    names = dict.fromkeys((*DOCUMENTS, *description["files"]))
    return shards, {name: format.sha256_of(staging / name) for name in names}


def _keep_old_numbers(run: Run, verdict: Verdict) -> list[str]:
    """Copy a description whose numbers are about to move, and return a warning that says so."""
    previous = find_replaced(run.output) if verdict.renumbered else None
    if previous is None:
        return []
    copy = keep_description(previous)
    if run.setup.renumber:
        return []
    return [
        f"this build renumbered {' and '.join(verdict.renumbered)}, which breaks checkpoints of "
        f"the last one. To get the old numbers back, build with `extends:` and a copy of {copy}"
    ]
