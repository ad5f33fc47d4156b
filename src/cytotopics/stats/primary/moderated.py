"""Weighted least squares, and t-tests with variances moderated across features (Smyth 2004)."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import digamma, polygamma, stdtr

from cytotopics.effects import Effect

BATCH_ELEMENTS = 4_000_000
# Fewer features than this say too little of how variances differ between them.
FEWEST_MODERATED = 5
# With fewer degrees of freedom, a feature that scatters widely cannot be told from the rest.
FEWEST_DF = 4
# Below this, chance alone often makes the features' variances look all alike.
SMALL_DF = 10


class Fit(NamedTuple):
    """By feature. The `estimate` has the variance `variance` x `unscaled`."""

    estimate: np.ndarray
    unscaled: np.ndarray
    variance: np.ndarray
    df: int


def least_squares(values: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Fit:
    """The last of `columns`. `values` is features x patients; `weights` is too, or has one row."""
    step = len(values) if len(weights) == 1 else BATCH_ELEMENTS // columns.size + 1
    parts = []
    for start in range(0, len(values), step):
        y, w = values[start : start + step], weights[start : start + step]
        inverse = np.linalg.inv((columns.T * w[:, None]) @ columns)
        coefficients = (inverse @ ((y * w) @ columns)[..., None])[..., 0]
        squares = (w * (y - coefficients @ columns.T) ** 2).sum(axis=1)
        exact = squares <= 1e-22 * (w * y**2).sum(axis=1)  # all that is left is rounding
        parts.append((coefficients[:, -1], inverse[:, -1, -1] * np.ones(len(y)), squares * ~exact))
    estimate, unscaled, squares = map(np.concatenate, zip(*parts, strict=True))
    df = len(columns) - columns.shape[1]
    return Fit(estimate, unscaled, squares / df, df)


def variance_prior(variances: np.ndarray, df: int) -> tuple[float, float]:
    """The scale and degrees of freedom of the features' true variances, from moments of logs."""
    logs = np.log(variances) - digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - polygamma(1, df / 2)
    if excess <= 1e-9:
        return variances.mean(), np.inf
    half = scipy.optimize.brentq(
        lambda x: polygamma(1, x) - excess, 1e-3, 1e10, xtol=1e-12, maxiter=500
    )
    return np.exp(logs.mean() + digamma(half) - np.log(half)), 2 * half


@np.errstate(invalid="ignore", divide="ignore")
def t_test(fit: Fit, n: int, moderated: bool) -> Effect:
    """As limma's `eBayes`, except that a small study gains at most a degree of freedom a feature.

    `error` is set, and the interval left to the caller.
    """
    variance, df, prior_df, features = fit.variance, float(fit.df), 0.0, (fit.variance > 0).sum()
    capped = False
    if moderated and features >= FEWEST_MODERATED and fit.df >= FEWEST_DF:
        prior, prior_df = variance_prior(variance[variance > 0], fit.df)
        df = min(df + prior_df, df * features)
        if capped := fit.df < SMALL_DF and df > fit.df + features:
            df = fit.df + features
        variance = prior + (variance - prior) * fit.df / (fit.df + prior_df)
    error = np.sqrt(variance * fit.unscaled)
    t = fit.estimate / error
    effect = Effect(n, fit.estimate, statistic=t, df=df, p=2 * stdtr(df, -np.abs(t)), neutral=0)
    effect.error, effect.prior_df = error, prior_df
    return effect.remark("capped_df", capped).withhold("no_error", fit.variance == 0)
