"""The common scale on which markers are compared."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytotopics.cells.arrays import Cells, Flags, Singles
from cytotopics.cells.clustering.centres import nearest, rough_centres, subsample

LOCAL_CELLS = 50_000
MOST_EMPHASIS = 4  # of one marker over another, so that a marker with few values cannot take over


@dataclass(frozen=True)
class MarkerWeights:
    """Each marker's centre and scale, and whether it is constant."""

    centre: Singles
    scale: Singles
    constant: Flags

    @classmethod
    def z_score(cls, pool: Cells) -> Self:
        blocks = np.array_split(pool, 1 + len(pool) // 2000)
        sums, squares = np.zeros((2, pool.shape[1]))
        for block in blocks:  # from the first cell, so that a constant marker's sums are exact
            offsets = np.subtract(block, pool[0], dtype=float)
            sums += np.ones(len(block)) @ offsets
            squares += np.einsum("ij,ij->j", offsets, offsets)
        centre = pool[0] + sums / len(pool)
        spread = np.sqrt((squares / len(pool) - (sums / len(pool)) ** 2).clip(0))
        constant = spread <= 1e-6 * np.abs(centre)
        scale = np.where(constant, 1, spread)
        return cls(centre.astype(np.float32), scale.astype(np.float32), constant)

    def within_groups(self, pool: Cells, rng: np.random.Generator) -> Self:
        """Measure each marker against its spread among like cells, not among all cells.

        A z-score makes a marker that is all noise count as much as one that parts two lineages.
        """
        cells = self.apply(subsample(pool, LOCAL_CELLS, rng))
        centres = rough_centres(cells, rng)
        local = (cells - centres[nearest(cells, centres, 1)[0]]).std(axis=0, dtype=float)
        relative = np.maximum(local / (local.max() or 1), 1 / MOST_EMPHASIS)
        relative *= np.sqrt(np.mean(relative**-2))  # the total variance stays as it was
        return replace(self, scale=(self.scale * relative).astype(np.float32))

    def apply(self, cells: Cells) -> Cells:
        scaled = cells - self.centre
        scaled /= self.scale
        return scaled
