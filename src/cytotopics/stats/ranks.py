"""Rank tests of one value a patient. `values` is always features x patients, without NaN."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial, reduce
from itertools import permutations
from typing import Any

import numpy as np
import scipy
from scipy.special import chdtrc, factorial, stdtr

from cytotopics.effects import LEVEL, Effect, Z
from cytotopics.seeds import rng_for
from cytotopics.stats.guards import screen

# R's limits for exact p-values.
EXACT_WILCOXON_BELOW = 50
EXACT_SPEARMAN_BELOW = 10
SHUFFLES = 9_999


@np.errstate(invalid="ignore", divide="ignore")
def rank_sum(values: np.ndarray, other: np.ndarray, min_group: int) -> Effect:
    """Wilcoxon's test of the patients marked `other` against the rest, as R's `wilcox.test`.

    The estimate is the median of all differences, other minus rest (Hodges and Lehmann 1963).
    W counts the pairs in which the rest are higher, as R's does when they are the first level.
    """
    total, m = len(other), int(other.sum())
    n = total - m
    if min(m, n) == 0:
        return Effect(total).withhold("empty_level")
    # R approximates 3 against 60. A level that small gets the exact test here.
    countable = (min(m, n) if min(m, n) < min_group else max(m, n)) < EXACT_WILCOXON_BELOW
    effect = Effect(total, exact=_untied(values) & countable)
    _test(effect, scipy.stats.mannwhitneyu, values[:, ~other], values[:, other])
    differences = (np.subtract.outer(row[other], row[~other]).ravel() for row in values)
    deviation = np.sqrt(m * n * (total + 1) / 12)
    _shift(effect, differences, deviation, lambda: _rank_sum_cdf(min(m, n), max(m, n)))
    small = ~effect.exact & (min(m, n) < min_group)
    screen(effect, values, min_group)
    return effect.withhold("small_level", small, min_group=min_group, below=EXACT_WILCOXON_BELOW)


@np.errstate(invalid="ignore", divide="ignore")
def signed_rank(changes: np.ndarray, min_group: int) -> Effect:
    """The paired Wilcoxon test. Zero changes take no rank, as in R, but count in the estimate."""
    n, changed = changes.shape[1], np.count_nonzero(changes, axis=1)
    if n < 2:
        return Effect(n).withhold("few_pairs")
    effect = Effect(n, exact=_untied(np.abs(changes)) & (changed == n) & (n < EXACT_WILCOXON_BELOW))
    _test(effect, partial(scipy.stats.wilcoxon, correction=True), changes)
    # R's V is the sum of the ranks of the rises, where scipy gives the smaller sum.
    ranks = scipy.stats.rankdata(np.abs(changes), axis=1) - (n - changed)[:, None]
    effect.statistic = (ranks * (changes > 0)).sum(axis=1)
    first, second = np.triu_indices(n)
    means = ((row[first] + row[second]) / 2 for row in changes)
    _shift(effect, means, np.sqrt(n * (n + 1) * (2 * n + 1) / 24), lambda: _signed_rank_cdf(n))
    few = ~effect.exact & (changed < min_group)
    effect.withhold("no_changes", changed == 0)
    return effect.withhold("few_changes", few, min_group=min_group, below=EXACT_WILCOXON_BELOW)


@np.errstate(invalid="ignore", divide="ignore")
def kruskal(values: np.ndarray, codes: np.ndarray, min_group: int) -> Effect:
    """The Kruskal-Wallis test between levels 0, 1, ... of `codes`, corrected for ties.

    scipy's H is a difference of large sums, which leaves a false effect where there is none.
    """
    n, members = len(codes), np.eye(codes.max() + 1)[codes]
    ranks, df = scipy.stats.rankdata(values, axis=1) - (n + 1) / 2, members.shape[1] - 1
    explained = ((ranks @ members) ** 2 / members.sum(axis=0)).sum(axis=1) / (ranks**2).sum(axis=1)
    h = (n - 1) * explained
    effect = Effect(n, explained, statistic=h, df=df, p=chdtrc(df, h))
    return screen(effect.estimates("epsilon_squared"), values, min_group)


def shuffled_kruskal(values: np.ndarray, codes: np.ndarray, seed: int) -> Effect:
    """Kruskal-Wallis for levels too small for chi-squared: p comes from shuffling the levels."""
    orders = np.vstack([codes, codes[_shuffles(len(codes), seed)]])
    ranks = scipy.stats.rankdata(values, axis=1)
    between = np.zeros((len(values), len(orders)))
    for level, size in enumerate(np.bincount(codes)):
        between += (ranks @ (orders == level).T) ** 2 / size
    effect = kruskal(values, codes, min_group=0)
    as_large = (between >= between[:, :1] - 1e-9).mean(axis=1)
    effect.p, effect.df, effect.exact = np.where(effect.withheld, np.nan, as_large), np.nan, True
    return effect.remark("shuffled", shuffles=SHUFFLES)


@np.errstate(invalid="ignore", divide="ignore")
def spearman(values: np.ndarray, measure: np.ndarray, min_group: int) -> Effect:
    """Spearman's correlation, with the interval of Bonett and Wright (2000).

    scipy would correlate every feature with every other, and has no exact p-value.
    """
    n = len(measure)
    if n < 4:
        return Effect(n).withhold("few_points")
    if np.ptp(measure) == 0:
        return Effect(n).withhold("constant_outcome")
    ranks, against = (
        scipy.stats.rankdata(each, axis=-1) - (n + 1) / 2 for each in (values, measure)
    )
    products = ranks @ against
    spreads = (ranks**2).sum(axis=1) * (against**2).sum()
    rho = np.clip(products / np.sqrt(spreads), -1, 1)
    t = rho * np.sqrt((n - 2) / (1 - rho**2))
    # No ordering is rarer than one in n!, whatever the t approximation says of rho = 1.
    p = np.maximum(2 * stdtr(n - 2, -np.abs(t)), 2 / factorial(min(n, 170)))
    exact = _untied(values) & _untied(measure) & (n < EXACT_SPEARMAN_BELOW)
    if exact.any():
        null = _spearman_null(n)
        p = np.where(exact, 1 - np.searchsorted(null, np.abs(products)) / len(null), p)
    perfect = np.abs(rho) == 1
    margin = np.where(perfect, np.nan, Z * np.sqrt((1 + rho**2 / 2) / (n - 3)))
    low, high = np.tanh(np.arctanh(rho) - margin), np.tanh(np.arctanh(rho) + margin)
    effect = Effect(n, rho, low, high, np.where(perfect, np.nan, t), n - 2, p=p, exact=exact)
    effect.estimates("correlation").neutral = 0
    effect.withhold("few_patients", ~exact & (n < min_group), min_group=min_group)
    return screen(effect, values, min_group)


def _untied(values: np.ndarray) -> np.ndarray:
    return np.count_nonzero(np.diff(np.sort(values)) == 0, axis=-1) == 0


def _test(effect: Effect, test: Callable[..., Any], *samples: np.ndarray) -> None:
    """Fill in the statistic and p from a test of scipy's, which takes one method at a time."""
    effect.statistic, effect.p = np.full((2, len(effect.exact)), np.nan)
    for method, rows in {"exact": effect.exact, "asymptotic": ~effect.exact}.items():
        if rows.any():
            found = test(*(sample[rows] for sample in samples), method=method, axis=1)
            effect.statistic[rows], effect.p[rows] = found


