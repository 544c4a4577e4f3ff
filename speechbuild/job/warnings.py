"""Warnings that any process of a run leaves for the build's summary."""

from speechbuild.cache import files
from speechbuild.digests import digest_of
from speechbuild.job.paths import RunPaths


def save_warning(paths: RunPaths, message: str) -> None:
    files.save(paths.warnings / digest_of(message), message)


def load_warnings(paths: RunPaths) -> list[str]:
    """Return each distinct warning, in order."""
    return sorted(files.load(file, str) for file in paths.warnings.glob("[!.]*"))
