"""A plugin's fingerprint: all that can change its results, apart from the values it reads."""

import importlib.metadata
import json
import math
import os
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from speechbuild import versions
from speechbuild.api.plugin import Plugin, Settings
from speechbuild.api.step import Step, written_names
from speechbuild.api.writer import Writer
from speechbuild.cache.digest_cache import DigestCache
from speechbuild.digests import canonical_json, digest_file, digest_of
from speechbuild.job.user_code import UserCode, visible_files

#: The scope of the digest cache for the files that settings name, and for plugins' code.
SETTINGS_FILES = "settings"


class Fingerprinter:
    """Takes fingerprints, and reads each package's source and library's version once."""

    def __init__(self, digest_cache: DigestCache, *, as_loaded: bool = False) -> None:
        self._digest_cache = digest_cache
        self._user_code = UserCode(digest_cache, as_loaded=as_loaded)
        self._version_of = cache(importlib.metadata.version)

    def ingredients(self, plugin: Plugin, device: str | None) -> dict[str, Any]:
        """Return all that goes into a plugin's fingerprint, by name."""
        return {
            "name": plugin.name,
            "settings": settings_of(plugin, partial(self._content, plugin)),
            "code": self.code_of(type(plugin)),
            "core": core_versions(plugin),
            "libraries": {name: self._version_of(name) for name in libraries_of(plugin)},
            "device": device,
        }

    def fingerprint(self, plugin: Plugin, device: str | None = None) -> str:
        return fingerprint_of(self.ingredients(plugin, device))

    def code_of(self, plugin: type[Plugin]) -> list[str]:
        """Return what stands for a plugin's code: declared versions, or else digests.

        A version also speaks for the base classes that declare none.
        """
        parts, is_declared = [], False
        for cls in plugin.__mro__:
            version, package = vars(cls).get("version"), _package_of(cls)
            if version is not None:
                parts.append(f"version {version}")
                is_declared = True
            elif package and not is_declared:
                digest = self._user_code.digest(package)
                if digest not in parts:
                    parts.append(digest)
        return parts

    def _content(self, plugin: Plugin, path: Path) -> str:
        if not path.is_dir():
            return self._digest_cache.digest(path, digest_file)
        names = [
            name
            for name in sorted(visible_files(path))
            if any(fnmatchcase(name, pattern) for pattern in plugin.file_patterns)
        ]
        return digest_of([(name, self._content(plugin, path / name)) for name in names])


def fingerprint_of(ingredients: dict[str, Any]) -> str:
    # Not sorted: a plugin can see the order of a mapping in its settings.
    return digest_of(json.dumps(ingredients))


def packages_of(plugin: type[Plugin]) -> list[str]:
    """Return the packages that define a plugin's class and its bases, but for our own."""
    return list(dict.fromkeys(filter(None, map(_package_of, plugin.__mro__))))


def _package_of(cls: type) -> str | None:
    package = cls.__module__.partition(".")[0]
    return None if package in ("speechbuild", "pydantic", *sys.stdlib_module_names) else package


def settings_of(plugin: Settings, show_path: Callable[[Path], str] = os.fspath) -> Any:
    """Return the settings as JSON values that are the same in every process.

    Every digest of settings must be of this form. pydantic's own JSON has a set in the order of the
    process's string hashes.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, Path):
            return show_path(value)
        if isinstance(value, dict):
            return {str(key): convert(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((convert(item) for item in value), key=canonical_json)
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        return to_jsonable_python(value)

    return convert(plugin.model_dump())


def core_versions(plugin: Plugin) -> dict[str, int]:
    """Return the versions of the parts of the core that work on a plugin's behalf."""
    if isinstance(plugin, Writer):
        return {"shards": versions.SHARDS}
    writes_audio = isinstance(plugin, Step) and "audio" in written_names(plugin)
    if writes_audio or _reads_audio(plugin):
        return {"steps": versions.STEPS, "audio": versions.AUDIO}
    return {"steps": versions.STEPS}


def libraries_of(plugin: Plugin) -> list[str]:
    """Return the distributions whose versions are part of a plugin's fingerprint."""
    names = set(plugin.libraries)
    # The core resamples and encodes audio on the plugin's behalf.
    if _reads_audio(plugin):
        names.add("soxr")
    if isinstance(plugin, Step) and "audio" in written_names(plugin):
        names |= {"soxr", "soundfile"}
    return sorted(names)


def _reads_audio(plugin: Plugin) -> bool:
    return not {"audio", "recording"}.isdisjoint((*plugin.reads, *plugin.optional_reads))
