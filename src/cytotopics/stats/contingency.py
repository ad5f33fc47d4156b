"""Tests of a table of patients, by group and by level."""

import numpy as np
import scipy
from scipy.special import gammaln

from cytotopics.effects import LEVEL, Effect
from cytotopics.stats.guards import MIN_EXPECTED

MAX_TABLES = 300_000
RANDOM_TABLES = 99_999


def contingency(table: np.ndarray, min_group: int, rng: np.random.Generator) -> Effect:
    """Pearson's test (with Yates's correction if 2 x 2), or Fisher's where counts are small.

    A 2 x 2 table's estimate is the share in the second column, second row minus first.
    """
    effect, two_by_two = Effect(int(table.sum())), table.shape == (2, 2)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return effect.withhold("one_margin")
    if two_by_two:
        effect.estimate, effect.low, effect.high = _difference_of_shares(table)
        effect.neutral = 0
    else:
        effect.estimates("cramers_v").estimate = scipy.stats.contingency.association(table)
    statistic, p, df, expected = scipy.stats.chi2_contingency(table)
    if expected.min() < MIN_EXPECTED or min(*table.sum(axis=0), *table.sum(axis=1)) < min_group:
        return _fisher(effect, table, rng)
    effect.statistic, effect.p, effect.df = statistic, p, df
    return effect


def _fisher(effect: Effect, table: np.ndarray, rng: np.random.Generator) -> Effect:
    """The chance, given the margins, of a table no more probable than this one.

    scipy counts only 2 x 2 tables, and among random ones it misses some that tie with this one.
    """
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    effect.exact, observed = True, gammaln(table + 1).sum() - 1e-7
    if (costs := _every_table(np.sort(rows), np.sort(columns))) is not None:
        chances = np.exp(costs.min() - costs)
        effect.p = chances[costs >= observed].sum() / chances.sum()
        return effect.remark("fisher")
    tables = scipy.stats.random_table(rows, columns)
    log_factorial = gammaln(np.arange(effect.n + 1) + 1)
    draws = (tables.rvs(RANDOM_TABLES // 9, random_state=rng).astype(int) for _ in range(9))
    as_rare = sum((log_factorial[drawn].sum(axis=(1, 2)) >= observed).sum() for drawn in draws)
    effect.p = (1 + as_rare) / (1 + RANDOM_TABLES)
    return effect.remark("random_tables", tables=RANDOM_TABLES)


def _every_table(rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """The sum of log factorials of each table with these margins; None if there are too many."""
    log_factorial = gammaln(np.arange(rows.sum() + 1) + 1)
    room, costs = columns[None].copy(), np.zeros(1)
    for total in rows[:-1]:
        left = np.full(len(costs), total)
        for column in range(len(columns)):
            least = np.maximum(left - room[:, column + 1 :].sum(axis=1), 0)
            choices = np.minimum(left, room[:, column]) - least + 1
            if choices.sum() > MAX_TABLES:
                return None
            parent = np.repeat(np.arange(len(costs)), choices)
            cell = np.arange(len(parent)) + (least + choices - choices.cumsum())[parent]
            room, left, costs = room[parent], left[parent] - cell, costs[parent]
            room[:, column] -= cell
            costs += log_factorial[cell]
    return costs + log_factorial[room].sum(axis=1)


def _difference_of_shares(table: np.ndarray) -> tuple[float, float, float]:
    """With the interval of Newcombe (1998), which joins the two Wilson intervals."""
    share = table[:, 1] / table.sum(axis=1)
    tests = map(scipy.stats.binomtest, table[:, 1], table.sum(1))
    low, high = np.transpose([test.proportion_ci(1 - LEVEL, "wilson") for test in tests])
    below, above, gap = share - low, high - share, share[1] - share[0]
    return gap, gap - np.hypot(below[1], above[0]), gap + np.hypot(above[1], below[0])
