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
    with reporting_errors(as_json), redirect_stdout(sys.stderr):
        registry = _registry(files)
        plugins = describe_plugins(registry)
        if name and name not in (names := {each["name"] for each in plugins}):
            raise RecipeError(f"no plugin is called {name!r}. {suggest(name, names)}")
    plugins = [each for each in plugins if name in (None, each["name"])]
    problems = [*registry.broken, *registry.clashes()]
    blocks = [block for each in plugins for block in _in_full(each)] if name else _overview(plugins)
    show({"plugins": plugins, "problems": problems} if as_json else blocks)
    for problem in problems:
        print(f"warning: {inert(problem)}", file=sys.stderr)


def schema_command(files: LocalFiles = None) -> None:
    with reporting_errors(as_json=False), redirect_stdout(sys.stderr):
        schema = recipe_schema(_registry(files))
    print(json.dumps(schema, indent=1))


def new_plugin_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What recipes will call its step.")],
) -> None:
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
    blocks = []
    for kind in dict.fromkeys(each["kind"] for each in plugins):
        rows: list[list[str]] = []
        for each in (each for each in plugins if each["kind"] == kind):
            settings = ", ".join(setting["name"] for setting in each["settings"])
            details = [
                _fields(each) if kind == "step" else "",
                settings and f"settings: {settings}",
            ]
            first, *more = list(filter(None, details)) or [""]
            rows += [
                [f"  {each['name']}", _origin(each), first],
                *(["", "", line] for line in more),
            ]
        blocks.append([f"{kind}s", *table(rows)])
    return [*blocks, ["`speechbuild plugins NAME` shows one with its types and defaults."]]


def _in_full(plugin: dict[str, Any]) -> list[list[str]]:
    heading = f"{plugin['name']}: a {plugin['kind']} from {_origin(plugin)}"
    lines = [heading, plugin["summary"], _fields(plugin) if plugin["kind"] == "step" else ""]
    rows = [
        [each["name"], shown_default(each), each["type"], each["description"]]
        for each in plugin["settings"]
    ]
    settings = table([["setting", "default", "type", ""], *rows]) if rows else []
    return [list(map(inert, filter(None, lines))), settings]


def _origin(plugin: dict[str, Any]) -> str:
    return f"{plugin['origin']} {plugin['version'] or ''}".strip()


def _fields(step: dict[str, Any]) -> str:
    reads, writes = (
        "(as its settings say)" if step[key] is None else ", ".join(step[key]) or "nothing"
        for key in ("reads", "writes")
    )
    return f"{reads} → {writes}"
