"""The keys of a recipe, apart from each plugin's own settings."""

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    RootModel,
    field_validator,
    model_validator,
)

from speechbuild.api.languages import Language
from speechbuild.api.plugin import Settings
from speechbuild.api.values import Scalar, is_among
from speechbuild.dataset.buckets import LADDER


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError("should be made of letters, digits, '_', '-' and '.'")
    return name


def _listed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if value is None:
        return []
    return [value]


def _scalars(value: Any) -> Any:
    values = _listed(value)
    if not all(isinstance(each, Scalar) for each in values):
        raise ValueError("should be a value or a list of values")
    return values


# These end up in file names.
Name = Annotated[str, AfterValidator(_plain_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Values = Annotated[tuple[Scalar, ...], BeforeValidator(_scalars)]
Share = Annotated[float, Field(ge=0, le=1)]


class TopLevel(Settings):
    #: The dataset's name, of letters, digits, `_`, `-` and `.`
    name: Name
    #: The dataset's folder. By default build/NAME.
    output: Path | None = None
    #: The cache's folder. By default build/cache. Recipes may share one.
    cache: Path | None = None
    #: An older dataset.json, whose numbers, tokenizer and statistics are kept.
    extends: Path | None = None
    #: Local plugin files. They are code, and are run.
    plugins: Annotated[tuple[Path, ...], BeforeValidator(_listed)] = ()
    #: For a name that several plugins have: the distribution or the local file that is meant.
    use: dict[str, str] = Field(default_factory=dict)
    #: The corpora.
    sources: list[Any] = Field(min_length=1)
    #: The file of decisions that `speechbuild review` writes and every build applies. `false`
    #: builds without the decisions that lie beside the recipe.
    review: Literal[False] | Path | None = None
    #: Run in this order. A bare name takes the defaults.
    steps: list[Any] = Field(min_length=1)
    #: Each held-out split's share; `by`: utterance, speaker or recording; `leaks`: drop or keep.
    splits: dict[str, Any] | None = None
    #: What ships, and in how many files.
    shards: dict[str, Any] | None = None
    #: Checks that the dataset must pass before it is published.
    checks: Annotated[list[Any], BeforeValidator(_listed)] = Field([], alias="validate")
    #: The build fails if a larger share of any one source is unreadable.
    max_faulty: Share = 0.25
    #: Whether a build writes report.html and a dataset card.
    report: bool = True


class SourceOptions(Settings):
    """What every source takes beside its own settings."""

    #: By default its kind. It is part of each sample's key, and so decides its split.
    name: str | None = Field(None, min_length=1)
    #: Puts all its rows in this split.
    split: Name | None = None
    #: Columns that every row gets.
    set: dict[str, Any] = Field(default_factory=dict)


class Only(Settings):
    """Limits a step to some utterances. Any other key is a column. An empty list sets no limit."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Values] = Field(init=False)

    #: The splits that the step applies to. By default all.
    split: Names = ()
    #: The names of the sources that the step applies to. By default all.
    source: Names = ()

    @property
    def columns(self) -> dict[str, tuple[Scalar, ...]]:
        """The values that are selected in each column but `split` and `source`."""
        return {name: values for name, values in self.__pydantic_extra__.items() if values}

    @property
    def fields(self) -> list[str]:
        """The fields that decide whether an utterance is selected, and that a step can change."""
        return ["split", *self.columns] if self.split else list(self.columns)

    def selects(self, value_of: Callable[[str], Any]) -> bool:
        """Tell whether the step applies to the utterance whose fields `value_of` gives."""
        if self.split and value_of("split") not in self.split:
            return False
        if self.source and value_of("source") not in self.source:
            return False
        return all(self.accepts(name, value_of(name)) for name in self.columns)

    def accepts(self, column: str, value: Any) -> bool:
        """Tell whether a value is among those selected in one of `columns`."""
        choices = self.__pydantic_extra__[column]
        if column == "lang" and isinstance(value, str):
            return any(Language.of(each).includes(Language.of(value)) for each in choices)
        return is_among(value, choices)


class Shares(RootModel[dict[Name, Share]]):
    """The share of each held-out split."""

    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="after")
    def _leave_room_for_train(self) -> Self:
        if "train" in self.root:
            raise ValueError("leave out train, which takes the rest")
        if sum(self.root.values()) > 1 + 1e-9:
            raise ValueError("the shares should add up to 1 at most")
        return self


class Splits(Settings):
    shares: dict[str, float]
    by: Literal["utterance", "speaker", "recording", "piece"] = "utterance"
    leaks: Literal["drop", "keep"] = "drop"

    @property
    def follows(self) -> str | None:
        """The field that decides a row's split, if a step can rewrite it."""
        return {"speaker": "speaker", "piece": "recording"}.get(self.by)


class Shards(Settings):
    #: The most bytes in a shard, as in `500MB`. Each split gets the smallest power-of-two number of
    #: shards that keeps to this.
    max_size: ByteSize = Field(ByteSize(500_000_000), gt=0)
    #: The number of shards for train, in place of max_size.
    count: int | None = Field(None, ge=1, le=1_000_000)
    #: Ascending boundaries in seconds. By default 0.25 to 64, by a ratio of 2^(1/4).
    buckets: tuple[Annotated[float, Field(gt=0)], ...] = LADDER
    #: The audio and arrays that ship. By default all.
    fields: Names | None = None
    #: float16 halves every array of floats.
    dtype: Literal["float32", "float16"] = "float32"
    #: by_field writes aligned tars: one set for the audio, one for each array, and one for the text
    #: and JSON. A changed field then rewrites only its own. max_size then bounds the audio's tars.
    layout: Literal["by_sample", "by_field"] = "by_sample"

    @field_validator("buckets")
    @classmethod
    def _ascend(cls, buckets: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in pairwise(buckets)):
            raise ValueError("should be in ascending order")
        return buckets
