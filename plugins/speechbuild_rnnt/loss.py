"""`rnnt_loss`: argument checks and autograd around the kernel."""

from typing import Any

import torch
from torch import Tensor

from speechbuild_rnnt.cpu_kernels import arc_posteriors


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
) -> Tensor:
    """The transducer loss (Graves, 2012) on the CPU, as `torchaudio.functional.rnnt_loss`.

    `logits` is (batch, frames, labels + 1, classes) and `targets` is (batch, labels).
    """
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction should be 'none', 'mean' or 'sum', not {reduction!r}")
    _check_shapes(logits, targets, logit_lengths, target_lengths)
    classes = logits.shape[3]
    if not -classes <= blank < classes:
        raise ValueError(f"blank is {blank}, and there are {classes} classes")
    labels = [
        row[:count].long() for row, count in zip(targets, target_lengths.tolist(), strict=True)
    ]
    for number, row in enumerate(labels):
        if ((row < 0) | (row >= classes) | (row == blank % classes)).any():
            raise ValueError(f"targets[{number}] has a label that is the blank or is not a class")
    costs: Tensor = _Loss.apply(
        logits, labels, logit_lengths.tolist(), blank, clamp, fused_log_softmax
    )
    return costs if reduction == "none" else costs.mean() if reduction == "mean" else costs.sum()


def _check_shapes(logits: Tensor, targets: Tensor, frames: Tensor, labels: Tensor) -> None:
    if logits.ndim != 4 or not logits.is_floating_point() or logits.device.type != "cpu":
        raise ValueError(
            "logits should be CPU floats of shape (batch, frames, labels + 1, classes)"
        )
    batch = len(logits)
    for name, tensor, ndim in (
        ("targets", targets, 2),
        ("logit_lengths", frames, 1),
        ("target_lengths", labels, 1),
    ):
        if tensor.ndim != ndim or len(tensor) != batch or tensor.is_floating_point():
            raise ValueError(f"{name} should be integers in {ndim} dimensions, the first {batch}")
    if ((frames < 1) | (frames > logits.shape[1])).any():
        raise ValueError(f"logit_lengths should be from 1 to {logits.shape[1]}")
    most = min(targets.shape[1], logits.shape[2] - 1)
    if ((labels < 0) | (labels > most)).any():
        raise ValueError(f"target_lengths should be from 0 to {most}")


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        labels: list[Tensor],
        frames: list[int],
        blank: int,
        clamp: float,
        fused: bool,
    ) -> Tensor:
        precision = torch.promote_types(logits.dtype, torch.float32)
        costs = torch.empty(len(logits), dtype=precision)
        gradient = torch.zeros_like(logits) if ctx.needs_input_grad[0] else None
        for number, (row, count) in enumerate(zip(labels, frames, strict=True)):
            lattice = logits[number, :count, : len(row) + 1].to(precision)
            scores = lattice.log_softmax(dim=2) if fused else lattice
            places = torch.arange(len(row))
            arcs = scores[:, :, blank], scores[:, places, row]
            likelihood, *shares = arc_posteriors(
                *(arc.double().contiguous().numpy() for arc in arcs)
            )
            costs[number] = -likelihood
            if gradient is not None:
                by_blank, by_label = (torch.from_numpy(share).to(precision) for share in shares)
                visits = by_blank + torch.nn.functional.pad(by_label, (0, 1))
                own = scores.exp_().mul_(visits[..., None]) if fused else torch.zeros_like(scores)
                own[:, :, blank] -= by_blank
                own[:, places, row] -= by_label
                gradient[number, :count, : len(row) + 1] = (
                    own.clamp_(-clamp, clamp) if clamp > 0 else own
                )
        ctx.save_for_backward(gradient)
        return costs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_cost: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = ctx.saved_tensors
        return gradient * by_cost.to(gradient.dtype)[:, None, None, None], *[None] * 5
