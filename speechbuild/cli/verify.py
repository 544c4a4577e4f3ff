"""`speechbuild verify`"""

from dataclasses import asdict
from functools import partial

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show, size, table
from speechbuild.dataset.verification import Verdict, verify
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress


def verify_command(folder: options.DatasetFolder, as_json: options.AsJson = False) -> None:
    with reporting_errors(as_json), explaining_faults(), show_progress(True) as display:
        verdict = verify(folder.expanduser(), partial(display.update, "files"))
    show(asdict(verdict) if as_json else _describe(inert(folder), verdict))
    if verdict.problems:
        raise typer.Exit(1)


def _describe(folder: str, verdict: Verdict) -> list[list[str]]:
    warnings = [f"warning: {inert(warning)}" for warning in verdict.warnings]
    if not verdict.problems:
        content = f"{counted(verdict.samples, 'sample')} in {counted(verdict.shards, 'shard')}"
        return [[f"{folder} is whole: {content}, {size(verdict.bytes)}."], warnings]
    return [
        [f"{folder} is damaged:", *(f"  {line}" for line in table(list(verdict.problems.items())))],
        # A build trusts a file whose size and times have not moved, so it may not see bit rot.
        ["Delete these files and build again, which restores them from the cache."],
        warnings,
    ]
