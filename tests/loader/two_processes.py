"""Runs a function in two processes that Accelerate sees as one job."""

import multiprocessing
import os
import pickle
from datetime import timedelta

import accelerate
import torch


def in_two_processes(function, folder, *arguments):
    """Return each rank's result. The processes are forked, so that they import nothing again."""
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=_run_rank, args=(rank, function, folder, arguments))
        for rank in (0, 1)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    return [pickle.loads((folder / f"result{rank}").read_bytes()) for rank in (0, 1)]


def _run_rank(rank, function, folder, arguments):
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    os.environ |= {name: str(value) for name, value in ranks.items()}
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    store = {"init_method": (folder / "store").as_uri(), "timeout": timedelta(seconds=60)}
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2, **store)
    # Another test may have left the state of a single process.
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    (folder / f"result{rank}").write_bytes(pickle.dumps(function(folder, *arguments)))
