"""What a loader does once Hugging Face's Accelerate has prepared it.

`Accelerator.prepare` has no hook. It passes over all that is not a torch DataLoader, and wraps a
DataLoader in one that shards it and reads ahead of its state. But it keeps a DataLoader as it is if
that says that it is prepared already. So a loader says both, and does the wrapper's work itself.
It cannot be a real DataLoader, since Lightning would then give it another sampler.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

from speechbuild.loader.collation import Batch

_ACCELERATOR_MODULE = "accelerate.accelerator"


class Preparable:
    """The part of a loader that an `Accelerator` sees. The names here are Accelerate's."""

    training: bool
    world_size: int
    #: No batch has repeats for `gather_for_metrics` to cut off.
    remainder = 0

    _accelerator: Any = None
    _moves_batches = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """DataLoader if an `Accelerator` asks, and the real class for anyone else."""
        if sys._getframe(1).f_globals.get("__name__") == _ACCELERATOR_MODULE:
            return DataLoader
        return type(self)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """True. That `prepare_data_loader` asks for this is the only sign of being prepared."""
        caller = sys._getframe(1)
        if caller.f_code.co_qualname == "Accelerator.prepare_data_loader":
            self._join(caller.f_locals["self"], caller.f_locals["device_placement"])
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        """Do nothing. `prepare` sets this on all that it returns."""

    @property
    def use_stateful_dataloader(self) -> bool:
        """Whether `save_state` keeps the loader's place. An evaluation starts from its start."""
        return self.training

    def _join(self, accelerator: Any, device_placement: bool | None) -> None:
        replicas = accelerator.num_processes
        parallelism = accelerator.parallelism_config
        if parallelism:
            # These processes share each batch.
            replicas //= parallelism.tp_size * parallelism.cp_size
        if replicas != self.world_size:
            raise ValueError(
                f"Accelerate has {replicas} processes, but the loader's `world_size` is "
                f"{self.world_size}. Make the loader after the `Accelerator`."
            )
        if device_placement is None:
            device_placement = accelerator.device_placement
        self._accelerator, self._moves_batches = accelerator, device_placement
        if replicas > 1 and "gather" not in vars(accelerator):
            accelerator.gather = partial(_gather_uneven, accelerator.gather)

    def _hand_to_accelerator(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Yield the batches on the device, as the loader whose end `accumulate` watches for."""
        from accelerate.utils import send_to_device

        accelerator = self._accelerator
        accelerator.gradient_state._add_dataloader(self)
        try:
            for batch in batches:
                if self._moves_batches:
                    yield send_to_device(batch, accelerator.device, accelerator.non_blocking)
                else:
                    yield batch
        finally:
            accelerator.gradient_state._remove_dataloader(self)


def _gather_uneven(gather: Callable[[Any], Any], tensor: Any) -> Any:
    """Do as `Accelerator.gather`, for tensors whose first axis differs between the processes.

    Accelerate's own needs equal shapes, which bucketed batches could have only by repeating clips.
    """
    from accelerate.utils import recursively_apply

    def gather_one(own: torch.Tensor) -> Any:
        if own.ndim == 0:
            return gather(own)
        sizes = gather(torch.tensor([len(own)], device=own.device)).tolist()
        padding = own.new_zeros(max(sizes) - len(own), *own.shape[1:])
        parts = gather(torch.cat([own, padding])).tensor_split(len(sizes))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    return recursively_apply(gather_one, tensor, error_on_other_type=True)
