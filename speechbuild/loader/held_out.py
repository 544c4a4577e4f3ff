"""Keeps held-out clips from being treated as training clips because no split was opened."""

from speechbuild.dataset.format import is_training_split
from speechbuild.dataset.reader import DatasetReader


def refuse_held_out(dataset: DatasetReader, harm: str = "the Trainer would train on") -> None:
    """Raise ValueError if a dataset has held-out clips, and was opened without a split."""
    if dataset.split is not None or all(map(is_training_split, dataset.info["splits"])):
        return
    for split in sorted(dataset.index_reader.read_codes("split")[0]):
        if not is_training_split(split):
            raise ValueError(
                f"{harm} clips of the held-out split {split!r}. Open one split, as in "
                "open_dataset(path, 'train'). Or give `training=True` to train on all, or "
                "`training=False` to evaluate."
            )
