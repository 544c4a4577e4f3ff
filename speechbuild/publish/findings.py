"""Findings that `validate` adds to a published dataset, and the seal that ties them to it."""

from pathlib import Path
from typing import Any

from speechbuild.cache.files import atomic_write
from speechbuild.dataset import format


def replace_findings(folder: Path, findings: dict[str, Any]) -> None:
    """Write validation.json, and seal it. The caller holds the output's lock."""
    with atomic_write(folder / format.VALIDATION) as file:
        file.write(format.encode_document(findings))
    with atomic_write(folder / format.VALIDATED) as file:
        file.write(_seal(folder))


def has_later_findings(folder: Path) -> bool:
    """Return whether validation.json is as `validate` left it on this dataset, with no failure."""
    try:
        if (folder / format.VALIDATED).read_bytes() != _seal(folder):
            return False
    except FileNotFoundError:
        return False
    return not any("failure" in each for each in format.read_findings(folder).values())


def _seal(folder: Path) -> bytes:
    names = (format.DESCRIPTION, format.VALIDATION)
    return " ".join(format.sha256_of(folder / name) for name in names).encode()
