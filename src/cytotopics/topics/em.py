"""The posterior mode of LDA by EM on counts, from many starts."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy import sparse

from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import Floats, Indices
from cytotopics.topics.kernels import Extras, climb
from cytotopics.topics.panels import WHILE_FITTING, Panels, panel_sums, within_panels

Weighting = Literal["cells", "equal"]

TOTAL_ALPHA = 50.0  # α is 50 / K by default (Griffiths and Steyvers 2004)
RARE_ALPHA = 0.05  # of α, for a rare topic, whose few cells the whole α would swamp
CLUSTERS_AT_ONCE = 1000  # in all the starts that are drawn together
DENSE_FROM = 0.15  # the share of non-zero counts from which the dense loop is the faster


@dataclass(frozen=True)
class Prior:
    """A sample's α is `alpha + alpha_per_cell * cells`. One of the two is zero.

    With `panels`, a specimen that lacks a tube is also drawn towards the θ in `centre`, or
    failing that towards the mean of the specimens that it is fitted with.

    `programme` gives each cluster's rare programme, from 1, or 0 for none. Each has one of the
    last topics, which is confined to it and has `rare_alpha` times the α.
    """

    alpha: float
    alpha_per_cell: float
    eta: float
    panels: Panels | None = None
    centre: Floats | None = None
    programme: Indices | None = None
    rare_alpha: float = RARE_ALPHA

    def reordered(self, columns: Indices) -> Self:
        programme = None if self.programme is None else self.programme[columns]
        return replace(
            self, panels=self.panels and self.panels.reordered(columns), programme=programme
        )


@dataclass(frozen=True)
class Effort:
    """How hard to look: `starts` short runs, of which the best `finalists` are run to the end.

    More topics have more local optima, so from 3 to 9 topics the starts grow in proportion.
    """

    starts: int
    short_steps: int
    finalists: int
    tolerance: float
    most_steps: int


THOROUGH = Effort(starts=32, short_steps=100, finalists=4, tolerance=1e-7, most_steps=50_000)
QUICK = Effort(starts=4, short_steps=50, finalists=1, tolerance=1e-3, most_steps=1000)


@dataclass(frozen=True)
class Fit:
    """θ, (samples, topics), and β, (topics, clusters). Rows sum to 1, for β in each panel."""

    theta: Floats
    beta: Floats
    steps: int = 0
    converged: bool = False


class Corpus:
    """Counts and their prior, laid out for the kernel. No sample may be empty.

    A sample's weight multiplies its counts and its α alike. That changes its say in β and leaves
    its θ for a given β as it was.
    """

    def __init__(self, counts: sparse.csr_array, prior: Prior, weights: Floats | float = 1.0):
        samples, clusters = counts.shape
        weights = np.broadcast_to(weights, samples)
        self.counts, self.eta, self.centre = counts, prior.eta, prior.centre
        self.rows = np.repeat(np.arange(samples), np.diff(counts.indptr))
        self.columns = counts.indices.astype(np.int64)
        self.values = counts.data * weights[self.rows]
        self.panel, self.lack = np.zeros(clusters, np.intp), np.empty(0)
        depths: np.ndarray = np.bincount(self.rows, counts.data, samples)
        if prior.panels:
            tubes, self.panel = prior.panels.weigh(counts), prior.panels.of
            self.values *= tubes.per_cell[self.rows, self.panel[self.columns]]
            depths, self.lack, weights = tubes.size, tubes.lack * weights, tubes.held * weights
        self.depths, self._panels = depths * weights, self.panel.max() + 1
        self.alpha = (prior.alpha + prior.alpha_per_cell * depths) * weights
        self._priors: dict[tuple[int, bool], tuple[Floats, Extras | None]] = {}
        self.rare_alpha, self.outside = prior.rare_alpha, self._outside(prior.programme)
        if counts.nnz >= DENSE_FROM * samples * clusters:
            dense = np.zeros((clusters, samples))
            dense[self.columns, self.rows] = self.values
            self._dense, self._sparse = dense, (np.empty(0), np.empty((0, 2), np.uint64))
        else:
            places = np.column_stack([self.rows, self.columns + samples]).astype(np.uint64)
            self._dense, self._sparse = np.empty((0, samples)), (self.values, places)

    def _outside(self, programme: Indices | None) -> Floats:
        """What each rare topic holds beside its programme, as `confine` takes it.

        Where the programme is largest, nothing: so no large cluster's scatter can take the topic
        over. In other panels, the cohort's ordinary cells.
        """
        if programme is None:
            return np.empty((0, len(self.panel)))
        own, abundance = programme == np.arange(1, programme.max() + 1)[:, None], self.abundance()
        home = panel_sums(own * abundance, self.panel).argmax(axis=1)
        ordinary = within_panels(
            abundance * (programme == 0) * (self.panel != home[:, None]), self.panel
        )
        return np.where(own, -1.0, ordinary)

    def _alphas(self, k: int) -> Floats:
        return np.outer(
            self.alpha, np.where(np.arange(k) < k - len(self.outside), 1, self.rare_alpha)
        )

    def _prior(self, k: int, hold_beta: bool) -> tuple[Floats, Extras | None]:
        """`prior` and `extras`, as the kernel takes them."""
        if (k, hold_beta) not in self._priors:
            alphas, lack = self._alphas(k), self.lack * (1 if hold_beta else WHILE_FITTING)
            if self.centre is not None:
                alphas, lack = alphas + lack[:, None] * self.centre, np.empty(0)
            prior = np.full((k, len(alphas) + len(self.panel)), float(self.eta))
            prior[:, : len(alphas)] = alphas.T
            extras = Extras(*self._sparse, lack, self.outside)
            self._priors[k, hold_beta] = prior, extras if any(map(len, extras)) else None
        return self._priors[k, hold_beta]

    def improve(self, fit: Fit, tolerance: float, most_steps: int, hold_beta: bool = False) -> Fit:
        """Run EM on from `fit`, until no weight moves by `tolerance`."""
        samples, k = fit.theta.shape
        now = np.empty((k, samples + len(self.panel)))
        now[:, :samples], now[:, samples:] = fit.theta.T, fit.beta
        prior, extras = self._prior(k, hold_beta)
        given = self._dense, prior, self.panel, extras
        room = np.zeros((4, *now.shape)), np.empty(samples), np.empty(self._panels)
        steps, converged = climb(*given, now, *room, hold_beta, float(tolerance), int(most_steps))
        return Fit(now[:, :samples].T, now[:, samples:], fit.steps + steps, converged)

    def theta_prior(self, centre: Floats) -> Floats:
        """Each sample's Dirichlet prior while β is fitted, where `centre` is the mean θ."""
        lack = WHILE_FITTING * self.lack if len(self.lack) else np.zeros_like(self.alpha)
        return self._alphas(len(centre)) + np.outer(lack, centre)

    def fold_in(self, beta: Floats, tolerance: float = 1e-10) -> Floats:
        """Each sample's θ for a given β. The problem is concave, so the answer is unique."""
        even = np.full((len(self.depths), len(beta)), 1 / len(beta))
        return self.improve(Fit(even, beta), tolerance, THOROUGH.most_steps, hold_beta=True).theta

    def log_likelihood(self, fit: Fit) -> float:
        """The log probability of the cells' clusters, in nats."""
        if len(dense := self._dense):  # where there is no cell, nothing need be expected
            return float(np.vdot(dense, np.log(np.maximum(fit.beta.T @ fit.theta.T, 1e-300))))
        expected = np.zeros(len(self.values))
        for theta, beta in zip(fit.theta.T, fit.beta, strict=True):
            expected += theta[self.rows] * beta[self.columns]
        return float((self.values * np.log(expected)).sum())

    def objective(self, fit: Fit) -> float:
        """What EM maximises: the log posterior density of log θ and log β, less a constant."""
        if len(self.lack):
            centre = fit.theta.mean(axis=0)
            prior = (self.theta_prior(centre) * np.log(fit.theta)).sum()
            prior -= WHILE_FITTING * self.lack.sum() * centre @ np.log(centre)
        else:
            alphas = self._prior(len(fit.beta), False)[0][:, : len(fit.theta)]
            prior = np.vdot(alphas, np.log(fit.theta.T))
        prior += self.eta * np.log(fit.beta).sum()
        return self.log_likelihood(fit) + float(prior)

    def abundance(self) -> Floats:
        """Each cluster's share of its panel's cells, weighted as in the fit."""
        return within_panels(np.bincount(self.columns, self.values, len(self.panel)), self.panel)

    def profiles(self, samples: Indices) -> Floats:
        """These samples' cells as shares of each panel, along a new last axis."""
        if len(dense := self._dense):
            return within_panels(dense.T[samples], self.panel)
        table = sparse.csr_array((self.values, self.columns, self.counts.indptr), self.counts.shape)
        return within_panels(
            table[samples.ravel()].toarray().reshape(*samples.shape, -1), self.panel
        )

    def shares(self, theta: Floats) -> Floats:
        """Each topic's share of all cells, weighted as in the fit."""
        return self.depths @ theta / self.depths.sum()


