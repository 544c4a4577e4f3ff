"""Keeps the loader's state in a Trainer's checkpoints."""

from typing import Any

import transformers

from speechbuild import Loader


class LoaderState(transformers.TrainerCallback):  # type: ignore[misc]
    """Refuses to resume with other batches than the checkpoint's.

    The Trainer finds its place from the number of updates alone. With other batches it would repeat
    some clips and leave out others.
    """

    def on_train_begin(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        """Check the checkpoint's state, and give it to the loader."""
        loader = context["train_dataloader"]
        if not isinstance(loader, Loader) or not state.global_step or args.ignore_data_skip:
            return
        saved = state.stateful_callbacks.get(type(self).__name__)
        if saved is None:
            changed = ["sampler"]
        else:
            before, now = _describe_batches(saved), _describe_batches(_save(loader, args))
            changed = [name for name in now if before.get(name) != now[name]]
        if changed:
            raise ValueError(
                f"the checkpoint was trained on other batches: its {changed[0]} differed. With "
                "`ignore_data_skip=True`, training goes on from the start of an epoch."
            )
        loader.load_state_dict(saved)

    def on_step_end(self, args: Any, state: Any, control: Any, **context: Any) -> None:
        """Put the loader's state where the next checkpoint takes it from."""
        loader = context["train_dataloader"]
        if isinstance(loader, Loader):
            state.stateful_callbacks[type(self).__name__] = _save(loader, args)


def _save(loader: Loader, args: Any) -> dict[str, Any]:
    return loader.state_dict() | {"accumulation": args.gradient_accumulation_steps}


def _describe_batches(saved: dict[str, Any]) -> dict[str, Any]:
    """Return all that decides which clips each update has."""
    return {
        "dataset": saved["fingerprint"],
        **saved["settings"],
        "gradient_accumulation_steps": saved["accumulation"],
    }
