"""The Luigi tasks of a run, in the order in which an utterance meets them.

A task says what it depends on and which file shows that it is done. Its stage does the work.
"""

from functools import cache, partial
from pathlib import Path
from typing import Any

import luigi

from speechbuild.cache.files import load_if_sound
from speechbuild.dataset.format import DESCRIPTION, DIGESTS
from speechbuild.errors import CacheDamage
from speechbuild.execution.task import CPU_QUEUE, BuildTask, ShareReport, ignore_percentage
from speechbuild.job.job import Job
from speechbuild.job.run import Run, open_run
from speechbuild.locks import lock_output, using_namespaces
from speechbuild.publish import checks
from speechbuild.publish.guard import guard_staged_dataset
from speechbuild.publish.previous import old_values
from speechbuild.shards.description import write_description
from speechbuild.shards.index import ShardIndexes, write_index
from speechbuild.shards.layout import ShardRows, lay_out, load_layout
from speechbuild.shards.leak_search import find_copies
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.shards.tables import has_table, tabulate
from speechbuild.shards.writing import stage_shard
from speechbuild.sources.partition_manifest import is_usable
from speechbuild.sources.sample_digests import load_digests
from speechbuild.steps import corpus, leaks, repartitioning, statistics
from speechbuild.steps.records import last_manifest, manifest_after
from speechbuild.steps.runner import StepRunner


class RunTask(BuildTask):
    """A task that works on a run's rows."""

    @property
    def context(self) -> Run:
        """The run. Luigi has taken the name `run`."""
        return open_run(self.folder)

    def run(self) -> None:
        """Do the task on one of Luigi's own workers, where no parent holds the locks."""
        run = self.context
        namespaces = run.cache.folders_of(run.job.namespaces)
        with lock_output(run.output, shared=True), using_namespaces(namespaces):
            self.execute("cuda", self.set_progress_percentage or ignore_percentage)

    def invalidate(self, damage: CacheDamage | None = None) -> None:
        self.context.attempts.invalidate(self.attempt, damage)

    def folders_written(self) -> list[Path]:
        run, attempt = self.context, self.paths.attempt(self.attempt)
        own = [
            run.paths.statistics_folder,
            run.paths.verdicts_folder,
            run.paths.pieces_folder,
            attempt.folder,
            attempt.staging,
            attempt.findings_folder,
        ]
        return [run.paths.folder, *own, *run.cache.folders_of(run.job.namespaces)]

    def sibling(self, cls: type["RunTask"], **parameters: int) -> "RunTask":
        """Return another task of the same attempt."""
        return cls.of(self.paths.folder, self.attempt, **parameters)

    def step_before(self, step_index: int, partition: int) -> list[BuildTask]:
        """Return the task that brings a partition to a step, or none if it was just made."""
        if step_index in (0, self.context.job.repartition_at):
            return []
        return [self.step_task(step_index - 1, partition)]

    def step_task(self, step_index: int, partition: int) -> BuildTask:
        """Return the task that takes a partition through a step."""
        family = named_family(StepTask, self.context.job.steps[step_index].plugin.name)
        return self.sibling(family, step_index=step_index, partition=partition)

    def steps_before(self, step_index: int) -> list[BuildTask]:
        """Return the tasks that bring every partition to a step."""
        partitions = self.context.partitions
        return [task for each in partitions for task in self.step_before(step_index, each)]


