"""The frozen rule that gives every cell its type."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells
from cytotopics.cells.cleanup.peaks import lowest_peak
from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.cells.types.tree import TypeTree
from cytotopics.frozen import Frozen

LYMPHOCYTES = ("T", "B", "NK")
FEWEST_FOR_SCATTER = 20


class Bound(Frozen):
    """A cell's value in `column` must be at least `low`, and below `high`."""

    column: int
    low: float = -np.inf
    high: float = np.inf


class Division(Frozen):
    """Cells that have the code `among`, and keep all `bounds`, get the code `into`."""

    among: int
    into: int
    bounds: tuple[Bound, ...]


class Typer(Frozen):
    """A classifier of the `broad_columns` gives a broad type, which the `divisions` refine in turn.

    Cells have one column for each of the `markers`. If `has_scatter`, the last is side scatter.
    """

    tree: TypeTree
    markers: tuple[str, ...]
    has_scatter: bool
    lymphocytes: float | None  # their log side scatter, if that is used
    broad_columns: tuple[int, ...]
    classifier: Labeller
    broad_codes: tuple[int, ...]  # of the classifier's labels
    divisions: tuple[Division, ...]
    ignored: tuple[str, ...] = ()  # markers that are positive on cells of every type

    def codes(self, cells: Cells, gain: float = 1.0) -> NDArray[np.uint8]:
        """Each cell's code in `tree`, from transformed values and its tube's `scatter_gain`."""
        cells = with_log_scatter(cells, self.has_scatter, gain)
        codes = self._broad(cells)
        divide(cells, codes, self.divisions)
        return codes

    def scatter_gain(self, tube: Cells) -> float:
        """How much higher side scatter was set, by the lymphocytes that the markers alone show."""
        if self.lymphocytes is None:
            return 1.0
        cells = with_log_scatter(tube, True)
        scatter, cells[:, -1] = cells[:, -1] - self.lymphocytes, self.lymphocytes
        found = scatter[np.isin(self.tree.names, LYMPHOCYTES)[self._broad(cells)]]
        return float(np.exp(usual_scatter(found))) if len(found) >= FEWEST_FOR_SCATTER else 1.0

    def _broad(self, cells: Cells) -> NDArray[np.uint8]:
        labels = self.classifier.label(cells.take(self.broad_columns, axis=1))
        return np.array(self.broad_codes, np.uint8).take(labels)


def usual_scatter(logs: NDArray[np.floating]) -> float:
    """That of the least granular cells: larger ones may pass for lymphocytes by their markers."""
    return lowest_peak(logs, 0.1, 0.05).at


def with_log_scatter(cells: Cells, has_scatter: bool, gain: float = 1.0) -> Cells:
    cells = np.array(cells, np.float32, order="C")
    if has_scatter:
        cells[:, -1] = np.log(np.maximum(cells[:, -1] / gain, 1e-3))
    return cells


def divide(cells: Cells, codes: NDArray[np.uint8], divisions: tuple[Division, ...]) -> None:
    """Refine `codes` in place. Those of one parent stand together, after that parent's own."""
    for among, run in groupby(divisions, lambda each: each.among):
        rows, rivals = np.flatnonzero(codes == among), list(run)
        values = {at: cells[:, at][rows] for at in {x.column for d in rivals for x in d.bounds}}
        own = codes[rows]
        for each in reversed(rivals):  # the first that fits has the last word
            fits = np.ones(len(rows), bool)
            for bound in each.bounds:
                fits &= (values[bound.column] >= bound.low) & (values[bound.column] < bound.high)
            own += fits * (each.into - own)
        codes[rows] = own
