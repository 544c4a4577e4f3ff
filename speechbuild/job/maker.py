"""Makes the job of a recipe, by taking the fingerprint of each plugin."""

import importlib.metadata
import json
import math
import os
from dataclasses import asdict
from typing import Any

from msgspec.structs import replace

from speechbuild import versions
from speechbuild.api.corpus_step import CorpusStep
from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Step, wants_gpu
from speechbuild.dataset.format import is_training_split
from speechbuild.decisions.file import Decisions
from speechbuild.decisions.speakers import SpeakerNames, renames_in
from speechbuild.job.fingerprints import Fingerprinter, fingerprint_of, settings_of
from speechbuild.job.job import Job, LateSplits, PluginSpec, ScoreSpec, StepSpec
from speechbuild.job.review import ReviewPoint, review_points
from speechbuild.recipe.ancestry import Ancestor
from speechbuild.recipe.chain import Chain
from speechbuild.recipe.model import Entry, Recipe
from speechbuild.redaction import redact_values


def spec_of(
    plugin: Plugin, label: str, fingerprint: str = "", device: str | None = None
) -> PluginSpec:
    """Return the spec from which a worker can make this plugin again."""
    settings = plugin.model_dump_json(by_alias=True, round_trip=True)
    return PluginSpec(plugin.name, label, settings, fingerprint, device)


def check_portable(entry: Entry[Plugin]) -> None:
    """Raise RecipeError unless a plugin's settings survive JSON, as which workers get them."""
    plugin = entry.plugin
    try:
        copy = plugin.model_validate(json.loads(spec_of(plugin, entry.label).settings))
    except ValueError as error:
        raise entry.error(f"its settings do not survive being written as JSON: {error}") from None
    for name in type(plugin).model_fields:
        if getattr(copy, name) != getattr(plugin, name):
            raise entry.error(f"its setting {name} does not survive being written as JSON")


def _late_splits(recipe: Recipe) -> LateSplits:
    sources = [source.label for source in recipe.sources if source.split is None]
    splits = recipe.splits
    return LateSplits(splits.follows or "", splits.shares, sources, splits.leaks == "drop")


def _scores_of(steps: list[Step]) -> dict[str, ScoreSpec]:
    directions = {name: better for step in steps for name, better in step.score_directions.items()}
    bounds = sorted(
        {bound for step in steps for bound in step.field_bounds if math.isfinite(bound[1])}
    )
    return {
        name: ScoreSpec(better, [float(limit) for field, limit in bounds if field == name], place)
        for place, (name, better) in enumerate(directions.items())
    }


