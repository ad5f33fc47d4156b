"""Gibbs sampling on counts. A sweep costs the same for a hundred cells as for a million."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytotopics.compiled import kernel
from cytotopics.seeds import rng_for
from cytotopics.threads import map_threads
from cytotopics.topics.count_matrix import Floats
from cytotopics.topics.em import THOROUGH, Corpus, Fit
from cytotopics.topics.kernels import confine
from cytotopics.topics.panels import within_panels
from cytotopics.topics.similarity import match

MIXED_BELOW = 1.1  # split R-hat (Gelman et al., Bayesian Data Analysis, 3rd edition, 11.5)
# Millions of cells make the posterior so narrow that R-hat reacts to gaps which no result shows.
NEGLIGIBLE_GAP = 0.005


@dataclass(frozen=True)
class Sampler:
    """`sweeps` counts the burn-in too."""

    chains: int
    burn_in: int
    sweeps: int
    thin: int

    @property
    def half(self) -> int:
        """The draws kept in each half of a chain."""
        return (self.sweeps - self.burn_in) // self.thin // 2


class Posterior(NamedTuple):
    """The mean of β, the worst split R-hat in θ and β, and the widest gap between half-chains.

    It has `settled` if each weight has either mixed or a negligible gap.
    """

    beta: Floats
    split_r_hat: float
    gap: float
    settled: bool


def sample_posterior(
    corpus: Corpus, start: Fit, sampler: Sampler, seed: int, workers: int
) -> Posterior:
    """Run chains from the EM fit."""
    if len(corpus.lack):  # θ is to start at its mode under the prior that β is fitted with
        start = corpus.improve(start, THOROUGH.tolerance, THOROUGH.most_steps)
    chains = map_threads(
        lambda chain: _run_chain(corpus, start, sampler, rng_for(seed, "gibbs", chain)),
        range(sampler.chains),
        workers,
    )
    means, variances = (np.concatenate(parts) for parts in zip(*chains, strict=True))
    beta = means.mean(axis=0)[:, len(start.theta) :]
    r_hat = split_r_hat(means, variances, sampler.half)
    gaps = np.ptp(means, axis=0)
    settled = bool(((r_hat < MIXED_BELOW) | (gaps < NEGLIGIBLE_GAP)).all())
    return Posterior(beta, float(r_hat.max()), float(gaps.max()), settled)


def split_r_hat(means: Floats, variances: Floats, draws: int) -> Floats:
    """R-hat from the mean and variance of each half-chain (the first axis). 1 for a constant."""
    within = variances.mean(axis=0)
    pooled = within * (draws - 1) / draws + means.var(axis=0, ddof=1)
    return np.sqrt(np.divide(pooled, within, out=np.ones_like(within), where=within > 0))


def _run_chain(
    corpus: Corpus, start: Fit, sampler: Sampler, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean and variance, in each half of the kept draws, of θ transposed beside β."""
    cells = np.rint(corpus.values).astype(np.int64)
    abundance = corpus.abundance()
    prior = corpus.theta_prior(start.theta.mean(axis=0))
    origin = np.hstack([start.theta.T, start.beta])
    sums, squares = np.zeros((2, 2, *origin.shape))
    theta, beta = start.theta.copy(order="C"), start.beta.copy(order="C")
    for draw in range(2 * sampler.half):
        for _ in range(sampler.thin + (sampler.burn_in if draw == 0 else 0)):
            by_sample, by_cluster = np.zeros_like(theta), np.zeros_like(beta)
            split_counts(
                cells, corpus.rows, corpus.columns, theta, beta, by_sample, by_cluster, rng
            )
            if len(corpus.outside):
                confine(by_cluster, corpus.outside, corpus.panel, np.empty(corpus.panel.max() + 1))
            theta = _gammas(by_sample + prior, rng)
            theta /= theta.sum(axis=1, keepdims=True)
            beta = within_panels(_gammas(by_cluster + corpus.eta, rng), corpus.panel)
        _, order, _ = match(start.beta, beta, abundance)  # weak topics can swap labels
        offset = np.hstack([theta.T, beta])[order] - origin
        sums[draw // sampler.half] += offset
        squares[draw // sampler.half] += offset**2
    means = sums / sampler.half
    return origin + means, (squares - sums * means) / (sampler.half - 1)


def _gammas(shapes: Floats, rng: np.random.Generator) -> Floats:
    """As shares, these are a Dirichlet draw."""
    return np.maximum(rng.standard_gamma(shapes), 1e-100)  # tiny shapes underflow to zero


@kernel(error_model="numpy")
def split_counts(
    cells: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    theta: Floats,
    beta: Floats,
    by_sample: Floats,
    by_cluster: Floats,
    rng: np.random.Generator,
) -> None:
    """Share each count among the topics by binomial draws, adding to the two tallies."""
    topics = len(beta)
    up_to = np.empty(topics)
    for i in range(len(cells)):
        d, v, left = rows[i], columns[i], cells[i]
        total = 0.0
        for k in range(topics):
            total += theta[d, k] * beta[k, v]
            up_to[k] = total
        for k in range(topics - 1, 0, -1):
            taken = rng.binomial(left, min(theta[d, k] * beta[k, v] / up_to[k], 1.0))
            by_sample[d, k] += taken
            by_cluster[k, v] += taken
            left -= taken
        by_sample[d, 0] += left
        by_cluster[0, v] += left
