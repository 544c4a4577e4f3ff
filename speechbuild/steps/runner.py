"""Runs one step over one partition: look up, compute what is missing, write the next manifest."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from speechbuild.cache import files
from speechbuild.cache.packs import Author, Hit, PackWriter, key_prefixes
from speechbuild.callbacks import swallowed_errors
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import (
    PartitionManifest,
    StepCount,
    is_usable,
)
from speechbuild.steps import records
from speechbuild.steps.advancing import apply_results
from speechbuild.steps.batches import Miss
from speechbuild.steps.computing import Computer
from speechbuild.steps.lookup import StepLookup


class StepRunner:
    """Does the work of one task."""

    def __init__(self, run: Run, step_index: int, partition: int, device: str) -> None:
        self._started = time.monotonic()
        self._run = run
        self._step_index = step_index
        self._partition = partition
        self._spec = run.job.steps[step_index].plugin
        self._step = run.load_step(step_index)
        self._statistics: dict[str, Any] = {}
        if self._step.statistics:
            self._statistics = records.load_statistics(run, step_index)
        self._computer = Computer(run, step_index, partition, device, self._statistics)

    def run(self, report: Callable[[float], None]) -> None:
        """Write the partition's next manifest. `report` is told the share that is done."""
        run = self._run
        manifest = records.load_before(run, self._step_index, self._partition)
        lookup = StepLookup(run, self._step_index, self._statistics)
        keys = [lookup.key_of(row) for row in manifest.rows]
        wanted = {key: row for key, row in zip(keys, manifest.rows, strict=True) if key}
        author = Author(run.token, self._partition)
        hits = lookup.find(wanted, author, on_damage=run.attempts.discard)
        misses = [Miss(key, row) for key, row in wanted.items() if key not in hits]

        writer = PackWriter(run.cache.packs, self._spec.namespace, author)
        with (
            writer as pack,
            swallowed_errors() as raise_swallowed,
            closing(self._computer.compute(misses, pack)) as batches,
        ):
            for results in batches:
                raise_swallowed()
                pack.add_all(results)
                hits |= {key: Hit(result, run.token) for key, result in results.items()}
                report(len(hits) / len(wanted))

        following = self._apply_results(manifest, [hits[key] if key else None for key in keys])
        keys_file = records.keys_file(run, self._step_index, self._partition)
        files.save(keys_file, key_prefixes(wanted).tobytes())
        # Two hosts can come to run one task, and later tasks may rest on the first one's results.
        target = records.manifest_after(run, self._step_index, self._partition)
        if not is_usable(target, run.cache.packs):
            following.save(target)
        report(1.0)

    def _apply_results(
        self, manifest: PartitionManifest, hits: list[Hit | None]
    ) -> PartitionManifest:
        """Return the next manifest, given a hit for each row that the step applies to."""
        results = (hit.result if hit else None for hit in hits)
        after = apply_results(self._run.job.steps[self._step_index], manifest, results)
        # By run, not by task: equal utterances share a result, whichever worker came first.
        runs = [hit.run for hit in hits if hit]
        count = StepCount(
            seen=len(runs),
            computed=runs.count(self._run.token),
            run=self._run.token,
            microseconds=after.microseconds(),
            seconds=time.monotonic() - self._started,
            met=[row.id for row in manifest.rows if self._step.names_id(row.id)],
        )
        after.step_counts.append(count)
        return after
