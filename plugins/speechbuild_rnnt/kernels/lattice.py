"""One cell of the transducer lattice, compiled for the CPU and for CUDA alike.

A path leaves frame t and place u by the next label, to (t, u + 1), or by a blank that lasts d
frames, to (t + d, u). It ends at (T, U).

A gradient depends on alpha + beta - L, a small difference of sums that reach thousands, so float32
sums cost it three digits. Here betas are float64. Alphas are kept as that difference, which is the
log of the share of paths that visit the cell, less the softmax denominator whose place they take.
That is small, so float32 holds it well, and a cell still takes three floats. Only additions and
comparisons are float64, since most GPUs are slow at it.
"""

import math
from typing import Any, NamedTuple

from speechbuild_rnnt.kernels.compiling import inlined
from speechbuild_rnnt.kernels.halves import widen

#: Arcs are numbered: this one, then 0 for the blank, then 1 and up for the big blanks.
LABEL = -1


class Lattice(NamedTuple):
    """A batch. The loss fills this with tensors, and the kernels see it with arrays."""

    #: (batch, frames, places, classes)
    logits: Any
    #: (batch, labels)
    targets: Any
    #: (batch, 2): each utterance's T and U.
    lengths: Any
    #: The frames that each blank lasts. Number i has the class `blank - i`.
    durations: Any
    #: (batch, frames, places) of float64.
    betas: Any
    #: (batch, frames, places): the softmax denominators, and later the alphas.
    offsets: Any
    blank: int
    sigma: float
    fastemit_lambda: float
    #: Whether the softmax is ours to take.
    fused: bool


@inlined
def is_inside(lattice: Lattice, b: int, t: int, u: int) -> Any:
    """Tell whether a cell is part of its utterance, and not of the padding."""
    return t < lattice.lengths[b, 0] and u <= lattice.lengths[b, 1]


@inlined
def class_of(lattice: Lattice, b: int, u: int, arc: int) -> Any:
    """Return the class that an arc emits."""
    return lattice.targets[b, u] if arc == LABEL else lattice.blank - arc


@inlined
def first_arc(lattice: Lattice, b: int, u: int) -> int:
    """Return the number of a cell's first arc. After the last label there are only blanks."""
    return LABEL if u < lattice.lengths[b, 1] else 0


@inlined
def _rounded(lattice: Lattice, value: float) -> Any:
    return lattice.offsets.dtype.type(value)


@inlined
def _onward(lattice: Lattice, b: int, t: int, u: int, arc: int) -> Any:
    """The log-probability of taking an arc and then finishing, before the denominator."""
    logit = widen(lattice.logits[b, t, u, class_of(lattice, b, u, arc)])
    if arc == LABEL:
        u += 1
    else:
        t += lattice.durations[arc]
    if t < lattice.lengths[b, 0]:
        beta = lattice.betas[b, t, u]
    else:
        beta = 0.0 if t == lattice.lengths[b, 0] and u == lattice.lengths[b, 1] else -math.inf
    return beta + logit - lattice.sigma


@inlined
def _log_add(lattice: Lattice, left: float, right: float) -> float:
    low, high = (left, right) if left < right else (right, left)
    if low == -math.inf:
        return high
    return high + math.log1p(math.exp(_rounded(lattice, low - high)))


@inlined
def set_beta(lattice: Lattice, b: int, t: int, u: int) -> None:
    """Set a cell's beta, from the betas of the cells that follow."""
    beta = -math.inf
    for arc in range(first_arc(lattice, b, u), len(lattice.durations)):
        beta = _log_add(lattice, beta, _onward(lattice, b, t, u, arc))
    lattice.betas[b, t, u] = beta - lattice.offsets[b, t, u]


@inlined
def _flow(lattice: Lattice, b: int, t: int, u: int, arc: int) -> Any:
    """The share of all paths that take an arc. Needs its cell's alpha."""
    alpha = lattice.offsets[b, t, u]
    log_share = _onward(lattice, b, t, u, arc) - lattice.betas[b, t, u] + alpha
    # A cell that leads nowhere would give infinity less infinity.
    return math.exp(alpha if alpha == -math.inf else _rounded(lattice, log_share))


@inlined
def set_alpha(lattice: Lattice, b: int, t: int, u: int) -> None:
    """Set a cell's alpha, from the betas and the alphas of the cells that come before."""
    share = _rounded(lattice, t == 0 and u == 0 and lattice.betas[b, 0, 0] != -math.inf)
    if u > 0:
        share += _flow(lattice, b, t, u - 1, LABEL)
    for arc in range(len(lattice.durations)):
        if t >= lattice.durations[arc]:
            share += _flow(lattice, b, t - lattice.durations[arc], u, arc)
    lattice.offsets[b, t, u] = (
        math.log(share) - lattice.offsets[b, t, u] if share != 0 else _rounded(lattice, -math.inf)
    )


@inlined
def softmax_shift(lattice: Lattice, b: int, t: int, u: int) -> Any:
    """Return the shift for which exp(logit + shift) is the gradient of a class with no arc."""
    if not (lattice.fused and is_inside(lattice, b, t, u)):
        return _rounded(lattice, -math.inf)
    shift = lattice.offsets[b, t, u]
    if lattice.fastemit_lambda != 0 and first_arc(lattice, b, u) == LABEL:
        by_label = by_any = _flow(lattice, b, t, u, LABEL)
        for arc in range(len(lattice.durations)):
            by_any += _flow(lattice, b, t, u, arc)
        if by_label > 0:
            shift += math.log1p(_rounded(lattice, lattice.fastemit_lambda) * (by_label / by_any))
    return shift


@inlined
def arc_gradient(lattice: Lattice, b: int, t: int, u: int, arc: int, shift: Any) -> Any:
    """Return the gradient of the logit of an arc's class."""
    logit = widen(lattice.logits[b, t, u, class_of(lattice, b, u, arc)])
    flow = _flow(lattice, b, t, u, arc)
    if arc == LABEL:
        flow += _rounded(lattice, lattice.fastemit_lambda) * flow
    return math.exp(logit + shift) - flow


@inlined
def scaled(gradient: Any, clamp: Any, scale: Any) -> Any:
    """Return a gradient clamped and then scaled. Unlike min and max, this keeps a NaN."""
    return (clamp if gradient > clamp else -clamp if gradient < -clamp else gradient) * scale
