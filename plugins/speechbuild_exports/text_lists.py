"""Writes lists as text. No list overwrites another, whatever the splits are called."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path


def csv_name(split: str) -> str:
    """Return the name of a split's list, for trainers that look for metadata.csv."""
    return "metadata.csv" if split == "train" else f"{split}.csv"


def write_quoted(path: Path, rows: Iterable[Sequence[str]]) -> Path:
    """Write cells between pipes, for a trainer that reads them with Python's `csv`."""
    with open(path, "x", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="|", lineterminator="\n").writerows(rows)
    return path


def write_plain(path: Path, rows: Iterable[Sequence[str]], delimiter: str) -> Path:
    """Write cells as they are, for a trainer that splits each line at the delimiter."""
    with open(path, "x", encoding="utf-8", newline="") as file:
        file.writelines(delimiter.join(row) + "\n" for row in rows)
    return path
