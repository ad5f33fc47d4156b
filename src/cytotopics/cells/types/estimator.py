"""Cell typing as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from cytotopics.cells.arrays import Cells
from cytotopics.cells.clustering.cell_summary import refuse_non_finite
from cytotopics.cells.panel.channels import role
from cytotopics.cells.staining.signal import signal_scales
from cytotopics.cells.transforms.scales import Linear
from cytotopics.cells.types import tables
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.fitting import fit_typer
from cytotopics.cells.types.phenotype import SIDE_SCATTER, marker_key
from cytotopics.cells.types.tree import NO_TYPES
from cytotopics.cells.types.type_table import TypeTable, choose_types
from cytotopics.errors import InputError, listing
from cytotopics.study.settings import Study


class CellTyper(BaseEstimator):
    """Gives each cell the finest immune type that its markers support, or `unassigned`.

    The input is a DataFrame of cells x markers, all on one transformed scale and named as in a
    panel. A column `SSC-A` is read as linear side scatter, and columns that name no marker of the
    table are passed over.

    Parameters
    ----------
    species, table
        As under `[types]` in a study file. The table may be a DataFrame.
    random_state
        A seed, a `numpy.random.RandomState` or None.

    Attributes
    ----------
    labels_, lineages_
        Each cell's `cell_type` and `lineage`.
    types_
        The types that were found, as in `tables/type_definitions.csv`.
    species_
        The species whose table was used.
    """

    def __init__(
        self,
        species: Literal["auto", "human", "mouse", "none"] = "auto",
        *,
        table: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.species = species
        self.table = table
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        """Learn where the types lie among these cells. `y` is ignored."""
        given = {"species": self.species, "table": self.table}
        settings, seed = Study(samples={"table": ""}, types=given).types, self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        names = [name for name in _frame(X) if isinstance(name, str)]
        scatter = [name for name in names if marker_key(name) == SIDE_SCATTER]
        columns = Columns.of([x for x in names if role("", x) == "marker"], bool(scatter))
        self.species_, own = choose_types(settings, columns.markers)
        table = TypeTable.of(self.species_, own)
        columns = columns.taking(columns.only(table.markers()))
        self._names = [*columns.labels, *sorted(scatter)[:1]]
        cells, width = self._read(X), len(columns.labels)
        self.model_ = None
        if width and len(cells):
            scales = signal_scales([Linear()] * width, cells[:, :width])
            with threadpool_limits(1):
                self.model_ = fit_typer(cells, columns, scales, table, seed)
        self.types_ = tables.definitions(self.model_.tree if self.model_ else NO_TYPES)
        self.lineages_, self.labels_ = self._label(cells)
        return self

    def predict(self, X: pd.DataFrame) -> NDArray[np.object_]:
        """The `cell_type` of each of these cells."""
        check_is_fitted(self)
        return self._label(self._read(X))[1]

    def fit_predict(self, X: pd.DataFrame, y: object = None) -> NDArray[np.object_]:
        return self.fit(X).labels_

    def _label(self, cells: Cells) -> list[NDArray[np.object_]]:
        with threadpool_limits(1):
            codes = self.model_.codes(cells) if self.model_ else np.zeros(len(cells), np.uint8)
        tree = self.model_.tree if self.model_ else NO_TYPES
        return [np.asarray(each, object) for each in tree.labels(codes).values()]

    def _read(self, X: pd.DataFrame) -> Cells:
        if lacking := [name for name in self._names if name not in _frame(X)]:
            raise InputError(f"The cells lack the markers {listing(lacking)}. Add them.")
        if text := [name for name in self._names if X[name].dtype.kind not in "fiu"]:
            raise InputError(f"The columns {listing(text)} do not hold numbers. Leave them out.")
        cells = X[self._names].to_numpy(np.float32, na_value=np.nan)
        refuse_non_finite(cells, self._names)
        return cells


def _frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise InputError("Cell types are read from markers' names. Give the cells as a DataFrame.")
    if X.columns.has_duplicates:
        raise InputError(f"The columns {listing(X.columns[X.columns.duplicated()])} are repeated.")
    return X