class StepTask(RunTask):
    """Runs one step over one partition."""

    step_index = luigi.IntParameter()
    partition = luigi.IntParameter()

    @property
    def needs_gpu(self) -> bool:
        return self.context.job.steps[self.step_index].plugin.device == "cuda"

    @property
    def queue(self) -> str:
        return f"gpu step {self.step_index}" if self.needs_gpu else CPU_QUEUE

    @property
    def priority(self) -> int:  # type: ignore[override]
        if self.needs_gpu:
            return 1000
        # A partition's next step goes first, so to the worker that has just held its audio.
        if self.partition < self.context.setup.chained_partitions:
            return 500 + self.step_index
        # The last partitions go step by step, so that no long chain is left for the end.
        return 499 - self.step_index

    def portable(self) -> tuple[type[BuildTask], dict[str, Any]]:
        return StepTask, self.param_kwargs

    def requires(self) -> list[BuildTask]:
        return self.step_before(self.step_index, self.partition)

    def is_done(self) -> bool:
        run = self.context
        return is_usable(manifest_after(run, self.step_index, self.partition), run.cache.packs)

    def work(self, device: str, report: ShareReport) -> None:
        if self.context.job.steps[self.step_index].is_corpus_step:
            corpus.apply_verdicts(self.context, self.step_index, self.partition)
            report(1.0)
        else:
            StepRunner(self.context, self.step_index, self.partition, device).run(report)


class Repartition(RunTask):
    """Partitions the pieces again, before the step that follows the last cut."""

    step_index = luigi.IntParameter()

    def requires(self) -> list[BuildTask]:
        return [self.step_task(self.step_index - 1, each) for each in self.context.partitions]

    def is_done(self) -> bool:
        return repartitioning.is_repartitioned(self.context)

    def work(self, device: str, report: ShareReport) -> None:
        repartitioning.repartition(self.context, self.step_index)


class Verdicts(RunTask):
    """Runs a corpus step on the rows of every partition."""

    step_index = luigi.IntParameter()

    def requires(self) -> list[BuildTask]:
        return self.steps_before(self.step_index)

    def is_done(self) -> bool:
        return self.paths.corpus_outcome(self.step_index).exists()

    def work(self, device: str, report: ShareReport) -> None:
        corpus.run_corpus_step(self.context, self.step_index, partial(old_values, self.context))


class Summarize(RunTask):
    """Summarises one partition for the statistics that are due at a barrier."""

    activity = "statistics"
    step_index = luigi.IntParameter()
    partition = luigi.IntParameter()

    def requires(self) -> list[BuildTask]:
        return self.step_before(self.step_index, self.partition)

    def is_done(self) -> bool:
        file = statistics.summaries_file(self.context, self.step_index, self.partition)
        return load_if_sound(file, statistics.Summaries) is not None

    def work(self, device: str, report: ShareReport) -> None:
        statistics.summarize(self.context, self.step_index, self.partition)


class Statistics(RunTask):
    """Merges the summaries into the values that are due at a barrier."""

    activity = "statistics"
    step_index = luigi.IntParameter()

    def requires(self) -> list[BuildTask]:
        return [
            self.sibling(Summarize, step_index=self.step_index, partition=partition)
            for partition in statistics.partitions_to_summarize(self.context, self.step_index)
        ]

    def is_done(self) -> bool:
        return self.paths.statistics(self.step_index).exists()

    def work(self, device: str, report: ShareReport) -> None:
        statistics.gather(self.context, self.step_index)


class Tabulate(RunTask):
    """Writes the table of a partition that has been through every step."""

    activity = "layout and index"
    partition = luigi.IntParameter()

    def copies(self) -> leaks.Copies:
        """Return the copies of held-out audio that the table leaves out."""
        return {}

    def requires(self) -> list[BuildTask]:
        return self.step_before(len(self.context.job.steps), self.partition)

    def is_done(self) -> bool:
        run = self.context
        if not is_usable(last_manifest(run, self.partition), run.cache.packs):
            return False
        return has_table(run, self.partition, self.copies())

    def work(self, device: str, report: ShareReport) -> None:
        tabulate(self.context, self.partition, self.copies())


class Leaks(RunTask):
    """Finds the clips in train whose audio is also held out."""

    activity = "layout and index"

    def requires(self) -> list[BuildTask]:
        return [self.sibling(Tabulate, partition=each) for each in self.context.partitions]

    def is_done(self) -> bool:
        return self.paths.partitions_with_copies.exists()

    def work(self, device: str, report: ShareReport) -> None:
        find_copies(self.context)


