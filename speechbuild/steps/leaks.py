"""The clips in train whose audio is also in a held-out split, which are dropped.

This follows the last step, since a filter may decide which split keeps a row. It comes before the
dataset's statistics, which must not count what does not ship.
"""

import numpy as np

from speechbuild.cache import files
from speechbuild.job.run import Run
from speechbuild.sources.sample_digests import Digests
from speechbuild.steps.twins import Numbers, find_twins

#: By the key of a clip in train: the source, the id and the split of its held-out twin.
Copies = dict[str, tuple[str, str, str]]


def held_out_twins(digests: Digests) -> Numbers:
    """Return, for each sample, the held-out sample of which it is a copy in train, or -1."""
    training, held_out = np.flatnonzero(digests["trains"]), np.flatnonzero(~digests["trains"])
    found = find_twins(digests[training], digests[held_out])
    twins = np.full(len(digests), -1)
    twins[training[found >= 0]] = held_out[found[found >= 0]]
    return twins


def copies_in(run: Run, partition: int) -> Copies:
    """Return a partition's copies, once the run has searched for them."""
    if not run.job.drops_leaks:
        return {}
    if partition not in files.load(run.paths.partitions_with_copies, list[int]):
        return {}
    return files.load(run.paths.copies(partition), Copies)