def sample_sizes(counts: sparse.csr_array, panels: Panels | None) -> Floats:
    """Each sample's cells; for a specimen, those that it would have with every tube."""
    return panels.weigh(counts).size if panels else counts @ np.ones(counts.shape[1])


def sample_weights(counts: sparse.csr_array, panels: Panels | None, weighting: Weighting) -> Floats:
    """1 for every sample, or what brings each to the mean number of cells."""
    if weighting == "cells":
        return np.ones(counts.shape[0])
    sizes = sample_sizes(counts, panels)
    return sizes.mean() / sizes


@dataclass(frozen=True)
class TrainingSet:
    """Counts in their canonical order, without empty samples, and the settings of a fit to them.

    `rows` and `columns` say where each stood in the table that was given.
    """

    counts: sparse.csr_array
    rows: Indices
    columns: Indices
    alpha: float | None
    eta: float
    weighting: Weighting
    max_iter: int
    seed: int
    panels: Panels | None
    programme: Indices | None

    @property
    def n_rare(self) -> int:
        """How many of any K topics follow a rare programme."""
        return 0 if self.programme is None else int(self.programme.max())

    @property
    def panel(self) -> Indices:
        """Each column's panel."""
        return self.panels.of if self.panels else np.zeros(len(self.columns), np.intp)

    def prior(self, k: int) -> Prior:
        """A fixed α, or else 50 / the broad topics, scaled by each sample's cells over the mean."""
        alpha, per_cell = float(self.alpha or 0), 0.0
        if self.alpha is None:
            cells = float(sample_sizes(self.counts, self.panels).mean())
            per_cell = TOTAL_ALPHA / max(k - self.n_rare, 1) / cells
        return Prior(alpha, per_cell, self.eta, self.panels, programme=self.programme)

    def corpus(self, k: int, times: Indices | None = None) -> Corpus:
        """The counts with each sample taken `times` times; by default once."""
        weights = sample_weights(self.counts, self.panels, self.weighting)
        if times is None:
            return Corpus(self.counts, self.prior(k), weights)
        return Corpus(self.counts[times > 0], self.prior(k), (weights * times)[times > 0])

    def mode(self, k: int) -> Fit:
        effort = replace(THOROUGH, most_steps=self.max_iter)
        fit = fit_em(corpus := self.corpus(k), k, rng_for(self.seed, "starts", k), effort)
        return replace(fit, theta=corpus.fold_in(fit.beta)) if self.panels else fit


