"""Collects the drops, the flags and the checks' findings, and the suspect clips that they name."""

import json
import mmap
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from speechbuild.report.rendering import shown

_REASONS, _EXAMPLES = 30, 3

Line = dict[str, Any]
T = TypeVar("T")


class Reason(NamedTuple):
    """A reason for drops or flags, with its count and a few of its lines."""

    name: str
    total: int
    examples: list[Line]


class FindingsTable(NamedTuple):
    """A list of mappings among a check's findings."""

    title: str
    rows: list[Line]
    #: Whether the utterances that it names are suspects.
    names_suspects: bool


class Suspect(NamedTuple):
    """An utterance that is worth listening to, and why."""

    id: str
    #: None if the finding names no source.
    source: str | None
    why: str

    def is_in(self, row: Line) -> bool:
        """Tell whether a row of the index is this utterance."""
        return row["id"] == self.id and self.source in (None, row["source"])


def reasons_in(file: Path, counts: dict[str, int]) -> list[Reason]:
    """Return the commonest reasons in dropped.jsonl or flagged.jsonl, with examples.

    The bytes are searched, since parsing a million lines would take longer than all the rest.
    """
    if not counts:
        return []
    common = sorted(counts, key=lambda name: (-counts[name], name))[:_REASONS]
    reasons = []
    with open(file, "rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as lines:
        for name in common:
            examples = islice(_lines_with(name, lines), min(_EXAMPLES, counts[name]))
            reasons.append(Reason(name, counts[name], list(examples)))
    return reasons


def tables_in(findings: dict[str, Any], title: str = "") -> Iterator[FindingsTable]:
    """Yield the tables in a check's findings, and in the mappings directly below them."""
    for name, value in findings.items():
        if isinstance(value, dict) and not title:
            yield from tables_in(value, name)
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            yield FindingsTable(title or name, value, name in ("suspects", "worst"))


def suspects_of(tables: list[FindingsTable], flags: list[Reason], count: int) -> list[Suspect]:
    """Return the worst of each table and flag in turn, beginning with a check's `suspects`."""
    ordered = sorted(tables, key=lambda each: each.title != "suspects")
    listed = [list(islice(suspects_in(table), count)) for table in ordered]
    flagged = [
        [Suspect(line["id"], line["source"], f"{name}: {line['detail']}") for line in examples]
        for name, _, examples in flags
    ]
    return interleave([*listed, *flagged])[: 2 * count]


def suspects_in(table: FindingsTable) -> Iterator[Suspect]:
    """Yield the suspects that a table names, if it is a table of suspects."""
    if not table.names_suspects:
        return
    for row in table.rows:
        if isinstance(row.get("id"), str):
            yield Suspect(row["id"], row.get("source"), _explain(table.title, row))


def interleave(lists: Iterable[list[T]]) -> list[T]:
    """Return the first item of each list, then the second of each, and so on."""
    return [each for each in chain.from_iterable(zip_longest(*lists)) if each is not None]


def _explain(title: str, row: Line) -> str:
    facts = (f"{key} {shown(value)}" for key, value in row.items() if key not in ("id", "text"))
    return f"{title}: {', '.join(facts)}".removesuffix(": ")


def _lines_with(reason: str, lines: mmap.mmap) -> Iterator[Line]:
    # Within a string these quotes would be escaped.
    wanted = b'"reason":%b' % json.dumps(reason, ensure_ascii=False).encode()
    found = lines.find(wanted, 0)
    while found >= 0:
        end = lines.find(b"\n", found)
        if end < 0:
            return
        start = lines.rfind(b"\n", 0, found) + 1
        yield json.loads(lines[start:end])
        found = lines.find(wanted, end)
