"""Follows a column that gives each row's split, with a source for each of its values."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

from speechbuild import Source, Utterance
from speechbuild_corpora.reading.columns import plain_name
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, is_held_out

TRAIN = "train"
_COLUMNS = ("split", "set", "subset", "partition")


def subset_of(values: Mapping[str, Any]) -> str:
    """Return the held-out split that a row names, in lower case, or else `train`."""
    column = _split_column(tuple(values))
    name = str(values[column]).strip().lower() if column else TRAIN
    return name if is_held_out(name) else TRAIN


def divide_by_subset(cls: type[Source], sources: list[SourceSettings]) -> list[SourceSettings]:
    """Return the sources, with one for each subset in place of any whose rows have several."""
    return [each for settings in sources for each in _divided(cls, settings)]


def _divided(cls: type[Source], settings: SourceSettings) -> Iterator[SourceSettings]:
    subsets = set() if "split" in settings else _subsets_in(cls, settings)
    if len(subsets) < 2:
        yield settings
        return
    for each in as_sources({name: settings | {"subset": name} for name in subsets}):
        if "name" in settings:
            each["name"] = f"{settings['name']}-{each['name']}"
        yield each


def _subsets_in(cls: type[Source], settings: SourceSettings) -> set[str]:
    source = cls(**{key: value for key, value in settings.items() if key != "name"})
    rows = (row.fields for row in source.utterances() if isinstance(row, Utterance))
    first = next(rows, {})
    if _split_column(tuple(first)) is None:
        return set()
    return set(map(subset_of, chain([first], rows)))


@lru_cache(maxsize=64)
def _split_column(names: tuple[str, ...]) -> str | None:
    by_name = {plain_name(name): name for name in names}
    return next((by_name[name] for name in _COLUMNS if name in by_name), None)
