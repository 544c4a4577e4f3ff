"""Real processes of torch.distributed, and a real Lightning Trainer."""

import json
import multiprocessing
import os
import shutil
from datetime import timedelta
from types import SimpleNamespace

import lightning
import pytest
import torch

from speechbuild import DatasetError, open_dataset
from speechbuild.lightning import DataModule
from tests.common.classifier import accuracy_after_training

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
AWKWARD = [
    ("train", None, {"max_duration": 2.5}),
    ("train", None, {"batch_size": 1}),
    ("train", None, {"batch_size": 7, "buckets": [0.05, 0.2, 0.21, 0.22, 5], "num_workers": 2}),
    (
        "train",
        {"shard": "train-000001.tar"},
        {"batch_size": 3, "access": "sequential", "num_workers": 3},
    ),
    ("train", {"id": "audio/clip0"}, {"batch_size": 4}),
    ("valid", None, {"batch_size": 1, "access": "sequential"}),
]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append([self.current_epoch, batch["id"]])
        return (self.weight - batch["energy"].mean()).square().sum()

    def validation_step(self, batch):
        self.validated += batch["id"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def fit(corpus, checkpoint=None, loading=(), **options):
    model = Recorder()
    settings = {
        "accelerator": "cpu",
        "num_sanity_val_steps": 0,
        "enable_checkpointing": "callbacks" in options,
    }
    trainer = lightning.Trainer(**QUIET, **settings, **options)
    trainer.fit(
        model,
        DataModule(corpus.output, **{"batch_size": 12, "fields": ["energy"]} | dict(loading)),
        ckpt_path=checkpoint,
    )
    return model


def one_rank(rank, corpus, folder):
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": str(rank)}
    store = {"init_method": (folder / "store").as_uri(), "timeout": timedelta(seconds=60)}
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2, **store)
    seen = []
    for split, where, options in AWKWARD:
        loader, own = open_dataset(corpus.output, split, where=where).loader(**options), []
        for batch in loader:
            # A rank with a step more than the other would wait here in vain.
            torch.distributed.all_reduce(batch["fbank"].sum())
            own.append(batch["id"])
        seen.append([own, len(loader), loader.repeated])
    model = fit(corpus, max_epochs=1, devices=2, strategy="ddp")
    (folder / str(rank)).write_text(json.dumps([seen, model.trained, model.validated]))


def test_two_gloo_processes_finish_awkward_epochs_together(corpus, tmp_path):
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=one_rank, args=(rank, corpus, tmp_path)) for rank in (0, 1)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    seen, trained, validated = zip(
        *(json.loads((tmp_path / each).read_text()) for each in "01"), strict=True
    )
    for (split, where, _), first, second, repeats in zip(
        AWKWARD, *seen, [0, 1, 0, 0, 1, 0], strict=True
    ):
        assert len(first[0]) == len(second[0]) == first[1] == second[1]
        names = [name for batch in first[0] + second[0] for name in batch]
        expected = open_dataset(corpus.output, split, where=where).index["id"].to_pylist()
        assert set(names) == set(expected)
        assert len(names) - len(expected) == first[2] == repeats
    names = [name for rank in trained for _, batch in rank for name in batch]
    assert (len(names), len(set(names)), len(trained[0]), len(trained[1])) == (53, 53, 3, 3)
    assert len(set(validated[0] + validated[1])) == len(validated[0] + validated[1]) == 5


def test_lightning_shuffles_each_epoch_and_resumes_from_any_step(corpus, tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint
    callbacks = [
        saver(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1),
        saver(tmp_path, "{epoch}", every_n_epochs=1, save_top_k=-1),
    ]
    whole = fit(corpus, max_epochs=3, callbacks=callbacks)
    epochs = [[names for epoch, names in whole.trained if epoch == each] for each in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    assert all(len({name for names in epoch for name in names}) == 53 for epoch in epochs)
    assert len(whole.validated) == 15
    for name, done in (("step=2", 2), ("step=5", 5), ("step=6", 6), ("step=9", 9), ("epoch=1", 10)):
        resumed = fit(corpus, tmp_path / f"{name}.ckpt", max_epochs=3)
        assert resumed.trained == whole.trained[done:], name
        assert torch.equal(resumed.weight, whole.weight)


def test_no_batch_is_lost_after_an_early_stop_or_a_change_of_batches(corpus, tmp_path):
    def names(model):
        return [batch for _, batch in model.trained]

    whole = names(fit(corpus, max_epochs=4, reload_dataloaders_every_n_epochs=1))
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, save_last=True)
    assert names(fit(corpus, max_steps=7, callbacks=[saver])) == whole[:7]
    last = tmp_path / "last.ckpt"
    assert names(fit(corpus, last, max_steps=16)) == whole[7:16]
    assert names(fit(corpus, last, max_epochs=4)) == whole[7:17]
    with pytest.raises(ValueError, match="its batching differed"):
        fit(corpus, last, {"batch_size": 5}, max_epochs=4)
    with pytest.warns(UserWarning, match="starts again"):
        again = names(fit(corpus, last, {"batch_size": 5, "if_changed": "restart"}, max_steps=18))
    assert len({name for batch in again for name in batch}) == 53
    overfitted = names(fit(corpus, max_epochs=2, overfit_batches=2))
    assert overfitted[:2] == overfitted[2:]


def test_a_checkpoint_from_the_end_of_an_epoch_notices_another_dataset(corpus, tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, save_last=True)
    fit(corpus, max_epochs=1, callbacks=[saver])
    other = SimpleNamespace(output=shutil.copytree(corpus.output, tmp_path / "copy"))
    description = other.output / "dataset.json"
    description.write_text(description.read_text().replace('"fingerprint": "', '"fingerprint": "0'))
    with pytest.raises(DatasetError, match="its fingerprint was"):
        fit(other, tmp_path / "last.ckpt", max_epochs=2)


def test_a_missing_split_is_an_error_unless_it_is_optional(corpus):
    with pytest.raises(DatasetError, match="no samples in a split 'test'"):
        DataModule(corpus.output, batch_size=2).test_dataloader()
    module = DataModule(corpus.output, batch_size=2, weights="label", evaluation={"batch_size": 5})
    assert (len(module.val_dataloader()), module.val_dataloader().training) == (1, False)


def test_the_digit_classifier_takes_a_few_steps(project, inline):
    for at, row in enumerate(project.rows):
        row["label"] = "same" if at else "other"
    project.write_manifest("test.jsonl", project.rows[1:4])
    project.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
    project.recipe["steps"].append("fbank")
    project.build()
    assert accuracy_after_training(project.output, max_steps=20) == 1
