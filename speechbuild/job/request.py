"""What a call asks for: a recipe, with the options of the command line applied."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speechbuild.errors import RecipeError
from speechbuild.job.devices import check_device
from speechbuild.recipe.loader import load_recipe
from speechbuild.recipe.model import TRIAL, Recipe

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    #: "auto", "cpu" or "cuda".
    device: str = "auto"
    #: The most rows to take from each source.
    limit: int | None = None
    #: Whether to leave the cache and the output as they are.
    is_dry_run: bool = False


def load_request(
    recipe: StrPath | Mapping[str, Any],
    *,
    output: StrPath | None = None,
    cache: StrPath | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    limit: int | None = None,
    accept_changes: bool = False,
    renumber: bool = False,
    is_dry_run: bool = False,
) -> Request:
    """Read a recipe and apply a call's options, which are those of `speechbuild.build`."""
    if limit is not None and limit < 1:
        raise RecipeError(f"limit should be 1 or more, not {limit}")
    check_device(device)
    loaded = load_recipe(
        recipe if isinstance(recipe, Mapping) else Path(recipe).expanduser(),
        output=None if output is None else Path(output).expanduser(),
        cache=None if cache is None else Path(cache).expanduser(),
        overrides={target: _as_yaml(value) for target, value in (overrides or {}).items()},
    )
    loaded = replace(loaded, accept_changes=accept_changes, renumber=renumber)
    if limit is not None:
        loaded = replace(loaded, output=Path(f"{loaded.output}{TRIAL}"), is_trial=True)
    return Request(loaded, device, limit, is_dry_run)


def _as_yaml(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=os.fspath, ensure_ascii=False)
