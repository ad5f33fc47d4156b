"""The cell types of a run, with their counts and colours, as the page and the figures show them."""

import numpy as np
import pandas as pd

from cytotopics.cells.types.phenotype import SIDE_SCATTER
from cytotopics.cells.types.step import TypeCells
from cytotopics.cells.types.tree import ROOT, UNASSIGNED, CellType
from cytotopics.report.legend import NEUTRAL, lineage_colour, subset_colour


class FoundTypes:
    """`counts` and `percent_of_parent` are samples by types, and `lineages` divides all cells.

    `found` has the types with any cells, each followed by its finer types; `unassigned` is last.
    """

    def __init__(self, step: TypeCells, table: pd.DataFrame) -> None:
        assert step.typer is not None
        self._typer, self.side_scatter = step.typer, step.side_scatter
        self._tree = tree = step.typer.tree
        wide = table.pivot(index="sample", columns="cell_type").loc[table["sample"].unique()]
        self.counts = wide["count"].astype(int)
        self.percent_of_parent = wide["percent_of_parent"].astype(float)
        ordered = [each.name for each in tree.in_order()]
        self.found = [name for name in ordered if self.counts[name].any()]
        self.absent = [name for name in ordered if name not in (*self.found, UNASSIGNED)]

        own = self.counts[ordered].copy()  # the cells that have no finer type
        for each in tree.types:
            if each.parent != ROOT:
                own[each.parent] -= self.counts[each.name]
        own = own.loc[:, own.any()]
        self._finest = list(own)
        self.lineages: pd.DataFrame = (
            own.T.groupby(lambda name: self[name].lineage, sort=False).sum().T
        )

    def __getitem__(self, name: str) -> CellType:
        return self._tree.path(name)[-1]

    def signs(self, name: str) -> dict[str, str]:
        """The level of each marker that it is known by, as printed."""
        return {marker: level.replace("-", "−") for marker, level in self[name].signs.items()}

    def cuts(self, name: str) -> dict[str, float]:
        """Where each marker was cut to part a subset. Side scatter has no one cut for all tubes."""
        typer, code = self._typer, self._tree.names.index(name)
        bounds = next((each.bounds for each in typer.divisions if each.into == code), ())
        cuts = {typer.markers[x.column]: x.low if np.isfinite(x.low) else x.high for x in bounds}
        return {m: cut for m, cut in cuts.items() if np.isfinite(cut) and m != SIDE_SCATTER}

    def path(self, name: str) -> list[str]:
        return [each.name for each in self._tree.path(name)]

    def picked_from(self, name: str) -> str:
        return self._tree.picked_from(name)

    def depth(self, name: str) -> int:
        return len(self._tree.path(name)) - 1

    def colour(self, name: str) -> str:
        """That of a lineage. Other types have none."""
        if name not in self.lineages:
            return ""
        return NEUTRAL if name == UNASSIGNED else lineage_colour(name, list(self.lineages))

    def dot_colour(self, name: str) -> str:
        """For cells that have no finer type. Lineages keep theirs, and no subset takes one."""
        subsets = [each for each in self._finest if each not in self.lineages]
        taken = [self.colour(each) for each in self._finest]
        return (
            subset_colour(name, subsets, taken) if name in subsets else self.colour(name) or NEUTRAL
        )
