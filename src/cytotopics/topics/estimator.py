"""The topic model as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cytotopics.errors import InputError, listing
from cytotopics.notices import notice
from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import (
    CountMatrix,
    Floats,
    Indices,
    count_cells,
    count_matrix,
    in_canonical_order,
    require_room,
)
from cytotopics.topics.em import THOROUGH, Corpus, Fit, TrainingSet, Weighting, largest_first
from cytotopics.topics.gibbs import MIXED_BELOW, Sampler, sample_posterior
from cytotopics.topics.panels import measure_panels, panel_numbers
from cytotopics.topics.selection import held_out_log_likelihood
from cytotopics.topics.similarity import topic_names
from cytotopics.wording.warnings import warning


class TopicModel(TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation (Blei, Ng and Jordan 2003) on counts of cells.

    The input is samples x clusters: a DataFrame, an array or a sparse matrix of whole numbers.
    An AnnData with one row for each cell is counted first. Labelled input gives labelled θ, and
    its columns are matched by name. The order of rows and columns has no effect.

    Parameters
    ----------
    n_topics
        K. The topics are ordered by their share of cells, largest first.
    panels
        Each column's panel, by its label or else its position. A specimen has one θ and each panel
        its own β. A missing tube is NaN in all its panel's columns.
    programmes
        Sets of columns, by label or else position. Each gets one of the last of the `n_topics`,
        confined to it. `analyse_topics` finds such rare programmes.
    method
        "em" finds the posterior mode. "gibbs" samples from there and takes the mean of β.
    alpha
        The prior on θ, the same for all samples. By default it is 50 / K times each sample's
        cells over the mean, so that cell yield has no effect on θ.
    eta
        The prior on β.
    weighting
        "cells" lets larger samples count for more in β; "equal" gives each the same say.
    max_iter
        The most EM steps from one start.
    chains, burn_in, sweeps, thin
        For "gibbs". `sweeps` includes `burn_in`.
    sample_column, cluster_column
        The columns of an AnnData's `.obs` that give each cell's sample and cluster.
    random_state
        A seed, a `numpy.random.RandomState` or None.

    Attributes
    ----------
    components_
        β, (topics, clusters). Rows sum to 1 in each panel.
    lift_
        log(β / the cluster's share of its panel's cells); NaN for a cluster without cells.
    clusters_
        The labels of the columns of β, or None if the counts had none.
    converged_, n_iter_, split_r_hat_, half_chain_gap_
        A fit that has not converged also gives a `ConvergenceWarning`. EM has no R-hat or gap.
    """

    def __init__(
        self,
        n_topics: int = 3,
        *,
        panels: Mapping[Any, str] | None = None,
        programmes: Sequence[Sequence[Any]] = (),
        method: Literal["em", "gibbs"] = "em",
        alpha: float | None = None,
        eta: float = 0.1,
        weighting: Weighting = "cells",
        max_iter: int = THOROUGH.most_steps,
        chains: int = 1,
        burn_in: int = 1000,
        sweeps: int = 2000,
        thin: int = 1,
        sample_column: str = "sample",
        cluster_column: str = "cluster",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_topics = n_topics
        self.panels = panels
        self.programmes = programmes
        self.method = method
        self.alpha = alpha
        self.eta = eta
        self.weighting = weighting
        self.max_iter = max_iter
        self.chains = chains
        self.burn_in = burn_in
        self.sweeps = sweeps
        self.thin = thin
        self.sample_column = sample_column
        self.cluster_column = cluster_column
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit β to the samples that have cells. `y` is ignored."""
        training = self.prepare(X)
        require_room(training.counts, self.n_topics)
        if self.n_topics <= training.n_rare:
            raise InputError("n_topics must be more than the programmes, as each takes a topic.")
        self.finish(training, training.mode(self.n_topics))
        for each in self.notices_:
            warnings.warn(warning(each), ConvergenceWarning, stacklevel=2)
        return self

    def prepare(self, X: Any) -> TrainingSet:
        """The first half of `fit`. What it gives serves any K, so that several can be tried."""
        self._check_settings()
        table, labelled = self._read(X, reset=True)
        require_room(table.values, 1)
        self.clusters_ = table.clusters if labelled else None
        filled = np.flatnonzero(table.values.sum(axis=1))
        counts, rows, columns = in_canonical_order(table.values[filled])
        settings = self.alpha, self.eta, self.weighting, self.max_iter, self._seed()
        of, names = panel_numbers(table.clusters, self.panels or {})
        panels = measure_panels(counts, of[columns], names)
        programme = self._programme(table.clusters)[columns] if len(self.programmes) else None
        return TrainingSet(counts, filled[rows], columns, *settings, panels, programme)

    def finish(self, training: TrainingSet, mode: Fit, workers: int = 1) -> Fit:
        """The second half: keep the β of the EM fit `mode`, or sample from there for its mean.

        Returns β with the θ that is fitted to it, both in the order of `training`.
        """
        self.n_topics = k = len(mode.beta)
        self.seed_, corpus = training.seed, training.corpus(k)
        beta, self.n_iter_, self.converged_ = mode.beta, mode.steps, mode.converged
        self.split_r_hat_ = self.half_chain_gap_ = None
        unsettled = notice("em_unsettled", steps=mode.steps)
        if self.method == "gibbs":
            posterior = sample_posterior(corpus, mode, self._sampler(), self.seed_, workers)
            beta, self.split_r_hat_, self.half_chain_gap_, self.converged_ = posterior
            self.n_iter_, facts = self.sweeps, {"gap": posterior.gap, "limit": MIXED_BELOW}
            unsettled = notice("gibbs_unsettled", r_hat=posterior.split_r_hat, **facts)
        self.notices_ = [] if self.converged_ else [unsettled]
        fit = largest_first(corpus, Fit(corpus.fold_in(beta), beta))
        as_given = np.argsort(training.columns)
        centre = fit.theta.mean(axis=0) if training.panels else None
        self.prior_ = replace(training.prior(k), centre=centre).reordered(as_given)
        self.components_, abundance = fit.beta[:, as_given], corpus.abundance()[as_given]
        self.lift_ = np.log(self.components_ / np.where(abundance > 0, abundance, np.nan))
        return fit

    def transform(self, X: Any) -> Floats | pd.DataFrame:
        """θ, (samples, topics), with β held fixed. Rows sum to 1.

        A sample without cells gets the prior's equal weights, and a warning that names it.
        """
        check_is_fitted(self)
        table, labelled = self._read(X, reset=False)
        k = len(self.components_)
        filled = table.values.sum(axis=1) > 0
        theta = np.full((len(filled), k), 1 / k)
        theta[filled] = Corpus(table.values[filled], self.prior_).fold_in(self.components_)
        if not filled.all():
            warnings.warn(
                f"The samples {listing(table.samples[~filled])} have no cells, so their equal "
                "topic weights mean nothing. Leave them out.",
                stacklevel=2,
            )
        return pd.DataFrame(theta, table.samples, topic_names(k)) if labelled else theta

    def score(self, X: Any, y: object = None) -> float:
        """The mean log probability of a cell's cluster; higher is better. `y` is ignored.

        Half of each sample's cells fit its θ and the other half are scored.
        `exp(-score)` is the perplexity.
        """
        check_is_fitted(self)
        counts, _, columns = in_canonical_order(self._read(X, reset=False)[0].values)
        beta, rng = self.components_[:, columns], rng_for(self.seed_, "score")
        prior = self.prior_.reordered(columns)
        total, cells = held_out_log_likelihood(counts, beta, prior, self.weighting, rng)
        if cells == 0:
            raise InputError("The samples have too few cells to be scored.")
        return total / cells

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """`topic_1` to `topic_K`, whatever the input's names."""
        check_is_fitted(self)
        return np.array(topic_names(len(self.components_)), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    def _read(self, X: Any, reset: bool) -> tuple[CountMatrix, bool]:
        """The counts, in the fitted order of clusters, and whether they came with labels."""
        if not isinstance(X, pd.DataFrame) and hasattr(X, "obs"):
            X = count_cells(X.obs, self.sample_column, self.cluster_column)
        if not isinstance(X, pd.DataFrame):
            return count_matrix(self._validate(X, reset), self.panels), False
        table = count_matrix(X, self.panels)
        if reset or self.clusters_ is None:
            self._validate(X, reset, skip_check_array=True)
            return table, True
        values = table.matching(self.clusters_, self.panels)
        return CountMatrix(values, table.samples, self.clusters_), True

    def _validate(self, X: Any, reset: bool, **options: bool) -> Floats | sparse.sparray:
        try:
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False, **options
            )
        except ValueError as error:
            raise InputError(str(error)) from error

    def _programme(self, clusters: pd.Index) -> Indices:
        numbers = np.zeros(len(clusters), np.intp)
        for number, members in enumerate(self.programmes, 1):
            places = clusters.get_indexer(list(members) if is_list_like(members) else [])
            if len(places) == 0 or (places < 0).any() or numbers[places].any():
                raise InputError(
                    "Each of programmes must be a list of columns of the counts that are in no "
                    f"other, which {members!r} is not."
                )
            numbers[places] = number
        return numbers

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _check_settings(self) -> None:
        least = {"n_topics": 1, "max_iter": 1, "chains": 1, "burn_in": 0, "sweeps": 4, "thin": 1}
        for name, floor in least.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < floor:
                raise InputError(f"{name} must be a whole number from {floor}, not {value!r}.")
        priors = {"eta": self.eta} | ({} if self.alpha is None else {"alpha": self.alpha})
        for name, value in priors.items():
            if not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}.")
        for name, choices in {"method": ("em", "gibbs"), "weighting": ("cells", "equal")}.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}.")
        if not isinstance(self.panels, Mapping | None):
            raise InputError("panels must be a dict that gives each column's panel.")
        if self.method == "gibbs" and self._sampler().half < 2:
            raise InputError("sweeps, less burn_in, must leave at least 4 draws after thinning.")

    def _sampler(self) -> Sampler:
        return Sampler(self.chains, self.burn_in, self.sweeps, self.thin)
