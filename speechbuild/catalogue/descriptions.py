"""Describes plugins and their settings, as JSON values."""

import ast
import inspect
import re
import textwrap
from contextlib import suppress
from itertools import takewhile
from typing import Any

from pydantic import BaseModel
from pydantic.errors import PydanticUserError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Step, written_names
from speechbuild.registry import Registry


class _Lenient(GenerateJsonSchema):
    """Allows any value for a type that JSON Schema cannot express, and sorts default sets."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def encode_default(self, dft: Any) -> Any:
        return to_jsonable_python(sorted(dft) if isinstance(dft, set | frozenset) else dft)


def describe_plugins(registry: Registry) -> list[dict[str, Any]]:
    """Return each registered plugin's kind, name, origin, summary, fields and settings."""
    return [
        {
            "kind": kind.__name__.lower(),
            "name": cls.name,
            "origin": provider.name,
            "version": provider.version,
            "summary": inspect.cleandoc(vars(cls).get("__doc__") or "").partition("\n")[0],
            **_fields(cls),
            "settings": settings_in(schema_of(cls)),
        }
        for provider, kind, cls in registry.entries()
    ]


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """Return a model's JSON Schema, without references, and with its `#:` comments."""
    try:
        schema = model.model_json_schema(schema_generator=_Lenient)
    except PydanticUserError:
        return {"type": "object", "properties": {}}
    schema = _inlined(schema, schema.pop("$defs", {}), ())
    comments = _comments(model)
    for name, field in model.model_fields.items():
        setting = schema["properties"].get(field.alias or name)
        if setting is not None and name in comments:
            setting["description"] = comments[name]
    return dict(schema)


def settings_in(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the name, type, default and description of each setting in a schema."""
    return [
        {
            "name": name,
            "type": _type_of(own),
            "required": name in schema.get("required", ()),
            "default": own.get("default"),
            "description": own.get("description", ""),
        }
        for name, own in schema["properties"].items()
    ]


def _fields(cls: type[Plugin]) -> dict[str, list[str] | None]:
    """Return the fields that a plugin reads and writes by default, or None if it depends."""
    found: dict[str, list[str] | None] = {"reads": None, "writes": None}
    for make in (cls, cls.model_construct):
        # A property may need any setting, and fail in any way without it.
        with suppress(Exception):
            plugin = make()
            found["reads"] = [*plugin.reads, *(f"{name}?" for name in plugin.optional_reads)]
            found["writes"] = written_names(plugin) if isinstance(plugin, Step) else []
            break
    return found


def _inlined(value: Any, definitions: dict[str, Any], within: tuple[str, ...]) -> Any:
    """Return a schema with its references resolved. `within` stops recursive ones."""
    if isinstance(value, list):
        return [_inlined(each, definitions, within) for each in value]
    if not isinstance(value, dict):
        return value
    own = {key: _inlined(each, definitions, within) for key, each in value.items()}
    if isinstance(own.get("title"), str):
        del own["title"]
    name = own.pop("$ref", "").rpartition("/")[2]
    if name and name not in within:
        return _inlined(definitions[name], definitions, (*within, name)) | own
    return own


def _comments(model: type[BaseModel]) -> dict[str, str]:
    """Return the `#:` comment above each setting in a model's source, by the setting's name."""
    comments: dict[str, str] = {}
    for cls in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        try:
            lines = textwrap.dedent(inspect.getsource(cls)).splitlines()
            (definition,) = ast.parse("\n".join(lines)).body
        except (OSError, TypeError, SyntaxError, ValueError):
            continue
        for node in ast.iter_child_nodes(definition):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                above = (line.strip() for line in reversed(lines[: node.lineno - 1]))
                texts = [line[2:].strip() for line in takewhile(re.compile("#:").match, above)]
                if texts:
                    comments[node.target.id] = " ".join(reversed(texts))
    return comments


def _type_of(schema: dict[str, Any]) -> str:
    if schema.get("enum"):
        return " or ".join(map(str, schema["enum"]))
    if "const" in schema:
        return str(schema["const"])
    if "anyOf" in schema:
        kinds = (_type_of(each) for each in schema["anyOf"] if each.get("type") != "null")
        return " or ".join(dict.fromkeys(kinds))
    kind = {"path": "path", "uri": "URL"}.get(
        schema.get("format", ""), schema.get("type", "anything")
    )
    if kind == "array":
        return f"list of {_type_of(schema.get('items', {}))}"
    return {"object": "mapping", "string": "text", "boolean": "true or false"}.get(kind, str(kind))
