"""The loader's rules for `augment`: which items change the audio, and the clean copies."""

from collections.abc import Iterable

from speechbuild.api.step import written_names
from speechbuild.api.transform import Augmentation, Transform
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
