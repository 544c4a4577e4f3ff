"""Digests the code that a plugin runs: its own package, and the user's modules that it imports.

Imports are read from the source, so those inside functions count and nothing is run. Libraries from
a package index are left out, since a plugin lists those that matter in `libraries`.
"""

import ast
import importlib.metadata
import importlib.util
import os
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from speechbuild.cache.digest_cache import DigestCache
from speechbuild.cache.store import is_cache
from speechbuild.dataset.format import WORK
from speechbuild.digests import digest_file, digest_of

_IMPORTING_CALLS = ("import_module", "__import__")


class _Package(NamedTuple):
    """A top-level module or package."""

    name: str
    #: Its one file, or its folders.
    paths: tuple[str, ...]


# For each package: the module that this process has loaded, and the digest of its files then.
_loaded: dict[_Package, tuple[ModuleType | None, str]] = {}


class UserCode:
    """Digests packages, and looks at each once.

    With `as_loaded`, a package that this process has imported counts as it was when first seen,
    which is the code that the process runs.
    """

    def __init__(self, digest_cache: DigestCache, *, as_loaded: bool = False) -> None:
        self._digest_cache = digest_cache
        self._as_loaded = as_loaded
        self.digest = cache(self._digest_with_imports)
        self._files = cache(_files_of)

    def _digest_with_imports(self, name: str) -> str:
        """Return the digest of a loaded package, with the user's code that it imports."""
        own = _loaded_package(name)
        digests = {"": self._digest_package(own)}
        seen, waiting = {name, "speechbuild", *sys.stdlib_module_names}, [own]
        while waiting:
            importer = waiting.pop()
            for imported in sorted(self._imports_in(importer) - seen):
                seen.add(imported)
                package = _find(imported, beside=importer)
                if package and not _is_installed(package):
                    digests[imported] = self._digest_package(package)
                    waiting.append(package)
                elif imported in self._installed_from_source:
                    digests[imported] = self._installed_from_source[imported]
        return digest_of(digests)

    def _digest_package(self, package: _Package) -> str:
        files = self._files(package).items()
        now = digest_of(
            [(name, self._digest_cache.digest(path, digest_file)) for name, path in files]
        )
        module = sys.modules.get(package.name)
        seen_module, first = _loaded.get(package, (None, now))
        if module is None or (seen_module is not None and seen_module is not module):
            first = now
        _loaded[package] = module, first
        return first if self._as_loaded else now

    def _imports_in(self, package: _Package) -> set[str]:
        return {
            name
            for path in self._files(package).values()
            if path.suffix == ".py"
            for name in self._digest_cache.digest(path, _read_imports, aspect="imports").split()
        }

    @cached_property
    def _installed_from_source(self) -> dict[str, str]:
        """Return a digest of each module that pip installed from a folder, a file or a repository.

        Its version number need not change with its code.
        """
        digests: dict[str, str] = {}
        for folder in _site_folders():
            for marker in folder.glob("*.dist-info/direct_url.json"):
                files = importlib.metadata.Distribution.at(marker.parent).files or ()
                modules: dict[str, list[tuple[str, str]]] = {}
                for file in files:
                    if file.hash:
                        module = file.parts[0].partition(".")[0]
                        modules.setdefault(module, []).append((str(file), file.hash.value))
                digests |= {module: digest_of(sorted(own)) for module, own in modules.items()}
        return digests


def visible_files(folder: str | os.PathLike[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the relative name of each file under a folder, through links.

    Hidden files are left out, and so are the datasets and caches in its subfolders.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_file():
            yield entry.name
        elif entry.is_dir() and not _was_built(Path(entry.path)):
            yield from (f"{entry.name}/{name}" for name in visible_files(entry, (*above, real)))


def _was_built(folder: Path) -> bool:
    return (folder / WORK).is_dir() or is_cache(folder)


def _files_of(package: _Package) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for number, path in enumerate(package.paths):
        if os.path.isdir(path):
            files |= {f"{number}/{name}": Path(path, name) for name in sorted(visible_files(path))}
        else:
            files[str(number)] = Path(path)
    return files


def _loaded_package(name: str) -> _Package:
    module = sys.modules[name]
    return _Package(name, tuple(getattr(module, "__path__", None) or [str(module.__file__)]))


def _find(name: str, beside: _Package) -> _Package | None:
    """Find a top-level module without importing it."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # It is loaded, and was made in memory.
        return None
    if spec is None:
        # A plugin may add its own folder to sys.path only as it runs.
        spec = PathFinder.find_spec(name, [os.path.dirname(path) for path in beside.paths])
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return _Package(name, tuple(dict.fromkeys(spec.submodule_search_locations)))
    return _Package(name, (spec.origin,)) if spec.origin and os.path.isfile(spec.origin) else None


def _is_installed(package: _Package) -> bool:
    """Return whether a package is a library: in a site folder, or put elsewhere from an index."""
    path = Path(package.paths[0]).resolve()
    if any(path.is_relative_to(folder) for folder in _site_folders()):
        return True
    # As on a cluster, whose libraries are in folders on PYTHONPATH.
    for record in path.parent.glob("*.dist-info/RECORD"):
        if not record.with_name("direct_url.json").exists():
            lines, start = b"\n" + record.read_bytes(), b"\n" + os.fsencode(path.name)
            if start + b"/" in lines or start + b"," in lines:
                return True
    return False


@cache
def _site_folders() -> set[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return {Path(folder).resolve() for folder in folders}


def _read_imports(source: Path) -> str:
    """Return the top-level modules that a file imports, with spaces between them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):  # Then it is never run either.
        return ""
    modules = (name.partition(".")[0] for node in ast.walk(tree) for name in _imported_by(node))
    return " ".join(sorted(set(filter(str.isidentifier, modules))))


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [each.name for each in names]
        case ast.ImportFrom(str(module), level=0):
            return [module]
        case ast.Call(ast.Name(call) | ast.Attribute(attr=call), [ast.Constant(str(module)), *_]):
            if call in _IMPORTING_CALLS:
                return [module]
    return []
