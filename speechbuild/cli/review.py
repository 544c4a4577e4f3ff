"""`speechbuild review`"""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import inert, reporting_errors
from speechbuild.errors import explaining_faults
from speechbuild.extras import require_extra


def review_command(
    recipe: options.RecipeFile,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, show_default=False, help="By default any free port."
        ),
    ] = 0,
    output: options.Output = None,
    cache: options.CacheFolder = None,
    workers: options.Workers = None,
    device: options.DeviceChoice = options.Device.auto,
    settings: options.Settings = None,
) -> None:
    """Serve the page until Ctrl-C. The options but for --port are those of its builds."""
    with reporting_errors(as_json=False), explaining_faults():
        require_extra("review", "the review page")
        from speechbuild.review.server import serve
        from speechbuild.review.session import Review

        build_options = {
            "output": output and str(output),
            "cache": cache and str(cache),
            "workers": workers,
            "device": device.value,
            "overrides": options.parse_settings(settings),
        }
        review = Review(recipe, build_options)

        def announce(address: str) -> None:
            print(address, flush=True)
            note = f"Open that address. Decisions go to {review.journal.path}. Ctrl-C stops."
            print(inert(note), file=sys.stderr, flush=True)

        with suppress(KeyboardInterrupt):
            serve(review, port, announce)
