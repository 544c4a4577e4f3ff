"""Says how a recipe and its sources differ from the last build of its output."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild.api.step import has_sidecars
from speechbuild.dataset.format import JOURNAL
from speechbuild.dryrun.work import Work
from speechbuild.publish.build_record import LastBuild
from speechbuild.recipe.changes import describe_change, describe_changes, differing_keys, show_value
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.scan import Scan

Ingredients = dict[str, Any]

_NAMES_SHOWN = 3


def reasons_for(
    scan: Scan,
    rows: RowTable,
    last: LastBuild | None,
    checksums: OutputChecksums,
    steps: list[Work],
) -> list[str]:
    """Return the reasons why a build has work to do."""
    if last is None:
        return ["the cache has no earlier build of this output"]
    reasons = []
    if scan.recipe.renumber:
        reasons.append("--renumber was given")
    sidecars = any(map(has_sidecars, scan.settled.steps))
    in_rows = list(_in_rows(last.traits, rows.gather_traits(), sidecars))
    reasons += in_rows
    reasons += _in_recipe(dict(last.inputs.ingredients), scan.settled.ingredients)
    if not in_rows:
        reasons += _in_cache(last, scan, steps)
    reasons += _in_output(last, scan, checksums)
    return reasons or ["rows were reordered, or a rejected row changed"]


def _in_cache(last: LastBuild, scan: Scan, steps: list[Work]) -> Iterator[str]:
    """Name a step that has work though nothing up to it has changed in the recipe."""
    work = dict(zip((step.plugin.label for step in scan.job.steps), steps, strict=True))
    for before, (title, now) in zip(
        last.inputs.ingredients, scan.settled.ingredients.items(), strict=False
    ):
        if before != (title, now):
            return
        if title in work and work[title].at_least:
            yield f"{title}: results of the last build are no longer in the cache"
            return


def _in_output(last: LastBuild, scan: Scan, checksums: OutputChecksums) -> Iterator[str]:
    if (scan.recipe.output / JOURNAL).exists():
        yield "a build stopped while it was publishing"
        return
    found = {name: checksums.sha256(name) for name in last.record.checksums}
    missing = [name for name, checksum in found.items() if checksum is None]
    damaged = [name for name in found if found[name] not in (None, last.record.checksums[name])]
    for state, names in (("missing from", missing), ("damaged or replaced in", damaged)):
        if names:
            reason = f"{state} the output: {', '.join(names[:_NAMES_SHOWN])}"
            if len(names) > _NAMES_SHOWN:
                reason += f" and {len(names) - _NAMES_SHOWN:,} more"
            yield reason


def _in_rows(before: NDArray[np.void], now: NDArray[np.void], sidecars: bool) -> Iterator[str]:
    _, old, new = np.intersect1d(before["key"], now["key"], return_indices=True)
    others = "other columns or an attached file" if sidecars else "other columns"

    def differing(trait: str) -> NDArray[np.uint64]:
        pairs = np.stack([before[trait][old], now[trait][new]], axis=1)
        return np.compress(pairs[:, 0] != pairs[:, 1], pairs, axis=0)

    for count, noun, verb in (
        (len(now) - len(new), "utterance", "added"),
        (len(before) - len(old), "utterance", "removed, or without audio"),
        # The spans of one file count once.
        (len(np.unique(differing("recording"), axis=0)), "audio file", "changed"),
        (len(differing("span")), "utterance", "with a new offset or duration"),
        (len(differing("text")), "transcript", "changed"),
        (len(differing("columns")), "utterance", f"with {others} changed"),
        (len(differing("split")), "utterance", "moved to another split"),
    ):
        if count == 1:
            yield f"1 {noun} {verb}"
        elif count:
            yield f"{count:,} {noun}s {verb}"


def _in_recipe(before: dict[str, Ingredients], now: dict[str, Ingredients]) -> Iterator[str]:
    for title, ingredients in now.items():
        differences = _in_plugin(before[title], ingredients) if title in before else ["added"]
        yield from (f"{title.removeprefix('recipe ')}: {each}" for each in differences)
    yield from (f"{title}: removed" for title in before if title not in now)
    if [each for each in before if each in now] != [each for each in now if each in before]:
        yield "the order of the steps or the checks changed"


def _in_plugin(before: Ingredients, now: Ingredients) -> Iterator[str]:
    # `settings` has the digests of files, and `written` their names.
    old, new = (each.get("written") or each["settings"] for each in (before, now))
    # A setting that an upgrade brought is no change of the user's.
    names = [
        name
        for name in differing_keys(before["settings"], now["settings"])
        if name in before["settings"] or before.get("code") == now.get("code")
    ]
    for name in names:
        if old.get(name) != new.get(name):
            yield from describe_changes(name, old.get(name), new.get(name))
        elif new.get(name):
            yield f"the content of its {name} ({show_value(new.get(name))}) changed"
        elif len(names) == 1:
            yield f"its {name}, which it works out from the rows, changed"
    if before.get("code") != now.get("code"):
        old_code, new_code = before["code"][0], now["code"][0]
        declared = old_code != new_code and all(
            each.startswith("version ") for each in (old_code, new_code)
        )
        if declared:
            yield f"{old_code} → {new_code.removeprefix('version ')}"
        else:
            yield "its code changed"
    old, new = before.get("core", {}), now.get("core", {})
    for part in differing_keys(old, new):
        yield describe_change(f"speechbuild's {part} version", old.get(part), new.get(part))
    old, new = before.get("libraries", {}), now.get("libraries", {})
    yield from (
        describe_change(name, old.get(name), new.get(name)) for name in differing_keys(old, new)
    )
    for name in ("device", "only"):
        if before.get(name) != now.get(name):
            yield describe_change(name, before.get(name), now.get(name))
