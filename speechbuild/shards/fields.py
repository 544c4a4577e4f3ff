"""The dataset's fields: the type of each scalar, and the form of each audio and array."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from speechbuild.cache.records import Blob
from speechbuild.errors import BuildError
from speechbuild.job.job import Job
from speechbuild.job.run import Run
from speechbuild.job.warnings import save_warning
from speechbuild.shards.samples import shipped_blobs, shipped_dtype
from speechbuild.sources.rows import Row

_TYPE_NAMES = {type(None): "null", bool: "bool", int: "int64", float: "float64", str: "string"}


class PartitionFields(Struct, frozen=True):
    """The fields of one partition's samples."""

    sources: set[str]
    #: By scalar field: the names of its values' types.
    types: dict[str, set[str]]
    #: By field: its first blob of each dtype, sample rate and width, with the id of that row.
    examples: dict[str, list[tuple[Blob, str]]]


def summarize_fields(job: Job, rows: Iterable[Row]) -> PartitionFields:
    """Return the fields of a partition's finished rows."""
    fields, seen = PartitionFields(set(), defaultdict(set), defaultdict(list)), set()
    for row in rows:
        fields.sources.add(row.source)
        for name, value in row.scalars.items():
            fields.types[name].add(type_of(value))
        for name, blob in shipped_blobs(row, job).items():
            form = name, blob.dtype, blob.sample_rate, _frame_shape(job, name, blob)
            if form not in seen:
                seen.add(form)
                fields.examples[name].append((blob, row.id))
    return fields


class DatasetFields:
    """Takes in one partition at a time."""

    def __init__(self, run: Run) -> None:
        self._run = run
        #: The sources that have samples.
        self.sources: set[str] = set()
        self._types: dict[str, set[str]] = defaultdict(set)
        #: By field: its first blob, and the id of that row.
        self._blobs: dict[str, tuple[Blob, str]] = {}
        self._uneven: set[str] = set()
        self._sample_rates: dict[str, set[int]] = defaultdict(set)

    def add(self, fields: PartitionFields) -> None:
        """Add a partition. Raise BuildError if an array's dtype varies."""
        self.sources |= fields.sources
        for name, types in fields.types.items():
            self._types[name] |= types
        for name, examples in fields.examples.items():
            for blob, utterance in examples:
                self._add_blob(name, blob, utterance)

    def columns(self) -> dict[str, str]:
        """Return a type for each scalar field that holds all its values."""
        return {name: common_type(types) for name, types in sorted(self._types.items())}

    def arrays(self) -> dict[str, dict[str, Any]]:
        """Return the description of each audio and array field."""
        fields, optional_keys = {}, ("hop_length", "aligned", "vocabulary")
        for name, (blob, _) in sorted(self._blobs.items()):
            rates = self._sample_rates.get(name)
            if rates:
                rate = min(rates) if len(rates) == 1 else None
                fields[name] = {"dtype": blob.dtype, "time_axis": 0, "rate": rate, "pad": 0}
            else:
                array = self._run.job.arrays[name]
                fields[name] = {
                    "dtype": shipped_dtype(blob, self._run.job),
                    **{key: array[key] for key in ("time_axis", "rate", "pad")},
                    **{key: array[key] for key in optional_keys if array[key]},
                }
        return fields

    def _add_blob(self, name: str, blob: Blob, utterance: str) -> None:
        job = self._run.job
        first, first_id = self._blobs.setdefault(name, (blob, utterance))
        if blob.dtype != first.dtype:
            raise BuildError(
                f"the field {name!r} is {first.dtype} for {first_id!r} but {blob.dtype} for "
                f"{utterance!r}. Its step should always return one dtype."
            )
        is_uneven = _frame_shape(job, name, blob) != _frame_shape(job, name, first)
        if is_uneven and name not in self._uneven:
            self._uneven.add(name)
            shapes = f"it is both {first.shape} and {blob.shape}"
            save_warning(self._run.paths, f"the frames of {name!r} differ in shape: {shapes}")
        if blob.sample_rate:
            self._sample_rates[name].add(blob.sample_rate)


def _frame_shape(job: Job, name: str, blob: Blob) -> tuple[int, ...]:
    """Return the shape of one frame, or () unless the field is an array with a steady rate."""
    array = job.arrays.get(name)
    if not array or not (array["rate"] or array["hop_length"]):
        return ()
    axis = (array["time_axis"] or 0) % max(len(blob.shape), 1)
    return *blob.shape[:axis], *blob.shape[axis + 1 :]


def type_of(value: Any) -> str:
    """Return the name of the type of a column that has this value."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "json"
    return _TYPE_NAMES.get(type(value), "json")


def common_type(types: set[str]) -> str:
    """Return the type of a column that has values of all these types."""
    present = types - {"null"} or {"string"}
    if present == {"int64", "float64"}:
        return "float64"
    return min(present) if len(present) == 1 else "json"
