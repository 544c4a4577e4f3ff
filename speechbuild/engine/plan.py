"""Planning: all that can be known about a build before any step runs."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property

from msgspec.structs import replace

from speechbuild.api.source import Source, set_own_files
from speechbuild.api.step import has_sidecars, wants_gpu
from speechbuild.cache.history import History
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of
from speechbuild.engine import devices
from speechbuild.engine.fingerprints import SETTINGS_FILES, Fingerprinter, settings_of
from speechbuild.engine.job import Job
from speechbuild.engine.jobmaker import JobMaker, check_portable
from speechbuild.engine.listing import Listing, list_rows
from speechbuild.engine.own_files import OwnFiles
from speechbuild.engine.recordings import Hasher, Namer
from speechbuild.engine.survey import Survey
from speechbuild.errors import RecipeError
from speechbuild.recipe.ancestry import Ancestor
from speechbuild.recipe.chain import Chain
from speechbuild.recipe.model import Recipe, SourceEntry


class Plan:
    """Making one reads the sources and stats their files. Audio is hashed only for `listing`."""

    def __init__(
        self,
        recipe: Recipe,
        device: str = "auto",
        limit: int | None = None,
        *,
        dry: bool = False,
        count_gpus: Callable[[], int] | None = None,
    ) -> None:
        self.recipe = recipe
        self.cache = Cache(recipe.cache, read_only=dry)
        self.history = History(self.cache, recipe.output)
        #: Names the run that carries this plan out.
        self.token = uuid.uuid4().hex[:12]
        #: Told how many of how many rows are hashed.
        self.on_hashing: Callable[[int, int], None] = lambda done, total: None
        for entry in (*recipe.sources, *recipe.steps, recipe.writer, *recipe.checks):
            check_portable(entry)
        where = recipe.places["extends"]
        self.ancestor = Ancestor(recipe.extends, where, recipe.output) if recipe.extends else None
        if recipe.renumber and self.ancestor and self.ancestor.is_own:
            raise RecipeError(
                f"{where}: extends: it keeps the numbers that --renumber would forget"
            )
        known = self.cache.known_files(SETTINGS_FILES)
        fingerprinter = Fingerprinter(known)
        self._scopes = [_scope(source, fingerprinter) for source in recipe.sources]
        self._surveys = _survey_sources(recipe, limit)
        if not any(survey.utterances for survey in self._surveys):
            # The rows are at fault, not the steps that would find nothing to read.
            _ = self.listing
        _refuse_missing_speakers(recipe, self._surveys)
        columns = {survey.source.label: survey.columns for survey in self._surveys}
        chain = Chain(recipe, columns, {survey.source.label: survey for survey in self._surveys})
        #: Prepared, in the order of the recipe.
        self.steps = chain.steps
        #: By their names in dataset.json.
        self.statistics = {each.name: each for each in chain.statistics}
        for entry, step in zip(recipe.steps, chain.steps, strict=True):
            self.statistics |= {f"{entry.label}.{each.name}": each for each in step.statistics}
            for survey in self._surveys if has_sidecars(step) else ():
                if survey.source.label in (entry.only.source or [survey.source.label]):
                    survey.find_sidecars(entry, step)
        if self.ancestor:
            for title, statistic in self.statistics.items():
                self.ancestor.check(title, statistic)
            idle = (cls for cls in recipe.statistics if cls.name not in self.statistics)
            self.ancestor.drop_unwanted(cls.model_construct() for cls in idle)
        self.has_sidecars = any(map(has_sidecars, chain.steps))
        wanted = any(map(wants_gpu, chain.steps)) or any(each.plugin.gpu for each in recipe.checks)
        self.gpus = devices.choose_gpus(device, wanted, count_gpus)
        self.cache.claim()
        with known:
            maker = JobMaker(fingerprinter, "cuda" if self.gpus else "cpu")
            self.job = maker.make(recipe, chain, self.ancestor)
        self.ingredients = maker.ingredients
        self.warnings = [
            *recipe.warnings,
            *(warning for survey in self._surveys for warning in survey.warnings),
            *(note for step in chain.steps for note in step.notes),
            *chain.warnings,
        ]
        #: Equal while the recipe and the rows are, and no file has been touched.
        surveyed = [survey.digest for survey in self._surveys]
        job = _without_settings(self.job)
        self.outline = digest_of(job, bytes(recipe.folder), surveyed, self._scopes)

    @property
    def shortcut(self) -> str | None:
        """The outline, where it is sure to stand for the identity."""
        return self.outline if all(survey.settled for survey in self._surveys) else None

    @cached_property
    def listing(self) -> Listing:
        total = sum(survey.rows for survey in self._surveys)
        with ExitStack() as stack:
            return list_rows(
                self.recipe, self._hashers(stack), lambda done: self.on_hashing(done, total)
            )

    @cached_property
    def identity(self) -> str:
        """Equal identities give equal datasets."""
        return digest_of(_without_settings(self.job), self.listing.digest())

    def identity_without_hashing(self) -> str | None:
        """That of the last build, if nothing has been touched since."""
        latest = self.history.latest()
        return latest.identity if latest and latest.shortcut == self.outline else None

    def is_same_as(self, later: "Plan") -> bool:
        if self.outline != later.outline:
            return False
        return self.shortcut is not None or self.identity == later.identity

    @property
    def known_scopes(self) -> list[str]:
        return [SETTINGS_FILES, *self._scopes]

    @property
    def scoped_surveys(self) -> list[tuple[Survey, str]]:
        return list(zip(self._surveys, self._scopes, strict=True))

    def _hashers(self, stack: ExitStack) -> Iterator[tuple[Survey, Hasher]]:
        nothing_to_compare = not (self.cache.packs.root.exists() or self.cache.builds.exists())
        nothing_to_compare &= not (self.recipe.output.exists() or self.ancestor)
        by_name = (
            self.cache.read_only and nothing_to_compare and self.recipe.splits.by != "recording"
        )
        for survey, scope in self.scoped_surveys:
            known = stack.enter_context(self.cache.known_files(scope))
            hasher = (Namer if by_name else Hasher)(survey.source.plugin, known)
            yield survey, stack.enter_context(hasher)
            stack.close()


def _survey_sources(recipe: Recipe, limit: int | None) -> list[Survey]:
    own_files, surveys = OwnFiles(recipe), []
    for source in recipe.sources:
        set_own_files(source.plugin, own_files.holds)
        surveys.append(Survey(source, limit))
        own_files.refuse_overlap(source, surveys[-1].places)
    return surveys


def _refuse_missing_speakers(recipe: Recipe, surveys: list[Survey]) -> None:
    if recipe.splits.by != "speaker" or not any(recipe.splits.shares.values()):
        return
    for survey in surveys:
        if survey.source.split is None and not survey.has_speakers:
            raise RecipeError(
                f"{recipe.places['splits.by']}: splits: `by: speaker` cannot keep the voices of "
                f"the source {survey.source.label!r} apart, since none of its rows has a speaker. "
                "Give it a `speaker` column, `set: {speaker: NAME}`, or a `split` of its own."
            )


def _scope(source: SourceEntry, fingerprinter: Fingerprinter) -> str:
    """What a source's known files hold for. Its own `open` decides which bytes are hashed."""
    plugin = source.plugin
    code = fingerprinter.code_of(type(plugin)) if type(plugin).open is not Source.open else None
    return digest_of(plugin.name, settings_of(plugin), code)


def _without_settings(job: Job) -> Job:
    """Fingerprints stand for the settings, and are the same in any process and any folder."""
    return replace(
        job,
        steps=[replace(step, plugin=replace(step.plugin, settings="")) for step in job.steps],
        statistics=[replace(each, settings="") for each in job.statistics],
        writer=replace(job.writer, settings=""),
        checks=[replace(check, settings="") for check in job.checks],
    )