class DropCopies(Tabulate):
    """Writes a partition's table again, without its copies of held-out audio."""

    def copies(self) -> leaks.Copies:
        return leaks.copies_in(self.context, self.partition)


class Layout(RunTask):
    """Decides each sample's shard."""

    activity = "layout and index"

    def requires(self) -> list[BuildTask]:
        run, end = self.context, len(self.context.job.steps)
        tasks: list[BuildTask] = [
            self.sibling(DropCopies if leaks.copies_in(run, each) else Tabulate, partition=each)
            for each in run.partitions
        ]
        if end in statistics.barriers(run):
            tasks.append(self.sibling(Statistics, step_index=end))
        return tasks

    def is_done(self) -> bool:
        return self.paths.attempt(self.attempt).layout.exists()

    def work(self, device: str, report: ShareReport) -> None:
        lay_out(self.context, self.attempt)


class Shards(RunTask):
    """Stages and indexes every `stride`-th shard, from `first` on."""

    activity = "shards"
    first = luigi.IntParameter()
    stride = luigi.IntParameter()

    def is_done(self) -> bool:
        return self.paths.attempt(self.attempt).shards_done(self.first).exists()

    def work(self, device: str, report: ShareReport) -> None:
        run, layout = self.context, load_layout(self.context, self.attempt)
        rows, indexes = ShardRows(run, self.attempt, layout), ShardIndexes(run, layout)
        shards = layout.shards[self.first :: self.stride]
        with OutputChecksums(run.output, run.cache) as checksums:
            for done, shard in enumerate(shards, 1):
                stage_shard(run, self.attempt, rows, shard, checksums)
                indexes.write(rows, shard)
                report(done / len(shards))
        self.paths.attempt(self.attempt).shards_done(self.first).touch()


class Index(RunTask):
    """Joins the indexes, refuses harm to the dataset being replaced, and writes dataset.json."""

    activity = "layout and index"

    def requires(self) -> list[BuildTask]:
        run = self.context
        count = min(len(load_layout(run, self.attempt).shards), run.setup.shard_tasks)
        return [self.sibling(Shards, first=first, stride=count) for first in range(count)]

    def is_done(self) -> bool:
        return (self.paths.attempt(self.attempt).staging / DESCRIPTION).exists()

    def work(self, device: str, report: ShareReport) -> None:
        run = self.context
        shards = write_index(run, self.attempt)
        digests = load_digests(self.paths.attempt(self.attempt).staging / DIGESTS)
        values = guard_staged_dataset(run, self.attempt, digests, shards)
        write_description(run, self.attempt, shards, values, digests)


class CheckTask(RunTask):
    """Runs one check on the staged dataset."""

    check_index = luigi.IntParameter()

    @property
    def needs_gpu(self) -> bool:
        return self.context.job.checks[self.check_index].device == "cuda"

    def portable(self) -> tuple[type[BuildTask], dict[str, Any]]:
        return CheckTask, self.param_kwargs

    def requires(self) -> list[BuildTask]:
        return [self.sibling(Index)]

    def is_done(self) -> bool:
        return self.paths.attempt(self.attempt).findings(self.check_index).exists()

    def work(self, device: str, report: ShareReport) -> None:
        plugins = self.context.plugins
        plugins.unload(plugins.gpu_steps())
        checks.run_check(self.context, self.attempt, self.check_index, device)


@cache
def named_family(base: Any, name: str) -> type[RunTask]:
    """Return a subclass with a plugin's name, since Luigi shows a task under its class's name."""
    namespace = "speechbuild" if base is StepTask else "speechbuild.check"
    family: type[RunTask] = type(base)(
        name, (base,), {"task_namespace": namespace, "__module__": __name__}
    )
    return family


def register_families(job: Job) -> None:
    """Let Luigi find a job's tasks by name, when a forked task asks its parent for them."""
    for step in job.steps:
        named_family(StepTask, step.plugin.name)
    for check in job.checks:
        named_family(CheckTask, check.name)
