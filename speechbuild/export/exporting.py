"""Checks the dataset, has an exporter write beside the target, and then puts that in its place."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from speechbuild.dataset import format
from speechbuild.dataset.reader import open_dataset
from speechbuild.dataset.verification import verify
from speechbuild.errors import BuildError, DatasetError, RecipeError
from speechbuild.export.base import Exporter
from speechbuild.export.lhotse import Lhotse
from speechbuild.export.nemo import Nemo
from speechbuild.export.parquet import Parquet


def export(
    folder: Path,
    to: str,
    output: Path | None,
    tokenizer: str | None,
    report: Callable[[int, int], None],
) -> dict[str, Any]:
    if tokenizer and to != "parquet":
        raise RecipeError("--tokenizer is for --to parquet")
    dataset = open_dataset(folder)
    target = (output or Path(f"{os.path.abspath(folder)}-{to}")).resolve()
    _refuse_foreign(target)
    exporter: Exporter = (
        Parquet(dataset, tokenizer)
        if to == "parquet"
        else {"nemo": Nemo, "lhotse": Lhotse}[to](dataset)
    )
    # Bytes are copied as they are, and the copy has no checksums to show damage later.
    for name, problem in verify(folder, lambda *_: None).problems.items():
        raise DatasetError(f"{folder / name}: {problem}. Build the dataset again.")
    with _staging_beside(target) as staging:
        exporter.write(staging, report)
        dataset._refuse_rebuilt()
        (staging / format.EXPORTED).write_bytes(format.encode_document(sorted(_files_in(staging))))
        _replace(target, staging)
    splits = {name: split["count"] for name, split in dataset.info["splits"].items()}
    return {"output": str(target), "splits": splits, "notes": list(exporter.notes)}


@contextmanager
def _staging_beside(target: Path) -> Iterator[Path]:
    """Its place is fixed, so that the next export clears what a killed one left."""
    work = target.with_name(f".{target.name}.speechbuild")
    work.mkdir(parents=True, exist_ok=True)
    with open(work / "lock", "wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BuildError(f"another export is writing to {target}") from None
        try:
            for name in ("new", "old"):
                shutil.rmtree(work / name, ignore_errors=True)
            (work / "new").mkdir()
            yield work / "new"
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _replace(target: Path, staging: Path) -> None:
    _refuse_foreign(target)
    with suppress(FileNotFoundError):
        target.rename(staging.with_name("old"))
    staging.rename(target)


def _refuse_foreign(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise RecipeError(f"{target} is a file. Give --output a folder.")
    if target == Path.cwd():
        raise RecipeError("an export replaces its folder, so that cannot be the current one")
    ours = {format.EXPORTED}
    with suppress(OSError, ValueError, TypeError):
        ours.update(json.loads((target / format.EXPORTED).read_bytes()))
    if (name := next((each for each in _files_in(target) if each not in ours), None)) is not None:
        raise RecipeError(
            f"{target} holds {name}, which no export wrote. Move it, or give another --output."
        )


def _files_in(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield str(path.relative_to(folder))
