"""Average-linkage clustering by cosine similarity, in memory that grows with the vectors alone.

The mean similarity between two clusters of unit vectors is the dot product of their means. So a
cluster is its mean and its size, and clusters can be clustered again without loss. A block of
them is clustered exactly. More are divided into blocks of near neighbours, anew in each round.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Numbers = NDArray[np.intp]

_BLOCK = 4096
_MAX_ROUNDS = 16
_SAMPLE = 1000


def cluster(vectors: Vectors, threshold: float, block: int = _BLOCK) -> tuple[Numbers, Vectors]:
    """Return each vector's cluster, counted from 0, and each cluster's mean.

    Clusters merge while their mean similarity is `threshold` or more. `vectors` is overwritten.
    """
    sizes = np.ones(len(vectors), np.float32)
    # A cluster is kept in the row of one of its members, its root.
    roots = np.arange(len(vectors))
    # Unlike a Generator's, this stream is the same in every NumPy.
    random = np.random.RandomState(0)
    for _ in range(_MAX_ROUNDS):
        alive = np.unique(roots)
        merged_into = np.arange(len(vectors))
        for rows in _blocks(vectors, alive, block, random):
            means, counts = vectors[rows], sizes[rows]
            merged_into[rows] = rows[_merge(means, counts, threshold)]
            vectors[rows], sizes[rows] = means, counts
        roots = merged_into[roots]
        if len(alive) <= block:
            break
    alive, clusters = np.unique(roots, return_inverse=True)
    return clusters, vectors[alive]


def _blocks(
    vectors: Vectors, rows: Numbers, block: int, random: np.random.RandomState
) -> Iterator[Numbers]:
    """Yield the rows in blocks, by cutting them across a random direction in which they vary."""
    if len(rows) <= block:
        yield rows
        return
    sample = vectors[random.choice(rows, _SAMPLE)]
    sample -= sample.mean(axis=0)
    direction = random.standard_normal(_SAMPLE).astype(np.float32) @ sample
    direction = (sample @ direction) @ sample
    parts = np.array_split(rows, len(rows) // block)
    order = np.argsort(np.concatenate([vectors[part] @ direction for part in parts]), stable=True)
    for half in np.array_split(rows[order], 2):
        yield from _blocks(vectors, half, block, random)


def _merge(means: Vectors, sizes: Vectors, threshold: float) -> Numbers:
    """Merge clusters in place, and return the row that holds each afterwards.

    This is the nearest-neighbour chain. SciPy's cannot start from clusters of several sizes.
    """
    similarity = means @ means.T
    np.fill_diagonal(similarity, -np.inf)
    # Adding this hides the clusters that are merged away, or that have no more to merge with.
    closed = np.zeros(len(means), np.float32)
    roots = np.arange(len(means))
    for start in range(len(means)):
        chain = [start]
        while chain and not closed[start]:
            last = chain[-1]
            scores = similarity[last] + closed
            nearest = int(scores.argmax())
            if scores[nearest] < threshold:
                closed[chain.pop()] = -np.inf
            elif len(chain) == 1 or (scores[nearest] > scores[chain[-2]] and nearest not in chain):
                chain.append(nearest)
            else:
                gone, kept = chain.pop(), chain[-1]
                share = sizes[gone] / (sizes[gone] + sizes[kept])
                means[kept] += share * (means[gone] - means[kept])
                sizes[kept] += sizes[gone]
                row = share * similarity[gone] + (1 - share) * similarity[kept]
                similarity[kept] = similarity[:, kept] = row
                closed[gone] = -np.inf
                roots[roots == gone] = kept
                if len(chain) > 1:
                    chain.pop()
    return roots
