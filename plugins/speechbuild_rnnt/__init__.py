"""The RNN-T loss, which needs only torch and numba, and the `rnnt` check that runs it."""

from typing import TYPE_CHECKING, Any

from speechbuild_rnnt.workspace import workspace_size

if TYPE_CHECKING:
    from speechbuild_rnnt.loss import rnnt_loss

__all__ = ["rnnt_loss", "workspace_size"]


def __getattr__(name: str) -> Any:
    # Planning a build loads this package, and must not wait for torch.
    if name == "rnnt_loss":
        from speechbuild_rnnt.loss import rnnt_loss

        return rnnt_loss
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
