"""Regression in which each feature has its own scatter between patients.

It is a meta-regression with each patient as a study: Paule and Mandel's estimate of the scatter,
and Knapp and Hartung's t-test, with an error that is never below that of sampling cells.
"""

import numpy as np

from cytotopics.stats.primary.moderated import FEWEST_MODERATED, SMALL_DF, Fit, least_squares

HALVINGS = 16
PRIOR_DF = 2


def with_own_scatter(
    values: np.ndarray, columns: np.ndarray, spread: np.ndarray, noise: np.ndarray
) -> tuple[Fit, np.ndarray]:
    """The fit and its weights. A value's variance is scatter x `spread` + `noise`.

    The scatter is that at which the weighted residuals have a variance of 1, or else none.
    """
    plain = least_squares(values, columns, 1 / spread[None])
    most = np.maximum(plain.variance, 1e-30)
    noise = np.maximum(noise, 1e-9 * most[:, None])
    low, high = np.log(1e-4 * np.minimum(noise.min(axis=1), most)), np.log(most)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        weights = 1 / (np.exp(middle)[:, None] * spread + noise)
        fit = least_squares(values, columns, weights)
        low, high = np.where(fit.variance > 1, (middle, high), (low, middle))
    return fit._replace(variance=np.maximum(fit.variance, plain.variance > 0)), weights


def steadied(fit: Fit, units: np.ndarray) -> Fit:
    """In a small study, draw the errors towards their mean, each in its `units` of variance.

    Markers scatter too differently to learn a prior from a few patients. So it has a fixed, small
    weight, and lies at the plain mean, which the most variable markers decide.
    """
    known = (fit.variance > 0) & (units > 0)
    if fit.df >= SMALL_DF or known.sum() < FEWEST_MODERATED:
        return fit
    own = fit.variance * fit.unscaled
    prior = (own[known] / units[known]).mean() * units
    unscaled = (fit.df * own + PRIOR_DF * np.where(known, prior, own)) / (fit.df + PRIOR_DF)
    return Fit(fit.estimate, unscaled, np.sign(fit.variance), fit.df + PRIOR_DF)
