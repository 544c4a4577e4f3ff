"""The hooks. Each only registers classes, one hook for each kind of plugin."""

from collections.abc import Sequence

import pluggy

from speechbuild.api.check import Check
from speechbuild.api.exporter import Exporter
from speechbuild.api.source import Source
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step
from speechbuild.api.transform import Transform
from speechbuild.api.writer import Writer

hookspec = pluggy.HookspecMarker("speechbuild")
hookimpl = pluggy.HookimplMarker("speechbuild")


@hookspec
def speechbuild_sources() -> Sequence[type[Source]] | None:
    """Return the classes that a recipe may name under `sources`."""


@hookspec
def speechbuild_steps() -> Sequence[type[Step]] | None:
    """Return the classes that a recipe may name under `steps`."""


@hookspec
def speechbuild_statistics() -> Sequence[type[Statistic]] | None:
    """Return the classes that summarise every dataset that has the fields they read."""


@hookspec
def speechbuild_writers() -> Sequence[type[Writer]] | None:
    """Return the classes that a recipe may name under `shards.writer`."""


@hookspec
def speechbuild_checks() -> Sequence[type[Check]] | None:
    """Return the classes that a recipe may name under `validate`."""


@hookspec
def speechbuild_transforms() -> Sequence[type[Transform]] | None:
    """Return the classes that `Dataset.loader` applies as it reads batches."""


@hookspec
def speechbuild_exporters() -> Sequence[type[Exporter]] | None:
    """Return the classes that `speechbuild export` may name under `--to`."""
