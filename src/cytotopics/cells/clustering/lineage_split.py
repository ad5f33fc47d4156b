"""Dividing clusters by their cells' lineages, without making clusters of stray cells."""

import numpy as np

from cytotopics.cells.arrays import Doubles, Indices
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.pool import rows_by_label

LEAST_SHARE = 0.25  # of a cluster, for its cells of one lineage to stand alone
FEWEST_CELLS = 20  # likewise, unless they are most of it
MOST_STRAYS = 0.15  # that a cluster takes in, for each cell of its own


def split_by_lineage(levels: Levels, labels: Indices, lineages: Indices, count: int) -> Indices:
    """The new cluster (`count` lineages, clusters) of a cell of each lineage and label.

    Strays join the nearest cluster of their lineage that they would not swamp. Those that find
    none are together one more cluster, so even a lineage without cells has one.
    """
    width = labels.max() + 1
    pieces = rows_by_label(lineages * width + labels, count * width)
    sizes = np.reshape(list(map(len, pieces)), (count, width))
    shares = sizes / sizes.sum(axis=0).clip(1)
    stands = (shares > 0.5) | ((shares >= LEAST_SHARE) & (sizes >= FEWEST_CELLS))
    wholes = list(map(levels.medians, rows_by_label(labels, width)))
    # Where the pool has no such cells, they would lie with the rest of their cluster.
    medians = [levels.medians(x) if len(x) else wholes[n % width] for n, x in enumerate(pieces)]
    places = np.reshape(medians, (count, width, -1)) / levels.spread
    hosts = np.array(list(map(_hosts, places, sizes, map(np.flatnonzero, stands))))
    table = np.arange(count)[:, None] * (width + 1) + hosts
    return np.unique(table, return_inverse=True)[1].reshape(table.shape)


def _hosts(places: Doubles, sizes: Indices, standing: Indices) -> Indices:
    """For each piece of one lineage, the piece that it goes to; one past the last for the rest."""
    rest = len(sizes)
    hosts = np.full(rest, rest)
    if not len(standing):
        return hosts
    hosts[standing], room = standing, MOST_STRAYS * sizes[standing]
    apart = np.linalg.norm(places[:, None] - places[standing], axis=2)
    for piece in np.argsort(apart.min(axis=1), kind="stable"):
        if hosts[piece] == rest and (fits := room >= sizes[piece]).any():
            host = np.where(fits, apart[piece], np.inf).argmin()
            hosts[piece] = standing[host]
            room[host] -= sizes[piece]
    if sizes[left := hosts == rest].sum() < FEWEST_CELLS:
        return np.where(left, standing[apart.argmin(axis=1)], hosts)
    to_rest = np.linalg.norm(places[:, None] - places[left & (sizes > 0)], axis=2).min(axis=1)
    return np.where(to_rest < apart.min(axis=1), rest, hosts)
