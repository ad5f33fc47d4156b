"""Several tubes of one specimen: one θ, and for each panel a β of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from cytotopics.errors import InputError, listing
from cytotopics.topics.count_matrix import Floats, Indices

# Patients scatter about any model as much as a count of so many cells does. More cells than this
# tell little more about θ, and fewer tell less.
WORTH_CELLS = 200.0
# What the cohort's mean θ is worth, in such cells, times the share of tubes that a specimen lacks.
PRIOR_CELLS = 12.0
# While β is fitted it is worth far less, or β would spread outwards to bring every θ to that mean.
WHILE_FITTING = 0.1


class Tubes(NamedTuple):
    """How each specimen enters the likelihood."""

    per_cell: Floats  # the weight of one cell, (specimens, panels)
    size: Floats  # the cells that it would have with every tube
    held: Floats  # the share of that size which its tubes make up
    lack: Floats  # the weight, in cells, of the cohort's mean θ in its prior


@dataclass(frozen=True)
class Panels:
    """`of` numbers each column's panel, and `cells` is the mean size of each panel's tubes."""

    of: Indices
    cells: Floats
    worth_cells: float = WORTH_CELLS
    prior_cells: float = PRIOR_CELLS

    def reordered(self, columns: Indices) -> Self:
        return replace(self, of=self.of[columns])

    def weigh(self, counts: sparse.csr_array) -> Tubes:
        """A specimen's tubes have an equal say, but for one so small that counting noise tells.

        What a missing tube would have told is taken from the cohort. The symmetric prior would
        split evenly the topics that the other tubes cannot tell apart, and so mark the specimen.
        """
        cells = panel_sums(counts, self.of)
        say = cells / (cells + self.worth_cells)
        size = self.cells.sum() * (say * cells / self.cells).sum(axis=1) / say.sum(axis=1)
        tube = size / len(self.cells)
        lack = tube * (1 - say.mean(axis=1)) * self.prior_cells / self.worth_cells
        return Tubes(tube[:, None] / (cells + self.worth_cells), size, say.mean(axis=1), lack)


def panel_numbers(clusters: pd.Index, panels: Mapping[Any, str]) -> tuple[Indices, pd.Index]:
    """Each cluster's panel as a number, and the panels' names. No `panels` means one."""
    if panels and (homeless := [cluster for cluster in clusters if cluster not in panels]):
        raise InputError(f"The clusters {listing(homeless)} are in no panel. Add them to panels.")
    return pd.factorize(pd.Index([panels.get(cluster, "") for cluster in clusters]), sort=True)


def measure_panels(counts: sparse.csr_array, of: Indices, names: pd.Index) -> Panels | None:
    """None for a single panel, which needs no weights."""
    if len(names) == 1:
        return None
    cells = panel_sums(counts, of)
    if (empty := cells.sum(axis=0) == 0).any():
        raise InputError(f"The panels {listing(names[empty])} have no cells. Leave them out.")
    shared = (cells > 0).T @ (cells > 0)
    if (apart := sparse.csgraph.connected_components(shared)[1] > 0).any():
        raise InputError(
            f"No specimen has a tube of {listing(names[apart])} and also one of "
            f"{listing(names[~apart])}, so nothing joins their topics. Give the tubes of one "
            "specimen the same sample ID, or analyse these panels apart."
        )
    return Panels(of, cells.sum(axis=0) / (cells > 0).sum(axis=0))


def panel_sums(table: Floats | sparse.csr_array, of: Indices) -> Floats:
    """The last axis, summed within each panel."""
    return table @ np.eye(of.max() + 1)[of]


def within_panels(table: np.ndarray, of: Indices) -> Floats:
    """The last axis as shares of each panel. A panel with nothing stays at zero."""
    totals = panel_sums(table, of)[..., of] if of.any() else table.sum(axis=-1, keepdims=True)
    return table / np.maximum(totals, 1e-300)
