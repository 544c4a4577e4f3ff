"""`Trainer` and `Seq2SeqTrainer` of transformers, training on bucketed batches.

They take the same arguments as the originals. They need the extra `trainer`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from speechbuild import Dataset, Examples, Loader, require_extra

require_extra("models", "speechbuild_huggingface.trainer")
require_extra("trainer", "speechbuild_huggingface.trainer")

import transformers  # noqa: E402

from speechbuild_huggingface.loader_state import LoaderState  # noqa: E402

__all__ = ["Seq2SeqTrainer", "Trainer"]


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """Trains on a dataset's bucketed loader, and evaluates each clip once, in the dataset's order.

    Any other kind of dataset is left to transformers.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.add_callback(LoaderState)
        #: Turns the loader's batch into the model's, or None if the loader is not in use.
        self._to_model_batch: Callable[[dict[str, Any]], Any] | None = None
        #: Kept, so that each evaluation does not load the processor again.
        self._evaluated: dict[Dataset | Examples, Examples] = {}

    def get_train_dataloader(self) -> Any:
        """Return the bucketed loader. It has this process's share, so it is not prepared."""
        self._to_model_batch = None
        if not _is_speechbuild_dataset(self.train_dataset):
            return super().get_train_dataloader()
        examples, args = self._make_examples(self.train_dataset), self.args
        examples.check_for_training()
        if args.train_sampling_strategy == "sequential":
            return self._load_in_order(examples, self._train_batch_size)
        # The processes of tensor and context parallelism share each batch.
        sharing = self.get_tp_size() * self.get_cp_size()
        defaults = {
            "rank": args.process_index // sharing,
            "world_size": args.world_size // sharing,
            "seed": args.seed if args.data_seed is None else args.data_seed,
            "training": True,
            "num_workers": args.dataloader_num_workers,
            "multiprocessing_context": args.dataloader_multiprocessing_context,
        }
        if examples.options.get("max_duration") is None:
            defaults["batch_size"] = self._train_batch_size
        collate = self._choose_collator(examples)
        self._to_model_batch = lambda batch: collate(examples.split_batch(batch))
        unset = {
            name: each for name, each in defaults.items() if examples.options.get(name) is None
        }
        return examples.loader(**unset)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        """Return the batches of one update, with what the model takes."""
        if self._to_model_batch is not None:
            epoch_iterator = map(self._to_model_batch, epoch_iterator)
        return super().get_batch_samples(epoch_iterator, *args, **kwargs)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Return the batches of a dataset, of the one with this name, or of `self.eval_dataset`."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        if not _is_speechbuild_dataset(dataset):
            return super().get_eval_dataloader(eval_dataset)
        return self.get_test_dataloader(dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Return the dataset's batches in its order, so that predictions line up with its rows."""
        if not _is_speechbuild_dataset(test_dataset):
            return super().get_test_dataloader(test_dataset)
        if test_dataset not in self._evaluated:
            self._evaluated[test_dataset] = self._make_examples(test_dataset).for_evaluation()
        return self._load_in_order(self._evaluated[test_dataset], self.args.eval_batch_size)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the predictions and the loss, with each clip counted once."""
        if not isinstance(getattr(dataloader, "dataset", None), Examples):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        # Accelerate fills the last batches with repeats, and Seq2SeqTrainer would keep them.
        self.gather_function = partial(
            self.accelerator.gather_for_metrics, use_gather_object=self.args.eval_use_gather_object
        )
        # The repeats' tokens would otherwise be in the divisor of every process's loss.
        averages = self.args.average_tokens_across_devices
        self.args.average_tokens_across_devices = False
        try:
            return super().evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self.args.average_tokens_across_devices = averages

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Return a batch's loss, predictions and labels. The loss leaves out the repeats."""
        loss, predictions, labels = super().prediction_step(model, inputs, *args, **kwargs)
        state = self.accelerator.gradient_state
        has_repeats = self.args.world_size > 1 and state.end_of_dataloader and state.remainder > 0
        if has_repeats and isinstance(state.active_dataloader.dataset, Examples):
            size = len(next(iter(inputs.values())))
            # A process with only repeats runs the model too, as sharded weights need. Its loss is
            # cut off when the losses are gathered.
            kept = max(1, state.remainder - self.args.process_index * size)
            unrepeated = {name: values[:kept] for name, values in inputs.items()}
            loss, _, _ = super().prediction_step(model, unrepeated, prediction_loss_only=True)
        return loss, predictions, labels

    def _make_examples(self, dataset: Dataset | Examples) -> Examples:
        """Return the dataset's examples. `processing_class` makes the inputs if no option does."""
        examples = dataset if isinstance(dataset, Examples) else Examples(dataset)
        extractor = getattr(self.processing_class, "feature_extractor", self.processing_class)
        takes_audio = isinstance(extractor, transformers.SequenceFeatureExtractor)
        if examples.has_model_inputs or not takes_audio:
            return examples
        options = examples.options | {"feature_extractor": self.processing_class}
        return Examples(examples.dataset, **options)

    def _choose_collator(self, examples: Examples) -> Any:
        """Return the user's own collator or else the examples', after `remove_unused_columns`."""
        collator = self.data_collator
        is_default = collator is transformers.default_data_collator or (
            type(collator) is transformers.DataCollatorWithPadding
        )
        if is_default or isinstance(getattr(collator, "__self__", None), Dataset | Examples):
            collator = examples.collate
            # transformers never removes `label`, since its own collators rename that key.
            if self.args.remove_unused_columns and "label" not in self.label_names:
                collator = partial(_collate_without_label, examples)
        return self._get_collator_with_removed_columns(collator)

    def _load_in_order(self, examples: Examples, batch_size: int) -> Any:
        loader = torch.utils.data.DataLoader(
            examples,
            batch_size,
            collate_fn=self._choose_collator(examples),
            num_workers=self.args.dataloader_num_workers,
            pin_memory=self.args.dataloader_pin_memory,
            multiprocessing_context=self.args.dataloader_multiprocessing_context,
            # Without one, an evaluation would draw from the generator of the model's dropout.
            generator=torch.Generator(),
        )
        return self.accelerator.prepare(loader)


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """`Trainer` for a model that generates its predictions, such as Whisper."""


def _collate_without_label(examples: Examples, rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: values for name, values in examples.collate(rows).items() if name != "label"}


def _is_speechbuild_dataset(dataset: Any) -> bool:
    if isinstance(dataset, Loader):
        raise TypeError(
            "the Trainer makes its own loader. Give it the dataset, and give the loader's options "
            "to `open_dataset`."
        )
    return isinstance(dataset, Dataset | Examples)
