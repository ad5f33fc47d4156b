"""The cells that clusters are learnt from, and what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cytotopics.cells.arrays import Cells, Flags, Indices
from cytotopics.cells.transforms.scales import Linear, Transform
from cytotopics.cells.types.tree import TypeTree


@dataclass(frozen=True)
class Pool:
    """Transformed `cells`, each with the number of its sample and the code of its type."""

    cells: Cells
    markers: Sequence[str]
    transforms: Sequence[Transform]
    samples: Indices
    tree: TypeTree | None
    types: Indices

    @classmethod
    def of(cls, cells: Cells, markers: Sequence[str]) -> Self:
        """One sample without types, which came transformed."""
        zeros = np.zeros(len(cells), np.intp)
        return cls(cells, markers, [Linear()] * len(markers), zeros, None, zeros)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """With a uniform draw of at most `most` of its cells."""
        if len(self.cells) <= most:
            return self
        rows = np.sort(rng.choice(len(self.cells), most, replace=False))
        return replace(
            self, cells=self.cells[rows], samples=self.samples[rows], types=self.types[rows]
        )

    def type_of(self, rows: Indices, share: float) -> str:
        """The finest type that holds over this `share` of the cells; empty if there is none."""
        if self.tree is None:
            return ""
        held = np.bincount(self.types[rows], minlength=len(self._membership)) @ self._membership
        holding = np.flatnonzero(held > share * len(rows))
        return self.tree.names[holding[-1]] if len(holding) else ""

    def defining(self, cell_type: str) -> Flags:
        """For each marker, whether the type or an ancestor is known by it."""
        path = self.tree.path(cell_type) if self.tree and cell_type else []
        return np.isin(self.markers, [marker for each in path for marker in each.signs])

    @cached_property
    def _membership(self) -> Flags:
        assert self.tree is not None
        return self.tree.membership()


def rows_by_label(labels: Indices, count: int) -> list[Indices]:
    """The rows that have each of the labels from 0 to `count`, less one."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    narrow = labels.astype(np.min_scalar_type(len(ends)))  # which sort by radix
    return np.split(np.argsort(narrow, kind="stable"), ends[:-1])
