"""The shared-neighbour graph of a sketch."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cytotopics.cells.arrays import Doubles, Indices, Singles
from cytotopics.compiled import kernel


def neighbour_matrix(neighbours: NDArray[np.int32], weights: NDArray) -> sparse.csr_array:
    """The directed graph with an edge from each cell to each of its neighbours."""
    n, k = neighbours.shape
    starts = np.arange(n + 1, dtype=np.int32) * k
    return sparse.csr_array((weights.ravel(), neighbours.flatten(), starts), (n, n))


def shared_neighbour_graph(neighbours: NDArray[np.int32], rarity: Doubles) -> sparse.csr_array:
    """Join neighbours by the Jaccard index of their neighbourhoods (Levine et al. 2015).

    Cells that are each other's neighbours are joined twice as strongly. Edges are scaled by
    the `rarity` of their cells, since modularity otherwise absorbs small populations into their
    neighbours and cuts up large ones.
    """
    shared, roots = np.empty(neighbours.shape, np.float32), np.sqrt(rarity, dtype=np.float32)
    _count_shared(neighbours.view(np.uint32), np.full(len(neighbours), -1), shared)
    weights = shared / (2 * (neighbours.shape[1] + 1) - shared) * roots[:, None] * roots[neighbours]
    directed = neighbour_matrix(neighbours, weights / weights.mean())
    return directed + directed.T


@kernel()
def _count_shared(neighbours: NDArray[np.uint32], near: Indices, shared: Singles) -> None:
    """A neighbourhood includes its own cell, so no count is zero. `near` is scratch."""
    n, k = neighbours.shape
    for cell in range(n):
        near[cell] = cell
        for place in range(k):
            near[neighbours[cell, place]] = cell
        for place in range(k):
            count, other = 1, neighbours[cell, place]
            for theirs in range(k):
                count += near[neighbours[other, theirs]] == cell
            shared[cell, place] = count
