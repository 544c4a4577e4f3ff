"""The options of `Dataset.loader` that are its own. Transform plugins add the others."""

import os
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from speechbuild.errors import suggest

Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Model = TypeVar("Model", bound=BaseModel)


class Batching(BaseModel):
    """The options that decide which samples share a batch."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    #: The most samples in a batch, or the sizes that the `rnnt` check found for each bucket.
    batch_size: Count | Literal["validation"] | None = None
    #: The most seconds in a batch, with its padding.
    max_duration: Seconds | None = None
    #: How many to fit, or their boundaries. By default as few as keep the padding under 5%.
    buckets: Annotated[int, Field(ge=1, le=512)] | tuple[NonNegativeFloat, ...] | None = None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.batch_size is None and self.max_duration is None:
            raise ValueError("give `batch_size` or `max_duration`")
        if self.batch_size == "validation" and self.buckets is not None:
            raise ValueError("validation's sizes are for the dataset's own buckets: omit `buckets`")
        if isinstance(self.buckets, tuple) and any(a >= b for a, b in pairwise(self.buckets)):
            raise ValueError("`buckets` should ascend")
        return self


class PluginFiles(BaseModel):
    """The option that is needed before the others can be known."""

    #: Local files that register transforms, beside the installed plugins.
    plugins: tuple[Path, ...] = ()

    @field_validator("plugins", mode="before")
    @classmethod
    def _allow_one_file(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | os.PathLike) else value


class Options(Batching, PluginFiles):
    """All of the loader's own options."""

    rank: int | None = Field(None, ge=0)
    world_size: Count | None = None
    seed: int = Field(0, ge=0)
    #: By default, unless a held-out split was opened.
    training: bool | None = None
    access: Literal["random", "sequential"] = "random"
    weights: str | Mapping[Any, Any] | None = None
    #: What `load_state_dict` does with the state of another dataset or other batches.
    if_changed: Literal["fail", "restart"] = "fail"

    num_workers: int = Field(0, ge=0)
    pin_memory: bool = False
    multiprocessing_context: Any = None

    fields: tuple[str, ...] | None = None
    pad: Mapping[str, int | float] = Field(default_factory=dict)
    #: How many samples of audio to cut from each clip.
    segment: Count | None = None
    transform: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    #: Augmentations, each a name or `{name: settings}`.
    augment: Any = None
    #: Fields that stay as they are stored, though `augment` changes the audio.
    keep_clean: tuple[str, ...] = ()


def parse_options(
    model: type[Model], given: Mapping[str, Any], context: Mapping[str, Any] | None = None
) -> Model:
    """Return the model of these keyword options, or raise an error about the first wrong one.

    The error is a TypeError for an unknown option, and a ValueError for a wrong value.
    """
    for name in given:
        if name not in model.model_fields:
            raise TypeError(f"unknown option {name!r}. {suggest(name, model.model_fields)}")
    try:
        return model.model_validate(given, context=context)
    except ValidationError as error:
        raise ValueError(_describe_first_problem(error, given)) from None


def _describe_first_problem(error: ValidationError, given: Mapping[str, Any]) -> str:
    problems = error.errors()
    location = problems[0]["loc"][:1]
    # A union gives a message for each of its types.
    messages = [problem["msg"] for problem in problems if problem["loc"][:1] == location]
    cause = "; or ".join(dict.fromkeys(messages)).removeprefix("Value error, ")
    if not location:
        return cause
    name = str(location[0])
    if name not in given:
        return f"{name}: {cause}"
    return f"{name}={given[name]!r:.60}: {cause}"
