"""95% intervals for β, lift and θ from a bootstrap over patients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import Floats
from cytotopics.topics.em import QUICK, Corpus, Fit
from cytotopics.topics.resampling import Resampler
from cytotopics.topics.scatter import stray_variance
from cytotopics.topics.similarity import match

MIN_BOOTSTRAP = 20
MOST_THETA_DRAWS = 1000  # a draw of θ is as large as the cohort, and more add nothing

# Scatter pushes fitted topics outwards, alike in every resample, so percentile intervals are too
# short. This stretch makes up for it on planted cohorts: see benchmarks/topic_truth.py.
STRETCH = 1.3


@dataclass(frozen=True)
class Intervals:
    """Each is the low ends stacked on the high ends. With no `resamples` they are NaN."""

    beta: Floats
    lift: Floats
    theta: Floats
    resamples: int


def bootstrap_intervals(cohort: Resampler, fit: Fit, resamples: int) -> Intervals:
    """Refit on resampled patients, match the topics to those of `fit`, and summarise."""
    if resamples < MIN_BOOTSTRAP or not cohort.can_resample:
        unknown = np.full((2, *fit.beta.shape), np.nan)
        return Intervals(unknown, unknown, np.full((2, *fit.theta.shape), np.nan), 0)
    whole = cohort.corpus(len(fit.beta))
    abundance = whole.abundance()
    stray = stray_variance(cohort.counts, fit, whole.panel)[whole.rows, whole.panel[whole.columns]]
    least = min(cohort.eta / whole.depths.sum(), fit.beta.min())  # the weight of no cells

    def refit(number: int) -> tuple[Floats, Floats, Floats | None]:
        rng = rng_for(cohort.seed, "bootstrap", number)
        corpus, beta = cohort.warm_refit(fit, cohort.resample(rng))
        beta = beta[match(fit.beta, beta, abundance)[1]]
        theta = _redrawn_theta(cohort, fit, beta, stray, rng) if number < MOST_THETA_DRAWS else None
        return beta, beta / np.maximum(corpus.abundance(), least), theta

    betas, ratios, thetas = zip(*cohort.each("Bootstrap", refit, range(resamples)), strict=True)
    n = cohort.n_patients
    ratio = _interval(fit.beta / abundance, np.array(ratios), n)
    return Intervals(
        np.clip(_interval(fit.beta, np.array(betas), n), least, 1),
        np.log(np.maximum(ratio, least / abundance)),
        np.minimum(_interval(fit.theta, np.array(thetas[:MOST_THETA_DRAWS]), n), 1),
        resamples,
    )


def _redrawn_theta(
    cohort: Resampler, fit: Fit, beta: Floats, stray: Floats, rng: np.random.Generator
) -> Floats:
    """Every sample's θ for a resample's β, with its counts jittered by their own noise.

    A count's relative variance is its sample's `stray` plus the 1 / count of counting. Where a
    tube is missing, the specimen could be like any other, so one is drawn as its prior's centre.
    """
    counts = cohort.counts.copy()
    variance = stray + 1 / counts.data
    counts.data *= np.maximum(rng.gamma(1 / variance, variance), 1e-9)
    centre = rng.choice(fit.theta, len(fit.theta)) if cohort.panels else None
    corpus = Corpus(counts, replace(cohort.prior(len(beta)), centre=centre))
    start = Fit(fit.theta, beta)
    return corpus.improve(start, QUICK.tolerance, QUICK.most_steps, hold_beta=True).theta


def _interval(estimate: Floats, draws: Floats, patients: int) -> Floats:
    """The percentile interval, with each arm stretched on the square-root scale.

    Besides `STRETCH`, the arms get Student's allowance for a small number of patients.
    """
    few = stdtrit(patients - 1, 0.975) / 1.96 * np.sqrt(patients / (patients - 1))
    centre = np.sqrt(estimate)
    low, high = centre + STRETCH * few * (np.quantile(draws**0.5, [0.025, 0.975], axis=0) - centre)
    low, high = np.maximum(low, 0) ** 2, np.maximum(high, 0) ** 2
    return np.array([np.minimum(low, estimate), np.maximum(high, estimate)])
