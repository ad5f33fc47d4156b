"""Leiden communities of a weighted graph (Traag, Waltman and van Eck 2019)."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cytotopics.cells.arrays import Doubles, Flags, Indices, Singles
from cytotopics.compiled import kernel
from cytotopics.threads import map_threads

FEWEST_STARTS = 2
MOST_STARTS = 8
CELLS_OVER_STARTS = 200_000  # small graphs are cheap, and vary more from start to start
ITERATIONS = 2
VISITS = 3  # of each node, on average. A second iteration gains more than further moves would
WINDOW = 4096  # nodes that are shuffled together; like cells lie side by side in memory
LEAST_GAIN = 1e-9  # of a node's degree, so that rounding cannot move it to and fro

Nodes = NDArray[np.uint32]


def find_communities(
    graph: sparse.csr_array, resolution: float, rng: np.random.Generator, workers: int
) -> Indices:
    """Each node's community, from 0: that of the start with the highest modularity."""
    n_starts = min(max(CELLS_OVER_STARTS // graph.shape[0], FEWEST_STARTS), MOST_STARTS)
    starts = map_threads(lambda own: _start(graph, resolution, own), rng.spawn(n_starts), workers)
    return max(starts, key=lambda found: found[0])[1].astype(np.intp)


def _start(
    graph: sparse.csr_array, resolution: float, rng: np.random.Generator
) -> tuple[float, Nodes]:
    communities = np.arange(graph.shape[0], dtype=np.uint32)
    for _ in range(ITERATIONS):
        modularity, communities = _iterate(graph, resolution, communities, rng)
    return modularity, communities


def _iterate(
    graph: sparse.csr_array, resolution: float, communities: Nodes, rng: np.random.Generator
) -> tuple[float, Nodes]:
    """Move nodes between communities, join them within each, and go on with the joined nodes."""
    degrees = graph @ np.ones(graph.shape[0])
    price = resolution / degrees.sum()
    nodes = np.arange(len(degrees), dtype=np.uint32)
    while True:
        n = len(degrees)
        alone = np.arange(n, dtype=np.uint32)
        communities = _moved(graph, degrees, price, communities, None, rng)
        parts = _moved(graph, degrees, price, alone, communities, rng)
        if (count := int(parts.max()) + 1) == n:
            return (graph.trace() - price * degrees @ degrees) / degrees.sum(), nodes
        members = sparse.csr_array((np.ones(n, np.float32), (parts, alone)), (count, n))
        to_parts = graph.data, parts.view(np.int32)[graph.indices], graph.indptr
        graph = members @ sparse.csr_array(to_parts, (n, count))
        nodes, degrees = parts[nodes], np.bincount(parts, degrees)
        communities = communities[members.indices[members.indptr[:-1]]]


def _moved(
    graph: sparse.csr_array,
    degrees: Doubles,
    price: float,
    groups: Nodes,
    walls: Nodes | None,
    rng: np.random.Generator,
) -> Nodes:
    """`groups` after the moves, numbered without gaps. Refining keeps within the `walls`."""
    n, groups = len(groups), groups.copy()
    _move(
        graph.indptr.astype(np.uint32),
        graph.indices.astype(np.int32, copy=False).view(np.uint32),
        graph.data.astype(np.float32, copy=False),
        degrees,
        price,
        groups,
        np.bincount(groups, degrees, 2 * n),
        groups if walls is None else walls,
        walls is not None,
        np.argsort(np.arange(n) // WINDOW + rng.random(n)).astype(np.uint32),
        np.ones(n, bool),
        np.zeros(2 * n),
        np.empty(n + 1, np.uint32),
    )
    return (np.cumsum(np.bincount(groups) > 0) - 1).astype(np.uint32)[groups]


@kernel()
def _move(
    starts: Nodes,
    others: Nodes,
    weights: Singles,
    degrees: Doubles,
    price: float,
    groups: Nodes,
    totals: Doubles,
    walls: Nodes,
    refining: bool,
    queue: Nodes,
    waiting: Flags,
    links: Doubles,
    linked: Nodes,
) -> None:
    """Move each node of the `queue` to the group that gains most modularity, or to a spare one.

    The neighbours that it leaves behind queue again. In refining they do not, and only a node
    that is still alone moves. `totals` has each group's degree; `links` and `linked` are scratch.
    """
    n = len(queue)
    head, left = 0, n
    for _ in range(VISITS * n):
        if not left:
            break
        node = queue[head]
        head, left = (head + 1) % n, left - 1
        waiting[node] = False
        own, degree = groups[node], degrees[node]
        if refining and totals[own] > degree:
            continue
        linked[0], count = n + node, 1
        for edge in range(starts[node], starts[node + 1]):
            other = others[edge]
            if other != node and (not refining or walls[other] == walls[node]):
                group = linked[count] = groups[other]
                count += links[group] == 0
                links[group] += weights[edge]
        totals[own] -= degree
        best, most = own, links[own] + degree * (LEAST_GAIN - price * totals[own])
        for place in range(count):
            group = linked[place]
            gain = links[group] - degree * price * totals[group]
            links[group] = 0
            if gain > most:
                best, most = group, gain
        groups[node] = best
        totals[best] += degree
        if best != own and not refining:
            for edge in range(starts[node], starts[node + 1]):
                other = others[edge]
                if not waiting[other] and groups[other] != best:
                    queue[(head + left) % n], waiting[other] = other, True
                    left += 1
