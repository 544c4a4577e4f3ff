"""A Lightning data module for a built dataset. It needs the extra `lightning`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from speechbuild.dataset.store import open_store
from speechbuild.extras import require_extra
from speechbuild.loader.dataset import Dataset, open_dataset
from speechbuild.loader.loader import Loader

require_extra("lightning", "speechbuild.lightning")

from lightning.pytorch import LightningDataModule  # noqa: E402

__all__ = ["DataModule"]


class _Stream:
    """A loader's epochs, end to end. Each of Lightning's goes on where the last one stopped.

    After an early stop or a change of batches, Lightning's counts of epochs and steps are no longer
    the loader's. This way no batch is skipped or repeated, whatever those say.
    """

    def __init__(self, loader: Loader, overfits: bool) -> None:
        self.loader, self._overfits = loader, overfits

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._overfits:
            return iter(self.loader)
        return islice(self._batches(), len(self))

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def _batches(self) -> Iterator[dict[str, Any]]:
        while True:
            state = self.state_dict()
            if state["step"] < len(self):
                self.load_state_dict(state)
            else:
                self.loader.set_epoch(self.loader.epoch + 1)
            yield from self.loader


class DataModule(LightningDataModule):  # type: ignore[misc]
    """Takes the options of `Dataset.loader`. Only training has `where`, `weights` and `transform`.

    By default validation has the splits whose names begin with `val` or `dev`, and testing those
    that begin with `test`. `evaluation` changes options for both, and may hold a `where`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        train: str = "train",
        valid: str | Sequence[str] | None = None,
        test: str | Sequence[str] | None = None,
        where: Any = None,
        evaluation: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._path = path
        self._train, self._valid, self._test = train, valid, test
        self._training_options = {"where": where, "training": True} | options
        unaugmented = {"weights": None, "transform": None, "training": False}
        self._evaluation_options = options | unaugmented | dict(evaluation or {})
        self._stream: _Stream | None = None
        #: A checkpoint's state, until the next train loader takes it.
        self._loaded_state: dict[str, Any] | None = None
        #: Whether this fit has had a train loader, whose place the next one must take over.
        self._is_reloading = False

    @property
    def dataset(self) -> Dataset:
        """The train split. Its `info` has the numberings that a model's sizes come from."""
        return open_dataset(self._path, self._train, where=self._training_options["where"])

    def setup(self, stage: str) -> None:
        """Forget the place of an earlier fit when a new one starts."""
        if stage == "fit":
            self._is_reloading = False
            self._loaded_state = None

    def train_dataloader(self) -> "_Stream":
        """Return the train batches, from where a checkpoint or this fit's last loader stopped."""
        loader = self._make_loader(self._train, **self._training_options)
        if self._loaded_state:
            loader.load_state_dict(self._loaded_state)
        elif self._is_reloading:
            loader.load_state_dict(self.state_dict())
        elif self.trainer is not None:
            loader.set_epoch(self.trainer.current_epoch)
        overfits = bool(self.trainer and self.trainer.overfit_batches)
        self._stream = _Stream(loader, overfits)
        self._is_reloading = True
        self._loaded_state = None
        return self._stream

    def state_dict(self) -> dict[str, Any]:
        """Return the train loader's state.

        Lightning restores a loader's own state only within an epoch, and this one always.
        """
        return self._stream.state_dict() if self._stream is not None else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Keep a checkpoint's state for the next train loader."""
        self._loaded_state = state_dict

    def val_dataloader(self) -> Loader | list[Loader]:
        """Return a loader for each validation split."""
        if self._valid is not None:
            return self._make_evaluation_loaders(self._valid)
        return self._make_evaluation_loaders(self._find_splits("val", "dev"))

    def test_dataloader(self) -> Loader | list[Loader]:
        """Return a loader for each test split."""
        if self._test is not None:
            return self._make_evaluation_loaders(self._test)
        # With no split to test on, opening "test" gives the reader's error.
        return self._make_evaluation_loaders(self._find_splits("test") or ["test"])

    def _find_splits(self, *prefixes: str) -> list[str]:
        splits = open_store(self._path).read_description()["splits"]
        return [split for split in splits if split.startswith(prefixes)]

    def _make_evaluation_loaders(self, splits: str | Sequence[str]) -> Loader | list[Loader]:
        if isinstance(splits, str):
            splits = [splits]
        loaders = [self._make_loader(split, **self._evaluation_options) for split in splits]
        return loaders[0] if len(loaders) == 1 else loaders

    def _make_loader(self, split: str, where: Any = None, **options: Any) -> Loader:
        if self.trainer is not None:
            ranks = self.trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
            options = {"rank": ranks["rank"], "world_size": ranks["num_replicas"]} | options
        return open_dataset(self._path, split, where=where).loader(**options)
