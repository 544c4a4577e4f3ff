"""The build sequence: scan, hash, up to date?, partition, execute, publish.

One machine, a cluster and the `luigi` command all go through it, each with its own `Executor`.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from speechbuild.errors import RecipeError, explaining_faults
from speechbuild.execution.executor import Executor
from speechbuild.execution.local import InlineExecutor, LocalExecutor
from speechbuild.job.devices import choose_workers
from speechbuild.job.request import Request, StrPath, load_request
from speechbuild.job.run import open_run
from speechbuild.locks import refuse_busy_output, using_namespaces
from speechbuild.profiler import profiling, timed
from speechbuild.progress import Progress, show_progress
from speechbuild.publish import build_record
from speechbuild.publish.output import clear_runs, has_leftovers, refuse_foreign_output
from speechbuild.publish.publishing import publish
from speechbuild.publish.summary import Summary
from speechbuild.publish.up_to_date import summary_if_current
from speechbuild.report.built_codecs import remember_codecs
from speechbuild.report.pages import update_pages
from speechbuild.shards.output_files import clear_staged
from speechbuild.sources.partitioning import is_partitioned, partition_rows
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.scan import Scan, scan_recipe


def build(
    recipe: StrPath | Mapping[str, Any],
    *,
    output: StrPath | None = None,
    cache: StrPath | None = None,
    workers: int | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    limit: int | None = None,
    progress: bool | Progress = True,
    debug: bool = False,
    scheduler: str | None = None,
    profile: bool = False,
    accept_changes: bool = False,
    renumber: bool = False,
) -> dict[str, Any]:
    """Build a recipe, and return the summary that `speechbuild build --json` prints.

    `recipe` is a YAML file, or its content as a dict whose paths start from the current folder.
    `overrides` is `--set`, as in `{"trim.top_db": 40}`; a string is read as YAML. `debug` runs
    every step in this process. `scheduler` is the URL of `luigid`, to share the build with every
    host that makes the same call. `profile` adds where the time went. `accept_changes` publishes
    even if rows were lost or held-out audio moved into train, and `renumber` numbers tokens,
    speakers and labels afresh. Raises RecipeError for a wrong recipe or call, and BuildError if the
    build or a check fails.
    """
    with explaining_faults(), profiling() as profiler, timed("planning"):
        workers = choose_workers(workers)
        if debug and scheduler is not None:
            raise RecipeError("--debug runs in one process, and so cannot take --scheduler")
        request = load_request(
            recipe,
            output=output,
            cache=cache,
            device=device,
            overrides=overrides,
            limit=limit,
            accept_changes=accept_changes,
            renumber=renumber,
        )
        refuse_foreign_output(request.recipe.output)
        refuse_busy_output(request.recipe.output)
        with show_progress(progress, plain=debug) as display:
            if scheduler is None:
                local = InlineExecutor if debug else LocalExecutor
                with local(workers, display) as executor:
                    summary = run_build(request, executor)
            else:
                from speechbuild.execution.cluster.host import join_cluster

                summary = join_cluster(request, scheduler, workers, display, lead=run_build)
    if profile:
        summary["profile"] = profiler.profile()
    return summary


class Assessment(NamedTuple):
    """What a build knows before it changes anything."""

    scan: Scan
    #: The summary, if the output is up to date.
    summary: Summary | None = None
    #: Otherwise the hashed rows, which are to be built.
    rows: RowTable | None = None


def run_build(request: Request, executor: Executor) -> Summary:
    """Bring a recipe's output up to date, and return the summary."""
    return complete_build(assess(request, executor), executor)


def assess(request: Request, executor: Executor) -> Assessment:
    """Scan the sources, hash them unless nothing was touched, and see if there is work."""
    scan = scan_recipe(request, executor.count_gpus)
    last_identity = scan.identity_if_untouched()
    if last_identity:
        with executor.fenced():
            summary = summary_if_current(scan, last_identity)
        if summary:
            return Assessment(scan, summary)
    executor.share_hashing(scan)
    rows = scan.hash_rows(executor.progress)
    with executor.fenced():
        summary = summary_if_current(scan, scan.identity_with(rows))
    if summary:
        return Assessment(scan, summary)
    return Assessment(scan, rows=rows)


def complete_build(assessment: Assessment, executor: Executor) -> Summary:
    """Do any work that there is, update the report, and return the summary."""
    scan, summary, rows = assessment
    built = None
    if summary:
        _clear_leftovers(scan.recipe.output, executor)
    else:
        assert rows is not None
        summary = built = _build_rows(scan, rows, executor)
    fingerprints = (step.plugin.fingerprint for step in scan.job.steps)
    remember_codecs(scan.recipe, dict(zip(fingerprints, scan.settled.steps, strict=True)))
    with executor.fenced():
        summary["warnings"] += update_pages(
            scan.recipe.output, scan.recipe.report, built, quiet=built is None
        )
    return summary


def _build_rows(scan: Scan, rows: RowTable, executor: Executor) -> Summary:
    """Partition, execute and publish.

    To execute is to run the tasks of execution/graph.py: the steps, the statistics, the shards, the
    guard that refuses harm to the last dataset, and the checks.
    """
    output = scan.recipe.output
    with using_namespaces(scan.cache.folders_of(scan.job.namespaces)):
        # Luigi's own workers come here again after each stage.
        if not is_partitioned(scan):
            with executor.writing_output(output):
                clear_runs(output)
                build_record.record_start(scan, rows)
                partition_rows(scan, rows, executor.capacity(), scan.run_folder)
            for step in scan.job.steps:
                scan.cache.packs.catalogue(step.plugin.namespace)
            for warning in scan.warnings:
                executor.progress.warn(warning)
        run = open_run(str(scan.run_folder))
        executor.execute(run)
        with executor.writing_output(output):
            summary = publish(scan, rows, run)
            clear_runs(output)
    return summary


def _clear_leftovers(output: Path, executor: Executor) -> None:
    """Remove what an unfinished build left beside a dataset that is up to date."""
    if has_leftovers(output):
        # The output may be read-only.
        with suppress(OSError), executor.writing_output(output):
            clear_runs(output)
            clear_staged(output)
