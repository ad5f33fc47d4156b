"""The cohort's tables of cell types."""

import pandas as pd

from cytotopics.cells.types.tree import ROOT, UNASSIGNED, TypeTree
from cytotopics.populations import Populations

NEARLY_ALL = 0.97


def type_counts(tree: TypeTree, by_code: pd.DataFrame) -> pd.DataFrame:
    """A row for each sample and type, from the cells with each code (samples, codes)."""
    counts = pd.DataFrame(by_code.to_numpy() @ tree.membership(), by_code.index, tree.names)
    counts, cells = counts[[each.name for each in tree.in_order()]], by_code.sum(axis=1)
    parents = {each.name: each.parent for each in tree.types}
    types = Populations(counts, parents={k: p for k, p in parents.items() if p != ROOT})
    columns = {
        "count": counts,
        "percent_of_parent": types.percent_of_parent(cells),
        "percent_of_cells": 100 * counts.div(cells.where(cells > 0), axis=0),
    }
    rows = pd.MultiIndex.from_product([counts.index, counts.columns], names=["sample", "cell_type"])
    table = pd.DataFrame({k: v.to_numpy().ravel() for k, v in columns.items()}, rows).reset_index()
    table.insert(2, "parent", table["cell_type"].map(parents))
    return table


def definitions(tree: TypeTree) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cell_type": each.name,
            "parent": each.parent,
            "lineage": each.lineage,
            "markers": each.phenotype,
            "inferred": each.inferred,
            "ontology": each.ontology,
        }
        for each in tree.in_order()
    )


def only_type(tree: TypeTree, by_code: pd.DataFrame) -> str | None:
    """The finest type that holds nearly all the cells, as in files that were gated on it."""
    cells = by_code.sum().to_numpy()
    shares = zip(tree.names, cells @ tree.membership() / cells.sum(), strict=True)
    whole = [name for name, share in shares if share >= NEARLY_ALL and name != UNASSIGNED]
    return whole[-1] if whole else None
