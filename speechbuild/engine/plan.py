"""Planning: all that can be known about a build before any step runs."""

import importlib.metadata
import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from speechbuild.api.plugin import Plugin
from speechbuild.api.source import BadRow, Utterance
from speechbuild.api.step import wants_gpu
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of, digest_unordered
from speechbuild.engine import devices
from speechbuild.engine.fingerprints import Fingerprinter, settings_of
from speechbuild.engine.job import Job, Spec, StepSpec
from speechbuild.engine.listing import Listing, list_rows, read_source, refuse_faulty_sources
from speechbuild.recipe.chain import Chain
from speechbuild.recipe.model import Entry, Recipe


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    cache: Cache
    job: Job
    listing: Listing
    gpus: int
    #: Equal identities give equal datasets.
    identity: str
    warnings: list[str]
    #: Names the run that carries this plan out.
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


def make_plan(recipe: Recipe, device: str = "auto", limit: int | None = None) -> Plan:
    for entry in (*recipe.sources, *recipe.steps, recipe.writer, *recipe.checks):
        _check_portable(entry)
    read = [read_source(source, limit) for source in recipe.sources]
    columns = {
        name
        for items in read
        for item in items
        if isinstance(item, Utterance)
        for name in item.fields
    }
    cache = Cache(recipe.cache)
    if not any(isinstance(item, Utterance) for items in read for item in items):
        # The rows are at fault, not the steps that would find nothing to read.
        _list(recipe, cache, read)
    chain = Chain(recipe, columns)
    wanted = any(map(wants_gpu, chain.steps)) or any(check.plugin.gpu for check in recipe.checks)
    gpus = devices.choose_gpus(device, wanted)
    cache.claim()
    with cache.known_files("settings") as known:
        job = _JobMaker(Fingerprinter(known), "cuda" if gpus else "cpu").make(recipe, chain)
    listing = _list(recipe, cache, read)
    # Origins count only because dropped.jsonl cites them.
    rows = digest_unordered(digest_of(each.digest, each.origin) for each in listing.rows)
    identity = digest_of(_without_paths(job), rows, listing.rejected)
    notes = [note for step in chain.steps for note in step.notes]
    return Plan(recipe, cache, job, listing, gpus, identity, [*notes, *chain.warnings])


def spec_of(plugin: Plugin, label: str, fingerprint: str = "", device: str | None = None) -> Spec:
    settings = plugin.model_dump_json(by_alias=True, round_trip=True)
    return Spec(plugin.name, label, settings, fingerprint, device)


def _check_portable(entry: Entry[Plugin]) -> None:
    """Workers get settings as JSON, which must bring back the same values."""
    plugin = entry.plugin
    try:
        copy = plugin.model_validate(json.loads(spec_of(plugin, entry.label).settings))
    except ValueError as error:
        raise entry.error(f"its settings do not survive being written as JSON: {error}") from None
    for name in type(plugin).model_fields:
        if getattr(copy, name) != getattr(plugin, name):
            raise entry.error(f"its setting {name} does not survive being written as JSON")


def _list(recipe: Recipe, cache: Cache, read: list[list[Utterance | BadRow]]) -> Listing:
    listing = list_rows(recipe, cache, read)
    refuse_faulty_sources(listing.totals, listing.faulty, recipe.max_faulty, listing.rejected)
    return listing


def _without_paths(job: Job) -> Job:
    """Fingerprints stand for the settings, and survive a move of the project's folder."""
    return replace(
        job,
        steps=[replace(step, plugin=replace(step.plugin, settings="")) for step in job.steps],
        statistics=[replace(each, settings="") for each in job.statistics],
        writer=replace(job.writer, settings=""),
        checks=[replace(check, settings="") for check in job.checks],
    )


class _JobMaker:
    def __init__(self, fingerprinter: Fingerprinter, device: str) -> None:
        self._fingerprinter = fingerprinter
        self._device = device

    def make(self, recipe: Recipe, chain: Chain) -> Job:
        fingerprint = self._fingerprinter.fingerprint
        steps, history = [], []
        for entry, step in zip(recipe.steps, chain.steps, strict=True):
            spec = self._spec(entry, step, wants_gpu(step))
            only = entry.only.model_dump(exclude_defaults=True)
            steps.append(StepSpec(spec, only, [fingerprint(each) for each in step.statistics]))
            history.append(self._history(entry, step, spec) | ({"only": only} if only else {}))
        return Job(
            name=recipe.name,
            steps=steps,
            statistics=[spec_of(each, each.name, fingerprint(each)) for each in chain.statistics],
            writer=self._spec(recipe.writer, recipe.writer.plugin, gpu=False),
            checks=[self._spec(check, check.plugin, check.plugin.gpu) for check in recipe.checks],
            arrays=chain.arrays,
            splits=recipe.split_names,
            max_size=int(recipe.shards.max_size),
            count=recipe.shards.count,
            buckets=recipe.shards.buckets,
            max_faulty=recipe.max_faulty,
            provenance={
                "speechbuild": importlib.metadata.version("speechbuild"),
                "sources": [
                    {"name": each.label, "kind": each.plugin.name} for each in recipe.sources
                ],
                "steps": history,
                "splits": recipe.splits.model_dump(),
                "writer": recipe.writer.label,
            },
            core=self._fingerprinter.source_of("speechbuild"),
        )

    def _spec(self, entry: Entry[Plugin], plugin: Plugin, gpu: bool) -> Spec:
        device = self._device if gpu else None
        try:
            fingerprint = self._fingerprinter.fingerprint(plugin, device)
        except importlib.metadata.PackageNotFoundError as error:
            raise entry.error(f"it needs {error.name}. Run: pip install {error.name}") from None
        except (FileNotFoundError, NotADirectoryError) as error:
            raise entry.error(f"{error.filename} does not exist") from None
        return spec_of(plugin, entry.label, fingerprint, device)

    def _history(self, entry: Entry[Plugin], prepared: Plugin, spec: Spec) -> dict[str, Any]:
        history = self._fingerprinter.ingredients(prepared, spec.device)
        history["settings"] = settings_of(entry.plugin, lambda path: path.name)
        history["fingerprint"] = spec.fingerprint
        return history | ({"notes": list(prepared.notes)} if prepared.notes else {})
