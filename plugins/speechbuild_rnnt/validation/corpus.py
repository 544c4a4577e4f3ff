"""A dataset as the check sees it: every length from the index, and samples from the shards."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild import CheckFailed, Dataset, DatasetError, RecipeError

Rows = NDArray[np.intp]
Fault = dict[str, str]
TOKENS = "text_tokens"
_SHOWN = 10


class Example(NamedTuple):
    """The model's inputs for one row of the dataset."""

    row: int
    #: (frames, bins)
    features: NDArray[np.float32]
    tokens: NDArray[np.int64]


def fail(faults: list[Fault]) -> CheckFailed:
    """Return the CheckFailed that names the faulty utterances."""
    lines = [f"{len(faults):,} of the utterances checked cannot be trained on:"]
    lines += [f"{each['id']!r}: {each['cause']}" for each in faults[:_SHOWN]]
    if len(faults) > _SHOWN:
        lines.append(
            f"and {len(faults) - _SHOWN:,} more. `speechbuild validate` lists them all in "
            "validation.json. To get a dataset to run it on, build with --set 'validate=[]'."
        )
    return CheckFailed("\n  ".join(lines), findings={"suspects": faults})


class Corpus:
    def __init__(
        self, dataset: Dataset, features: str, vocabulary_size: int | None, ignored: Collection[str]
    ) -> None:
        self.dataset, self.features = dataset, features
        fields = dataset.info["fields"]
        for name in (features, TOKENS):
            if name == "audio" or fields.get(name, {}).get("time_axis") is None:
                raise RecipeError(f"{name!r} is not an array of frames or tokens in this dataset")
        #: The descriptions of the arrays that are checked.
        self.fields: dict[str, dict[str, Any]] = {
            name: field
            for name, field in fields.items()
            if name not in ignored or name in (features, TOKENS)
        }
        self.ignored = ignored
        self.symbols = _symbols(dataset, vocabulary_size)
        self._classes = min(len(self.symbols), vocabulary_size or len(self.symbols))
        numbering = {symbol: number for number, symbol in enumerate(self.symbols)}
        # Capitals cannot be heard, and would make a right transcript look wrong.
        self._small_letters = np.array(
            [numbering.get(symbol.lower(), number) for number, symbol in enumerate(self.symbols)]
        )
        self.frames, self.tokens = self.lengths_of(features), self.lengths_of(TOKENS)
        self.durations: NDArray[np.float64] = dataset.require_column("duration", "rnnt").to_numpy()
        numbers = dataset.require_column("bucket", "rnnt").to_numpy()
        #: The rows in each bucket that has any.
        self.buckets = {int(each): np.flatnonzero(numbers == each) for each in np.unique(numbers)}
        self._bins: int | None = None
        self._columns: dict[str, Any] = {}

    def lengths_of(self, field: str) -> NDArray[np.int64]:
        """Return a field's length in each row, or -1 where a sample lacks the field."""
        return np.asarray(self.dataset.require_column(f"{field}_len", "rnnt").fill_null(-1))

    def value(self, column: str, row: int) -> Any:
        """Return one cell of the index."""
        if column not in self._columns:
            self._columns[column] = self.dataset.require_column(column, "rnnt")
        return self._columns[column][int(row)].as_py()

    def fault(self, row: int, cause: str) -> Fault:
        """Return the record of what is wrong with a row."""
        return {"id": self.value("id", row), "cause": cause}

    def largest(self, rows: Rows) -> int:
        """Return the row with the largest lattice."""
        return int(rows[np.argmax(self.frames[rows] * (self.tokens[rows] + 1))])

    def require_valid(self, rows: Iterable[int]) -> None:
        """Read these rows, and raise CheckFailed if any has a flaw or an odd number of bins."""
        bins = {each.row: each.features.shape[1] for each in self.read(rows)}
        self._bins = Counter(bins.values()).most_common(1)[0][0]
        for _ in self.read(row for row, own in bins.items() if own != self._bins):
            pass

    def read(self, rows: Iterable[int]) -> Iterator[Example]:
        """Yield the rows that have no flaw, and then raise CheckFailed if there were others."""
        faults = []
        for row in rows:
            try:
                sample = self.dataset[row]
            except DatasetError as error:
                cause = f"it cannot be read from {self.value('shard', row)}: {error.__cause__}"
                faults.append(self.fault(row, cause))
                continue
            flaw = self._flaw_in_fields(row, sample) or self._flaw_in_inputs(sample)
            if flaw:
                faults.append(self.fault(row, flaw))
                continue
            features = np.moveaxis(
                sample[self.features], self.fields[self.features]["time_axis"], 0
            )
            yield Example(row, features.astype(np.float32), self._small_letters[sample[TOKENS]])
        if faults:
            raise fail(faults)

    def _flaw_in_fields(self, row: int, sample: dict[str, Any]) -> str | None:
        for name, field in self.fields.items():
            array, axis = sample.get(name), field["time_axis"]
            if array is not None and not np.isfinite(array).all():
                count = np.count_nonzero(~np.isfinite(array))
                return f"{name} has {count:,} of {array.size:,} values that are not finite"
            if axis is not None:
                expected = self.value(f"{name}_len", row)
                actual = array.shape[axis] if array is not None and array.ndim > axis else None
                if actual != expected:
                    return (
                        f"{name} has the length {actual} in the shard, and {expected} in the index"
                    )
        return None

    def _flaw_in_inputs(self, sample: dict[str, Any]) -> str | None:
        features, tokens = sample[self.features], sample[TOKENS]
        if features.ndim != 2 or not features.size:
            return f"{self.features} has the shape {features.shape}, and should be a matrix"
        bins = features.size // features.shape[self.fields[self.features]["time_axis"]]
        if self._bins not in (None, bins):
            return f"{self.features} has {bins} bins, and other utterances have {self._bins}"
        if tokens.ndim != 1 or tokens.dtype.kind not in "iu":
            return f"{TOKENS} is {tokens.dtype} of shape {tokens.shape}, not a row of integers"
        wrong = tokens[(tokens < 0) | (tokens >= self._classes)]
        if len(wrong):
            return f"{TOKENS} has {wrong[0]}, and the vocabulary has {self._classes} symbols"
        return None


def _symbols(dataset: Dataset, size: int | None) -> list[str]:
    name = dataset.info["fields"][TOKENS].get("vocabulary")
    if name:
        return list(dataset.info["statistics"][name]["symbols"])
    if size is None:
        raise CheckFailed(f"{TOKENS} comes without a vocabulary. Set `vocabulary_size`.")
    return [f"<{number}>" for number in range(size)]
