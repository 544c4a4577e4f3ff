"""A JSON Schema for recipes, with which an editor completes and checks them."""

from typing import Any

from speechbuild.api.check import Check
from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Source
from speechbuild.api.step import Step
from speechbuild.api.writer import Writer
from speechbuild.catalogue.descriptions import schema_of
from speechbuild.recipe.schema import Only, Shards, SourceOptions, Splits, TopLevel
from speechbuild.registry import Registry

Schema = dict[str, Any]
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def recipe_schema(registry: Registry) -> Schema:
    """Return the JSON Schema of a recipe that may name any of the registry's plugins."""

    def item(kind: type[Plugin], common: Schema) -> Schema:
        classes = {cls.name: cls for _, own, cls in registry.entries() if own is kind}
        return _item({name: _relaxed(schema_of(cls)) for name, cls in classes.items()}, common)

    top, shards = _relaxed(schema_of(TopLevel)), _relaxed(schema_of(Shards))
    shards["properties"]["writer"] = item(Writer, {})
    checks = item(Check, {})
    only = _relaxed(schema_of(Only)) | {"additionalProperties": True}
    splits = {
        "properties": {key: schema_of(Splits)["properties"][key] for key in ("by", "leaks")},
        "additionalProperties": {
            "anyOf": [{"type": "number", "minimum": 0, "maximum": 1}, _VARIABLE]
        },
    }
    own: dict[str, Schema] = {
        "sources": {
            "type": "array",
            "items": item(Source, _relaxed(schema_of(SourceOptions))["properties"]),
        },
        "steps": {"type": "array", "items": item(Step, {"only": only})},
        "validate": {"anyOf": [{"type": ["array", "null"], "items": checks}, checks]},
        "splits": splits | {"type": ["object", "null"]},
        "shards": shards | {"type": ["object", "null"]},
    }
    for name, schema in own.items():
        top["properties"][name] = schema | {"description": top["properties"][name]["description"]}
    return top | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A speechbuild recipe",
    }


def _item(plugins: dict[str, Schema], common: Schema) -> Schema:
    """Return the schema of one item of a list: a bare name, or a name with its settings."""
    settings = {
        name: each | {"type": ["object", "null"], "properties": each["properties"] | common}
        for name, each in plugins.items()
    }
    named = {
        "type": "object",
        "properties": settings,
        "additionalProperties": False,
        "maxProperties": 1,
    }
    return {
        "anyOf": [{"enum": [name for name in plugins if "required" not in plugins[name]]}, named]
    }


def _relaxed(model: Schema) -> Schema:
    """Widen a schema to allow `${VAR}` for any value, one item for a list, a number for text."""
    properties = {}
    for name, own in model["properties"].items():
        notes = {key: own.pop(key) for key in ("description", "default") if key in own}
        forms = [*own.get("anyOf", [own]), _VARIABLE]
        forms += [each["items"] for each in forms if "items" in each]
        if {"type": "string"}.items() <= own.items() and "enum" not in own:
            forms.append({"type": "number"})
        # Its values may have short forms that only their validator knows.
        forms = [{"type": "object"} if each.get("type") == "object" else each for each in forms]
        properties[name] = {"anyOf": forms, **notes}
    return model | {"properties": properties}