def _shift(
    effect: Effect, shifts: Iterable[np.ndarray], deviation: float, cdf: Callable[[], np.ndarray]
) -> None:
    """Fill in the median of each feature's `shifts` and its interval, which scipy does not give.

    The limits lie as far in from either end as the statistic's critical value, which comes from
    its `cdf` or, where the test is not exact, from its standard `deviation`.
    """
    critical = np.searchsorted(cdf(), LEVEL / 2 - 1e-12) if effect.exact.any() else 0
    found = []
    for row, exact in zip(map(np.sort, shifts), effect.exact, strict=True):
        middle = (len(row) - 1) // 2
        depth = critical if exact else int(len(row) / 2 + 0.5 - Z * deviation)
        limits = (row[depth - 1], row[-depth]) if depth > 0 else (np.nan, np.nan)
        found.append(((row[middle] + row[-middle - 1]) / 2, *limits))
    (effect.estimate, effect.low, effect.high), effect.neutral = np.transpose(found), 0
    effect.remark("cannot_pass", effect.exact & np.isnan(effect.low))


@lru_cache(maxsize=256)
def _rank_sum_cdf(m: int, n: int) -> np.ndarray:
    """Count the ways to choose m of m + n ranks, by their sum."""
    least = m * (m + 1) // 2
    ways = np.zeros((m + 1, least + m * n + 1))
    ways[0, 0] = 1
    for rank in range(1, m + n + 1):
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return np.cumsum(ways[m, least:]) / ways[m].sum()


@lru_cache(maxsize=EXACT_WILCOXON_BELOW)
def _signed_rank_cdf(n: int) -> np.ndarray:
    """Count the subsets of n ranks, by their sum."""
    ways = reduce(np.convolve, (np.r_[1, np.zeros(rank), 1] for rank in range(n)))
    return np.cumsum(ways) / ways.sum()


@lru_cache(maxsize=EXACT_SPEARMAN_BELOW)
def _spearman_null(n: int) -> np.ndarray:
    """The size of the centred ranks' product under every ordering, sorted."""
    centred = np.arange(n) - (n - 1) / 2
    return np.sort(np.abs(np.array(list(permutations(centred.tolist()))) @ centred))


@lru_cache(maxsize=16)
def _shuffles(n: int, seed: int) -> np.ndarray:
    return rng_for(seed, "shuffles", n).permuted(np.tile(np.arange(n), (SHUFFLES, 1)), axis=1)
