"""The arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.errors import RecipeError
from speechbuild.local_paths import url_scheme


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def local(path: Path | None) -> Path | None:
    """Return the path of an argument, unless it is a URL."""
    scheme = path and url_scheme(path, Path())
    if scheme:
        raise typer.BadParameter(f"expected a local path, not a URL with {scheme}")
    return path


RecipeFile = Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe's YAML file.")]
DatasetFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="A built dataset.", callback=local)
]
Output = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the dataset goes.")]
CacheFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The cache to use.")]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Workers beside those of GPUs; by default one per core."),
]
DeviceChoice = Annotated[Device, typer.Option(help="Where models run.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a setting: trim.top_db=40."),
]
Limit = Annotated[
    int | None,
    typer.Option(metavar="N", help="Try the first N rows of each source, in OUTPUT-trial."),
]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        "--accept-changes", help="Publish even if rows were lost, or held-out clips moved."
    ),
]
Renumber = Annotated[
    bool, typer.Option("--renumber", help="Number tokens, speakers and labels afresh.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    """Return the value of each `--set NAME=VALUE`, by its name."""
    overrides = {}
    for text in settings or ():
        target, equals, value = text.partition("=")
        if not equals:
            raise RecipeError(f"--set {text}: expected NAME=VALUE, as in trim.top_db=40")
        overrides[target.strip()] = value
    return overrides
