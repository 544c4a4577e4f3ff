"""The public `Dataset`: a reader, with the methods that make batches from it.

Those methods import their modules when they are called, since opening a dataset must not import
torch.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict
from speechbuild.loader.held_out import refuse_held_out
from speechbuild.loader.trainer_phase import ReadByTrainer

if TYPE_CHECKING:
    from speechbuild.loader.examples import Examples
    from speechbuild.loader.loader import Loader


class Dataset(DatasetReader, ReadByTrainer):
    """A sequence of samples. It holds no open file, so loader workers can share it."""

    _may_be_trained_on = False

    @overload
    def __getitem__(self, which: SupportsIndex | str) -> SampleDict: ...

    @overload
    def __getitem__(self, which: slice) -> list[SampleDict]: ...

    def __getitem__(self, which: SupportsIndex | str | slice) -> SampleDict | list[SampleDict]:
        """Return a sample by its place, its id or its key, or a list of samples for a slice.

        Raise ValueError if a Trainer would train on held-out clips because no split was opened.
        """
        if not self._may_be_trained_on and self._find_trainer_phase() == "training":
            refuse_held_out(self)
            self._may_be_trained_on = True
        return super().__getitem__(which)

    def loader(self, batch_size: int | str | None = None, **options: Any) -> "Loader":
        """Return a loader of padded batches. docs/reference/loader.md has the options."""
        from speechbuild.loader.loader import Loader

        return Loader(self, batch_size=batch_size, **options)

    def collate(self, samples: Sequence[SampleDict]) -> dict[str, Any]:
        """Return the samples as one batch, padded as `loader` pads. This suits `collate_fn`."""
        from speechbuild.loader.collation import Collator

        # The Trainer of transformers keeps `label`, whatever the model.
        if samples and all(sample.keys() <= {"label"} for sample in samples):
            raise ValueError(
                "the samples have no field that the model takes. Give `open_dataset` the option "
                "that makes the model's inputs, such as `feature_extractor`."
            )
        return Collator(self)(samples)

    def bucketing(
        self, batch_size: int | str | None = None, **options: Any
    ) -> Callable[[Iterable[SampleDict]], Iterator[list[SampleDict]]]:
        """Return a stage for a `webdataset` pipeline. It takes `max_duration` and `buckets` too."""
        from speechbuild.loader.pipeline import BucketingStage

        return BucketingStage(self, batch_size=batch_size, **options)


@overload
def open_dataset(
    path: str | os.PathLike[str], split: str | None = None, *, where: Any = None
) -> Dataset: ...


@overload
def open_dataset(
    path: str | os.PathLike[str], split: str | None = None, *, where: Any = None, **options: Any
) -> "Examples": ...


def open_dataset(
    path: str | os.PathLike[str], split: str | None = None, *, where: Any = None, **options: Any
) -> "Dataset | Examples":
    """Open one split of a built dataset, or all of it, in a folder or at a URL.

    `where` selects by the index's columns, as in `{"speaker": ["a", "b"], "duration": {"max": 9}}`.
    With any of the loader's options, the result is `Examples`, which a trainer takes as they are.
    """
    dataset = Dataset(path, split, where=where)
    if not options:
        return dataset
    from speechbuild.loader.examples import Examples

    return Examples(dataset, **options)
