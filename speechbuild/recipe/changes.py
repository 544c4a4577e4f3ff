"""Puts changed settings into words, for `plan` and `diff`."""

import json
from collections.abc import Iterator
from typing import Any

_LONGEST_VALUE = 60


def differing_keys(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Return the keys whose values differ. A missing key has the value None."""
    return [name for name in now | before if before.get(name) != now.get(name)]


def describe_changes(name: str, before: Any, now: Any) -> Iterator[str]:
    """Yield the change of a setting, or of each part of a mapping, as in `where.mos.min 2 → 3`."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in differing_keys(before, now):
            yield from describe_changes(f"{name}.{key}", before.get(key), now.get(key))
    elif before != now:
        yield describe_change(name, before, now)


def describe_change(name: str, before: Any, now: Any) -> str:
    """Return one change, as in `top_db 60 → 40`."""
    return f"{name} {show_value(before)} → {show_value(now)}"


def show_value(value: Any) -> str:
    """Return a setting's value as a short text."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if value is None or value == {}:
        return "none"
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
