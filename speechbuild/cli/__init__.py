"""The `speechbuild` command."""

import typer

from speechbuild.cli.build import build_command
from speechbuild.cli.inspect import inspect_command

app = typer.Typer(
    help="make for speech corpora: a YAML recipe in, validated WebDataset shards out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("build")(build_command)
app.command("inspect")(inspect_command)
