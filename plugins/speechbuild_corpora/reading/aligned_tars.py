"""Shards that have a tar for each field, as `layout: by_field` writes them."""

import re
from collections.abc import Iterable
from pathlib import Path

from speechbuild import RecipeError

_NAME = re.compile(r"(?P<shard>.+-\d{6})\.(?P<part>json|flac|\w+\.(npy|flac))\.tar")


def scalars_beside(file: Path) -> Path | None:
    """Return the tar with the JSON and the text of a tar's samples, if it is one of several."""
    name = _NAME.fullmatch(file.name)
    if name is None:
        return None
    scalars = file.with_name(f"{name['shard']}.json.tar")
    if scalars.exists():
        return scalars
    if (file.parent.parent / "dataset.json").exists():
        raise RecipeError(f"{scalars} is missing, and has the texts of {file.name}")
    return None


def with_audio(files: Iterable[Path], member: str = "flac") -> list[Path]:
    """Return the files, with all the tars of such a shard replaced by the tar of its audio."""
    chosen: dict[Path, None] = {}
    for file in files:
        name = _NAME.fullmatch(file.name)
        if name and scalars_beside(file):
            file = file.with_name(f"{name['shard']}.{member}.tar")
            if not file.exists():
                raise RecipeError(f"there is no {file}. Was the dataset built without its audio?")
        chosen[file] = None
    return list(chosen)
