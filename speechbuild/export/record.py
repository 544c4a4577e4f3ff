"""The record of the files that an export wrote, which alone the next export may replace."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from speechbuild.dataset.format import EXPORTED
from speechbuild.digests import digest_file, digest_of
from speechbuild.errors import RecipeError


class Entry(NamedTuple):
    """What is known of one exported file."""

    #: The digest of its content. Release 0.1 recorded only names.
    digest: str | None = None
    #: The digest of what it was made from, if the exporter gave that to `reuse`.
    inputs: str | None = None


def read_record(folder: Path) -> dict[str, Entry]:
    """Return the entry of each file that an export wrote to the folder."""
    try:
        record = json.loads((folder / EXPORTED).read_bytes())
        if isinstance(record, list):
            return dict.fromkeys(record, Entry())
        return {name: Entry(*entry) for name, entry in record.items()}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, AttributeError):
        raise RecipeError(
            f"{folder / EXPORTED} is damaged, so the export's files cannot be told from yours. "
            "Move the folder away, or give another --output."
        ) from None


def write_record(folder: Path, record: dict[str, Entry]) -> None:
    """Write the record into a folder."""
    (folder / EXPORTED).write_text(json.dumps(record, sort_keys=True))


def content_digest(path: Path) -> str | None:
    """Return the digest of a file's content or of a link's target, or None if it is neither."""
    if path.is_symlink():
        return digest_of(ascii(os.readlink(path)))
    return digest_file(path) if path.is_file() else None


def list_files(folder: Path | str, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of each file and link at any depth. Links are not followed."""
    if not os.path.isdir(folder):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from list_files(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name
