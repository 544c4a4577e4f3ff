"""The output folder of an export, which is replaced whole, and only if an export wrote it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from speechbuild.dataset import format
from speechbuild.errors import BuildError, RecipeError
from speechbuild.locks import lock_or_refuse


def refuse_foreign_files(output: Path) -> None:
    """Raise RecipeError unless the output is absent, empty, or holds only an earlier export."""
    if output.exists() and not output.is_dir():
        raise RecipeError(f"{output} is a file. Give --output a folder.")
    if output == Path.cwd():
        raise RecipeError("an export replaces its folder, so that cannot be the current one")
    exported = {format.EXPORTED}
    with suppress(OSError, ValueError, TypeError):
        exported.update(json.loads((output / format.EXPORTED).read_bytes()))
    for name in _list_files(output):
        if name not in exported:
            raise RecipeError(
                f"{output} holds {name}, which no export wrote. Move it, or give another --output."
            )


@contextmanager
def replacing_folder(output: Path) -> Iterator[Path]:
    """Yield an empty folder beside the output, which takes its place if the block succeeds.

    The folder's path is fixed, so that the next export clears what a killed one left.
    """
    work = output.with_name(f".{output.name}.speechbuild")
    new, old = work / "new", work / "old"
    work.mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(work / "lock", BuildError(f"another export is writing to {output}")):
        try:
            shutil.rmtree(new, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)
            new.mkdir()
            yield new
            (new / format.EXPORTED).write_bytes(format.encode_document(sorted(_list_files(new))))
            refuse_foreign_files(output)
            with suppress(FileNotFoundError):
                output.rename(old)
            new.rename(output)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _list_files(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield str(path.relative_to(folder))
