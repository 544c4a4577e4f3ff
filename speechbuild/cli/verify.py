"""`speechbuild verify`"""

from dataclasses import asdict
from functools import partial

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show, size, table
from speechbuild.dataset.verification import Verification, verify
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress


def verify_command(folder: options.DatasetFolder, as_json: options.AsJson = False) -> None:
    """Print what is wrong with a dataset, and exit with status 1 if anything is."""
    with reporting_errors(as_json), explaining_faults(), show_progress(True) as display:
        found = verify(folder.expanduser(), partial(display.update, "files"))
    show(asdict(found) if as_json else _describe(inert(folder), found))
    if found.problems:
        raise typer.Exit(1)


def _describe(folder: str, found: Verification) -> list[list[str]]:
    warnings = [f"warning: {inert(warning)}" for warning in found.warnings]
    if not found.problems:
        content = f"{counted(found.samples, 'sample')} in {counted(found.shards, 'shard')}"
        return [[f"{folder} is whole: {content}, {size(found.bytes)}."], warnings]
    return [
        [f"{folder} is damaged:", *(f"  {line}" for line in table(list(found.problems.items())))],
        # A build trusts a file whose size and times have not moved, so it may not see bit rot.
        ["Delete these files and build again, which restores them from the cache."],
        warnings,
    ]
