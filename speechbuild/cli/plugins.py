"""`speechbuild plugins`, `schema` and `new-plugin`"""

import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from speechbuild.catalogue.descriptions import describe_plugins
from speechbuild.catalogue.reference import shown_default
from speechbuild.catalogue.schema import recipe_schema
from speechbuild.cli import options
from speechbuild.cli.terminal import inert, reporting_errors, show, table
from speechbuild.errors import RecipeError, explaining_faults, suggest
from speechbuild.registry import PluginError, Registry
from speechbuild.starter.plugins import write_plugin

LocalFiles = Annotated[
    list[Path] | None, typer.Option("--file", metavar="FILE", help="A local plugin to include.")
]


def plugins_command(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show one in full.")] = None,
    files: LocalFiles = None,
    as_json: options.AsJson = False,
) -> None:
    """List the plugins, or show the one called `name` in full."""
    with reporting_errors(as_json), redirect_stdout(sys.stderr):
        registry = _registry(files)
        plugins = describe_plugins(registry)
        names = {each["name"] for each in plugins}
        if name and name not in names:
            raise RecipeError(f"no plugin is called {name!r}. {suggest(name, names)}")
    plugins = [each for each in plugins if name in (None, each["name"])]
    problems = [*registry.broken, *registry.clashes()]
    if as_json:
        show({"plugins": plugins, "problems": problems})
    elif name:
        show([block for each in plugins for block in _in_full(each)])
    else:
        show(_overview(plugins))
    for problem in problems:
        print(f"warning: {inert(problem)}", file=sys.stderr)


def schema_command(files: LocalFiles = None) -> None:
    """Print the JSON Schema of a recipe."""
    with reporting_errors(as_json=False), redirect_stdout(sys.stderr):
        schema = recipe_schema(_registry(files))
    print(json.dumps(schema, indent=1))


def new_plugin_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What recipes will call its step.")],
) -> None:
    """Write a new plugin's package in the current folder."""
    with reporting_errors(as_json=False), explaining_faults():
        folder = shlex.quote(str(write_plugin(name, Path())))
    print(
        f"Wrote {folder}. Next: cd {folder} && pip install -e . pytest && pytest", file=sys.stderr
    )


def _registry(files: list[Path] | None) -> Registry:
    try:
        return Registry(file.absolute() for file in files or ())
    except PluginError as error:
        raise RecipeError(str(error)) from None


def _overview(plugins: list[dict[str, Any]]) -> list[list[str]]:
    rows_by_kind: dict[str, list[list[str]]] = {}
    for plugin in plugins:
        details = []
        if plugin["kind"] == "step":
            details.append(_fields(plugin))
        if plugin["settings"]:
            names = ", ".join(setting["name"] for setting in plugin["settings"])
            details.append(f"settings: {names}")
        first, *more = details or [""]
        rows = rows_by_kind.setdefault(plugin["kind"], [])
        rows.append([f"  {plugin['name']}", _origin(plugin), first])
        rows += [["", "", line] for line in more]
    blocks = [[f"{kind}s", *table(rows)] for kind, rows in rows_by_kind.items()]
    return [*blocks, ["`speechbuild plugins NAME` shows one with its types and defaults."]]


def _in_full(plugin: dict[str, Any]) -> list[list[str]]:
    heading = f"{plugin['name']}: {plugin['kind']} from {_origin(plugin)}"
    lines = [heading, plugin["summary"]]
    if plugin["kind"] == "step":
        lines.append(_fields(plugin))
    rows = [
        [each["name"], shown_default(each), each["type"], each["description"]]
        for each in plugin["settings"]
    ]
    settings = table([["setting", "default", "type", ""], *rows]) if rows else []
    return [list(map(inert, filter(None, lines))), settings]


def _origin(plugin: dict[str, Any]) -> str:
    return f"{plugin['origin']} {plugin['version'] or ''}".strip()


def _fields(step: dict[str, Any]) -> str:
    return f"{_field_names(step['reads'])} → {_field_names(step['writes'])}"


def _field_names(names: list[str] | None) -> str:
    if names is None:
        return "(as its settings say)"
    return ", ".join(names) or "nothing"
