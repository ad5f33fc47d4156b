"""What a sample's labelled cells add up to."""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles
from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.compiled import kernel
from cytotopics.errors import InputError, listing
from cytotopics.frozen import Float64, Frozen, Int64


class CellSummary(Frozen):
    """One sample's cells by cluster, on the transformed scale. Start from `empty`, then `add`."""

    markers: tuple[str, ...]
    counts: Int64  # cells in each cluster
    sums: Float64  # of each marker's values, (clusters, markers)
    squares: Float64  # likewise, of their squares

    @classmethod
    def empty(cls, labeller: Labeller) -> Self:
        zeros = np.zeros((labeller.n_clusters, len(labeller.markers)))
        counts = np.zeros(labeller.n_clusters, np.int64)
        return cls(markers=labeller.markers, counts=counts, sums=zeros, squares=zeros)

    def add(self, cells: Cells, labels: NDArray[np.uint16]) -> Self:
        """This summary with one more chunk: `cells` (cells, markers) and their `labels`."""
        if cells.shape != (len(labels), len(self.markers)):
            raise ValueError("Expected one row for each label and one column for each marker.")
        if labels.max(initial=0) >= len(self.counts):
            raise ValueError("A label has no cluster.")
        counts, sums, squares = self.counts.copy(), self.sums.copy(), self.squares.copy()
        _accumulate(np.ascontiguousarray(cells, np.float32), labels, counts, sums, squares)
        refuse_non_finite(sums, self.markers)
        return self.model_copy(update={"counts": counts, "sums": sums, "squares": squares})

    def reordered(self, order: Sequence[int] | NDArray[np.integer]) -> Self:
        """The same cells with new numbers: cluster `order[i]` becomes cluster `i`."""
        rows = list(order)
        fields = ("counts", "sums", "squares")
        return self.model_copy(update={name: getattr(self, name)[rows] for name in fields})


def refuse_non_finite(values: NDArray[np.floating], markers: Sequence[str]) -> None:
    """Raise `InputError` unless all of `values` (rows, markers) are numbers."""
    if not (finite := np.isfinite(values)).all():
        broken = list(compress(markers, ~finite.all(axis=0)))
        raise InputError(
            f"Some cells have missing or infinite values of {listing(broken)}. Remove those "
            "events, or leave the marker out."
        )


@kernel()
def _accumulate(
    cells: Cells,
    labels: NDArray[np.uint16],
    counts: NDArray[np.int64],
    sums: Doubles,
    squares: Doubles,
) -> None:
    for cell in range(len(labels)):
        cluster = labels[cell]
        counts[cluster] += 1
        for marker in range(cells.shape[1]):
            value = np.float64(cells[cell, marker])
            sums[cluster, marker] += value
            squares[cluster, marker] += value * value
