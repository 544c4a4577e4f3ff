"""The RNN-T loss from its definition, in float64, with autograd. It needs only torch."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

#: From the arcs' log-probabilities: labels as (T, U), and each blank's duration and (T, U + 1).
Likelihood = Callable[[Tensor, list[tuple[int, Tensor]]], Tensor]


def by_enumeration(label: Tensor, blanks: list[tuple[int, Tensor]]) -> Tensor:
    """Walks every path, so it suits tiny lattices alone."""
    frames, labels = label.shape

    def paths(t: int, u: int, so_far: Tensor) -> Iterator[Tensor]:
        if (t, u) == (frames, labels):
            yield so_far
        if t < frames:
            if u < labels:
                yield from paths(t, u + 1, so_far + label[t, u])
            for duration, blank in blanks:
                yield from paths(t + duration, u, so_far + blank[t, u])

    return torch.stack(list(paths(0, 0, label.new_zeros(())))).logsumexp(0)


def by_recursion(label: Tensor, blanks: list[tuple[int, Tensor]]) -> Tensor:
    """A frame at a time: arrive at some place by a blank, then take a run of labels."""
    runs = torch.nn.functional.pad(label.cumsum(1), (1, 0)).unbind()
    # Split once, since the gradient of each index into a tensor is as large as the tensor.
    rows = [(duration, blank.unbind()) for duration, blank in blanks]
    alphas = [runs[0]]

    def arriving(t: int) -> Tensor:
        arcs = [alphas[t - d] + blank[t - d] for d, blank in rows if t >= d]
        return torch.stack(arcs).logsumexp(0)

    for t in range(1, len(label)):
        alphas.append(runs[t] + (arriving(t) - runs[t]).logcumsumexp(0))
    return arriving(len(label))[-1]


def costs_and_gradients(
    likelihood: Likelihood,
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = -1,
    clamp: float = -1,
    fused_log_softmax: bool = True,
    fastemit_lambda: float = 0.0,
    big_blank_durations: Sequence[int] = (),
    sigma: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Each utterance's cost, and the gradient of their sum."""
    costs, gradients = [], torch.zeros_like(logits, dtype=torch.float64)
    for b, (frames, labels) in enumerate(zip(logit_lengths, target_lengths, strict=True)):
        own = logits[b, :frames, : labels + 1].detach().double().requires_grad_()
        arcs = (own.log_softmax(2) if fused_log_softmax else own) - sigma
        label = arcs[:, torch.arange(int(labels)), targets[b, :labels].long()]
        if fastemit_lambda:
            label.register_hook(lambda gradient: gradient * (1 + fastemit_lambda))
        blanks = [(d, arcs[:, :, blank - i]) for i, d in enumerate([1, *big_blank_durations])]
        cost = -likelihood(label, blanks)
        (gradient,) = torch.autograd.grad(cost, own)
        costs.append(cost.detach() * (1 + fastemit_lambda))
        gradients[b, :frames, : labels + 1] = (
            gradient.clamp(-clamp, clamp) if clamp > 0 else gradient
        )
    return torch.stack(costs), gradients