def fit_em(corpus: Corpus, k: int, rng: np.random.Generator, effort: Effort) -> Fit:
    """The best of several starts, with its topics ordered largest first."""
    broad = k - len(corpus.outside)
    number = effort.starts * min(max(broad, 3), 9) // 3
    at_once = 1 + CLUSTERS_AT_ONCE // len(corpus.panel)
    sizes = np.diff([*range(0, number, at_once), number])
    starts = (start for size in sizes for start in _starts(corpus, k, size, rng))
    leaders: list[tuple[float, Fit]] = []
    for start in starts:
        fit = corpus.improve(start, effort.tolerance, min(effort.short_steps, effort.most_steps))
        leaders.append((corpus.objective(fit), fit))
        leaders = sorted(leaders, key=lambda leader: -leader[0])[: effort.finalists]
    finished = [
        corpus.improve(fit, effort.tolerance, effort.most_steps - fit.steps) for _, fit in leaders
    ]
    best = max(finished, key=corpus.objective) if len(finished) > 1 else finished[0]
    return largest_first(corpus, best)


def largest_first(corpus: Corpus, fit: Fit) -> Fit:
    """Rare topics keep their places, at the end."""
    order, broad = np.arange(len(fit.beta)), len(fit.beta) - len(corpus.outside)
    order[:broad] = np.argsort(-corpus.shares(fit.theta)[:broad], kind="stable")
    return replace(fit, theta=fit.theta[:, order], beta=fit.beta[order])


def _starts(corpus: Corpus, k: int, number: int, rng: np.random.Generator) -> list[Fit]:
    """Topics halfway between the cohort and samples drawn at random, with some jitter."""
    (samples, clusters), abundance = corpus.counts.shape, corpus.abundance()
    drawn, beta = np.empty((number, k), np.intp), np.empty((number, k, clusters))
    for start in range(number):
        drawn[start] = rng.choice(samples, k, replace=k > samples)
        beta[start] = rng.uniform(0.7, 1.3, (k, clusters))
    beta *= abundance + 0.01 / clusters + corpus.profiles(drawn)
    theta, broad = np.full((samples, k), 1 / k), k - len(corpus.outside)
    for topic, outside in enumerate(corpus.outside, broad):
        own = outside < 0
        beta[:, :broad, own] = 1e-9
        beta[:, topic] = np.where(own, abundance, outside) + 1e-9
    return [Fit(theta, each) for each in within_panels(beta, corpus.panel)]
