"""One tube's drawn cells, laid out so that their peaks can be measured again and again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Singles
from cytotopics.cells.staining.signal import SignalScale

Places = NDArray[np.uint16]  # of each cell: its peak or its population


@dataclass(frozen=True)
class Signals:
    """One marker's `heights`, and what is computed from them once."""

    heights: Doubles

    def __getstate__(self) -> dict[str, Doubles]:
        """The rest is quicker to compute again than to send."""
        return {"heights": self.heights}

    @cached_property
    def ordered(self) -> Doubles:
        return np.sort(self.heights)

    @cached_property
    def sizes(self) -> Doubles:
        """The signals' distances from zero."""
        return np.abs(np.sinh(self.heights))

    @cached_property
    def logs(self) -> Doubles:
        """The log signals. They mean nothing where a height is not above zero."""
        return np.log(np.maximum(self.sizes, np.finfo(float).tiny))


@dataclass(frozen=True)
class Tube:
    """`values` is columns x cells. Only the columns to be aligned have `signals`.

    The others are just ordered, and compared with their cuts, which needs no heights.
    """

    values: Singles
    scales: Sequence[SignalScale]
    signals: dict[int, Signals]

    @classmethod
    def of(cls, cells: Cells, scales: Sequence[SignalScale], columns: Iterable[int]) -> Self:
        values = np.array(cells.T, np.float32, order="C")
        signals = {c: Signals(scales[c].height(values[c])) for c in columns}
        ends = np.array([(x.values[0], x.values[-1]) for x in scales], np.float32)
        return cls(values.clip(ends[:, :1], ends[:, 1:], out=values), scales, signals)

    def ordered_heights(self, column: int) -> Doubles:
        if column in self.signals:
            return self.signals[column].ordered
        return self.scales[column].height(np.sort(self.values[column]))

    def places(self, column: int, cuts: Sequence[float]) -> Places:
        """How many of the `cuts`, which are heights, each cell lies above."""
        places = np.zeros(self.values.shape[1], np.uint16)
        for cut in cuts:
            if column in self.signals:
                places += self.signals[column].heights > cut
            else:
                places += self.values[column] > self.scales[column].value(cut)
        return places