class JobMaker:
    def __init__(self, fingerprinter: Fingerprinter, device: str) -> None:
        self._fingerprinter = fingerprinter
        self._device = device
        #: By title, a step's being its label: what went into each fingerprint, and other settings.
        self.ingredients: dict[str, dict[str, Any]] = {}

    def make(
        self, recipe: Recipe, chain: Chain, ancestor: Ancestor | None, decisions: Decisions
    ) -> Job:
        """Return the job, and fill in `ingredients`."""
        start, *points = review_points(recipe, chain.steps, SpeakerNames(decisions.lines))
        steps = [self._step(recipe, chain, index, point) for index, point in enumerate(points)]
        history = list(map(self._history, chain.steps, steps))
        release = importlib.metadata.version("speechbuild")
        self._add_recipe_settings(recipe, ancestor, release)
        holds_some_out = not all(map(is_training_split, recipe.split_names))
        conditions = {each.name: each.conditions(history) for each in chain.statistics}
        conditions = {name: own for name, own in conditions.items() if own}
        inheritance = {}
        if ancestor:
            for statistic in chain.statistics:
                ancestor.check_conditions(statistic, conditions.get(statistic.name, {}))
            inheritance = ancestor.provenance(conditions)
        writer = recipe.writer
        return Job(
            name=recipe.name,
            steps=steps,
            review_start=start,
            renames=renames_in(decisions.lines.values()),
            statistics=[self._statistic("", each) for each in chain.statistics],
            owners=chain.owners,
            writer=self._spec(f"writer {writer.label}", writer, writer.plugin, gpu=False),
            checks=[
                self._spec(f"check {check.label}", check, check.plugin, check.plugin.gpu)
                for check in recipe.checks
            ],
            arrays={name: asdict(array) for name, array in chain.arrays.items()},
            scores=_scores_of(chain.steps),
            splits=recipe.split_names,
            drops_leaks=recipe.splits.leaks == "drop" and holds_some_out,
            max_size=int(recipe.shards.max_size),
            count=recipe.shards.count,
            buckets=recipe.shards.buckets,
            fields=recipe.shards.fields,
            float16=recipe.shards.dtype == "float16",
            by_field=recipe.shards.layout == "by_field",
            max_faulty=recipe.max_faulty,
            provenance={
                "speechbuild": release,
                "sources": [
                    {"name": each.label, "kind": each.plugin.name, "split": each.split}
                    for each in recipe.sources
                ],
                "steps": history,
                "splits": recipe.splits.model_dump(),
                "writer": writer.label,
                "conditions": conditions,
                **inheritance,
                **self._review(recipe, decisions),
            },
            dataset_version=versions.DATASET,
        )

    def _review(self, recipe: Recipe, decisions: Decisions) -> dict[str, Any]:
        """Return what dataset.json records of the decisions, if there are any."""
        if not decisions.lines:
            return {}
        name = os.path.relpath(decisions.path, recipe.folder)
        self.ingredients["recipe review"] = {
            "settings": {"file": decisions.digest},
            "written": {"file": name},
        }
        return {"review": {"file": name, "count": len(decisions.lines), "digest": decisions.digest}}

    def _step(self, recipe: Recipe, chain: Chain, step_index: int, point: ReviewPoint) -> StepSpec:
        entry, step = recipe.steps[step_index], chain.steps[step_index]
        only = {key: names for key, names in settings_of(entry.only).items() if names}
        spec = self._spec(entry.label, entry, step, wants_gpu(step))
        if not entry.is_registered:
            spec = replace(spec, class_path=f"{type(step).__module__}:{type(step).__qualname__}")
        self.ingredients[entry.label] |= {"only": only}
        asked = [self._statistic(f"{entry.label}'s ", each) for each in step.statistics]
        scores = list(_scores_of(chain.steps[:step_index]))
        return StepSpec(
            plugin=spec,
            only=only,
            statistics=[each.fingerprint for each in asked],
            is_corpus_step=isinstance(step, CorpusStep),
            cuts="recording" in step.writes,
            removes=chain.removed[step_index],
            splits=_late_splits(recipe) if step_index == chain.splitting_step else None,
            earlier_scores=scores,
            reads_scores=not {*step.reads, *step.optional_reads}.isdisjoint(scores),
            review=point,
        )

    def _add_recipe_settings(self, recipe: Recipe, ancestor: Ancestor | None, release: str) -> None:
        """Keep the settings that belong to no plugin, so that a dry run can name a change."""
        settings: dict[str, Any] = {"name": recipe.name, "max_faulty": recipe.max_faulty}
        written = dict(settings)
        if ancestor and recipe.extends:
            settings["extends"], written["extends"] = ancestor.identity, recipe.extends.name
        splits = {"by": recipe.splits.by, "leaks": recipe.splits.leaks, **recipe.splits.shares}
        shards = settings_of(recipe.shards)
        shipped = "all" if shards["fields"] is None else shards["fields"]
        self.ingredients |= {
            "the recipe": {"settings": settings, "written": written},
            "recipe splits": {"settings": splits},
            "recipe shards": {"settings": shards, "written": shards | {"fields": shipped}},
            "speechbuild": {"settings": {"version": release, "dataset version": versions.DATASET}},
        }

    def _statistic(self, owner: str, plugin: Plugin) -> PluginSpec:
        fingerprint = self._fingerprint(f"{owner}statistic {plugin.name}", plugin, plugin, None)
        return spec_of(plugin, plugin.name, fingerprint)

    def _spec(self, title: str, entry: Entry[Plugin], plugin: Plugin, gpu: bool) -> PluginSpec:
        device = self._device if gpu else None
        try:
            fingerprint = self._fingerprint(title, entry.plugin, plugin, device)
        except importlib.metadata.PackageNotFoundError as error:
            raise entry.error(f"it needs {error.name}. Run: pip install {error.name}") from None
        except (FileNotFoundError, NotADirectoryError) as error:
            raise entry.error(f"{error.filename} does not exist") from None
        return spec_of(plugin, entry.label, fingerprint, device)

    def _fingerprint(
        self, title: str, written: Plugin, prepared: Plugin, device: str | None
    ) -> str:
        """Return a fingerprint, and keep its ingredients with the settings as written."""
        ingredients = self._fingerprinter.ingredients(prepared, device)
        settings = redact_values(settings_of(written, lambda path: path.name))
        self.ingredients[title] = ingredients | {"written": settings}
        return fingerprint_of(ingredients)

    def _history(self, prepared: Plugin, step: StepSpec) -> dict[str, Any]:
        """Return what dataset.json records of a step."""
        spec, only = step.plugin, step.only
        ingredients = self.ingredients[spec.label]
        record = {
            # A step of `preceded_by` is known only by the step that brings it.
            "name": spec.label if spec.class_path else spec.name,
            "settings": ingredients["written"],
            **{key: ingredients[key] for key in ("code", "libraries", "device")},
            "fingerprint": spec.fingerprint,
        }
        if prepared.notes:
            record["notes"] = list(prepared.notes)
        if only:
            record["only"] = only
        return record
