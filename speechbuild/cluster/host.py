"""One host's way through a build: it leads if nobody does, and else follows."""

import json
import signal
import time
from contextlib import ExitStack, suppress

from speechbuild.cache import files
from speechbuild.cache.files import CacheDamage
from speechbuild.cache.locks import using_shelves
from speechbuild.cluster.board import Post, work_together
from speechbuild.cluster.leader import Leader
from speechbuild.cluster.likeness import confirm_plugins, differences, likeness_of
from speechbuild.cluster.roster import TIMEOUT_VARIABLE, Roster, host_timeout
from speechbuild.cluster.scheduler import HostFault, Luigid
from speechbuild.cluster.terms import Charter, Outcome, Superseded, Term
from speechbuild.dataset import format
from speechbuild.engine import devices
from speechbuild.engine.output import lock_output
from speechbuild.engine.publishing import Summary
from speechbuild.engine.run import Run, open_run
from speechbuild.engine.signals import on_signal
from speechbuild.errors import BuildError, RecipeError, SpeechbuildError, describe
from speechbuild.progress import Progress
from speechbuild.recipe.model import Recipe
from speechbuild.timesheet import IDLE, spending
from speechbuild.workers.pool import Pool

_SECONDS_BETWEEN_LOOKS = 0.1
_FAULTS = (SpeechbuildError, OSError, MemoryError, CacheDamage)


def build_together(
    recipe: Recipe, url: str, workers: int, device: str, limit: int | None, display: Progress
) -> Summary:
    devices.check_device(device)
    timeout = host_timeout()
    luigid = Luigid(url, timeout, display.warn)
    gpus = 0 if device == "cpu" else devices.count_gpus()
    likeness = likeness_of(recipe, device, limit) | {TIMEOUT_VARIABLE: f"{timeout:g}"}
    luigid.is_paused()
    with (
        # It is how Slurm ends a job. A host that says that it leaves is not waited for.
        on_signal(signal.SIGTERM, signal.default_int_handler),
        lock_output(recipe.output, shared=True),
        Roster(recipe.output / format.CLUSTER / "hosts", workers, gpus, timeout) as roster,
        Pool(workers, gpus, display.warn) as pool,
    ):
        post = Post(luigid, roster, pool, display.warn)
        return _Host(post, recipe, likeness, display).take_part(device, limit)


class _Host:
    def __init__(
        self, post: Post, recipe: Recipe, likeness: dict[str, str], display: Progress
    ) -> None:
        self._post = post
        self._roster = post.roster
        self._recipe = recipe
        self._likeness = likeness
        self._display = display
        self._terms = recipe.output / format.CLUSTER / "terms"
        self._term = Term.latest(self._terms)
        #: The runs in which there is no more for this host to do.
        self._finished: set[str] = set()

    @spending(IDLE)
    def take_part(self, device: str, limit: int | None) -> Summary:
        # An outcome that was there before this host came is that of an earlier build.
        first = self._term.number + bool(self._term.outcome())
        while True:
            term = self._term
            is_latest, charter, outcome = term.is_latest(), term.charter(), term.outcome()
            if charter and outcome and term.number >= first:
                return self._conclude(charter, outcome)
            if not is_latest:
                self._term = term.next if term.next.charter() else Term.latest(self._terms)
            elif outcome or not charter:
                self._claim(None)
            elif charter.likeness != self._likeness:
                self._wait_for_strangers(charter)
            elif charter.leader == self._roster.name:
                with suppress(Superseded):
                    self._lead(device, limit)
            elif not self._succeed(charter):
                self._follow()

    def _claim(self, unfinished: str | None) -> None:
        self._term.next.claim(Charter(self._roster.name, self._likeness), unfinished)

    def _succeed(self, charter: Charter) -> bool:
        """Whether the leader is gone, in which case this host has tried to take its place."""
        if self._roster.is_alive(charter.leader):
            return False
        # It may have left because it has finished.
        if not self._term.outcome():
            self._display.warn(f"the leader {charter.leader} left or died, and another host leads")
            self._claim(self._term.posting())
        return True

    def _wait_for_strangers(self, charter: Charter) -> None:
        """They may be at work, or be what is left of a build that crashed before an upgrade."""
        self._roster.look()
        strangers = [
            name
            for name, member in self._roster.alive().items()
            if name == charter.leader or member.term == self._term.number
        ]
        if any(map(self._roster.has_stirred, strangers)):
            raise self._refusal(charter)
        if strangers:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        elif not self._term.outcome():
            self._claim(None)

    def _lead(self, device: str, limit: int | None) -> None:
        term = self._term
        self._roster.remove_dead()
        try:
            outcome = Leader(self._post, term, self._display).build(self._recipe, device, limit)
        except HostFault:
            raise
        except _FAULTS as error:
            # Under a successor the files are not as this host left them, and that is no fault.
            with term.fenced():
                is_recipe_wrong = isinstance(error, RecipeError)
                term.conclude(Outcome(error=describe(error), is_recipe_wrong=is_recipe_wrong))
            raise
        term.conclude(outcome)

    def _follow(self) -> None:
        self._roster.me.term = self._term.number
        name = self._term.posting()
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
                self._term.complain(name, describe(error))
            self._finished.add(name)

    def _work_on(self, name: str) -> None:
        files.refresh(runs := self._recipe.output / format.RUNS)
        run = open_run(str(runs / name))
        with ExitStack() as stack:
            if not run.setup.parts_to_hash:
                stack.enter_context(using_shelves(run.cache, run.job.shelves))
            self._confirm(run)
            work_together(self._post, run, lambda: self._watch(name), self._display)

    def _confirm(self, run: Run) -> None:
        try:
            confirm_plugins(run)
        except (BuildError, OSError, ValueError, ImportError) as error:
            raise HostFault(f"the host {self._roster.name} is refused: {describe(error)}") from None

    def _watch(self, name: str) -> None:
        """Raises once a run is over, or this host has to lead. Its tasks outlast a leader."""
        term = self._term
        if term.outcome() or term.posting() != name or not (charter := term.charter()):
            raise Superseded
        if not term.is_latest() or self._succeed(charter):
            heir = term.next.charter()
            if not heir or heir.leader == self._roster.name or heir.likeness != self._likeness:
                raise Superseded
            self._term = term.next
            self._roster.me.term = self._term.number

    def _refusal(self, charter: Charter) -> BuildError:
        return BuildError(
            f"the host {self._roster.name} is refused. It differs from {charter.leader}, which "
            f"leads this build, in: {'; '.join(differences(self._likeness, charter.likeness))}"
        )

    def _conclude(self, charter: Charter, outcome: Outcome) -> Summary:
        if charter.likeness != self._likeness:
            raise self._refusal(charter)
        if outcome.summary is None:
            raise (RecipeError if outcome.is_recipe_wrong else BuildError)(outcome.error)
        # A host that was frozen may learn of its build's end long after the next build's.
        files.refresh(self._recipe.output)
        format.refuse_half_published(self._recipe.output)
        if format.read_description(self._recipe.output).get("checksum") != outcome.checksum:
            raise BuildError(
                f"another build has replaced this one's dataset in {self._recipe.output}"
            )
        summary: Summary = json.loads(outcome.summary)
        hosts = {"host": self._roster.name, "publisher": charter.leader}
        return summary | {"cluster": hosts | {"tasks": self._post.tasks_run}}
