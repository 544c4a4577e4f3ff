"""Finds which of a distributed job's processes this is."""

import os

import torch.distributed


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and the world size, taking what is not given from the running job."""
    job_rank, job_size = _find_job_rank()
    if world_size is None:
        world_size = job_size
    if rank is None:
        if world_size not in (1, job_size):
            raise ValueError(f"world_size={world_size} needs a `rank`, or all would take one share")
        rank = job_rank if world_size > 1 else 0
    if not 0 <= rank < world_size:
        raise ValueError(f"rank {rank} is not among the {world_size} of `world_size`")
    return rank, world_size


def _find_job_rank() -> tuple[int, int]:
    """Return the rank and the world size from torch.distributed, or else torchrun's variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if "RANK" in os.environ:
        return int(os.environ["RANK"]), int(os.environ.get("WORLD_SIZE", 1))
    return 0, 1
