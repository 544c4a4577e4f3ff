"""Applies `--set trim.top_db=40` to a recipe."""

from collections.abc import Mapping

from speechbuild.errors import RecipeError, suggest
from speechbuild.recipe.document import Document
from speechbuild.recipe.items import Item, read_items
from speechbuild.recipe.schema import TopLevel

SECTIONS = ("sources", "validate", "steps")
TOP_LEVEL_KEYS = tuple(
    name for name, field in TopLevel.model_fields.items() if (field.alias or name) not in SECTIONS
)


def apply_overrides(document: Document, overrides: Mapping[str, str]) -> None:
    """Write each override into the document. A target begins with a label or a top-level key."""
    for target, value in overrides.items():
        place = f"--set {target}={value}"
        head, *rest = target.split(".")
        items = _items_by_label(document)
        if head in items and rest:
            item = items[head]
            section, number, _ = item.address
            document.data[section][number] = {item.name: item.settings}
            document.override((*item.address, *rest), value, place)
        elif head in (*TOP_LEVEL_KEYS, *SECTIONS):
            document.override((head, *rest), value, place)
        elif head in items:
            raise RecipeError(f"{place}: name a setting, as in {head}.SETTING=VALUE")
        else:
            hint = suggest(head, [*items, *TOP_LEVEL_KEYS])
            raise RecipeError(f"{place}: the recipe has nothing named {head!r}. {hint}")


def _items_by_label(document: Document) -> dict[str, Item]:
    items = {}
    for section in SECTIONS:
        data = document.data.get(section)
        if not isinstance(data, list):
            continue
        for item in read_items(document, section, data):
            label = item.label
            if section == "sources":
                label = str(item.settings.get("name") or label)
            items[label] = item
    return items
