"""Cell types from the `lineage` and `cell_type` columns of a frame of cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Indices
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.tree import ROOT, UNASSIGNED, CellType, TypeTree
from cytotopics.cells.types.type_table import TypeTable, first_option, guess_species, readable
from cytotopics.errors import InputError


def read_lineages(cells: Any) -> pd.Series:
    """Without a column of lineages, each type is one."""
    for column in ("lineage", "cell_type"):
        if isinstance(cells, pd.DataFrame) and column in cells:
            return _names(cells[column])
    raise InputError("These clusters were found by lineage. Give the cells a `lineage` column.")


def read_types(cells: pd.DataFrame, markers: Sequence[str]) -> tuple[TypeTree | None, Indices]:
    """A tree of the lineages and the types within each, and each cell's code in it."""
    if not {"lineage", "cell_type"} & set(cells.columns):
        return None, np.zeros(len(cells), np.intp)
    lineages = read_lineages(cells)
    finest = _names(cells["cell_type"]) if "cell_type" in cells else lineages
    finest = finest.mask(finest == UNASSIGNED, lineages)
    pairs = pd.DataFrame({"type": finest, "lineage": lineages}).drop_duplicates().to_numpy()
    lineage_of = {name: name for name in sorted(pairs[:, 1])}
    for name, lineage in sorted(map(tuple, pairs)):
        if lineage_of.setdefault(name, lineage) != lineage:
            raise InputError(
                f"The cell type '{name}' is in the lineages '{lineage_of[name]}' and '{lineage}'. "
                "Give each type one lineage."
            )
    columns = Columns.of(markers, False)
    table = TypeTable.of(guess_species(columns.markers))
    types = (
        CellType(
            name=name,
            parent=ROOT if name == lineage else lineage,
            lineage=lineage,
            signs=_signs(name, table, columns),
        )
        for name, lineage in lineage_of.items()
    )
    tree = TypeTree(types=tuple(types))
    return tree, pd.Index(tree.names).get_indexer(finest)


def _signs(name: str, table: TypeTable, columns: Columns) -> dict[str, str]:
    """What the built-in table knows a type and its ancestors by."""
    if name not in table.parents:
        return {}
    terms = [term for look in table.looks if look.name == name for term in look.usual]
    signs = [sign for term in terms if (sign := first_option(term, columns.markers))]
    for subset in (each for each in table.subsets if each.name == name):
        signs += next(filter(None, (readable(x, columns.markers) for x in subset.phenotypes)), [])
    own = {columns.labels[columns.markers[marker]]: level for marker, level in signs}
    return _signs(table.parents[name], table, columns) | own


def _names(column: pd.Series) -> pd.Series:
    return column.astype(object).fillna(UNASSIGNED).astype(str).reset_index(drop=True)
