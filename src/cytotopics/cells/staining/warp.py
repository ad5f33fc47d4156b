"""Moving one tube's values to where they would lie under the cohort's usual staining."""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Singles
from cytotopics.compiled import kernel
from cytotopics.frozen import Float32, Frozen, Int64


class Warp(Frozen):
    """What to add to each of `columns`, at nodes that start at `low` and lie `step` apart."""

    columns: Int64
    low: Float32
    step: Float32
    offsets: Float32  # (columns, nodes)

    def __call__(self, cells: Cells) -> Cells:
        moved = np.array(cells, np.float32, order="C")
        _add(moved, self.columns.astype(np.uintp), self.low, 1 / self.step, self.offsets)
        return moved


@kernel()
def _add(
    cells: Cells, columns: NDArray[np.uintp], low: Singles, per_unit: Singles, offsets: Singles
) -> None:
    last = np.float32(offsets.shape[1] - 1.001)
    for i in range(len(columns)):
        column, start, scale, own = columns[i], low[i], per_unit[i], offsets[i]
        for row in range(len(cells)):
            place = (cells[row, column] - start) * scale
            place = place if place > 0 else np.float32(0)
            place = place if place < last else last
            node = np.int32(place)
            left, right = own[np.uint32(node)], own[np.uint32(node + 1)]
            cells[row, column] += left + (place - np.float32(node)) * (right - left)
