"""`speechbuild push`"""

from functools import partial
from typing import Annotated

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show, size
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress
from speechbuild.publish.push import push


def push_command(
    folder: options.DatasetFolder,
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as s3://bucket/name.")],
    accept_changes: Annotated[
        bool,
        typer.Option("--accept-changes", help="Replace a different or much larger dataset."),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    with (
        reporting_errors(as_json, "; the next push goes on from here"),
        explaining_faults(),
        show_progress(True) as display,
    ):
        report = partial(display.update, "uploading")
        done = push(folder, url, report, accept_changes=accept_changes)
    shards = done["shards"]
    line = (
        f"{inert(done['url'])}: {counted(shards['uploaded'], 'shard')} uploaded, "
        f"{shards['unchanged']:,} unchanged, {size(done['bytes'])} sent"
    )
    if done["removed"]:
        line += f", {counted(done['removed'], 'old file')} removed"
    show(done if as_json else [[line]])
