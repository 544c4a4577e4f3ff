"""Finds and fetches the files of a model that `transformers` loads, and no others.

A repository may also have its weights in other precisions and formats, each of several gigabytes.
"""

import glob
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from speechbuild import fetch_model

# `transformers` loads the first of these that is there.
_CHECKPOINTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def fetch_with_weights(model: Path | str, settings: Sequence[str]) -> Path:
    """Return a folder with the model's weights, and its files that match `settings`."""
    names = _checkpoint_names(fetch_model(model, settings))
    for name in names:
        folder = fetch_model(model, (*settings, glob.escape(name)))
        if (folder / name).is_file():
            # Only an index tells the names of its shards.
            return fetch_model(model, (*settings, *weight_patterns(folder)))
    raise ValueError(f"{model} has no weights: expected {' or '.join(names)}")


def weight_patterns(folder: Path) -> list[str]:
    """Return a pattern for each file that the weights of the model in a folder are loaded from."""
    for name in _checkpoint_names(folder):
        if not (folder / name).is_file():
            continue
        shards = _shards_in(folder / name) if name.endswith(".index.json") else []
        return [glob.escape(each) for each in (name, *shards)]
    return []


def read_json(file: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or raise a ValueError that says what is wrong with it."""
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        raise ValueError(f"{file.parent} has no {file.name}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file} is not a JSON object: {error}") from None


def _checkpoint_names(folder: Path) -> Sequence[str]:
    named = read_json(folder / "config.json").get("transformers_weights")
    return [str(named)] if named else _CHECKPOINTS


def _shards_in(index: Path) -> list[str]:
    files = read_json(index).get("weight_map")
    if not isinstance(files, dict):
        raise ValueError(f"{index} has no weight_map")
    return sorted({str(name) for name in files.values()})
