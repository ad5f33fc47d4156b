"""The cell types of a run, with their counts and colours, as the page and the figures show them."""

import pandas as pd

from cytotopics.cells.types.tree import ROOT, UNASSIGNED, CellType, TypeTree
from cytotopics.report.legend import NEUTRAL, lineage_colour


class FoundTypes:
    """`counts` and `percent_of_parent` are samples by types, and `lineages` divides all cells.

    `found` has the types with any cells, each followed by its finer types; `unassigned` is last.
    """

    def __init__(self, tree: TypeTree, table: pd.DataFrame) -> None:
        self._tree = tree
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
        self.lineages: pd.DataFrame = (
            own.T.groupby(lambda name: self[name].lineage, sort=False).sum().T
        )

    def __getitem__(self, name: str) -> CellType:
        return self._tree.path(name)[-1]

    def signs(self, name: str) -> dict[str, str]:
        """The level of each marker that it is known by, as printed."""
        return {marker: level.replace("-", "−") for marker, level in self[name].signs.items()}

    def depth(self, name: str) -> int:
        return len(self._tree.path(name)) - 1

    def colour(self, name: str) -> str:
        """That of a lineage. Other types have none."""
        if name not in self.lineages:
            return ""
        return NEUTRAL if name == UNASSIGNED else lineage_colour(name, list(self.lineages))
