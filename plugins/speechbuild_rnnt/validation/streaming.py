"""Reads shards as a user's training code would: with `webdataset`, and not through the index."""

import tarfile
from itertools import islice
from pathlib import Path

from webdataset.tariterators import group_by_keys, tar_file_expander

from speechbuild import CheckFailed, Dataset

_SHARDS, _SAMPLES_PER_SHARD = 16, 8


def stream_back(dataset: Dataset, members: list[str], share: float) -> None:
    """Check that every shard has its size, and that a few begin as the index says.

    `share` is how much of the dataset may be read.
    """
    shards = list(zip(dataset.shards, dataset.info["shards"], strict=True))
    for path, shard in shards:
        if not path.is_file():
            raise CheckFailed(f"{path.name} is missing")
        # A tar that is cut between two members reads without an error.
        size = path.stat().st_size
        if size != shard["bytes"]:
            raise CheckFailed(f"{path.name} has {size:,} bytes, and should have {shard['bytes']:,}")
    names = dataset.index["shard"]
    stride = 1 if share >= 1 else -(-len(shards) // _SHARDS)
    for path, shard in shards[::stride]:
        first = names.index(path.name).as_py()
        count = min(shard["count"], max(_SAMPLES_PER_SHARD, int(share * shard["count"])))
        expected = dataset.index.slice(first, count).select(["key", "id"]).to_pylist()
        found = _members_by_key(path, count)
        for row in expected:
            missing = {"json", *members} - found.get(row["key"], set())
            if missing:
                member = min(missing)
                raise CheckFailed(f"webdataset finds no {member} for {row['id']!r} in {path.name}")


def _members_by_key(path: Path, count: int) -> dict[str, set[str]]:
    # Opened here, because webdataset takes a path for a URL, in which # and ? are not letters.
    with open(path, "rb") as stream:
        samples = group_by_keys(tar_file_expander([{"url": path.name, "stream": stream}]))
        try:
            return {sample["__key__"]: set(sample) for sample in islice(samples, count)}
        except (tarfile.TarError, ValueError) as error:
            raise CheckFailed(f"webdataset cannot read {path.name}: {error.args[0]}") from None
