"""Finds out whether Hugging Face's Accelerate is sharing out the batches that are being asked for.

`prepare` wraps a DataLoader's batch sampler or dataset, and tells neither. Nor does a running
`Accelerator` show that a given DataLoader was prepared. So the wrapper is looked for among the
callers. Accelerate itself is never imported.
"""

import inspect
from typing import Any


def sharding_processes() -> int | None:
    """Return how many processes take turns at the calling sampler's batches, or None if none do."""
    if _dispatching_processes() > 1:
        raise ValueError(
            "Accelerate's `dispatch_batches` loses samples from batches of different sizes. "
            "Leave it unset."
        )
    shard = _calling_wrapper("BatchSamplerShard")
    return None if shard is None else int(shard.num_processes)


def refuse_sharded_pipeline() -> None:
    """Raise if Accelerate shares out the calling pipeline, which splits its own shards by rank."""
    if _dispatching_processes() > 1 or _calling_wrapper("IterableDatasetShard") is not None:
        raise ValueError(
            "Accelerate loses or repeats samples when it shares out a bucketed pipeline in a torch "
            "DataLoader. Use `webdataset.WebLoader(pipeline, batch_size=None)`, and give the "
            "pipeline `nodesplitter=webdataset.split_by_node`."
        )


def _dispatching_processes() -> int:
    dispatcher = _calling_wrapper("DataLoaderDispatcher")
    return 0 if dispatcher is None else int(dispatcher.state.num_processes)


def _calling_wrapper(class_name: str) -> Any:
    """Return the instance of this class of Accelerate's that is on the call stack, or None."""
    frame = inspect.currentframe()
    while frame is not None:
        in_accelerate = frame.f_globals.get("__name__") == "accelerate.data_loader"
        if in_accelerate and frame.f_code.co_qualname.startswith(f"{class_name}."):
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None
