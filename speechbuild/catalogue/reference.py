"""Writes docs/reference/settings.md. Run `make docs` after you change a setting."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from speechbuild.catalogue.descriptions import describe_plugins, schema_of, settings_in
from speechbuild.recipe.schema import Only, Shards, SourceOptions, TopLevel
from speechbuild.registry import Registry

_HEAD = """\
# Settings

Every key of a recipe, and every setting of a built-in plugin. `make docs` writes this page from
their classes. The fields are those with the default settings, and `?` marks an optional one.
[Recipes](recipes.md), [Sources](sources.md), [Steps](steps.md), [Text](text.md) and
[Validation](validation.md) explain them."""
_BLOCKS: dict[str, type[BaseModel]] = {
    "The recipe": TopLevel,
    "shards": Shards,
    "Every source": SourceOptions,
    "only": Only,
}


def reference_page() -> str:
    """Return the page's Markdown."""
    parts = [_HEAD]
    for title, model in _BLOCKS.items():
        parts += [f"## {title}", _table(settings_in(schema_of(model)))]
    built_in = [each for each in describe_plugins(Registry()) if each["origin"] == "speechbuild"]
    for kind in ("source", "step", "check", "writer", "transform", "exporter"):
        parts.append(f"## {kind.title()}s")
        parts += [part for each in built_in if each["kind"] == kind for part in _section(each)]
    return "\n\n".join(filter(None, parts)) + "\n"


def shown_default(setting: dict[str, Any]) -> str:
    """Return a setting's default as a table shows it."""
    default = setting["default"]
    if setting["required"]:
        return "required"
    if default is None:
        return ""
    if isinstance(default, str) and default:
        return default
    return json.dumps(default)


def _section(plugin: dict[str, Any]) -> Iterator[str]:
    yield f"### {plugin['name']}"
    fields = [
        f"{verb.title()} {', '.join(f'`{name}`' for name in plugin[verb])}."
        for verb in ("reads", "writes")
        if plugin[verb]
    ]
    yield " ".join([plugin["summary"], *fields]).strip()
    if plugin["settings"]:
        yield _table(plugin["settings"])


def _table(settings: list[dict[str, Any]]) -> str:
    rows = [
        [f"`{each['name']}`", each["type"], shown_default(each), each["description"]]
        for each in settings
    ]
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    head = ["| Setting | Type | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join([*head, *(f"| {each} |" for each in lines)])


if __name__ == "__main__":
    print(reference_page(), end="")
