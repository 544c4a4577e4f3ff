"""Remembers the codec steps that this user has built with, by their fingerprints.

dataset.json has no paths, so it cannot lead to a model's folder or to a local plugin. It should not
either, since it may be a stranger's. The records are therefore kept in the user's cache folder.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from speechbuild.api.codec_step import CodecStep
from speechbuild.api.step import Step
from speechbuild.cache import files
from speechbuild.digests import digest_of
from speechbuild.recipe.model import Recipe


class BuiltCodec(Struct, frozen=True):
    """What it takes to make a prepared step again."""

    plugin_files: list[str]
    use: dict[str, str]
    #: As JSON.
    settings: str
    #: The `stat_digest` of the step when it was built with.
    stats: str


def remember_codecs(recipe: Recipe, steps: Mapping[str, Step]) -> None:
    """Record the codecs among a build's prepared steps, which are given by their fingerprints."""
    for fingerprint, step in steps.items():
        if not isinstance(step, CodecStep):
            continue
        # The user may have no home to write to.
        with suppress(OSError):
            settings = step.model_dump_json(by_alias=True, round_trip=True)
            plugin_files = [os.path.abspath(file) for file in recipe.plugin_files]
            record = BuiltCodec(plugin_files, recipe.use, settings, stat_digest(step))
            if record != recall_codec(fingerprint):
                files.save(_record_path(fingerprint), record, private=True)


def recall_codec(fingerprint: str) -> BuiltCodec | None:
    """Return the record of the last build with this step, or None if there was none."""
    with suppress(OSError):
        return files.load_if_sound(_record_path(fingerprint), BuiltCodec)
    return None


def stat_digest(step: Step) -> str:
    """Return a digest that changes when the files that a step's settings name are written to."""
    stats = [file.stat() for file in sorted(_named_files(step))]
    return digest_of([(each.st_size, each.st_mtime_ns) for each in stats])


def named_paths(step: Step) -> list[Path]:
    """Return the paths among a step's settings."""
    return list(_paths_in(step.model_dump()))


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict):
        yield from _paths_in(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _paths_in(item)


def _named_files(step: Step) -> Iterator[Path]:
    for path in named_paths(step):
        if path.is_file():
            yield path
        for pattern in step.file_patterns:
            yield from filter(Path.is_file, path.glob(pattern))


def _record_path(fingerprint: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "speechbuild", "codecs", digest_of(fingerprint))
