import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from speechbuild import Array, Audio, BuildError, Drop, Sidecar, Step, Utterance, choose_hop_length
from speechbuild_attach.fitting import fit_durations, fit_frames
from speechbuild_attach.loading import as_array, load

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Attach(Step):
    """Take each utterance's array from a file, and check it against the frames of its audio."""

    name = "attach"
    version = 1
    reads = ("audio",)
    libraries = ("numpy", "torch")

    #: The name of the array in the dataset.
    field: str
    #: The column that has the array's path, relative to the list that the row is in.
    column: str | None = None
    # Not a Path, which would count as one file in the cache key.
    #: The array's path, relative to the recipe, with {id}, {stem} or any column in braces.
    pattern: str | None = None
    #: One file of all arrays, each under the stem of its audio file.
    file: Path | None = None
    #: What must match the audio's frames: the array's length, or its sum. By default `durations` if
    #: `field` ends in that word, or else `frames`.
    check: Literal["frames", "durations", "none"] | None = None
    #: The axis of time, or null for an array without one. Null needs `check: none`.
    time_axis: int | None = -1
    #: Samples from one frame to the next. By default that of `features`, or else 256.
    hop_length: int | None = Field(None, ge=1)
    #: Frames by which an array may miss. It is then made to fit.
    tolerance: int = Field(0, ge=0)
    #: By default float32, int64 or bool, as each file has it.
    dtype: Literal["float32", "int64"] | None = None
    #: The value that fills a batch.
    pad_value: float = Field(0, allow_inf_nan=False)

    _folder: Path = PrivateAttr(Path())
    _table: Mapping[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _take_one_place(self, info: ValidationInfo) -> Self:
        if [self.column, self.pattern, self.file].count(None) != 2:
            raise ValueError("give one of `column`, `pattern` and `file`")
        if self.pattern is not None and not _PLACEHOLDER.search(self.pattern):
            raise ValueError("the pattern should have {id}, {stem} or a column in braces")
        if self.time_axis is None and self._check != "none":
            raise ValueError("an array without a time axis needs `check: none`")
        if self.field in ("audio", "recording", "text", "speaker", "speaker_id", "label_id"):
            raise ValueError(f"`field` should be the name of an array, not {self.field!r}")
        if info.context:
            self._folder = info.context["folder"]
        return self

    @property
    def _check(self) -> str:
        if self.check:
            return self.check
        return "durations" if self.field.endswith("durations") else "frames"

    @property
    def optional_reads(self) -> list[str]:
        """The tokens, if the array has a duration for each of them."""
        if self._check == "durations" and self.field == "durations":
            return ["text_tokens"]
        return []

    @property
    def writes(self) -> list[Array]:
        """The one array. It has a hop length if it is checked against the audio's frames."""
        hop_length = self.hop_length if self._check == "frames" else None
        pad = int(self.pad_value) if self.pad_value.is_integer() else self.pad_value
        return [Array(self.field, time_axis=self.time_axis, hop_length=hop_length, pad=pad)]

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Refuse a column that no source has, or stems that `file` cannot tell apart."""
        rows = (row for own in sources.values() for row in own)
        if self.file:
            _refuse_shared_stems(rows)
            return self
        lacking = set(_PLACEHOLDER.findall(self.pattern or "")) - {"id", "stem"}
        if self.column:
            lacking.add(self.column)
        for row in rows:
            lacking -= row.fields.keys()
            if not lacking:
                return self
        raise ValueError(f"no source has the column {min(lacking)!r}")

    def prepare_beside(self, arrays: Mapping[str, Array]) -> Self:
        """Settle `hop_length`."""
        return self.model_copy(update={"hop_length": choose_hop_length(self.hop_length, arrays)})

    def find_sidecar(self, utterance: Utterance) -> Sidecar | None:
        """Return where a row's array is, or None if the row lacks a column for it."""
        if self.file:
            return Sidecar(_stem(utterance))
        if self.column:
            name = utterance.fields.get(self.column)
            if not name:
                return None
            list_folder = os.path.dirname(os.fspath(utterance.origin.file))
            return Sidecar(str(name), os.path.join(list_folder, str(name)))
        values = {**utterance.fields, "id": utterance.id, "stem": _stem(utterance)}
        pattern = self.pattern or ""
        if any(values.get(name) is None for name in _PLACEHOLDER.findall(pattern)):
            return None

        def filled(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)

        # The folders before the first placeholder stay out of the name, and so out of the key.
        folder = os.path.dirname(pattern[: pattern.index("{")])
        name = filled(pattern[len(folder) :].lstrip("/"))
        shown = name if os.path.isabs(folder) else os.path.join(folder, name)
        return Sidecar(shown, f"{self._folder / os.path.expanduser(folder)}/{name}")

    def setup(self, device: str) -> None:
        """Load `file`, if all the arrays are in one."""
        if self.file:
            try:
                table = load(self.file.read_bytes())
                if not isinstance(table, Mapping):
                    raise ValueError("it should hold a dict, with an array under each stem")
            except ValueError as error:
                raise BuildError(f"{self.file}: {error}") from None
            self._table = {str(stem): value for stem, value in table.items()}

    def process(
        self, audio: Audio, sidecar: Sidecar | None, text_tokens: NDArray[Any] | None = None
    ) -> dict[str, Any]:
        """Return the utterance's array. Drop it if that is missing, unreadable or misfits."""
        if sidecar is None:
            raise Drop(
                "missing_array", f"the row gives no {self.column or self.pattern}", faulty=True
            )
        if self.file:
            name, found = f"{self.file.name}[{sidecar.name!r}]", self._table.get(sidecar.name)
        else:
            name, found = sidecar.name, sidecar.read()
        if found is None:
            raise Drop("missing_array", f"there is no {name}", faulty=True)
        try:
            array = as_array(found if self.file else load(found), self.dtype)
        except ValueError as error:
            raise Drop("unreadable_array", f"{name}: {error}", faulty=True) from None
        try:
            return {self.field: self._fitted(array, audio, text_tokens)}
        except ValueError as error:
            raise Drop("array_mismatch", f"{name}: {error}", faulty=True) from None

    def _fitted(
        self, array: NDArray[Any], audio: Audio, tokens: NDArray[Any] | None
    ) -> NDArray[Any]:
        axis, frames = self.time_axis or 0, 1 + len(audio.samples) // (self.hop_length or 1)
        if not -array.ndim <= axis < array.ndim:
            raise ValueError(f"its shape is {array.shape}, with no axis {axis}")
        if self._check == "durations":
            count = None if tokens is None else len(tokens)
            return fit_durations(array, count, frames, self.tolerance)
        if self._check == "frames":
            return fit_frames(array, axis, frames, self.tolerance)
        return array


def _stem(utterance: Utterance) -> str:
    recording = utterance.recording
    return os.path.splitext(os.path.basename(recording.member or recording.path))[0]


def _refuse_shared_stems(rows: Iterable[Utterance]) -> None:
    """Two clips of one length would get each other's array, and no check would see it."""
    first: dict[str, tuple[str, str | None]] = {}
    for row in rows:
        place = os.path.abspath(row.recording.path), row.recording.member
        other = first.setdefault(_stem(row), place)
        if other != place:
            raise ValueError(
                f"{other[1] or other[0]} and {place[1] or place[0]} have the same stem, so `file` "
                "cannot tell them apart. Limit the step with `only`, or use `pattern`."
            )
