"""A bucketing stage for a `webdataset` pipeline of your own."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from speechbuild.dataset.reader import Dataset, Sample
from speechbuild.loader.accelerate import refuse_sharded_pipeline
from speechbuild.loader.buckets import buckets_of
from speechbuild.loader.options import Batching, parsed


class BucketingStage:
    """Holds a batch for each bucket, and gives all that it has when its input ends."""

    def __init__(self, dataset: Dataset, **given: Any) -> None:
        lengths = np.asarray(dataset.index["duration"])
        _, self._sizes, self._longest, _ = buckets_of(dataset, lengths, parsed(Batching, given), 1)

    def __call__(self, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
        refuse_sharded_pipeline()
        waiting: list[list[Sample]] = [[] for _ in self._sizes]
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


def _duration(sample: Sample) -> float:
    metadata = sample.get("json", sample) if isinstance(sample, dict) else {}
    metadata = json.loads(metadata) if isinstance(metadata, bytes) else metadata
    if "duration" not in metadata:
        raise ValueError("bucketing needs each sample as a dict, with its `json` or its `duration`")
    return float(metadata["duration"])
