"""The loss's memory, which can be worked out without torch."""

_FLOAT_BYTES = 4


def workspace_size(batch: int, frames: int, places: int, gpu: bool = False) -> int:
    """Return the bytes to allow for `rnnt_loss`, beside the logits and their gradient.

    The sizes are the first three of the logits' shape, so `places` is the labels plus one. For
    float64 logits, double it.
    """
    for name, size in (("batch", batch), ("frames", frames), ("places", places)):
        if size < 1:
            raise ValueError(f"{name} should be 1 or more, not {size}")
    return batch * ((3 if gpu else 4) * frames * places + 2) * _FLOAT_BYTES
