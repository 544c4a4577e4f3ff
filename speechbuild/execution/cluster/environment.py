"""All that must be the same on two hosts, for it not to matter which of them runs a task."""

import importlib.metadata
import sys
from collections.abc import Iterator

from speechbuild.api.check import Check
from speechbuild.api.plugin import Plugin
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step
from speechbuild.api.writer import Writer
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of
from speechbuild.job.fingerprints import SETTINGS_FILES, libraries_of, packages_of, settings_of
from speechbuild.job.request import Request
from speechbuild.job.run import Run
from speechbuild.job.user_code import UserCode
from speechbuild.recipe.model import Entry

_CORE_LIBRARIES = ("luigi", "msgspec", "numpy", "pyarrow", "pydantic")
_DIGEST = "#"


def fingerprint_environment(request: Request) -> dict[str, str]:
    """Return each thing by its name in a message. Settings are digested, to hide any password."""
    recipe = request.recipe
    entries: list[Entry[Plugin]] = [*recipe.sources, *recipe.steps, recipe.writer, *recipe.checks]
    classes = [*(type(each.plugin) for each in entries), *recipe.statistics]
    libraries = {name for each in entries for name in libraries_of(each.plugin)}
    digest = UserCode(Cache(recipe.cache, read_only=True).digest_cache(SETTINGS_FILES)).digest
    digested = {
        "the code of speechbuild": digest("speechbuild"),
        **{
            f"the code of the plugin {cls.name}": list(map(digest, packages_of(cls)))
            for cls in classes
        },
        **{f"the settings of {each.label}": settings_of(each.plugin) for each in entries},
        "the rest of the recipe": [
            (recipe.name, recipe.max_faulty, recipe.report, str(recipe.extends)),
            (settings_of(recipe.splits), settings_of(recipe.shards)),
            [(each.label, each.split, dict(each.columns)) for each in recipe.sources],
            [(each.label, settings_of(each.only)) for each in recipe.steps],
        ],
    }
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: _version_of(name) for name in sorted({*_CORE_LIBRARIES, *libraries})},
        **{title: _DIGEST + digest_of(value) for title, value in digested.items()},
        "the cache": str(recipe.cache),
        "--device": request.device,
        "--limit": str(request.limit or "not given"),
        "--accept-changes": "given" if recipe.accept_changes else "not given",
        "--renumber": "given" if recipe.renumber else "not given",
    }


def differences(here: dict[str, str], there: dict[str, str]) -> Iterator[str]:
    """Yield a phrase for each thing in which two environment fingerprints differ."""
    for title in here | there:
        ours, theirs = here.get(title, "absent"), there.get(title, "absent")
        if ours != theirs:
            is_opaque = _DIGEST in (ours[0], theirs[0])
            yield title if is_opaque else f"{title} ({ours} here, {theirs} there)"


def confirm_plugins(run: Run) -> None:
    """Raise unless this host also has the models and files that the leader's plugins have."""
    job = run.job
    for step in job.steps:
        run.plugins.load(Step, step.plugin)
    for statistic in job.statistics:
        run.plugins.load(Statistic, statistic)
    for check in job.checks:
        run.plugins.load(Check, check)
    run.plugins.load(Writer, job.writer)


def _version_of(library: str) -> str:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
