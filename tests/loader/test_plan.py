"""The plan of an epoch, for any lengths, batching, ranks, shards and workers."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild import DistributedBucketSampler
from speechbuild.loader.bucket_fitting import fit_buckets
from speechbuild.loader.buckets import bucket_lengths
from speechbuild.loader.epoch_plan import EpochPlanner
from speechbuild.loader.options import Batching
from speechbuild.loader.weights import SampleWeights

pytestmark = pytest.mark.filterwarnings("ignore:.*longer than max_duration")

LENGTHS = st.lists(st.sampled_from([1, 2, 7.5]) | st.floats(0.1, 12), min_size=1, max_size=120)
BUCKETS = st.none() | st.integers(1, 9) | st.sets(st.floats(0.05, 20), max_size=6).map(sorted)
SIZES = st.tuples(st.none() | st.integers(1, 9), st.none() | st.floats(5, 60)).filter(any)


@st.composite
def planners(draw, weighted=False):
    lengths, (batch_size, max_duration) = np.array(draw(LENGTHS), float), draw(SIZES)
    asked = Batching(batch_size=batch_size, max_duration=max_duration, buckets=draw(BUCKETS))
    ranks, count = draw(st.integers(1, 13)), len(lengths)
    shards = draw(
        st.none() | st.integers(1, 5).map(lambda each: np.arange(count) * min(each, count) // count)
    )
    mix = None
    if weighted:
        groups = np.arange(count) % 3
        rates = np.array([1, draw(st.floats(0, 9)), draw(st.sampled_from([0, 1, 4]))])[groups]
        mix = SampleWeights(rates / rates.sum() * count, groups)
    buckets, training = bucket_lengths(lengths, asked, ranks), weighted or draw(st.booleans())
    return asked, EpochPlanner(
        buckets, lengths, ranks, draw(st.integers(0, 9)), training, mix, shards
    )


def batches_of(planner, epoch, workers):
    plan = planner.plan_epoch(epoch, workers)
    assert plan.schedule.shape == (planner.steps, planner.ranks)
    return plan, [plan.rows[plan.draws(*place)] for place in np.ndindex(plan.schedule.shape)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(planners(), st.integers(0, 3), st.integers(1, 4))
def test_ranks_take_equal_steps_and_each_sample_comes_once(made, epoch, workers):
    asked, planner = made
    plan, batches = batches_of(planner, epoch, workers)
    lengths, seen = planner.lengths, np.concatenate(batches)
    assert set(seen) == set(range(len(lengths)))
    shortage = max(0, len(batches) - len(lengths))
    empty = sum(not len(batch) for batch in batches)
    assert len(seen) - len(lengths) == plan.repeated
    assert (plan.repeated, empty) == ((shortage, 0) if planner.training else (0, shortage))
    assert shortage < planner.ranks
    for batch in filter(len, batches):
        assert len(batch) <= (asked.batch_size or np.inf)
        assert len(batch) == 1 or len(batch) * lengths[batch].max() <= (
            asked.max_duration or np.inf
        )
        if isinstance(asked.buckets, tuple):
            assert len({sum(each > edge for edge in asked.buckets) for each in lengths[batch]}) == 1
    if asked.max_duration is None and not isinstance(asked.buckets, tuple):
        assert planner.steps == -(-len(lengths) // (asked.batch_size * planner.ranks))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(planners(weighted=True), st.integers(0, 9))
def test_with_weights_each_sample_comes_as_often_as_its_rate_rounded(made, epoch):
    asked, planner = made
    if asked.max_duration is None and not isinstance(asked.buckets, tuple):
        assert planner.steps == -(-len(planner.lengths) // (asked.batch_size * planner.ranks))
    plan, batches = batches_of(planner, epoch, 2)
    count = len(planner.lengths)
    times = np.bincount(plan.rows[:count], minlength=count)
    assert sum(map(len, batches)) == count + plan.repeated
    assert np.abs(times - planner.weights.rates).max() < 1 + 1e-6
    assert not np.isin(plan.rows, np.flatnonzero(planner.weights.rates == 0)).any()
    assert all(
        0 < len(each) <= planner.buckets.sizes[planner.buckets.numbers[each[0]]] for each in batches
    )


def test_fitted_buckets_pad_least_of_all_boundaries():
    lengths = np.sort(np.random.default_rng(0).lognormal(size=14))
    for number, fit in zip(range(4), fit_buckets(lengths, 1), strict=False):
        choices = (np.split(lengths, cuts) for cuts in combinations(range(1, 14), number))
        least = min(sum(len(part) * part[-1] for part in parts) for parts in choices)
        assert (len(fit.ends), fit.padding) == (
            number + 1,
            pytest.approx(1 - lengths.sum() / least),
        )


@pytest.mark.parametrize("sizes", [{"batch_size": 32}, {"max_duration": 300}])
def test_the_default_buckets_keep_padding_under_five_percent(sizes):
    lengths = np.random.default_rng(0).lognormal(1.5, 0.7, 20_000)
    padded = sum(
        len(batch) * lengths[batch].max() for batch in DistributedBucketSampler(lengths, **sizes)
    )
    assert 1 - lengths.sum() / padded < 0.05


def test_the_sampler_takes_a_boundary_of_zero_and_can_keep_its_order():
    sampler = DistributedBucketSampler(
        range(1, 9), 2, [0, 4, 8], shuffle=False, discard_outside=True
    )
    assert list(sampler) == [[6, 7], [4, 5], [2, 3], [0, 1]]


def test_a_tiny_corpus_gets_fewer_buckets_and_no_repeats():
    sampler = DistributedBucketSampler(range(1, 10), max_duration=99, num_replicas=8, rank=0)
    assert (len(sampler), sampler.repeated) == (1, 0)


def test_the_sampler_can_discard_and_fill_as_nemos_does():
    lengths = [1, 2, 2, 3, 3.5, 4, 4, 4, 4, 9]
    options = {"batch_size": 2, "boundaries": [1, 3, 3.2, 4], "num_replicas": 2}
    kept = [DistributedBucketSampler(lengths, rank=rank, **options) for rank in (0, 1)]
    assert sorted(at for each in kept for batch in each for at in batch) == list(range(10))
    options |= {"discard_outside": True, "repeat_to_fill": True}
    samplers = [DistributedBucketSampler(lengths, rank=rank, **options) for rank in (0, 1)]
    assert [(len(each), each.discarded, each.repeated) for each in samplers] == [(3, 2, 4)] * 2
    steps = [first + second for first, second in zip(*samplers, strict=True)]
    assert sorted((len(step), max(step) <= 3, min(step) > 3) for step in steps) == [
        (4, False, True),
        (4, False, True),
        (4, True, False),
    ]
    assert set(Counter(at for step in steps for at in step).items()) <= {
        (at, times) for at in range(1, 9) for times in (1, 2)
    }
    before = list(samplers[0])
    samplers[0].sampler.set_epoch(1)
    assert list(samplers[0]) != before


def one_shard(count, ranks, mix=None):
    lengths = np.ones(count)
    buckets = bucket_lengths(lengths, Batching(batch_size=50), ranks)
    return EpochPlanner(buckets, lengths, ranks, 0, True, mix, np.zeros(count, int))


def test_with_one_shard_a_rank_still_reads_another_stretch_each_epoch():
    planner, seen = one_shard(20_000, 4), set()
    for epoch in range(8):
        seen.update(np.concatenate(batches_of(planner, epoch, 1)[1][::4]))
    assert len(seen) > 12_000


def test_sequential_repeats_are_mixed_through_the_whole_epoch():
    groups = (np.arange(20_000) % 10 == 0).astype(int)
    batches = batches_of(
        one_shard(20_000, 1, SampleWeights(np.array([5 / 9, 5])[groups], groups)), 0, 1
    )[1]
    for part in np.split(np.concatenate(batches), 5):
        assert groups[part].mean() == pytest.approx(0.5, abs=0.05)
