"""What all kinds of plugin share: a name, typed settings and a version."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from speechbuild.local_paths import url_scheme


class Settings(BaseModel):
    """A block of a recipe. Its paths are relative to the folder in the validation context."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        ser_json_inf_nan="strings",
        coerce_numbers_to_str=True,
        protected_namespaces=(),
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and annotation in (int, float, int | None, float | None):
            raise ValueError("should be a number")
        return value

    @field_validator("*", mode="after")
    @classmethod
    def _resolve_paths(cls, value: Any, info: ValidationInfo) -> Any:
        if info.context:
            return _resolved(value, info.context["folder"])
        return value


def _resolved(value: Any, folder: Path) -> Any:
    """Return a setting's value with every path in it made relative to `folder`."""
    if isinstance(value, Path):
        scheme = url_scheme(value, folder)
        if scheme:
            raise ValueError(f"should be a local path here, and cannot be a URL with {scheme}")
        return folder / os.path.expanduser(value)
    if type(value) in (list, tuple):
        return type(value)(_resolved(item, folder) for item in value)
    if isinstance(value, dict):
        return {key: _resolved(item, folder) for key, item in value.items()}
    return value


class Plugin(Settings):
    """Annotated attributes are settings; the attributes below describe the plugin itself."""

    name: ClassVar[str]
    #: Stands for the code in cache keys. Without one, the package's source does.
    version: ClassVar[str | int | None] = None
    #: Where a setting names a folder, the files in it whose content is part of cache keys.
    file_patterns: ClassVar[Sequence[str]] = ("*",)
    #: Lets another plugin of this name take its place, as every built-in does. Not inherited.
    gives_way: ClassVar[bool] = False

    # Type checkers see read-only properties, and pydantic sees class variables, so that a
    # subclass may give either a constant or a property that depends on its settings.
    if TYPE_CHECKING:

        @property
        def reads(self) -> Sequence[str]:
            """The fields that this plugin needs."""

        @property
        def optional_reads(self) -> Sequence[str]:
            """Fields that arrive as None where an utterance lacks them."""

        @property
        def libraries(self) -> Sequence[str]:
            """Distributions whose versions are part of cache keys."""

        @property
        def notes(self) -> Sequence[str]:
            """Caveats, shown as warnings by every build and kept in dataset.json."""

    else:
        reads: ClassVar = ()
        optional_reads: ClassVar = ()
        libraries: ClassVar = ()
        notes: ClassVar = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"settings are read-only. Keep state in self._{name} instead.")
        super().__setattr__(name, value)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `name: str = "peak"` describes the plugin too; pydantic would make a setting of it.
        inherited = {name for base in cls.__bases__ for name in getattr(base, "__class_vars__", ())}
        for name in inherited & cls.__annotations__.keys():
            cls.__annotations__[name] = ClassVar
