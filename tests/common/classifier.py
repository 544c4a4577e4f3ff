"""A small Lightning model for a dataset of recipes/classification.yaml."""

from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor, nn

from speechbuild.lightning import DataModule


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, statistics: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(statistics["fbank"]["mean"]))
        self.register_buffer("deviation", torch.tensor(statistics["fbank"]["variance"]).sqrt())
        self.layers = nn.Sequential(
            *(nn.Conv1d(len(self.mean), 96, 5, padding=2), nn.ReLU()),
            *(nn.Conv1d(96, 96, 5, padding=4, dilation=2), nn.ReLU()),
            *(nn.Conv1d(96, 96, 5, padding=8, dilation=4), nn.ReLU()),
        )
        self.head = nn.Linear(96, len(statistics["labels"]["symbols"]))

    def forward(self, batch: dict[str, Any]) -> Tensor:
        fbank = (batch["fbank"] - self.mean) / self.deviation
        is_real = torch.arange(fbank.shape[1], device=self.device) < batch["fbank_lens"][:, None]
        hidden = self.layers(fbank.mT * is_real[:, None]) * is_real[:, None]
        logits: Tensor = self.head(hidden.amax(dim=2))
        return logits

    def training_step(self, batch: dict[str, Any]) -> Tensor:
        return nn.functional.cross_entropy(self(batch), batch["label_id"])

    def test_step(self, batch: dict[str, Any]) -> None:
        is_right = self(batch).argmax(dim=1) == batch["label_id"]
        self.log("accuracy", is_right.float().mean(), batch_size=len(is_right))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 1e-3)


def accuracy_after_training(dataset: str | Path, **limits: int) -> float:
    torch.manual_seed(0)
    data = DataModule(dataset, batch_size=32, fields=["fbank", "label_id"], weights="label")
    model = Classifier(data.dataset.info["statistics"])
    trainer = lightning.Trainer(devices=1, logger=False, enable_checkpointing=False, **limits)
    trainer.fit(model, data)
    return float(trainer.test(model, data)[0]["accuracy"])
