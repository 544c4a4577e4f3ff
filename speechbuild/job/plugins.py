"""The plugins of one process, made from their specs, with their models kept loaded."""

import json
import pkgutil
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from msgspec import Struct

from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Source
from speechbuild.api.step import Step
from speechbuild.cache.store import Cache
from speechbuild.errors import BuildError
from speechbuild.job.devices import release_gpu_memory
from speechbuild.job.fingerprints import SETTINGS_FILES, Fingerprinter
from speechbuild.job.job import PluginSpec
from speechbuild.job.maker import spec_of
from speechbuild.recipe.model import Entry, Recipe
from speechbuild.registry import PluginError, Registry, kind_of

P = TypeVar("P", bound=Plugin)


class PluginSetup(Struct, frozen=True):
    """What a worker needs to find a recipe's plugins."""

    files: list[str]
    use: dict[str, str]
    #: By label. They have no fingerprints: the files that their settings name are the whole corpus.
    sources: dict[str, PluginSpec]
    #: `module:Class` of each built-in that the recipe uses, by kind and name. To import the others
    #: would take a sixth of a worker's start.
    built_ins: dict[str, str]

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        sources = {each.label: spec_of(each.plugin, each.label) for each in recipe.sources}
        steps = [each for each in recipe.steps if each.is_registered]
        entries: list[Entry[Plugin]] = [*recipe.sources, *steps, recipe.writer, *recipe.checks]
        used = [*(type(each.plugin) for each in entries), *recipe.statistics]
        built_ins = {
            _title(kind_of(each), each.name): f"{each.__module__}:{each.__qualname__}"
            for each in used
            if each in recipe.built_ins
        }
        return cls([str(file) for file in recipe.plugin_files], recipe.use, sources, built_ins)


def _title(kind: type[Plugin], name: str) -> str:
    return f"{kind.__name__} {name}"


class LoadedPlugins:
    def __init__(self, setup: PluginSetup, cache: Cache) -> None:
        self._setup = setup
        self._cache = cache
        self._instances: dict[tuple[type[Plugin], PluginSpec], Any] = {}
        self._ready: set[PluginSpec] = set()

    def load(self, kind: type[P], spec: PluginSpec) -> P:
        """Return this process's instance. Raise BuildError if its fingerprint is not the spec's."""
        if (kind, spec) not in self._instances:
            self._instances[kind, spec] = self._make(kind, spec)
        instance: P = self._instances[kind, spec]
        return instance

    def source(self, label: str) -> Source:
        return self.load(Source, self._setup.sources[label])

    def set_up(self, spec: PluginSpec, device: str) -> None:
        """Call a step's `setup`, unless this process has done so."""
        if spec not in self._ready:
            self.load(Step, spec).setup(device)
            self._ready.add(spec)

    def gpu_steps(self) -> set[PluginSpec]:
        """Return the steps that have their models on this process's GPU."""
        return {spec for spec in self._ready if spec.device == "cuda"}

    def unload(self, steps: set[PluginSpec]) -> None:
        """Free these steps' models. A step that is needed again is made and set up anew."""
        if not steps:
            return
        for spec in steps:
            self._ready.remove(spec)
            del self._instances[Step, spec]
        release_gpu_memory()

    def _make(self, kind: type[P], spec: PluginSpec) -> P:
        plugin = self._find_class(kind, spec).model_validate(json.loads(spec.settings))
        expected = spec.fingerprint
        if expected and expected != self._fingerprinter.fingerprint(plugin, spec.device):
            raise BuildError(
                f"the code or the files of {spec.label} changed during the build, or since "
                "this Python process loaded it. Build again, in a new process."
            )
        return plugin

    def _find_class(self, kind: type[P], spec: PluginSpec) -> type[P]:
        try:
            # Making the registry runs the local plugin files, which a class path may name.
            registry = self._registry
            class_path = spec.class_path or self._setup.built_ins.get(_title(kind, spec.name))
            if class_path:
                return cast(type[P], pkgutil.resolve_name(class_path))
            return registry.find(kind, spec.name)
        except PluginError as error:
            raise BuildError(str(error)) from None

    @cached_property
    def _registry(self) -> Registry:
        return Registry(map(Path, self._setup.files), self._setup.use, built_ins=False)

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self._cache.digest_cache(SETTINGS_FILES), as_loaded=True)
