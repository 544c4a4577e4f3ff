"""Loads a Recipe from a YAML file."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from speechbuild.api.check import Check
from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Source
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step
from speechbuild.api.writer import Writer
from speechbuild.errors import RecipeError, suggest
from speechbuild.local_paths import url_scheme
from speechbuild.recipe.declarations import check_declarations
from speechbuild.recipe.document import Document
from speechbuild.recipe.items import Item, read_item, read_items
from speechbuild.recipe.model import Entry, Recipe, SourceEntry, StepEntry, number_repeats
from speechbuild.recipe.overrides import SECTIONS, TOP_LEVEL_KEYS, apply_overrides
from speechbuild.recipe.schema import Only, Shards, Shares, SourceOptions, Splits, TopLevel
from speechbuild.registry import PluginError, Registry

P = TypeVar("P", bound=Plugin)


def load_recipe(
    given: Path | Mapping[str, Any],
    *,
    output: Path | None = None,
    cache: Path | None = None,
    overrides: Mapping[str, str] | None = None,
) -> Recipe:
    """Read a recipe, and check all that does not depend on the corpus. Overrides are YAML."""
    for noun, option in (("output", output), ("cache", cache)):
        scheme = option and url_scheme(option, Path())
        if scheme:
            raise RecipeError(
                f"the {noun} must be a folder, not a URL with {scheme}. "
                "`speechbuild push` uploads a dataset once it is built."
            )
    document = Document.read(given) if isinstance(given, Path) else Document.from_mapping(given)
    if not isinstance(document.data, dict):
        raise document.error((), "a recipe is a mapping with `name`, `sources` and `steps`")
    apply_overrides(document, overrides or {})
    known = (*TOP_LEVEL_KEYS, *SECTIONS)
    for key in document.data:
        if key not in known:
            raise document.error((key,), f"unknown key {key!r}. {suggest(key, known)}")
    top = document.validate(TopLevel, document.data, (), "the recipe")
    reader = _EntryReader(document, top.plugins, top.use)
    shards = dict(top.shards or {})
    recipe = Recipe(
        name=top.name,
        folder=document.folder,
        output=(output or top.output or document.folder / "build" / top.name).resolve(),
        cache=(cache or top.cache or document.folder / "build" / "cache").resolve(),
        plugin_files=top.plugins,
        sources=[reader.source(item) for item in read_items(document, "sources", top.sources)],
        steps=[
            entry
            for item in read_items(document, "steps", top.steps)
            for entry in with_preceding(reader.step(item))
        ],
        statistics=reader.statistics(),
        writer=reader.writer(shards.pop("writer", "webdataset")),
        checks=[reader.entry(Check, item) for item in read_items(document, "validate", top.checks)],
        splits=reader.splits(top.splits or {}),
        shards=document.validate(Shards, shards, ("shards",), "shards", also=["writer"]),
        max_faulty=top.max_faulty,
        extends=top.extends,
        review=top.review,
        use=top.use,
        built_ins=reader.registry.built_in_classes(),
        report=top.report,
        warnings=[*reader.registry.broken, *reader.registry.takeovers.values()],
        places={
            key: document.where(tuple(key.split(".")))
            for key in ("extends", "review", "splits.by", "shards.fields", "shards.dtype")
        },
    )
    if recipe.output == recipe.cache:
        raise document.error(("output",), "the output and the cache must be different folders")
    for folder in (recipe.output, recipe.cache):
        if any("\ud800" <= character <= "\udfff" for character in str(folder)):
            raise RecipeError(f"the path {str(folder)!a} is not valid UTF-8. Choose another.")
    _check_names(recipe)
    return recipe


def load_checks(
    recorded: Mapping[str, Any], overrides: Mapping[str, str], origin: Path
) -> list[Entry[Check]]:
    """Return installed checks without a recipe, given the settings that `origin` records."""
    items = [{name: settings} for name, settings in recorded.items()]
    document = Document(origin, Path.cwd(), str(origin), {"validate": items})
    reader = _EntryReader(document, (), {})
    for name in recorded:
        try:
            reader.registry.find(Check, name)
        except PluginError as error:
            raise RecipeError(f"--check {name}: {error}") from None
    for target, value in overrides.items():
        head = target.partition(".")[0]
        if head not in recorded:
            example = f"{next(iter(recorded))}.{target.rpartition('.')[2]}={value}"
            raise RecipeError(
                f"--set {target}={value}: {head!r} is not a check that runs. Write --set {example}"
            )
    apply_overrides(document, overrides)
    return [reader.entry(Check, item) for item in read_items(document, "validate", items)]


def with_preceding(entry: StepEntry) -> Iterator[StepEntry]:
    """Yield an entry for each step in a step's `preceded_by`, and then the step's own."""
    steps = entry.plugin.preceded_by
    for step, name in zip(steps, number_repeats(each.name for each in steps), strict=True):
        label = f"{entry.label}.{name}"
        earlier = StepEntry(step, label, entry.where, entry.only, is_registered=False)
        check_declarations(earlier, step)
        yield from with_preceding(earlier)
    yield entry


class _EntryReader:
    """Turns a document's items into entries, with the plugins that the recipe can use."""

    def __init__(
        self, document: Document, plugin_files: Iterable[Path], use: Mapping[str, str]
    ) -> None:
        self._document = document
        self.registry = Registry(use=use)
        for number, file in enumerate(plugin_files):
            try:
                self.registry.add_file(file)
            except PluginError as error:
                raise document.error(("plugins", number), str(error)) from None
        for name in use:
            try:
                self.registry.check_choice(name)
            except PluginError as error:
                raise document.error(("use", name), str(error)) from None

    def entry(self, kind: type[P], item: Item, common: Iterable[str] = ()) -> Entry[P]:
        """Look up an item's plugin, and give it the item's settings but for the `common` keys."""
        try:
            cls = self.registry.find(kind, item.name)
        except PluginError as error:
            raise self._document.error(item.address, str(error)) from None
        own = {key: value for key, value in item.settings.items() if key not in common}
        plugin = self._document.validate(cls, own, item.address, item.label, also=common)
        entry = Entry(plugin, item.label, self._document.where(item.address))
        check_declarations(entry, plugin)
        return entry

    def source(self, item: Item) -> SourceEntry:
        """Return a source's entry, with the options that every source takes."""
        keys = SourceOptions.model_fields
        entry = self.entry(Source, item, keys)
        common = {key: value for key, value in item.settings.items() if key in keys}
        options = self._document.validate(SourceOptions, common, item.address, item.label)
        label = options.name or item.label
        return SourceEntry(entry.plugin, label, entry.where, options.split, options.set)

    def step(self, item: Item) -> StepEntry:
        """Return a step's entry, with its `only`."""
        entry = self.entry(Step, item, ["only"])
        address = (*item.address, "only")
        only = self._document.validate(Only, item.settings.get("only", {}), address, "only")
        return StepEntry(entry.plugin, entry.label, entry.where, only)

    def statistics(self) -> list[type[Statistic]]:
        """Return the classes of all registered statistics."""
        try:
            return self.registry.all(Statistic)
        except PluginError as error:
            raise self._document.error(("plugins",), str(error)) from None

    def writer(self, data: Any) -> Entry[Writer]:
        """Return the entry for `shards.writer`."""
        address = ("shards", "writer")
        name, settings = read_item(self._document, data, address)
        return self.entry(Writer, Item(name, name, settings, (*address, name)))

    def splits(self, data: dict[str, Any]) -> Splits:
        """Return `splits`, in which the shares stand beside `by` and `leaks`."""
        shares = dict(data)
        options = {key: shares.pop(key) for key in ("by", "leaks") if key in shares}
        shares = self._document.validate(Shares, shares, ("splits",), "splits").root
        return self._document.validate(Splits, {"shares": shares, **options}, ("splits",), "splits")


def _check_names(recipe: Recipe) -> None:
    sources: list[str] = []
    for source in recipe.sources:
        if source.label in sources:
            raise source.error("another source has this name. Give each its own `name`.")
        sources.append(source.label)
    splits = {*recipe.split_names, *recipe.splits.shares}
    for step in recipe.steps:
        for noun, known in (("split", splits), ("source", sources)):
            for name in getattr(step.only, noun):
                if name not in known:
                    raise step.error(f"`only` names no {noun}: {name!r}. {suggest(name, known)}")
