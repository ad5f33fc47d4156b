"""A self-organising map whose nodes are joined into metaclusters (Van Gassen et al. 2015)."""

import math

import numpy as np

from cytotopics.cells.arrays import Cells, Indices
from cytotopics.cells.clustering.centres import nearest, sums_by_label

SMALLEST_SIDE = 10
NODES_PER_CLUSTER = 4
EPOCHS = 30


def fit_som(
    cells: Cells, n_clusters: int, rng: np.random.Generator, workers: int
) -> tuple[Cells, Indices]:
    """The nodes that won cells (nodes, markers), and the metacluster of each, from 0."""
    from scipy.cluster.hierarchy import cut_tree, linkage  # slow to import

    side = max(SMALLEST_SIDE, math.ceil(math.sqrt(NODES_PER_CLUSTER * n_clusters)))
    nodes = _train(cells, side, rng, workers)
    nodes = nodes[np.unique(nearest(cells, nodes, workers)[0])]
    if len(nodes) <= n_clusters:
        return nodes, np.arange(len(nodes))
    return nodes, cut_tree(linkage(nodes, "ward"), n_clusters)[:, 0]


def _train(cells: Cells, side: int, rng: np.random.Generator, workers: int) -> Cells:
    """Kohonen's batch rule, with a Gaussian neighbourhood that shrinks to a single node."""
    grid = np.indices((side, side)).reshape(2, -1).T
    apart = np.square(grid[:, None] - grid).sum(axis=2)
    nodes = cells[rng.integers(len(cells), size=len(grid))]
    for radius in np.geomspace(side / 3, 0.2, EPOCHS):
        winners = nearest(cells, nodes, workers)[0]
        sums = sums_by_label(cells, winners, len(grid))
        sizes = np.bincount(winners, minlength=len(grid))
        pull = np.exp(-np.minimum(apart / (2 * radius**2), 100))
        nodes = (pull @ sums / (pull @ sizes)[:, None]).astype(np.float32)
    return nodes
