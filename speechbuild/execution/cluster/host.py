"""One host's way through a build: it leads if nobody does, and else follows."""

import json
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.errors import BuildError, CacheDamage, RecipeError, SpeechbuildError, describe
from speechbuild.execution.cluster import hashing
from speechbuild.execution.cluster.dispatcher import Host, execute_shared
from speechbuild.execution.cluster.environment import (
    confirm_plugins,
    differences,
    fingerprint_environment,
)
from speechbuild.execution.cluster.epochs import BuildResult, Epoch, LeaderRecord, Superseded
from speechbuild.execution.cluster.executor import ClusterExecutor
from speechbuild.execution.cluster.heartbeats import TIMEOUT_VARIABLE, Heartbeats, host_timeout
from speechbuild.execution.cluster.luigid import HostFault, Luigid
from speechbuild.execution.executor import Executor
from speechbuild.execution.pool import Pool
from speechbuild.job import devices
from speechbuild.job.request import Request
from speechbuild.job.run import open_run
from speechbuild.locks import lock_output, using_namespaces
from speechbuild.profiler import IDLE, timed
from speechbuild.progress import Progress
from speechbuild.publish.summary import Summary
from speechbuild.signals import on_signal

#: The build sequence, which the leader goes through.
Lead = Callable[[Request, Executor], Summary]

_SECONDS_BETWEEN_LOOKS = 0.1
_FAULTS = (SpeechbuildError, OSError, MemoryError, CacheDamage)


def join_cluster(
    request: Request, url: str, workers: int, progress: Progress, lead: Lead
) -> Summary:
    """Take part in the build that every host with this request shares, and return its summary."""
    output, timeout = request.recipe.output, host_timeout()
    luigid = Luigid(url, timeout, progress.warn)
    gpus = 0 if request.device == "cpu" else devices.count_gpus()
    environment = fingerprint_environment(request) | {TIMEOUT_VARIABLE: f"{timeout:g}"}
    # Any call shows that luigid answers, before the output is touched.
    luigid.is_paused()
    with (
        # It is how Slurm ends a job. A host that says that it leaves is not waited for.
        on_signal(signal.SIGTERM, signal.default_int_handler),
        lock_output(output, shared=True),
        Heartbeats(output / format.CLUSTER / "hosts", workers, gpus, timeout) as heartbeats,
        Pool(workers, gpus, progress.warn) as pool,
    ):
        host = Host(luigid, heartbeats, pool, progress)
        return _Participant(host, request, environment, lead).take_part()


