"""Numbers the speakers, for trainers that take no names."""

from speechbuild import DatasetReader


def number_speakers(dataset: DatasetReader) -> dict[str, int]:
    """Return the dataset's own numbers for its speakers, or else their alphabetical places."""
    for numbering in dataset.numberings.values():
        if numbering.field == "speaker":
            return numbering.numbers
    names = {name or "" for name in dataset.index["speaker"].unique().to_pylist()}
    return {name: number for number, name in enumerate(sorted(names))}
