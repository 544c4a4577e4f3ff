"""The items of `sources`, `steps` and `validate`: a bare name, or a name with settings."""

from dataclasses import dataclass
from typing import Any

from speechbuild.recipe.document import Address, Document
from speechbuild.recipe.model import number_repeats


@dataclass(frozen=True)
class Item:
    """One item of a list of plugins, before its plugin is looked up."""

    name: str
    label: str
    settings: dict[str, Any]
    address: Address


def read_item(document: Document, data: Any, address: Address) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of one item."""
    if isinstance(data, str):
        return data, {}
    if not isinstance(data, dict) or not data:
        raise document.error(address, "expected `name` or `name: {setting: value}`")
    (name, settings), *extra = data.items()
    if extra:
        raise document.error(
            (*address, extra[0][0]),
            f"{extra[0][0]!r} stands beside {name!r}. If it is a setting, indent it further; "
            "if it is the next item, begin it with '- '.",
        )
    if not isinstance(settings, dict | None):
        raise document.error(
            address, f"the settings of {name} should be written as `{name}: {{setting: value}}`"
        )
    return name, settings or {}


def read_items(document: Document, section: str, data: list[Any]) -> list[Item]:
    """Return the items of a section, each with a label that is unique in the section."""
    pairs = [read_item(document, item, (section, number)) for number, item in enumerate(data)]
    labels = number_repeats(name for name, _ in pairs)
    return [
        Item(name, labels[number], settings, (section, number, name))
        for number, (name, settings) in enumerate(pairs)
    ]
