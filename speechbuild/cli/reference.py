"""Writes docs/reference/commands.md. Run `make docs` after you change a command or its help."""

import inspect
from collections.abc import Iterator
from enum import EnumType
from typing import Any, get_args

import typer
from typer.models import ArgumentInfo, CommandInfo

from speechbuild.cli import app_for

_HEAD = """\
# Commands

`make docs` writes this page from the commands' own help, which `-h` prints. `speechbuild --version`
prints the version. [Builds](builds.md) has the exit statuses."""


def commands_page() -> str:
    """Return the page, with a section for each command."""
    # An app has the options of only those commands that its arguments name.
    listing = app_for([])
    names = [str(command.name) for command in listing.registered_commands]
    names += [str(group.name) for group in listing.registered_groups]
    sections = [_section(name, command) for name, command in _commands_in(app_for(names))]
    return "\n\n".join([_HEAD, *sections]) + "\n"


def _commands_in(app: typer.Typer, prefix: str = "") -> Iterator[tuple[str, CommandInfo]]:
    for command in app.registered_commands:
        yield f"{prefix}{command.name}", command
    for group in app.registered_groups:
        assert group.typer_instance
        yield from _commands_in(group.typer_instance, f"{prefix}{group.name} ")


def _section(name: str, command: CommandInfo) -> str:
    assert command.callback
    purpose = command.help or inspect.getdoc(command.callback)
    lines = [f"## {name}", "", str(purpose), "", "| Argument | Meaning |", "|---|---|"]
    for parameter in inspect.signature(command.callback).parameters.values():
        value_type, info = get_args(parameter.annotation)
        meaning = info.help
        if parameter.default and parameter.default is not parameter.empty:
            meaning += f" By default `{parameter.default}`."
        usage = _usage(parameter.name, value_type, info).replace("|", r"\|")
        lines.append(f"| `{usage}` | {meaning} |")
    return "\n".join(lines)


def _usage(name: str, value_type: Any, info: Any) -> str:
    """Return an argument as a command line has it, such as `--workers N`."""
    if isinstance(info, ArgumentInfo):
        return str(info.metavar)
    # Inside `Annotated`, Typer keeps an option's own flag in `default`.
    flag = info.default if isinstance(info.default, str) else "--" + name.replace("_", "-")
    if info.metavar:
        return f"{flag} {info.metavar}"
    for each in (value_type, *get_args(value_type)):
        if isinstance(each, EnumType):
            return flag + " " + "|".join(map(str, each))
    return flag


if __name__ == "__main__":
    print(commands_page(), end="")
