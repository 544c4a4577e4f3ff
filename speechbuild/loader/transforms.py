"""Finds the transform plugins that a loader's options ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speechbuild.api.transform import Augmentation, Transform
from speechbuild.errors import suggest
from speechbuild.loader.options import Options, PluginFiles, parse_options
from speechbuild.registry import PluginError, Registry


def parse_loader_options(given: Mapping[str, Any]) -> tuple[Options, list[Transform]]:
    """Split a loader's keyword options into its own, and the transforms that the rest ask for."""
    own = {name: value for name, value in given.items() if name in Options.model_fields}
    transforms = []
    # Loading the plugins takes a while. It comes first, since a misspelt option explains the
    # errors that follow from its absence.
    if len(own) < len(given) or given.get("augment") is not None:
        files = parse_options(PluginFiles, {"plugins": given.get("plugins", ())}).plugins
        transforms = choose_transforms(given, files)
    return parse_options(Options, own), transforms


def choose_transforms(given: Mapping[str, Any], plugin_files: Sequence[Path]) -> list[Transform]:
    """Return the transforms that a loader's keyword options switch on, and its augmentations.

    Raises TypeError for an option that neither the loader nor any transform has.
    """
    extra_options = [name for name in given if name not in Options.model_fields]
    switched_on = {name for name, value in given.items() if not (value is None or value is False)}
    try:
        registry = Registry(file.expanduser().absolute() for file in plugin_files)
        registered = [cls for _, kind, cls in registry.entries() if kind is Transform]
        installed = [cls for cls in registered if not issubclass(cls, Augmentation)]
        augmentations = _choose_augmentations(given.get("augment"), registry)
        names = {cls.name for cls in installed}.intersection(extra_options, switched_on)
        chosen = [registry.find(Transform, name) for name in names]
    except PluginError as error:
        raise ValueError(str(error)) from None
    chosen.sort(key=lambda cls: (cls.order, cls.name))
    for cls in chosen:
        if cls.name not in cls.model_fields:
            raise TypeError(f"the transform {cls.__name__} needs a setting called `{cls.name}`")
    for option in extra_options:
        owners = [cls.name for cls in installed if option in cls.model_fields]
        if not owners:
            settings = {name for cls in installed for name in cls.model_fields}
            hints = [suggest(option, {*Options.model_fields, *settings}), *registry.broken]
            if any(cls.name == option and issubclass(cls, Augmentation) for cls in registered):
                hints = [f"It is an item of `augment`: augment=[{{{option!r}: {{...}}}}]"]
            elif not plugin_files:
                hints.append("A transform in a local file needs `plugins=[FILE]`.")
            raise TypeError(f"unknown option {option!r}. {' '.join(hints)}")
        if option in switched_on and not any(option in cls.model_fields for cls in chosen):
            raise ValueError(f"`{option}` goes with `{owners[0]}`")
    return [*augmentations, *(_configure(cls, given, switched_on) for cls in chosen)]


def _choose_augmentations(items: Any, registry: Registry) -> list[Augmentation]:
    if items is None or items is False:
        return []
    if isinstance(items, str) or not isinstance(items, Sequence):
        raise ValueError(f"`augment` should be a list, such as [{items!r:.60}]")
    known = {cls.name for _, _, cls in registry.entries() if issubclass(cls, Augmentation)}
    augmentations = []
    for item in items:
        name, settings = _read_item(item)
        if name not in known:
            hints = [suggest(name, known), *registry.broken]
            raise ValueError(f"augment: unknown augmentation {name!r}. {' '.join(hints)}")
        cls = registry.find(Transform, name)
        if not issubclass(cls, Augmentation):
            raise ValueError(f"augment: the transform {cls.__name__} has taken the name {name!r}")
        try:
            augmentations.append(parse_options(cls, settings))
        except (TypeError, ValueError) as error:
            raise type(error)(f"augment: {name}: {error}") from None
    return augmentations


def _read_item(item: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of an item, which is written as a recipe's step is."""
    if isinstance(item, str):
        return item, {}
    if isinstance(item, Mapping) and len(item) == 1:
        ((name, settings),) = item.items()
        if isinstance(settings, Mapping | None):
            return str(name), dict(settings or {})
    raise ValueError(
        f"augment: each item should be a name or {{name: {{setting: value}}}}, not {item!r:.80}"
    )


def _configure(cls: type[Transform], given: Mapping[str, Any], switched_on: set[str]) -> Transform:
    for option, reason in cls.excludes.items():
        if option in switched_on:
            raise ValueError(f"give `{cls.name}` or `{option}`, since {reason}")
    return parse_options(cls, {name: given[name] for name in cls.model_fields if name in given})
