import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import PrivateAttr

from speechbuild import BadRow, BuildIds, RecipeError, Step, Utterance, made_from_text, tidy_fields
from speechbuild_corpora.reading.columns import ALIASES, TEXTS
from speechbuild_corpora.reading.files import composed
from speechbuild_corpora.reading.numbers import NumberColumns
from speechbuild_corpora.reading.sheet import Quotes, Sheet

_TRUTHS = {"true": True, "false": False}
# A copy that `speed` made says the same words.
_COPY = re.compile(r"-sp\d+\.\d+$")
_IDS_SHOWN = 10
# A source's phonemes may have been made from either.
_SPOKEN = ("text", "normalized_text")


class _Fixes(NamedTuple):
    columns: list[str]
    #: By id: the line, and the cells that are not empty.
    rows: dict[str, tuple[int | None, dict[str, str]]]
    numbers: NumberColumns


class Override(Step):
    """Correct the text or other columns of some utterances, from a table with an `id` column."""

    name = "override"
    version = 3
    reads = ("id",)
    runs_in_plan = True

    #: The table of corrections.
    path: Path
    #: Whether quote marks follow CSV's rules or are text.
    quotes: Quotes = "auto"
    #: Whether a new `text` also replaces `normalized_text`. By default, if a source has that.
    normalized: bool | None = None
    #: Columns that become null where the text changes. By default a source's phonemes and the like.
    other_texts: list[str] | None = None

    _fixes: _Fixes | None = PrivateAttr(None)
    _unmatched: list[str] = PrivateAttr(default_factory=list)
    _new: list[str] = PrivateAttr(default_factory=list)

    @property
    def writes(self) -> list[str]:
        """The table's columns, and those that follow a corrected text."""
        columns = list(self._load().columns)
        if "text" in columns and self.normalized:
            columns.append("normalized_text")
        if any(name in columns for name in _SPOKEN):
            columns += self.other_texts or ()
        return list(dict.fromkeys(columns))

    @property
    def optional_reads(self) -> list[str]:
        """The fields that it writes, since an utterance keeps what is not corrected.

        `text` tells whether a first `normalized_text` has other words.
        """
        names = self.writes
        if "normalized_text" in names and "text" not in names:
            names.append("text")
        return names

    @property
    def notes(self) -> list[str]:
        """Warnings about columns and ids that no source has."""
        notes = [
            f"{self.path.name} adds the column {name!r}, which no source has" for name in self._new
        ]
        if self._unmatched:
            notes.append(
                f"{self.path.name} has ids that match no row of a source: "
                f"{self._cite(self._unmatched)}"
            )
        return notes

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Settle what follows `text`, and note the table's ids and columns that no source has."""
        corrected, columns = self._load().rows, {"text", "speaker"}
        parents = {parent for name in corrected for parent in _lineage(name)}
        present, made = set(), set()
        for rows in sources.values():
            for row in rows:
                if composed(row.id) in parents:
                    present.add(composed(row.id))
                    made.update(made_from_text(row.fields))
                columns.update(row.fields)
        update: dict[str, Any] = {}
        if self.other_texts is None:
            update["other_texts"] = sorted(made)
        if self.normalized is None:
            update["normalized"] = "normalized_text" in columns
        step = self.model_copy(update=update)
        step._unmatched = [name for name in corrected if present.isdisjoint(_lineage(name))]
        step._new = [name for name in self._load().columns if name not in columns]
        return step

    def names_id(self, id: str) -> bool:
        """Tell whether the table corrects this utterance."""
        return self._entry_for(id) is not None

    def check_ids(self, ids: BuildIds) -> None:
        """Raise ValueError if a correction was meant for a clip and did not reach it."""
        met = {self._entry_for(name) for name in ids.met}
        missed = [name for name in self._load().rows if name not in met]
        if not missed:
            return
        dropped = {composed(name) for _, name in ids.dropped()}
        # An id that was never a clip's is a typo, and has had its warning.
        typos = set(self._unmatched).difference(composed(name) for _, name in ids.replaced())
        missed = [
            name for name in missed if name not in typos and dropped.isdisjoint(_lineage(name))
        ]
        if missed:
            raise ValueError(
                f"{self.path.name} corrects clips that do not exist at this step: "
                f"{self._cite(missed)}. If a cut has moved or an id has changed, give each "
                "correction its clip's new id. A row's correction goes above `split`, and a "
                "piece's below it."
            )

    def process(self, id: str, **fields: Any) -> dict[str, Any]:
        """Return the fields with the corrections, each of the type of the value it replaces."""
        fixes = self._load()
        _, cells = fixes.rows.get(self._entry_for(id) or "", (None, {}))
        if self.normalized and "text" in cells and cells["text"] != fields["text"]:
            cells = {"normalized_text": cells["text"]} | cells
        if _changes_text(cells, fields):
            fields |= {name: None for name in self.other_texts or () if name not in cells}
        for name, cell in cells.items():
            if isinstance(fields[name], bool):
                fields[name] = _TRUTHS.get(cell.lower(), cell)
            elif isinstance(fields[name], str):
                fields[name] = cell
            else:
                fields[name] = fixes.numbers.value(name, cell)
        if "text" not in fixes.columns:
            fields.pop("text", None)
        return fields | {name: fields[name] or "" for name in fields.keys() & {"text", "speaker"}}

    def _entry_for(self, name: str) -> str | None:
        """Return the id under which the table corrects an utterance, if it does."""
        rows, name = self._load().rows, composed(name)
        return next((each for each in (name, _COPY.sub("", name)) if each in rows), None)

    def _cite(self, names: list[str]) -> str:
        rows = self._load().rows
        cases = [f"{name!r} (line {rows[name][0]})" for name in names[:_IDS_SHOWN]]
        if len(names) > _IDS_SHOWN:
            cases.append(f"and {len(names) - _IDS_SHOWN:,} more")
        return ", ".join(cases)

    def _load(self) -> _Fixes:
        if self._fixes is None:
            try:
                self._fixes = _read_fixes(self.path, self.quotes)
            except OSError as error:
                raise ValueError(f"cannot read {self.path}: {error.strerror}") from None
            except RecipeError as error:
                raise ValueError(str(error)) from None
        return self._fixes