class _Participant:
    """Follows the epochs, and does in each what falls to this host."""

    def __init__(
        self, host: Host, request: Request, environment: dict[str, str], lead: Lead
    ) -> None:
        self._host = host
        self._heartbeats = host.heartbeats
        self._name = host.heartbeats.name
        self._request = request
        self._output = request.recipe.output
        self._environment = environment
        self._run_build = lead
        self._epochs = self._output / format.CLUSTER / "epochs"
        self._epoch = Epoch.latest(self._epochs)
        #: The runs in which there is no more for this host to do.
        self._finished: set[str] = set()

    @timed(IDLE)
    def take_part(self) -> Summary:
        """Lead or follow until this build has a result, and return its summary."""
        first = self._epoch.number
        # A result that was there before this host came is that of an earlier build.
        if self._epoch.result():
            first += 1
        while True:
            epoch = self._epoch
            is_latest, record, result = epoch.is_latest(), epoch.leader_record(), epoch.result()
            if record and result and epoch.number >= first:
                return self._conclude(record, result)
            if not is_latest:
                self._epoch = (
                    epoch.next if epoch.next.leader_record() else Epoch.latest(self._epochs)
                )
            elif result or not record:
                self._claim()
            elif record.environment != self._environment:
                self._wait_for_strangers(record)
            elif record.leader == self._name:
                with suppress(Superseded):
                    self._lead()
            elif not self._replace_dead_leader(record):
                self._follow()

    def _claim(self) -> None:
        self._epoch.next.claim(LeaderRecord(self._name, self._environment))

    def _replace_dead_leader(self, record: LeaderRecord) -> bool:
        """Return whether the leader is gone, in which case this host has tried to succeed it."""
        if self._heartbeats.is_alive(record.leader):
            return False
        # It may have left because it has finished.
        if not self._epoch.result():
            message = f"the leader {record.leader} left or died, and another host leads"
            self._host.progress.warn(message)
            self._claim()
        return True

    def _wait_for_strangers(self, record: LeaderRecord) -> None:
        """Raise BuildError if hosts with another environment are at work, or lead once none is.

        They may be what is left of a build that crashed before an upgrade.
        """
        self._heartbeats.look()
        strangers = [
            name
            for name, heartbeat in self._heartbeats.alive().items()
            if name == record.leader or heartbeat.epoch == self._epoch.number
        ]
        if any(map(self._heartbeats.was_seen_beating, strangers)):
            raise self._refusal(record)
        if strangers:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        elif not self._epoch.result():
            self._claim()

    def _lead(self) -> None:
        """Go through the build sequence, and save its result for every host."""
        epoch = self._epoch
        self._heartbeats.remove_dead()
        try:
            with timed("planning"):
                executor = ClusterExecutor(self._host, epoch, self._request.device)
                summary = self._run_build(self._request, executor)
            with epoch.fenced():
                checksum = format.read_description(self._output)["checksum"]
        except HostFault:
            raise
        except _FAULTS as error:
            # Under a successor the files are not as this host left them, and that is no fault.
            with epoch.fenced():
                is_recipe_wrong = isinstance(error, RecipeError)
                epoch.save_result(
                    BuildResult(error=describe(error), is_recipe_wrong=is_recipe_wrong)
                )
            raise
        epoch.save_result(BuildResult(json.dumps(summary), checksum))

    def _follow(self) -> None:
        """Work on the run that is posted, and leave any failure in it for the leader."""
        self._heartbeats.me.epoch = self._epoch.number
        name = self._epoch.posted_run()
        if name is None or name in self._finished:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            return
        with suppress(Superseded):
            try:
                self._work_on(name)
            except _FAULTS as error:
                self._watch(name)
                if isinstance(error, HostFault):
                    raise
                self._epoch.report_failure(name, describe(error))
            self._finished.add(name)

    def _work_on(self, name: str) -> None:
        folder, watch = self._output / format.RUNS / name, partial(self._watch, name)
        files.refresh(folder.parent)
        if hashing.is_hashing(folder):
            hashing.hash_shared(self._host, folder, watch)
            return
        run = open_run(str(folder))
        with using_namespaces(run.cache.folders_of(run.job.namespaces)):
            try:
                confirm_plugins(run)
            except (BuildError, OSError, ValueError, ImportError) as error:
                raise HostFault(f"the host {self._name} is refused: {describe(error)}") from None
            execute_shared(self._host, run, watch)

    def _watch(self, name: str) -> None:
        """Raise Superseded once a run is over, or its leader is. A new leader starts anew."""
        epoch = self._epoch
        record = epoch.leader_record()
        if epoch.result() or epoch.posted_run() != name or not record:
            raise Superseded
        if not epoch.is_latest() or self._replace_dead_leader(record):
            raise Superseded

    def _refusal(self, record: LeaderRecord) -> BuildError:
        return BuildError(
            f"the host {self._name} is refused. It differs from {record.leader}, which leads this "
            f"build, in: {'; '.join(differences(self._environment, record.environment))}"
        )

    def _conclude(self, record: LeaderRecord, result: BuildResult) -> Summary:
        """Return the leader's summary, or raise its error."""
        if record.environment != self._environment:
            raise self._refusal(record)
        if result.is_recipe_wrong:
            raise RecipeError(result.error)
        if result.summary is None:
            raise BuildError(result.error)
        # A host that was frozen may learn of its build's end long after the next build's.
        files.refresh(self._output)
        format.refuse_half_published(self._output)
        if format.read_description(self._output).get("checksum") != result.checksum:
            raise BuildError(f"another build has replaced this one's dataset in {self._output}")
        summary: Summary = json.loads(result.summary)
        part = {"host": self._name, "publisher": record.leader, "tasks": self._host.tasks_run}
        return summary | {"cluster": part}
