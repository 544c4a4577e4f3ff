"""The output folder: whether a build may use it, and the removal of what runs leave in it."""

import shutil
from pathlib import Path

from speechbuild.dataset import format
from speechbuild.errors import DatasetError, RecipeError

#: The files of a dataset, apart from its shards and its statistics' own files.
DOCUMENTS = (*format.CHECKSUMMED, format.VALIDATION, format.DESCRIPTION)


def refuse_foreign_output(folder: Path) -> None:
    """Raise RecipeError if a build would overwrite files that speechbuild did not write."""
    if folder.exists() and not folder.is_dir():
        raise RecipeError(f"the output {folder} is a file. Choose a folder.")
    try:
        format.read_description(folder)
    except format.NewerFormatError:
        raise
    except DatasetError:
        taken = [name for name in (*DOCUMENTS, format.SHARDS) if (folder / name).exists()]
        if taken and not (folder / format.WORK).exists():
            raise RecipeError(
                f"the output {folder} holds {taken[0]}, which speechbuild has no record of "
                "writing. Move it, or choose another output."
            ) from None


def clear_runs(folder: Path) -> None:
    """Remove what finished and dead runs left. The caller holds the output's lock."""
    for half_written in (folder / format.STAGED).glob(".*"):
        half_written.unlink(missing_ok=True)
    shutil.rmtree(folder / format.RUNS, ignore_errors=True)


def has_leftovers(folder: Path) -> bool:
    """Return whether a build that did not finish has left a run or staged shards."""
    return (folder / format.RUNS).exists() or (folder / format.STAGED).exists()
