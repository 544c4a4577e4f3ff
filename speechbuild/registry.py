"""Finds plugins, installed or in local files, and looks their classes up by name."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from email import message_from_string
from functools import cache
from importlib.metadata import Distribution, entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

import pluggy

from speechbuild.api import hooks
from speechbuild.api.check import Check
from speechbuild.api.exporter import Exporter
from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Source
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step
from speechbuild.api.transform import Transform
from speechbuild.api.writer import Writer
from speechbuild.digests import digest_of
from speechbuild.errors import describe, suggest
from speechbuild.kernel_cache import provide_for_kernels

P = TypeVar("P", bound=Plugin)

_KINDS: tuple[type[Plugin], ...] = (Source, Step, Statistic, Writer, Check, Transform, Exporter)
_HOOKS = {f"speechbuild_{kind.__name__.lower()}s": kind for kind in _KINDS}
_BUILT_IN = "speechbuild"
_NAME_OR_VERSION = re.compile("^(?:name|version):.*", re.IGNORECASE | re.MULTILINE)


class PluginError(Exception):
    """A plugin is missing or unusable. The caller knows which line of the recipe wanted it."""


class Provider(NamedTuple):
    """Where a plugin comes from: a distribution, or a local file."""

    name: str
    version: str | None = None


def _provider_of(distribution: Distribution | None) -> Provider | None:
    """From two lines of its metadata, since to parse the requirements and the README is slow."""
    text = (
        (distribution.read_text("METADATA") or distribution.read_text("PKG-INFO"))
        if distribution
        else ""
    )
    lines = _NAME_OR_VERSION.findall((text or "").partition("\n\n")[0])
    head = message_from_string("\n".join(lines))
    return Provider(head["Name"], head["Version"]) if head["Name"] else None


def kind_of(cls: type[Plugin]) -> type[Plugin]:
    """Return the base class that says what kind of plugin a class is."""
    return next(kind for kind in _KINDS if issubclass(cls, kind))


def _gives_way(cls: type[Plugin], provider: Provider) -> bool:
    return provider.name == _BUILT_IN or bool(vars(cls).get("gives_way"))


class Registry:
    """The plugins of one build. `use` names the provider for each name that several have.

    A worker goes without `built_ins`, since it is told where to find the few that it needs.
    """

    def __init__(
        self,
        files: Iterable[Path] = (),
        use: Mapping[str, str] | None = None,
        *,
        built_ins: bool = True,
    ) -> None:
        provide_for_kernels()
        self._manager = pluggy.PluginManager("speechbuild")
        self._manager.add_hookspecs(hooks)
        self._classes: dict[type[Plugin], dict[str, dict[type[Plugin], Provider]]] = {
            kind: defaultdict(dict) for kind in _KINDS
        }
        self._use = use or {}
        self._loaded: set[str] = set()
        #: For each installed plugin that did not load, a sentence.
        self.broken: list[str] = []
        #: For each name that was looked up, and for which a built-in gave way unasked.
        self.takeovers: dict[str, str] = {}
        # pluggy's own loader stops at the first broken plugin, and skips repeated names.
        providers = cache(_provider_of)
        for entry in entry_points(group="speechbuild"):
            provider = providers(entry.dist) or Provider(entry.name)
            if provider.name == _BUILT_IN and not built_ins:
                continue
            try:
                self._register(module := entry.load(), entry.value, provider)
                self._loaded.add(os.path.realpath(getattr(module, "__file__", None) or ""))
            except (Exception, SystemExit) as error:
                cause = (
                    error if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
                )
                self.broken.append(
                    f"The plugin {entry.value} failed to load ({provider.name}): {cause}"
                )
        for file in files:
            self.add_file(file)

    def add_file(self, file: Path) -> None:
        """Run a local plugin file and register its classes, unless it is an installed plugin."""
        if not file.is_file():
            raise PluginError(f"the plugin file {file} does not exist")
        if os.path.realpath(file) in self._loaded:
            return
        module = ModuleType(f"speechbuild_local_{digest_of(str(file))[:12]}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module
        try:
            # Not imported: a .pyc would hide an edit that keeps the size within one second.
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), module.__dict__)
            self._register(module, str(file), Provider(file.name))
        except PluginError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(f"{file} failed to load: {describe(error)}") from error

    def find(self, kind: type[P], name: str) -> type[P]:
        """Return the class of this kind and name. Raise PluginError if there is none, or several.

        A built-in gives way to any other plugin of its name, so a new built-in breaks no recipe.
        """
        noun, known = kind.__name__.lower(), self._classes[kind].get(name, {})
        classes = [cls for cls in known if issubclass(cls, kind)]
        if not classes:
            hints = [suggest(name, self._classes[kind]), *self.broken]
            raise PluginError(f"unknown {noun} {name!r}. {' '.join(hints)}")
        chosen = [cls for cls in classes if self._is_chosen(name, known[cls])]
        firm = [cls for cls in classes if not _gives_way(cls, known[cls])]
        if chosen:
            classes = chosen
        elif firm and firm != classes:
            classes, provider = firm, known[firm[0]].name
            self.takeovers[name] = (
                f"the {noun} {name!r} of {provider} takes the place of a built-in one. To say that "
                f"this is meant, add `use: {{{name}: {provider}}}`."
            )
        if len(classes) > 1:
            files = " and ".join(str(sys.modules[cls.__module__].__file__) for cls in classes)
            choices = " or ".join(f"`use: {{{name}: {known[cls].name}}}`" for cls in classes)
            raise PluginError(
                f"the {noun} {name!r} is defined by both {files}. Rename one, or choose in the "
                f"recipe with {choices}."
            )
        return classes[0]

    def all(self, kind: type[P]) -> list[type[P]]:
        """Return the class that `find` gives for each name of this kind."""
        return [self.find(kind, name) for name in sorted(self._classes[kind])]

    def entries(self) -> Iterator[tuple[Provider, type[Plugin], type[Plugin]]]:
        """Yield the provider, the kind and the class of every plugin."""
        for kind, named in self._classes.items():
            for name in sorted(named):
                yield from ((provider, kind, cls) for cls, provider in named[name].items())

    def built_in_classes(self) -> set[type[Plugin]]:
        """Return the classes that come with speechbuild."""
        return {cls for provider, _, cls in self.entries() if provider.name == _BUILT_IN}

    def clashes(self) -> Iterator[str]:
        """Yield a sentence for each name that several plugins of one kind have."""
        for kind, named in self._classes.items():
            for name in sorted(named):
                try:
                    self.find(kind, name)
                except PluginError as error:
                    yield str(error)
        yield from self.takeovers.values()

    def check_choice(self, name: str) -> None:
        """Raise PluginError unless the provider that `use` names has a plugin of this name."""
        providers = [provider for provider, _, cls in self.entries() if cls.name == name]
        if not any(self._is_chosen(name, provider) for provider in providers):
            hints = [suggest(self._use[name], (each.name for each in providers)), *self.broken]
            raise PluginError(f"{self._use[name]} has no plugin {name!r}. {' '.join(hints)}")

    def _is_chosen(self, name: str, provider: Provider) -> bool:
        spellings = (os.path.basename(each) for each in (self._use.get(name, ""), provider.name))
        return len({each.lower().replace("_", "-") for each in spellings}) == 1

    def _register(self, plugin: object, origin: str, provider: Provider) -> None:
        if self._manager.is_registered(plugin):
            return
        self._manager.register(plugin)
        callers = self._manager.get_hookcallers(plugin) or []
        if not callers:
            raise PluginError(f"{origin} registers nothing. Mark its hooks with @hookimpl.")
        others = self._manager.get_plugins() - {plugin}
        found = []
        for hook in (caller.name for caller in callers):
            if hook not in _HOOKS:
                raise PluginError(f"{origin} has an unknown hook {hook!r}. {suggest(hook, _HOOKS)}")
            for classes in self._manager.subset_hook_caller(hook, others)():
                found += [
                    (_HOOKS[hook], self._checked(_HOOKS[hook], cls, origin)) for cls in classes
                ]
        # A broken plugin leaves nothing of itself.
        for kind, cls in found:
            self._classes[kind][cls.name].setdefault(cls, provider)

    def _checked(self, kind: type[Plugin], cls: object, origin: str) -> type[Plugin]:
        if not (isinstance(cls, type) and issubclass(cls, kind)):
            raise PluginError(f"{origin} registers {cls!r}, which is not a {kind.__name__} class")
        # An exporter's name is only ever a word of a command, so it may have hyphens too.
        pattern = r"[A-Za-z][\w-]*" if kind is Exporter else r"[A-Za-z]\w*"
        if not re.fullmatch(pattern, str(getattr(cls, "name", ""))):
            raise PluginError(
                f"{origin}: {cls.__name__} needs a `name` of letters, digits and underscores"
            )
        return cls
