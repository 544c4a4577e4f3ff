"""Reads shards as a user's training code would: with `webdataset`, and not through the index."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

from speechbuild import CheckFailed, Dataset


def read_back(dataset: Dataset, members: list[str], limit: int) -> Iterator[dict[str, Any]]:
    """About `limit` samples, from the starts of evenly spaced shards, which are shuffled."""
    shards = list(zip(dataset.shards, dataset.info["shards"], strict=True))
    shards = shards[:: -(-len(shards) // limit)]
    total = sum(shard["count"] for _, shard in shards)
    for path, shard in shards:
        expected = min(shard["count"], -(-limit * shard["count"] // total))
        count = 0
        for sample in _samples(path, ["json", *members], expected):
            count += 1
            yield sample
        # A tar that is cut between two members reads without an error.
        if count != expected:
            raise CheckFailed(f"{path.name} ends after {count} of its {shard['count']} samples")


def _samples(path: Path, members: list[str], count: int) -> Iterator[dict[str, Any]]:
    decode = webdataset.Decoder([])
    # Opened here, because webdataset takes a path for a URL, in which # and ? are not letters.
    with open(path, "rb") as stream:
        files = tar_file_expander([{"url": path.name, "stream": stream}])
        for sample in islice(group_by_keys(files), count):
            yield decode({name: sample[name] for name in members if name in sample})
