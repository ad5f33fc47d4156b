"""Clustering as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from cytotopics.cells.arrays import Cells, Indices
from cytotopics.cells.clustering.cell_summary import refuse_non_finite
from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.clustering.rules import fit_clusters
from cytotopics.cells.clustering.sketch import POOL_CELLS
from cytotopics.cells.clustering.suggested_names import numbered
from cytotopics.cells.clustering.type_columns import read_lineages, read_types
from cytotopics.errors import InputError, listing
from cytotopics.seeds import rng_for
from cytotopics.study.settings import ClusterSettings
from cytotopics.threads import map_threads
from cytotopics.wording.warnings import warning

_NOT_MARKERS = ["sample", "event", "cluster", "lineage", "cell_type"]


class Clusterer(ClusterMixin, BaseEstimator):
    """Finds clusters in up to a million cells, and a rule that gives any cell its cluster.

    The input is cells x markers on a transformed scale, as a DataFrame or an array. A frame's
    columns are matched by name, and its `event` and `cluster` are passed over. Refining reads its
    `sample`, `lineage` and `cell_type`, where it has them.

    Parameters
    ----------
    method, neighbors, resolution, n_clusters, refine
        As under `[cluster]` in a study file.
    random_state
        A seed, a `numpy.random.RandomState` or None.
    n_jobs
        Threads; -1 for all cores. The result does not depend on it.

    Attributes
    ----------
    labels_
        Each cell's cluster, numbered from 0 with the largest first.
    names_
        The suggested name of each cluster.
    n_clusters_, resolution_
        How many were found, and at which of the resolutions.
    model_
        All that was learnt: the labeller, and the sweep of resolutions if there was one.
    """

    def __init__(
        self,
        method: Literal["graph", "kmeans", "som"] = "graph",
        *,
        neighbors: int = 15,
        resolution: float | Sequence[float] = 1.2,
        n_clusters: int | None = None,
        refine: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.neighbors = neighbors
        self.resolution = resolution
        self.n_clusters = n_clusters
        self.refine = refine
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        """Find the clusters of these cells. `y` is ignored."""
        settings, cells, seed = self._settings(), self._read(X, reset=True), self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        pool = Pool.of(cells, self._markers())
        if isinstance(X, pd.DataFrame):
            samples = pd.factorize(X["sample"])[0] + 1 if "sample" in X else pool.samples
            tree, types = read_types(X, pool.markers)
            pool = replace(pool, samples=samples, tree=tree, types=types)
        pool = pool.thinned(POOL_CELLS, rng_for(seed, "pool"))
        workers = effective_n_jobs(self.n_jobs)
        with threadpool_limits(1):
            self.model_ = fit_clusters(pool, settings, seed, workers)
        self.labels_ = self._label(cells, X)
        self.n_clusters_ = int(max(self.model_.filled, self.labels_.max() + 1))
        self.names_ = list(numbered(self.model_.names[: self.n_clusters_]))
        self.resolution_ = self.model_.resolution
        for notice in self.model_.notices:
            warnings.warn(warning(notice), stacklevel=2)
        return self

    def predict(self, X: Any) -> Indices:
        """The cluster of each of these cells; -1 if `fit` saw none of its lineage."""
        check_is_fitted(self)
        return self._label(self._read(X, reset=False), X)

    def _label(self, cells: Cells, X: Any) -> Indices:
        labeller, workers = self.model_.labeller, effective_n_jobs(self.n_jobs)
        lineages = np.zeros(len(cells), np.intp)
        if labeller.lineages:
            lineages = pd.Index(labeller.lineages).get_indexer(read_lineages(X))
        parts = zip(*(np.array_split(x, workers) for x in (cells, lineages.clip(0))), strict=True)
        with threadpool_limits(1):
            labels = map_threads(lambda part: labeller.label(*part), list(parts), workers)
        return np.where(lineages < 0, -1, np.concatenate(labels, dtype=np.intp))

    def _markers(self) -> list[str]:
        columns = [f"column {number}" for number in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", columns))

    def _read(self, X: Any, reset: bool) -> Cells:
        if isinstance(X, pd.DataFrame):
            if beside := [name for name in _NOT_MARKERS if name in X]:  # else no copy is made
                X = X.drop(columns=beside)
            if not reset and hasattr(self, "feature_names_in_"):
                if lacking := [marker for marker in self._markers() if marker not in X]:
                    raise InputError(f"The cells lack the markers {listing(lacking)}. Add them.")
                X = X[self._markers()]
            if text := [name for name, kind in X.dtypes.items() if kind.kind not in "fiub"]:
                raise InputError(
                    f"The columns {listing(text)} do not hold numbers. Leave them out."
                )
        try:
            cells = validate_data(
                self, X, reset=reset, dtype=np.float32, order="C", ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from error
        refuse_non_finite(cells, self._markers())
        return cells

    def _settings(self) -> ClusterSettings:
        given = {key: getattr(self, key) for key in ("method", "neighbors", "resolution", "refine")}
        given["n_clusters"] = None if self.n_clusters == 1 else self.n_clusters  # 1 is no study's
        if self.method == "graph" and self.n_clusters:
            warnings.warn(
                'n_clusters has no effect unless method is "kmeans" or "som".', stacklevel=3
            )
        try:
            checked = ClusterSettings(**given)
        except ValidationError as error:
            faults = (f"{e['loc'][0]}: {e['msg']}, not {e['input']!r}." for e in error.errors())
            raise InputError(*faults) from error
        return checked.model_copy(update={"n_clusters": checked.n_clusters or self.n_clusters})
