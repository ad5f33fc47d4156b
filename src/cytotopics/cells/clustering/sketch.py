"""Which cells clustering looks at: a pool from all samples, and a sketch that keeps rare cells."""

from collections.abc import Callable, Mapping

import numpy as np

from cytotopics.cells.arrays import Cells, Doubles
from cytotopics.cells.clustering.centres import (
    ROUGH_CELLS,
    distinct_rows,
    nearest,
    rough_centres,
    subsample,
)

POOL_CELLS = 1_000_000
SMALLEST_GROUP = 30  # fewer cells around one centre are stray events, and count as no rarer


def pool_shares(cells_per_sample: Mapping[str, int], room: int = POOL_CELLS) -> dict[str, int]:
    """How many cells to draw uniformly from each sample, at most `room` in all.

    Every sample gives the same number, or all that it has, so a large sample cannot crowd out
    small ones.
    """
    for done, size in enumerate(sorted(cells_per_sample.values())):
        share = max(room // (len(cells_per_sample) - done), 1)
        if size > share:
            return {sample: min(cells, share) for sample, cells in cells_per_sample.items()}
        room -= size
    return dict(cells_per_sample)


def draw_sketch(
    pool: Cells,
    size: int,
    rng: np.random.Generator,
    workers: int,
    scale: Callable[[Cells], Cells] = np.asarray,
) -> tuple[Cells, Doubles]:
    """At most `size` different cells of the pool, put on the `scale`, with unusual cells favoured.

    A cell's chance follows its squared distance from the nearest of a few k-means centres, plus the
    mean of that distance. Copies are dropped because they would be each other's only neighbours.
    Each comes with its rarity: one over the root of how many drawn cells share its centre.
    """
    centres = rough_centres(scale(subsample(pool, ROUGH_CELLS, rng)), rng)
    home, distances = nearest(pool, centres, workers, scale)
    drawn = np.arange(len(pool))
    if len(pool) > size:
        weights = distances + (distances.mean(dtype=float) or 1)
        waits = rng.standard_exponential(len(pool), np.float32) / weights
        drawn = np.sort(np.argpartition(waits, size)[:size])
    # With like cells side by side in memory, work on the graph is about a third faster.
    drawn = drawn[np.argsort(home[drawn].astype(np.uint8), kind="stable")]
    sketch = scale(pool.take(drawn, axis=0))
    different = distinct_rows(sketch)
    home = home[drawn[different]]
    return sketch[different], np.maximum(np.bincount(home)[home], SMALLEST_GROUP) ** -0.5
