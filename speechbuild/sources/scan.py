"""The scan stage: reads the sources, stats their files, and settles the recipe."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from speechbuild.api.source import Source, set_own_files
from speechbuild.api.step import has_sidecars, written_names
from speechbuild.cache.history import History
from speechbuild.cache.store import Cache
from speechbuild.dataset.format import RUNS
from speechbuild.decisions.file import Decisions
from speechbuild.digests import digest_of
from speechbuild.drops import all_dropped_error
from speechbuild.errors import RecipeError
from speechbuild.job.fingerprints import SETTINGS_FILES, Fingerprinter, settings_of
from speechbuild.job.job import Job
from speechbuild.job.maker import check_portable
from speechbuild.job.request import Request
from speechbuild.job.settling import SettledRecipe, load_ancestor, settle_recipe
from speechbuild.progress import Progress
from speechbuild.recipe.chain import Chain
from speechbuild.recipe.model import Recipe
from speechbuild.sources.decided_rows import attach_decisions
from speechbuild.sources.decision_files import load_decisions, refuse_unread_decisions
from speechbuild.sources.hashing import hash_sources
from speechbuild.sources.own_files import OwnFiles
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.source_scan import SourceScan


@dataclass(frozen=True)
class Scan:
    """All that is known of a build before its audio is hashed."""

    recipe: Recipe
    cache: Cache
    sources: list[SourceScan]
    decisions: Decisions
    settled: SettledRecipe
    warnings: list[str]
    #: Equal while the recipe and the rows are, and no file has been touched.
    stat_digest: str
    #: The random name of the run that follows from this scan.
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @property
    def job(self) -> Job:
        return self.settled.job

    @property
    def history(self) -> History:
        return History(self.cache, self.recipe.output)

    @property
    def run_folder(self) -> Path:
        return self.recipe.output / RUNS / self.token

    def trusted_stat_digest(self) -> str | None:
        """Return the stat digest, or None if a file is too new for its stat to be trusted."""
        return self.stat_digest if all(each.is_settled for each in self.sources) else None

    def identity_if_untouched(self) -> str | None:
        """Return the identity of the last build, if no file has been touched since."""
        latest = self.history.latest()
        return latest.identity if latest and latest.stat_digest == self.stat_digest else None

    def hash_rows(self, progress: Progress) -> RowTable:
        """Hash the sources, and return their rows with the decisions."""
        rows = hash_sources(self.recipe, self.cache, self.sources, progress)
        attach_decisions(rows, self.decisions, self.job.review_start)
        return rows

    def identity_with(self, rows: RowTable) -> str:
        """Return the identity of the build of these rows. Equal identities give equal datasets."""
        return digest_of(self.job.digest(), rows.digest())


def scan_recipe(request: Request, count_gpus: Callable[[], int]) -> Scan:
    """Scan every source, prepare the steps for what the sources hold, and make the job."""
    recipe = request.recipe
    for entry in (*recipe.sources, *recipe.steps, recipe.writer, *recipe.checks):
        check_portable(entry)
    ancestor = load_ancestor(recipe)
    decisions = load_decisions(recipe)
    cache = Cache(recipe.cache, read_only=request.is_dry_run)
    digest_cache = cache.digest_cache(SETTINGS_FILES)
    fingerprinter = Fingerprinter(digest_cache)

    sources = _scan_sources(request, fingerprinter)
    if not any(source.utterance_count for source in sources):
        # The rows are at fault, not the steps that would find nothing to read.
        rows = hash_sources(recipe, Cache(recipe.cache, read_only=True), sources, Progress())
        raise all_dropped_error(rows.rejected)

    refuse_unread_decisions(recipe, sources)

    by_label = {source.entry.label: source for source in sources}
    decided = _fields_of_the_review(recipe, decisions)
    columns = {label: source.columns | decided for label, source in by_label.items()}
    chain = Chain(recipe, columns, by_label)
    _refuse_missing_speakers(recipe, sources, chain)
    for entry, step in zip(recipe.steps, chain.steps, strict=True):
        if has_sidecars(step):
            for label in entry.only.source or by_label:
                by_label[label].find_sidecars(entry, step)
    settled = settle_recipe(request, chain, ancestor, decisions, fingerprinter, count_gpus)
    cache.claim()
    digest_cache.save()

    warnings = [
        *recipe.warnings,
        *(warning for source in sources for warning in source.warnings),
        *(note for step in chain.steps for note in step.notes),
        *chain.warnings,
    ]
    scanned = [(source.digest(), source.digest_scope) for source in sources]
    stat_digest = digest_of(settled.job.digest(), bytes(recipe.folder), scanned)
    return Scan(recipe, cache, sources, decisions, settled, warnings, stat_digest)


def _fields_of_the_review(recipe: Recipe, decisions: Decisions) -> set[str]:
    """Return the fields that decisions set and no step writes, which count as columns."""
    actions = {decision.action for decision in decisions.lines.values()}
    written = {name for entry in recipe.steps for name in written_names(entry.plugin)}
    return {field for field in ("text", "speaker") if f"set_{field}" in actions} - written


def _scan_sources(request: Request, fingerprinter: Fingerprinter) -> list[SourceScan]:
    own_files, sources = OwnFiles(request.recipe), []
    for entry in request.recipe.sources:
        scope = _digest_scope(entry.plugin, fingerprinter)
        set_own_files(entry.plugin, own_files.holds)
        source = SourceScan(entry, request.limit, scope)
        own_files.refuse_overlap(entry, source.places)
        sources.append(source)
    return sources


def _digest_scope(source: Source, fingerprinter: Fingerprinter) -> str:
    """Return the name of a source's digest cache. Its own `open` decides which bytes are hashed."""
    code = None
    if type(source).open is not Source.open:
        code = fingerprinter.code_of(type(source))
    return digest_of(source.name, settings_of(source), code)


def _refuse_missing_speakers(recipe: Recipe, sources: list[SourceScan], chain: Chain) -> None:
    if recipe.splits.by != "speaker" or not any(recipe.splits.shares.values()):
        return
    given_speakers: set[str] = set()
    for entry, step in zip(recipe.steps, chain.steps, strict=True):
        if "speaker" in written_names(step):
            given_speakers.update(entry.only.source or (each.label for each in recipe.sources))
    for source in sources:
        if source.entry.split or source.has_speakers or source.entry.label in given_speakers:
            continue
        raise RecipeError(
            f"{recipe.places['splits.by']}: splits: `by: speaker` cannot keep the voices of the "
            f"source {source.entry.label!r} apart, since none of its rows has a speaker. Give it a "
            "`speaker` column, `set: {speaker: NAME}` or a `split` of its own, or add the steps "
            "`speaker_embedding` and `find_speakers`."
        )
