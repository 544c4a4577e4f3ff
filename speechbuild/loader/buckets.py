"""Puts samples of like length in buckets, and says how many from each bucket make a batch."""

import json
import warnings
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.dataset.format import VALIDATION
from speechbuild.dataset.reader import DatasetReader
from speechbuild.errors import DatasetError
from speechbuild.loader.bucket_fitting import BucketFit, fit_buckets
from speechbuild.loader.options import Batching

#: An array with an entry for each sample has the smallest type that will do.
Ints = NDArray[Any]

# Under 5%, with room for the frames that features round up to.
_TARGET_PADDING = 0.04
_MAX_BUCKETS = 100
_TINY_SAMPLES_PER_RANK = 1000
_SAMPLES_AT_ONCE = 1 << 20


class Buckets(NamedTuple):
    """Buckets in ascending order of length. None is empty."""

    #: The number of each sample's bucket.
    numbers: Ints
    #: The batch size of each bucket.
    sizes: Ints
    #: The length of each bucket's longest sample.
    longest: NDArray[np.float64]
    #: Whether a bucket is only a count of samples in order of length, with no bound on the length.
    are_quantiles: bool = False


def bucket_dataset(
    dataset: DatasetReader, lengths: NDArray[np.float64], batching: Batching, ranks: int
) -> Buckets:
    """Return the buckets for a dataset: as `bucket_lengths`, or with validation's batch sizes."""
    if batching.batch_size != "validation":
        return bucket_lengths(lengths, batching, ranks)
    stored_buckets = dataset.index_reader.read_numbers("bucket")
    sizes = np.array(_read_validated_sizes(dataset))[np.flatnonzero(np.bincount(stored_buckets))]
    if not sizes.all():
        warnings.warn("validation found that some samples do not fit even alone", stacklevel=4)
    return _size_buckets(stored_buckets, lengths, sizes, batching.max_duration)


def bucket_lengths(lengths: NDArray[np.float64], batching: Batching, ranks: int) -> Buckets:
    """Return buckets for samples of these lengths, by the given boundaries or by fitted ones."""
    max_duration = batching.max_duration
    max_size = batching.batch_size if isinstance(batching.batch_size, int) else len(lengths)
    if max_duration and lengths.max() > max_duration:
        warnings.warn(
            f"{(lengths > max_duration).sum():,} samples are longer than max_duration, and each is "
            f"a batch of its own. `where={{'duration': {{'max': {max_duration:g}}}}}` leaves them "
            "out.",
            stacklevel=5,
        )
    if isinstance(batching.buckets, tuple):
        labels = _count_below(np.array(batching.buckets), lengths)
        return _size_buckets(labels, lengths, max_size, max_duration)

    ordered = np.sort(lengths)
    multiple = 1 if max_duration else max_size
    fits = []
    for fit in islice(fit_buckets(ordered, multiple), batching.buckets or _MAX_BUCKETS):
        fits.append(fit)
        if batching.buckets is None and fit.padding < _TARGET_PADDING:
            break

    def apply(fit: BucketFit) -> Buckets:
        labels = _label_by_rank(lengths, ordered, fit.ends)
        buckets = _size_buckets(labels, lengths, max_size, max_duration)
        return buckets._replace(are_quantiles=not max_duration)

    if batching.buckets is None and len(lengths) < _TINY_SAMPLES_PER_RANK * ranks:
        # More batches than can be dealt out evenly would force repeats, so take fewer buckets.
        max_batches = max(len(lengths) // ranks, 1) * ranks
        for buckets in map(apply, reversed(fits)):
            if count_batches(np.bincount(buckets.numbers), buckets.sizes).sum() <= max_batches:
                return buckets
    return apply(fits[-1])


def count_batches(sample_counts: Ints, sizes: Ints) -> Ints:
    """Return the fewest batches that hold each bucket's samples."""
    return np.asarray((sample_counts + sizes - 1) // sizes)


def _count_below(bounds: NDArray[np.float64], lengths: NDArray[np.float64]) -> Ints:
    """Return how many of the ascending bounds are below each length."""
    dtype = np.min_scalar_type(len(bounds))
    parts = np.array_split(lengths, len(lengths) // _SAMPLES_AT_ONCE + 1)
    return np.concatenate([np.searchsorted(bounds, part).astype(dtype) for part in parts])


def _label_by_rank(lengths: NDArray[np.float64], ordered: NDArray[np.float64], ends: Ints) -> Ints:
    """Return each sample's bucket, given the ranks at which buckets end. Ties go by row."""
    cuts = ends[:-1]
    labels = _count_below(ordered[cuts - 1], lengths)
    for tie in np.unique(ordered[cuts[ordered[cuts] == ordered[cuts - 1]]]):
        rows = np.flatnonzero(lengths == tie)
        ranks = np.searchsorted(ordered, tie) + np.arange(len(rows))
        labels[rows] = np.searchsorted(cuts, ranks, "right")
    return labels


def _size_buckets(
    labels: Ints, lengths: NDArray[np.float64], max_size: Ints | int, max_duration: float | None
) -> Buckets:
    """Return a bucket for each distinct label, with the largest batch size within the limits."""
    longest = np.full(int(labels.max()) + 1, -np.inf)
    np.maximum.at(longest, labels, lengths)
    is_used = longest > -np.inf
    numbers: Ints = (np.cumsum(is_used) - is_used).astype(labels.dtype)[labels]
    longest = np.maximum(longest[is_used], 0)
    sizes = np.full(len(longest), max_size)
    if max_duration:
        sizes = np.minimum(sizes, max_duration // longest)
    return Buckets(numbers, np.maximum(sizes, 1).astype(np.intp), longest)


def _read_validated_sizes(dataset: DatasetReader) -> list[int]:
    """Return the smallest batch size that any check found for each of the dataset's own buckets."""
    try:
        checks = json.loads(dataset.read_file(VALIDATION)).values()
        found = [check["batch_sizes"] for check in checks if "batch_sizes" in check]
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise DatasetError(f"{dataset.path}/{VALIDATION} cannot be read: {error}") from None
    bucket_count = len(dataset.info["buckets"]) + 1
    if not found or any(len(sizes) != bucket_count for sizes in found):
        raise DatasetError(
            f"{dataset.path}/{VALIDATION} has no batch sizes for this dataset's buckets. Run: "
            f"speechbuild validate {dataset.path} --set rnnt.memory=8GB"
        )
    return [min(size or 0 for size in sizes) for sizes in zip(*found, strict=True)]