def _changes_text(cells: Mapping[str, str], fields: Mapping[str, Any]) -> bool:
    """Tell whether a correction replaces a row's words. A missing form stands for its `text`."""
    old = {name: fields[name] or fields["text"] for name in _SPOKEN if name in cells}
    return any(text and text != cells[name] for name, text in old.items())


def _lineage(name: str) -> list[str]:
    """Return an id, and those of which it would be a piece made by `split` or `speed`."""
    return [name, *(name[: suffix.start()] for suffix in re.finditer(r"@|-sp(?=\d)", name))]


def _read_fixes(path: Path, quotes: Quotes) -> _Fixes:
    sheet = Sheet(path, "id", ALIASES, {}, quotes=quotes)
    rows: dict[str, tuple[int | None, dict[str, str]]] = {}
    for item in sheet.rows():
        if isinstance(item, BadRow):
            raise ValueError(f"{path}:{item.origin.line}: {item.detail}")
        (_, line), row = item
        cells = {name: composed(cell) for name, cell in row.items() if cell}
        tidy_fields(cells)
        name = cells.pop("id", None)
        if not name:
            raise ValueError(f"{path}:{line}: the row has no id")
        first, known = rows.setdefault(name, (line, cells))
        if any(known.setdefault(column, cell) != cell for column, cell in cells.items()):
            raise ValueError(f"{path}:{line}: line {first} corrects {name!r} in another way")
    columns = [name for name in sheet.names if any(name in cells for _, cells in rows.values())]
    own = (cells for _, cells in rows.values())
    return _Fixes(columns, rows, NumberColumns(own, set(columns) - TEXTS, sheet.delimiter == ";"))
