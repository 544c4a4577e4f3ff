"""Random access to a built dataset, through the byte ranges in its index."""

import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from speechbuild.audio import decode_flac
from speechbuild.dataset.format import INDEX, SHARDS, decode_array
from speechbuild.dataset.numbers import Numbers
from speechbuild.dataset.store import Folder, Span, store_at
from speechbuild.errors import DatasetError, suggest

if TYPE_CHECKING:
    from speechbuild.loader.loader import Loader

Sample = dict[str, Any]


def open_dataset(
    path: str | os.PathLike[str], split: str | None = None, *, where: Any = None
) -> "Dataset":
    """Open one split of a built dataset, or all of it, in a folder or at a URL.

    `where` selects by the index's columns, as in `{"speaker": ["a", "b"], "duration": {"max": 9}}`.
    """
    return Dataset(path, split, where=where)


class Dataset:
    """A sequence of samples. It holds no open file, so loader workers can share it."""

    def __init__(
        self, path: str | os.PathLike[str], split: str | None = None, *, where: Any = None
    ) -> None:
        self._store = store = store_at(path)
        store.refuse_half_published()
        #: The folder as a Path, or the URL as a string without its credentials.
        self.path: Any = Path(store.location) if isinstance(store, Folder) else store.location
        self.split = split
        try:
            #: The content of dataset.json.
            self.info = store.description()
        except OSError as error:
            raise DatasetError(f"{self.path} cannot be read: {error}") from None
        if split is not None and split not in self.info["splits"]:
            hint = suggest(split, self.info["splits"])
            raise DatasetError(f"{self.path} has no samples in a split {split!r}. {hint}")
        self._shard_sizes = {
            shard["name"]: shard["bytes"]
            for shard in self.info["shards"]
            if split in (None, shard["split"])
        }
        #: A pyarrow table with one row per sample, in the order of this sequence.
        self.index = self._read_index(where)

    @property
    def shards(self) -> list[Any]:
        """The shards' paths or URLs, as `webdataset` takes them. `where` does not apply to them."""
        return [self._store.locate(f"{SHARDS}/{name}") for name in self._shard_sizes]

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Sample]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: SupportsIndex) -> Sample:
        """The fields of the JSON member, `key`, `source`, `split`, audio, arrays and numbers."""
        number = range(len(self))[operator.index(number)]
        columns = ("id", "key", "source", "split", "shard", "members")
        row = {column: self.index[column][number].as_py() for column in columns}
        shard, members = row.pop("shard"), row.pop("members")
        with self._reading(shard, row["id"]):
            parts = self._read_spans(shard, [(each["offset"], each["size"]) for each in members])
            sample = self._decode(row, zip((each["name"] for each in members), parts, strict=True))
        self._refuse_rebuilt()
        return sample

    def loader(self, batch_size: int | str | None = None, **options: Any) -> "Loader":
        """Padded batches for training or evaluation. docs/reference/loader.md has the options."""
        from speechbuild.loader.loader import Loader

        return Loader(self, batch_size=batch_size, **options)

    def collate(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """A `collate_fn` for your own DataLoader, which pads as `loader` does."""
        from speechbuild.loader.collation import Collator

        return Collator(self)(samples)

    def bucketing(
        self, batch_size: int | str | None = None, **options: Any
    ) -> Callable[[Iterable[Sample]], Iterator[list[Sample]]]:
        """A stage for a `webdataset` pipeline. It also takes `max_duration` and `buckets`."""
        from speechbuild.loader.stage import BucketingStage

        return BucketingStage(self, batch_size=batch_size, **options)

    def _read_index(self, where: Any) -> Any:
        import pyarrow
        import pyarrow.parquet

        from speechbuild.dataset.selection import select

        try:
            # In Arrow's own memory: its threads can release Python's as that exits, and abort it.
            sink = pyarrow.BufferOutputStream()
            sink.write(self._store.read(INDEX))
            only = [("split", "=", self.split)] if self.split else None
            index = pyarrow.parquet.read_table(pyarrow.BufferReader(sink.getvalue()), filters=only)
        except (OSError, pyarrow.ArrowException) as error:
            raise DatasetError(f"{self.path}/{INDEX} cannot be read: {error}") from None
        if where is not None and not len(index := select(index, where)):
            raise DatasetError(f"no sample of {self.path} is selected by where={where!r:.200}")
        return index

    def _read_spans(self, shard: str, spans: Iterable[Span]) -> list[bytes]:
        return self._store.read_spans(f"{SHARDS}/{shard}", spans, self._shard_sizes[shard])

    def _decode(self, row: Mapping[str, Any], members: Iterable[tuple[str, bytes]]) -> Sample:
        sample = dict(row)
        for name, data in members:
            field, _, encoding = name.rpartition(".")
            if encoding == "json":
                sample |= json.loads(data)
            elif encoding == "flac":
                sample[field or "audio"] = decode_flac(data).samples
            elif encoding == "npy":
                sample[field] = decode_array(data)
        if sample["id"] != row["id"]:
            raise ValueError("another sample is in its place")
        self._numbers.add_to(sample)
        return sample

    @contextmanager
    def _reading(self, shard: str, utterance: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, RuntimeError, EOFError) as error:
            self._refuse_rebuilt()
            raise DatasetError(
                f"{self.path}/{SHARDS}/{shard}: cannot read {utterance!r}: {error}. "
                "`speechbuild verify` tells whether the shard is damaged."
            ) from error

    def _refuse_rebuilt(self) -> None:
        try:
            self._store.refuse_rebuilt(self.info["fingerprint"])
        except OSError as error:
            raise DatasetError(f"{self.path} cannot be read: {error}") from None

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self.info)
