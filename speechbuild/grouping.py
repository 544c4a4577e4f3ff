"""Divides a stream into groups that are small enough to hold."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_groups(
    items: Iterable[T], size_of: Callable[[T], int], enough: int, most: float = math.inf
) -> Iterator[list[T]]:
    """Yield lists of the items. A list ends once its sizes add up to `enough`, or it has `most`."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= enough or len(group) >= most:
            yield group
            group, size = [], 0
    if group:
        yield group
