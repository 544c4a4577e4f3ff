"""Each way to batch, under the real Accelerate."""

import json
import multiprocessing
import os
from datetime import timedelta

import accelerate
import pytest
import torch
import webdataset
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from torch.utils.data import DataLoader

from speechbuild import DistributedBucketSampler, open_dataset
from speechbuild.lightning import DataModule

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids(batches):
    return [batch["id"] for batch in batches]


def as_batch(samples):
    return {"id": [json.loads(sample["json"])["id"] for sample in samples]}


def one_process(rank, path, folder):
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    os.environ |= {name: str(value) for name, value in ranks.items()}
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    store = {"init_method": (folder / "store").as_uri(), "timeout": timedelta(seconds=60)}
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2, **store)
    # Another test may have left the state of a single process.
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerator, data = accelerate.Accelerator(cpu=True), open_dataset(path, "train")
    assert accelerator.num_processes == 2

    sampler = DistributedBucketSampler(data, max_duration=3)
    own = DataLoader(data, batch_sampler=sampler, collate_fn=data.collate)
    shards = webdataset.WebDataset(
        list(map(str, data.shards)), shardshuffle=100, nodesplitter=webdataset.split_by_node
    )
    pipeline = shards.compose(data.bucketing(max_duration=3)).map(as_batch)
    ways = {
        "loader": accelerator.prepare(data.loader(max_duration=3)),
        "loader by prepare_data_loader": accelerator.prepare_data_loader(
            data.loader(max_duration=3)
        ),
        "sampler": accelerator.prepare(own),
        "sampler, not prepared": own,
        "data module": accelerator.prepare(DataModule(path, max_duration=3).train_dataloader()),
        "pipeline": accelerator.prepare(pipeline),
        "pipeline in a WebLoader": accelerator.prepare(
            webdataset.WebLoader(pipeline, batch_size=None)
        ),
    }
    seen = {name: ids(batches) for name, batches in ways.items()}
    (folder / str(rank)).write_text(json.dumps(seen))
    if rank == 0:
        # Only this process reads, and it raises before it sends the other anything.
        with pytest.raises(ValueError, match="WebLoader"):
            ids(accelerator.prepare(DataLoader(pipeline, batch_size=None)))
        with pytest.raises(ValueError, match="dispatch_batches"):
            ids(prepare_data_loader(own, put_on_device=True, dispatch_batches=True))
    with pytest.raises(ValueError, match="WebLoader"):
        ids(prepare_data_loader(DataLoader(pipeline), dispatch_batches=False))


def test_two_processes_see_each_sample_once_in_every_way_to_batch(corpus, train, tmp_path):
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=one_process, args=(rank, corpus.output, tmp_path)) for rank in (0, 1)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    first, second = (json.loads((tmp_path / each).read_text()) for each in "01")
    for way in first:
        names = [name for batch in first[way] + second[way] for name in batch]
        assert sorted(names) == sorted(train.index["id"].to_pylist()), way
        if not way.startswith("pipeline"):
            assert (first[way], second[way]) == (first["loader"], second["loader"]), way


@pytest.mark.parametrize(
    "options", [{"max_duration": 3}, {"batch_size": 4, "repeat_to_fill": True}]
)
@pytest.mark.parametrize("told", [1, 3])
def test_a_prepared_sampler_gives_each_process_its_own_plan_in_each_epoch(train, options, told):
    for rank in range(3):
        sampler = DistributedBucketSampler(train, num_replicas=told, rank=rank % told, **options)
        loader = DataLoader(range(len(train)), batch_sampler=sampler, collate_fn=list)
        prepared = prepare_data_loader(loader, num_processes=3, process_index=rank)
        alone = DistributedBucketSampler(train, num_replicas=3, rank=rank, **options)
        for epoch in range(2):
            alone.set_epoch(epoch)
            assert (list(prepared), len(prepared)) == (list(alone), len(alone))
        prepared.set_epoch(1)
        assert list(skip_first_batches(prepared, 2)) == list(alone)[2:]


@pytest.mark.parametrize("options", [{}, {"access": "sequential", "num_workers": 2}])
def test_skip_first_batches_gives_the_rest_of_the_loaders_epoch(train, options):
    loader = train.loader(4, rank=1, world_size=2, fields=["audio"], segment=400, **options)
    rest = skip_first_batches(loader, 3)
    # As the Trainer of transformers does, after it has skipped.
    rest.batch_sampler.batch_sampler.set_epoch(5)
    assert (loader.epoch, len(rest), len(loader.dataset)) == (5, len(loader) - 3, 53)
    for resumed, whole in zip(rest, list(loader)[3:], strict=True):
        assert resumed["id"] == whole["id"]
        assert torch.equal(resumed["audio"], whole["audio"])


def test_skipped_batches_are_not_read(train):
    read = []

    def note(sample):
        read.append(sample["id"])
        return sample

    rest = ids(skip_first_batches(train.loader(4, fields=[], transform=note), 10))
    assert read == [name for batch in rest for name in batch] != []


def test_a_loader_for_another_number_of_processes_is_refused(train):
    prepared = prepare_data_loader(train.loader(4), num_processes=2, process_index=0)
    with pytest.raises(ValueError, match="2 processes, but the loader's `world_size` is 1"):
        ids(prepared)
