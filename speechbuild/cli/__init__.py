"""The `speechbuild` command."""

import importlib
from collections.abc import Callable, Collection
from typing import Annotated

import typer

#: Each command's module, and what it does.
_COMMANDS = {
    "init": ("init", "Recognise a corpus, and write a recipe for it."),
    "build": ("build", "Build a dataset, redoing only what changed."),
    "plan": ("plan", "Say what a build would redo, and why. Changes nothing."),
    "inspect": ("inspect", "Show a dataset, one of its utterances, or why one was dropped."),
    "review": ("review", "Open a page to listen to the clips, and to correct or drop them."),
    "diff": ("diff", "Compare two datasets: their clips, hours, settings and numbers."),
    "verify": ("verify", "Check a dataset against its checksums and its index."),
    "validate": (
        "validate",
        "Check that a built dataset can be trained on, and write validation.json.",
    ),
    "report": ("report", "Write a dataset's report: one HTML file that needs no network."),
    "export": ("export", "Write a dataset in the form that a trainer takes."),
    "push": ("push", "Upload a dataset: only the shards that changed, and dataset.json last."),
    "plugins": ("plugins", "List the installed plugins, with their origins, fields and settings."),
    "new-plugin": ("plugins", "Write an installable package with one step and its tests."),
    "schema": ("plugins", "Print a JSON Schema for recipes, which gives an editor completion."),
}


def app_for(arguments: Collection[str]) -> typer.Typer:
    """Return the Typer app. Only the command that `arguments` names is imported."""
    app = typer.Typer(
        help="make for speech corpora: a YAML recipe in, validated WebDataset shards out.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, (module, purpose) in _COMMANDS.items():
        function = _load(module, name) if name in arguments else lambda: None
        app.command(name, help=purpose)(function)
    cache = typer.Typer(help="Look at a cache, or free space in it.", no_args_is_help=True)
    if "cache" in arguments:
        for name in ("info", "gc"):
            cache.command(name)(_load("cache", name))
    app.add_typer(cache, name="cache")
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"speechbuild {version('speechbuild')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _load(module: str, name: str) -> Callable[..., None]:
    names = vars(importlib.import_module(f"{__name__}.{module}"))
    function: Callable[..., None] = names[f"{name.replace('-', '_')}_command"]
    return function
