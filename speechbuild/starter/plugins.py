"""Writes the package of a new plugin."""

import re
from pathlib import Path
from string import Template

from speechbuild.api.step import Step
from speechbuild.errors import RecipeError
from speechbuild.registry import Registry

_TEMPLATES = Path(__file__).with_name("package")


def write_plugin(given: str, parent: Path) -> Path:
    """Write a package with one step and its tests under `parent`, and return its folder."""
    name = re.sub(r"^speechbuild_", "", given.lower().replace("-", "_"))
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise RecipeError(f"{given!r} should be a name of up to 40 letters, digits, '_' and '-'")
    registry, module = Registry(), f"speechbuild_{name}"
    for provider, kind, cls in registry.entries():
        if (kind, cls.name) == (Step, name) or cls.__module__.partition(".")[0] == module:
            raise RecipeError(f"the name {name!r} is taken by {provider.name}. Choose another.")
    folder = parent / module.replace("_", "-")
    if folder.exists():
        raise RecipeError(f"{folder} exists. Move it, or choose another name.")
    cls_name = f"{name.title().replace('_', '')}Step"
    values = {"name": name, "module": module, "distribution": folder.name, "cls": cls_name}
    for template, target in {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "plugin.py": f"src/{module}/__init__.py",
        "test.py": f"tests/test_{name}.py",
    }.items():
        text = Template((_TEMPLATES / f"{template}.txt").read_text()).substitute(values)
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / target).write_text(text)
    return folder
