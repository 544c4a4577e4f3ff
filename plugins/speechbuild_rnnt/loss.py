"""`rnnt_loss`: autograd around the kernels."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speechbuild_rnnt import arguments
from speechbuild_rnnt.kernels.lattice import Lattice


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    *,
    fastemit_lambda: float = 0.0,
    big_blank_durations: Sequence[int] = (),
    sigma: float = 0.0,
) -> Tensor:
    """The transducer loss, with the arguments of `torchaudio.functional.rnnt_loss` and three more.

    `logits` is (batch, frames, labels + 1, classes), on the CPU or on CUDA, and `targets` is
    (batch, labels). FastEmit multiplies the cost, and the gradient through labels, by
    1 + `fastemit_lambda`. Big blank i has the class `blank - 1 - i`, and lasts
    `big_blank_durations[i]` frames. `sigma` is taken from every arc's log-probability.
    """
    arguments.check_logits(logits)
    arguments.check_options(reduction, clamp, fastemit_lambda, sigma)
    blanks = arguments.blanks_of(blank, big_blank_durations, logits.shape[3])
    rows, lengths = arguments.checked_transcripts(
        logits, targets, logit_lengths, target_lengths, blanks
    )
    durations = np.array([1, *map(int, big_blank_durations)], np.int32)
    precision = torch.promote_types(logits.dtype, torch.float32)
    allocate = logits.new_empty if fused_log_softmax else logits.new_zeros
    lattice = Lattice(
        logits=None,
        targets=torch.as_tensor(rows, device=logits.device),
        lengths=torch.as_tensor(lengths, device=logits.device),
        durations=torch.as_tensor(durations, device=logits.device),
        betas=logits.new_empty(logits.shape[:3], dtype=torch.float64),
        offsets=allocate(logits.shape[:3], dtype=precision),
        blank=blanks[-1],
        sigma=float(sigma),
        fastemit_lambda=float(fastemit_lambda),
        fused=bool(fused_log_softmax),
    )
    with_alphas = logits.requires_grad and torch.is_grad_enabled()
    limit = float(clamp) if clamp > 0 else math.inf
    costs: Tensor = _Loss.apply(logits.contiguous(), lattice, limit, with_alphas)
    if reduction == "mean":
        return costs.mean()
    if reduction == "sum":
        return costs.sum()
    return costs


def kernels_for(device: torch.device) -> ModuleType:
    """Import and return the module with a device's kernels."""
    if device.type == "cuda":
        from speechbuild_rnnt.kernels import gpu

        return gpu
    from speechbuild_rnnt.kernels import cpu

    return cpu


class _Loss(torch.autograd.Function):
    """The gradient is made in `backward`, already scaled, so that there is only ever one."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, lattice: Lattice, clamp: float, with_alphas: bool
    ) -> Tensor:
        """Return each utterance's cost."""
        if len(logits):
            kernels_for(logits.device).forward(lattice._replace(logits=logits), with_alphas)
        # Saved tensors are freed after the backward pass, as attributes would not be.
        ctx.save_for_backward(logits, lattice.betas, lattice.offsets)
        ctx.lattice, ctx.clamp = lattice._replace(betas=None, offsets=None), clamp
        costs: Tensor = lattice.betas.flatten(1)[:, :1].flatten() * -(1 + lattice.fastemit_lambda)
        return costs.to(lattice.offsets.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_cost: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of the logits."""
        logits, betas, offsets = ctx.saved_tensors
        if not len(logits):
            return torch.empty_like(logits), None, None, None
        lattice = ctx.lattice._replace(logits=logits, betas=betas, offsets=offsets)
        gradient = kernels_for(logits.device).backward(lattice, by_cost.contiguous(), ctx.clamp)
        return gradient, None, None, None
