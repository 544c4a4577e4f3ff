"""`speechbuild cache info` and `speechbuild cache gc`"""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import pydantic
import typer

from speechbuild.cache.gc import Collection, collect
from speechbuild.cache.history import Retention, past_builds
from speechbuild.cache.store import Cache
from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show, size, table
from speechbuild.errors import RecipeError, explaining_faults
from speechbuild.recipe.loader import load_recipe

_KEEP_DAYS = 7

Target = Annotated[
    Path | None,
    typer.Argument(metavar="[RECIPE|DIR]", help="A recipe, or a cache. By default build/cache."),
]


def info_command(
    target: Target = None, cache: options.CacheFolder = None, as_json: options.AsJson = False
) -> None:
    """Show a cache's size by step, and the datasets that use it."""
    with reporting_errors(as_json), explaining_faults():
        store = _open(target, cache, read_only=True)
        summary = _summary(store, collect(store, _KEEP_DAYS))
        summary["datasets"] = [
            {
                "name": build.roots.name,
                "output": str(build.roots.output.find(store) or build.roots.output.absolute),
                "used": datetime.fromtimestamp(build.used).astimezone().isoformat(" ", "minutes"),
                "finished": build.finished,
            }
            for build in past_builds(store)
            if build.retention != Retention.EARLIER
        ]
    if as_json:
        return show(summary)
    steps = [
        [
            name,
            each["variants"] or "",
            each["results"] or "",
            size(each["bytes"]),
            size(each["freed"]),
        ]
        for name, each in summary["steps"].items()
    ]
    total = ["total", "", "", size(summary["bytes"]), size(summary["freed"])]
    datasets = [[_name_of(each), each["used"], each["output"]] for each in summary["datasets"]]
    return show(
        [
            [f"{inert(store.root)}, format version {summary['format_version']}"],
            table([["", "variants", "results", "size", "gc frees"], *steps, total], range(1, 5)),
            table([["dataset", "last used", "output"], *datasets] if datasets else []),
            _remarks(summary),
        ]
    )


def gc_command(
    target: Target = None,
    cache: options.CacheFolder = None,
    keep_days: Annotated[
        float,
        typer.Option(
            metavar="N", help="Keep what builds of the last N days use, and each dataset's last."
        ),
    ] = _KEEP_DAYS,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Also give up the oldest builds until it fits: 50GB."),
    ] = None,
    forget_away: Annotated[
        bool, typer.Option("--forget-away", help="Take outputs whose disk is away for deleted.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Free and compact what no recent build uses. Safe beside a running build."""
    with reporting_errors(as_json), explaining_faults():
        if not keep_days >= 0:
            raise RecipeError(f"--keep-days should be 0 or more, not {keep_days:g}")
        limit = None if max_size is None else _parse_size(max_size)
        store = _open(target, cache, read_only=dry_run)
        summary = _summary(store, collect(store, keep_days, limit, forget_away=forget_away))
    if as_json:
        return show(summary)
    steps = [
        [name, size(each["freed"]), size(each["bytes"] - each["freed"])]
        for name, each in (summary["steps"] | {"total": summary}).items()
    ]
    heading = ["", "would free", "would keep"] if dry_run else ["", "freed", "kept"]
    remarks = _remarks(summary)
    if limit is not None and summary["bytes"] - summary["freed"] > limit:
        remarks.append("The cache is still over the limit.")
    return show([table([heading, *steps], numbers=(1, 2)), remarks])


def _name_of(dataset: dict[str, Any]) -> str:
    return str(dataset["name"]) if dataset["finished"] else f"{dataset['name']} (unfinished)"


def _open(target: Path | None, folder: Path | None, *, read_only: bool) -> Cache:
    path = (folder or target or Path("build/cache")).expanduser()
    if path.is_file() and not folder:
        with redirect_stdout(sys.stderr):
            path = load_recipe(path).cache
    cache = Cache(path.resolve(), read_only=read_only)
    if cache.version() is None:
        raise RecipeError(f"there is no cache at {path}. Name a recipe that was built, or a cache.")
    return cache


def _parse_size(text: str) -> int:
    try:
        return int(pydantic.TypeAdapter(pydantic.ByteSize).validate_python(text))
    except ValueError:
        raise RecipeError(f"--max-size should be a size such as 50GB, not {text!r}") from None


def _summary(cache: Cache, collection: Collection) -> dict[str, Any]:
    steps = sorted(collection.steps.items(), key=lambda item: -item[1].bytes)
    return {
        "cache": str(cache.root),
        "format_version": cache.version(),
        "bytes": sum(usage.bytes for _, usage in steps),
        "freed": sum(usage.freed for _, usage in steps),
        "steps": {name: asdict(usage) for name, usage in steps},
        "earlier_builds": collection.earlier_builds,
        "evicted": collection.evicted,
        "away": collection.away,
    }


def _remarks(summary: dict[str, Any]) -> list[str]:
    remarks = []
    busy = [name for name, each in summary["steps"].items() if each["busy"]]
    count, away, evicted = summary["earlier_builds"], summary["away"], summary["evicted"]
    if busy:
        remarks.append(f"In use by a running build, and left alone: {', '.join(busy)}.")
    if count:
        remarks.append(
            f"This keeps the results of {counted(count, 'earlier build')}, in case a change is "
            "undone. `cache gc --keep-days 0` frees them."
        )
    if away:
        remarks.append(
            f"Kept in case their disk is only away: the results of {inert(', '.join(away))}. "
            "`cache gc --forget-away` takes them for deleted."
        )
    if evicted:
        remarks.append(
            f"The size limit takes results that are in use by: {inert(', '.join(evicted))}. "
            "They are computed again when needed."
        )
    return remarks
