"""The loader's rules for `augment`: when it may run, and the clean copies that go beside it."""

from collections.abc import Iterable

from speechbuild.api.step import written_names
from speechbuild.api.transform import Augmentation, Transform
from speechbuild.dataset.format import is_training_split
from speechbuild.dataset.reader import DatasetReader

#: Before an array's name in `fields`, this asks for a copy of the array as it is stored.
CLEAN_PREFIX = "clean_"


def changes_audio(transform: Transform) -> bool:
    """Tell whether a transform is an augmentation that the features must follow."""
    return isinstance(transform, Augmentation) and "audio" in written_names(transform)


def find_clean_copies(dataset: DatasetReader, fields: Iterable[str]) -> dict[str, str]:
    """Return the stored array for each name in `fields` such as `clean_audio`."""
    originals = {CLEAN_PREFIX + name: name for name in dataset.info["fields"]}
    unknown = [name for name in fields if name not in dataset.field_names]
    return {name: originals[name] for name in unknown if name in originals}


def refuse_held_out(dataset: DatasetReader, transforms: Iterable[Transform]) -> None:
    """Raise ValueError if held-out clips would be augmented only because no split was opened."""
    if not any(isinstance(each, Augmentation) and each.training_only for each in transforms):
        return
    for split in sorted(dataset.index["split"].unique().to_pylist()):
        if not is_training_split(split):
            raise ValueError(
                f"`augment` would change clips of the held-out split {split!r}. Open one split, as "
                "in open_dataset(path, 'train'), or give `training=True` or `training=False`."
            )
