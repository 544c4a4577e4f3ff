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
    shards, folder = dataset.info["shards"], dataset.path / "shards"
    for file in (file for shard in shards for file in shard.get("files", [shard])):
        path = folder / file["name"]
        if not path.is_file():
            raise CheckFailed(f"{path.name} is missing")
        # A tar that is cut between two members reads without an error.
        size = path.stat().st_size
        if size != file["bytes"]:
            raise CheckFailed(f"{path.name} has {size:,} bytes, and should have {file['bytes']:,}")
    names, keys, ids = (dataset.require_column(name, "rnnt") for name in ("shard", "key", "id"))
    stride = 1 if share >= 1 else -(-len(shards) // _SHARDS)
    for shard in shards[::stride]:
        first = names.index(shard["name"]).as_py()
        count = min(shard["count"], max(_SAMPLES_PER_SHARD, int(share * shard["count"])))
        expected = [column.slice(first, count).to_pylist() for column in (keys, ids)]
        # With `layout: by_field`, the star in a shard's name stands for the member.
        paths = {each: folder / shard["name"].replace("*", each) for each in ("json", *members)}
        found = {path: _members_by_key(path, count) for path in dict.fromkeys(paths.values())}
        for key, name in zip(*expected, strict=True):
            for member, path in sorted(paths.items()):
                if member not in found[path].get(key, ()):
                    raise CheckFailed(f"webdataset finds no {member} for {name!r} in {path.name}")


def _members_by_key(path: Path, count: int) -> dict[str, set[str]]:
    # Opened here, because webdataset takes a path for a URL, in which # and ? are not letters.
    with open(path, "rb") as stream:
        samples = group_by_keys(tar_file_expander([{"url": path.name, "stream": stream}]))
        try:
            return {sample["__key__"]: set(sample) for sample in islice(samples, count)}
        except (tarfile.TarError, ValueError) as error:
            raise CheckFailed(f"webdataset cannot read {path.name}: {error.args[0]}") from None
