"""Each way to batch, under the real Accelerate."""

import json

import accelerate
import pytest
import torch
import webdataset
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from torch.utils.data import DataLoader

from speechbuild import DistributedBucketSampler, open_dataset
from speechbuild.lightning import DataModule
from tests.loader.two_processes import in_two_processes

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids(batches):
    return [batch["id"] for batch in batches]


def as_batch(samples):
    return {"id": [json.loads(sample["json"])["id"] for sample in samples]}


def read_in_every_way(path):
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
    if accelerator.is_main_process:
        # Only this process reads, and it raises before it sends the other anything.
        with pytest.raises(ValueError, match="WebLoader"):
            ids(accelerator.prepare(DataLoader(pipeline, batch_size=None)))
        with pytest.raises(ValueError, match="dispatch_batches"):
            ids(prepare_data_loader(own, put_on_device=True, dispatch_batches=True))
    with pytest.raises(ValueError, match="WebLoader"):
        ids(prepare_data_loader(DataLoader(pipeline), dispatch_batches=False))

    return seen


def train_with_accelerate(path, checkpoint, resume=None):
    """A program as Accelerate's users write it. It never sets the epoch."""
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(400, 1))
    options = {"fields": ["audio"], "segment": 400}
    model, optimizer, valid, loader = accelerator.prepare(
        model,
        torch.optim.Adam(model.parameters()),
        open_dataset(path, "valid").loader(2, **options),
        open_dataset(path, "train").loader(6, **options),
    )
    if resume:
        accelerator.load_state(checkpoint)
    steps = []
    for epoch in range(loader.epoch, 3):
        skips = resume == "skip" and epoch == 1
        for batch in accelerator.skip_first_batches(loader, 2) if skips else loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["audio"]).square().mean())
                optimizer.step()
                optimizer.zero_grad()
            steps.append((batch["id"], accelerator.sync_gradients))
            if not resume and len(steps) == len(loader) + 2:
                assert len(ids(valid)) == len(valid)
                accelerator.save_state(checkpoint)
                accelerator.wait_for_everyone()
    weights = [each.tolist() for each in model.parameters()]
    return {"steps": steps, "weights": weights, "valid": ids(valid)}


def evaluate_with_accelerate(path, **batching):
    accelerator = accelerate.Accelerator(cpu=True)
    data = open_dataset(path, "valid")
    gathered = []
    for batch in accelerator.prepare(data.loader(fields=["audio", "duration"], **batching)):
        audio = accelerator.pad_across_processes(batch["audio"], dim=1)
        audio, is_long = accelerator.gather_for_metrics((audio, batch["duration"] > 0.2))
        names = accelerator.gather_for_metrics(batch["id"], use_gather_object=True)
        gathered += zip(names, audio.numpy(), is_long.tolist(), strict=True)
    return gathered


def one_process(folder, path):
    return {
        "ways": read_in_every_way(path),
        "training": {
            resume: train_with_accelerate(path, folder / "checkpoint", resume)
            for resume in (None, "state", "skip")
        },
        "evaluation": [
            evaluate_with_accelerate(path, **batching)
            for batching in ({"max_duration": 3}, {"batch_size": 1})
        ],
    }


@pytest.fixture(scope="module")
def ranks(corpus, tmp_path_factory):
    return in_two_processes(one_process, tmp_path_factory.mktemp("ranks"), corpus.output)


@pytest.fixture
def accelerator():
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    yield accelerate.Accelerator(cpu=True)
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def test_a_prepared_loader_shuffles_each_epoch_and_ends_its_accumulation(ranks, train):
    for rank, results in enumerate(ranks):
        alone, expected = train.loader(6, rank=rank, world_size=2, segment=400, fields=[]), []
        for epoch in range(3):
            alone.set_epoch(epoch)
            expected += zip(ids(alone), [False, True, False, True, True], strict=True)
        assert results["training"][None]["steps"] == expected


@pytest.mark.parametrize("resume", ["state", "skip"])
def test_load_state_gives_the_batches_and_weights_of_an_unbroken_run(ranks, resume):
    for results in ranks:
        unbroken, resumed = results["training"][None], results["training"][resume]
        assert resumed == unbroken | {"steps": unbroken["steps"][7:]}
        assert resumed["weights"] == ranks[0]["training"][None]["weights"]


def test_gather_for_metrics_gives_every_clip_once_from_uneven_batches(ranks, corpus):
    valid = open_dataset(corpus.output, "valid")
    for gathered in ranks[0]["evaluation"] + ranks[1]["evaluation"]:
        assert sorted(name for name, _, _ in gathered) == sorted(valid.index["id"].to_pylist())
        for name, audio, is_long in gathered:
            stored = valid[name]
            assert audio[: len(stored["audio"])].tolist() == stored["audio"].tolist()
            assert is_long is (stored["duration"] > 0.2)


def test_prepare_moves_batches_unless_told_not_to(accelerator, train):
    accelerator.state.device = torch.device("meta")
    loaders = [train.loader(4, fields=["audio"]) for _ in range(2)]
    moved, left = accelerator.prepare(*loaders, device_placement=[None, False])
    assert not isinstance(moved, DataLoader)
    for batches, device in ((moved, "meta"), (skip_first_batches(moved, 1), "meta"), (left, "cpu")):
        assert next(iter(batches))["audio"].device.type == device
    assert not accelerator.gradient_state.in_dataloader


def test_a_state_from_an_epochs_last_step_neither_repeats_nor_loses_an_epoch(accelerator, train):
    loader = accelerator.prepare(train.loader(16, fields=[]))
    states = [loader.state_dict() for _ in loader]
    second_epoch = ids(loader)
    loader.load_state_dict(states[-1])
    assert (loader.epoch, ids(loader)) == (1, second_epoch)
    loader.load_state_dict(states[-1])
    loader.set_epoch(0)
    assert (ids(loader), ids(loader)) == ([], second_epoch)


def test_the_state_counts_the_batches_after_those_skipped(train):
    loader = train.loader(4, fields=[])
    rest = iter(skip_first_batches(loader, 3))
    next(rest)
    resumed = train.loader(4, fields=[])
    resumed.load_state_dict(loader.state_dict())
    assert ids(resumed) == ids(rest) == ids(loader)[4:]


def test_two_processes_see_each_sample_once_in_every_way_to_batch(ranks, train):
    first, second = (results["ways"] for results in ranks)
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


def test_a_loader_for_another_number_of_processes_is_refused(accelerator, train):
    with pytest.raises(ValueError, match="1 processes, but the loader's `world_size` is 2"):
        accelerator.prepare(train.loader(4, rank=0, world_size=2))
    prepared = prepare_data_loader(train.loader(4), num_processes=2, process_index=0)
    with pytest.raises(ValueError, match="2 processes, but the loader's `world_size` is 1"):
        ids(prepared)
