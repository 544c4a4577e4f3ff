"""A bucketing stage for a `webdataset` pipeline of your own."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict
from speechbuild.loader.accelerate import refuse_sharded_pipeline
from speechbuild.loader.buckets import bucket_dataset
from speechbuild.loader.options import Batching, parse_options


class BucketingStage:
    """Holds a batch for each bucket, and gives all that it has when its input ends."""

    def __init__(self, dataset: DatasetReader, **given: Any) -> None:
        lengths = dataset.index_reader.read_numbers("duration")
        buckets = bucket_dataset(dataset, lengths, parse_options(Batching, given), ranks=1)
        self._sizes, self._longest = buckets.sizes, buckets.longest

    def __call__(self, samples: Iterable[SampleDict]) -> Iterator[list[SampleDict]]:
        refuse_sharded_pipeline()
        waiting: list[list[SampleDict]] = [[] for _ in self._sizes]
        for sample in samples:
            bucket = int(np.searchsorted(self._longest, _duration(sample)))
            # Longer than any that the sizes were worked out for.
            if bucket == len(waiting):
                yield [sample]
                continue
            waiting[bucket].append(sample)
            if len(waiting[bucket]) == self._sizes[bucket]:
                batch, waiting[bucket] = waiting[bucket], []
                yield batch
        yield from filter(None, waiting)


def _duration(sample: SampleDict) -> float:
    """Return the duration of a sample from `webdataset`, decoded or not, or from a dataset."""
    metadata = sample.get("json", sample) if isinstance(sample, dict) else {}
    if isinstance(metadata, bytes):
        metadata = json.loads(metadata)
    if "duration" not in metadata:
        raise ValueError("bucketing needs each sample as a dict, with its `json` or its `duration`")
    return float(metadata["duration"])
