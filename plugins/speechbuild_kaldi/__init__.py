"""Kaldi's log mel filter banks: the `fbank` step, and the batched function behind it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speechbuild_kaldi.batched import fbank

__all__ = ["fbank"]


def __getattr__(name: str) -> Any:
    # Planning a build loads this package, and must not wait for torch.
    if name == "fbank":
        from speechbuild_kaldi.batched import fbank

        return fbank
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
