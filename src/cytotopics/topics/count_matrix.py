"""The count table as the topic model sees it: checked, sparse, and in an order of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cytotopics.errors import InputError, listing, suggestion

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_COUNT = 2.0**53  # the last whole number that a float holds exactly


@dataclass(frozen=True)
class CountMatrix:
    """Whole, non-negative counts. A table that came without labels has positions for them."""

    values: sparse.csr_array
    samples: pd.Index
    clusters: pd.Index

    def matching(
        self, clusters: pd.Index, panels: Mapping[Any, str] | None = None
    ) -> sparse.csr_array:
        """The counts of `clusters`, in that order. One of `panels` may be absent as a whole."""
        positions = self.clusters.get_indexer(clusters)
        lacking = absent = positions < 0
        if panels and not absent.all():
            given = {panels.get(cluster) for cluster in self.clusters}
            lacking = absent & [panels[cluster] in given for cluster in clusters]
        if lacking.any():
            raise InputError(
                f"The counts lack {listing(clusters[lacking])}, which the topic model was "
                "fitted on. Add a column for each, with zeros if it has no cells."
            )
        blank = sparse.csr_array((len(self.samples), 1))  # at position -1
        return sparse.hstack([self.values, blank], format="csr")[:, positions]


def count_matrix(
    counts: pd.DataFrame | Floats | sparse.sparray, panels: Mapping[Any, str] | None = None
) -> CountMatrix:
    """Check a table of samples by clusters. A sparse table is never made dense.

    NaN in all the columns of one of `panels` is a missing tube, and becomes a tube without cells.
    """
    if isinstance(counts, pd.DataFrame):
        samples, clusters, values = counts.index, counts.columns, _frame_values(counts)
    else:
        samples, clusters = (pd.RangeIndex(size) for size in counts.shape)
        values = sparse.csr_array(counts, dtype=np.float64, copy=True)
    values.sum_duplicates()
    if panels:
        _empty_missing_tubes(values, np.array([panels.get(cluster, "") for cluster in clusters]))
    values.eliminate_zeros()
    table = CountMatrix(values, samples, clusters)
    _refuse_bad_counts(table)
    return table


def count_cells(cells: pd.DataFrame, sample_column: str, cluster_column: str) -> pd.DataFrame:
    """Count a table with one row for each cell into samples by clusters."""
    for column in (sample_column, cluster_column):
        if column not in cells:
            raise InputError(
                f"The cells have no column '{column}' in .obs. Set sample_column and "
                f"cluster_column. {suggestion(column, map(str, cells.columns))}"
            )
        if unlabelled := int(cells[column].isna().sum()):
            raise InputError(
                f"{unlabelled} cells have no value in column '{column}' of .obs. "
                "Label them or remove them."
            )
    sizes = cells.groupby([sample_column, cluster_column], observed=True).size()
    counts = sizes.unstack(fill_value=0)
    return counts.set_axis(list(counts.index)).set_axis(list(counts.columns), axis=1)


def _frame_values(counts: pd.DataFrame) -> sparse.csr_array:
    if repeated := list(counts.columns[counts.columns.duplicated()].unique()):
        raise InputError(f"The counts repeat the columns {listing(repeated)}. Rename or add them.")
    if text := [name for name, kind in counts.dtypes.items() if kind.kind not in "iufb"]:
        raise InputError(
            f"The columns {listing(text)} do not hold numbers. Give only the counts, with the "
            "sample IDs as the index."
        )
    kinds = counts.dtypes
    if len(kinds) and all(isinstance(k, pd.SparseDtype) and k.fill_value == 0 for k in kinds):
        return sparse.csr_array(counts.sparse.to_coo(), dtype=np.float64)
    return sparse.csr_array(counts.astype(np.float64).to_numpy())


def _empty_missing_tubes(values: sparse.csr_array, panels: NDArray) -> None:
    _, of, sizes = np.unique(panels, return_inverse=True, return_counts=True)
    blank = np.flatnonzero(np.isnan(values.data))
    rows, panel = np.searchsorted(values.indptr, blank, side="right"), of[values.indices[blank]]
    tubes = rows * len(sizes) + panel
    values.data[blank[np.bincount(tubes)[tubes] == sizes[panel]]] = 0


def _refuse_bad_counts(table: CountMatrix) -> None:
    found = table.values.data
    faults: list[tuple[Any, str, str]] = [
        (np.isnan(found), "Missing values (NaN)", "Write 0 where a cluster has no cells."),
        (found < 0, "Negative values", "Give numbers of cells."),
        (found > MAX_COUNT, "Huge or infinite values", "Give numbers of cells."),
        (found != np.rint(found), "Fractions", "Give numbers of cells, not percentages."),
    ]
    for bad, what, cure in faults:
        if bad.any():
            first = int(bad.argmax())
            sample = table.samples[np.searchsorted(table.values.indptr, first, side="right") - 1]
            cluster = table.clusters[table.values.indices[first]]
            raise InputError(
                f"{what} in data that must be counts: sample '{sample}' has {found[first]:.10g} "
                f"for cluster '{cluster}'. {cure}"
            )


def most_topics(counts: sparse.csr_array) -> int:
    """The most topics that a table can hold: one a cluster, and one a distinct sample."""
    fractions = (sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts).tocsr()
    fractions.data = fractions.data.round(12)
    rows, _ = _fingerprints(fractions, rounds=1, columns=np.arange(counts.shape[1]))
    distinct = len(np.unique(rows[counts.sum(axis=1) > 0]))
    return min(distinct, int(np.count_nonzero(counts.sum(axis=0))))


def require_room(counts: sparse.csr_array, k: int) -> None:
    """Refuse more topics than the table can hold."""
    most = most_topics(counts)
    if most == 0:
        raise InputError("Every count is zero, so there is nothing to find topics in.")
    if k > most:
        raise InputError(
            f"{k} topics are more than the data can hold: {counts.shape[0]} sample(s) by "
            f"{counts.shape[1]} cluster(s) allow at most {most}, as each topic needs a distinct "
            'sample and a cluster with cells. Ask for fewer topics, or set k = "auto" in a study.'
        )


def in_canonical_order(counts: sparse.csr_array) -> tuple[sparse.csr_array, Indices, Indices]:
    """The counts in an order that depends on them alone, and where each row and column was.

    Random starts and sums then meet the same table however the user had sorted it.
    """
    hashes = _fingerprints(counts, rounds=3, columns=np.zeros(counts.shape[1]))
    rows, columns = (np.argsort(each, kind="stable") for each in hashes)
    return counts[rows][:, columns].sorted_indices(), rows, columns


def _fingerprints(counts: sparse.csr_array, rounds: int, columns: NDArray) -> tuple[Any, Any]:
    """Hash each row by its values and their columns' hashes, then each column likewise."""
    entries = counts.tocoo()
    values = pd.util.hash_array(entries.data)
    columns = pd.util.hash_array(columns)
    for _ in range(rounds):
        rows = np.zeros(counts.shape[0], np.uint64)
        np.add.at(rows, entries.row, pd.util.hash_array(values + columns[entries.col]))
        columns = np.zeros(counts.shape[1], np.uint64)
        np.add.at(columns, entries.col, pd.util.hash_array(values + rows[entries.row]))
    return rows, columns
