"""Makes an utterance of a row of a manifest or a table."""

from typing import Any

from speechbuild import BadRow, Origin, Recording, Utterance
from speechbuild_corpora.reading.columns import AUDIO, tidied
from speechbuild_corpora.reading.files import Root, composed, locate
from speechbuild_corpora.reading.numbers import seconds, stated_seconds
from speechbuild_corpora.reading.path_ids import IdMaker


def utterance_of(
    row: dict[str, Any],
    root: Root,
    origin: Origin,
    make_id: IdMaker,
    comma_is_decimal: bool = False,
) -> Utterance | BadRow:
    """Return the utterance for a row, or a BadRow. The row's other columns become fields."""
    file, name = row.pop(AUDIO, None), row.pop("id", None)
    if name is not None:
        if type(name) not in (str, int):
            return BadRow(origin, f"id should be text or a whole number, not {name!r:.60}")
        name = composed(str(name)) or None
    if not file or not isinstance(file, str):
        return BadRow(origin, f"the row has no {AUDIO}; it has {', '.join(row) or 'nothing'}", name)
    path, stated = locate(root, file), row.pop("duration", None)
    offset = duration = None
    if "offset" in row:
        try:
            offset = seconds(row.pop("offset"), "offset", comma_is_decimal)
            if offset is not None:
                duration = seconds(stated, "duration", comma_is_decimal)
        except ValueError as error:
            return BadRow(origin, str(error), name)
    if name is None:
        name = make_id(file, path, root)
        if offset:
            name += f"@{offset!r}"
    # Without an offset the row means the whole file, and its duration is only a rounded note.
    whole = None
    if stated and offset is None:
        whole = stated_seconds(stated, comma_is_decimal)
    return Utterance(name, Recording(path, offset or 0.0, duration), tidied(row), origin, whole)
