"""Which clusters deviate, in which topic, and what else would explain them as well."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from cytotopics.effects import LEVEL, Z
from cytotopics.stats.content.mixture import (
    PRIOR_DF,
    Mixture,
    Observed,
    equations,
    fit,
    left_out_scores,
    solve,
)
from cytotopics.stats.primary.typical import MOST_CHANGED

LEAST_PART = 0.1  # of a cluster's cells, that a topic must hold for its part in them to be tested
FEWEST_CELLS = 5  # in the average specimen
# Topics are not known exactly, so about this much of a cluster's change in one shows in another.
BLUR = 0.1
MOST_TRIED = 3
MOST_FOLD = 100  # stands for a cluster that is absent from the topic on one side

Pair = tuple[int, int]  # a cluster and a topic


class Deviation(NamedTuple):
    log_fold: float
    low: float
    high: float
    p: float
    strength: float  # t by the model's error alone, which ranks deviations by how well they fit


@dataclass(frozen=True)
class Evidence:
    """The deviations' normal equations near a fit, with all else solved for.

    Deviations are numbered by cluster, then topic. With none, the weights B would be `weights`,
    of these `variances`; each deviation takes its column of `slopes` from them.
    """

    mixture: Mixture
    information: np.ndarray
    score: np.ndarray
    by_patient: np.ndarray
    shares: np.ndarray  # of each deviation's information, by patient
    weights: np.ndarray
    variances: np.ndarray
    slopes: np.ndarray
    df: int

    @classmethod
    def near(cls, seen: Observed, mixture: Mixture, df: int) -> "Evidence":
        found, terms = equations(seen, mixture), mixture.terms.ravel()
        kinds = np.arange(terms.size) % mixture.terms.shape[1] // len(seen.beta)
        own, rest = kinds == 1, kinds != 1
        inverse = solve(found.information[np.ix_(rest, rest)], np.eye(rest.sum()))
        slopes = inverse @ found.information[np.ix_(rest, own)]
        information = found.information[np.ix_(own, own)]
        information -= found.information[np.ix_(own, rest)] @ slopes
        score = found.score[own] - found.score[rest] @ slopes + information @ terms[own]
        scores = left_out_scores(seen, mixture, found)
        by_patient = scores[:, own] - scores[:, rest] @ slopes
        without = terms[rest] + inverse @ found.score[rest] + slopes @ terms[own]
        weights, variances, slopes = (
            x[kinds[rest] == 0] for x in (without, inverse.diagonal(), slopes)
        )
        shares = found.carried.diagonal(axis1=2, axis2=3).reshape(len(scores), -1)[:, own]
        shares = np.clip(shares / np.maximum(shares.sum(axis=0), 1e-300), 0, 0.99)
        return cls(mixture, information, score, by_patient, shares, weights, variances, slopes, df)

    def test(self, pair: Pair, given: Sequence[Pair] = ()) -> Deviation:
        """One deviation, beside those `given` and any of the other freed clusters.

        Its error is the model's, or that from the patients' own scores if that is larger.
        """
        k = self.mixture.amounts.shape[1]
        freed = [(c, topic) for c in self.mixture.freed if c != pair[0] for topic in range(k)]
        chosen = [c * k + topic for c, topic in dict.fromkeys([pair, *given, *freed])]
        # Two sums of the deviations: the first itself, and what they all take from its weight.
        sums = np.array([np.arange(len(chosen)) == 0, -self.slopes[chosen[0], chosen]])
        information = self.information[np.ix_(chosen, chosen)]
        solved = np.linalg.solve(information, sums.T)
        change, weight = self.score[chosen] @ solved + [0, self.weights[chosen[0]]]
        covariance = sums @ solved + np.diag([0, self.variances[chosen[0]]])
        parts = self.by_patient[:, chosen] @ solved[:, 0]
        df, strength = self.df + PRIOR_DF, abs(change) / np.sqrt(solved[0, 0])
        left = 1.0
        if pair[0] not in self.mixture.freed:  # then its scatter still holds the deviation
            left, shares = max(1 - (strength**2 - 1) / df, 0.25), self.shares[:, chosen[0]]
            parts = (parts - shares * parts.sum()) / (1 - shares)
        covariance *= max(parts @ parts / covariance[0, 0], left)
        changes = np.linalg.solve(information, self.score[chosen])[1:]
        covariance[0, 0] += ((BLUR * changes[np.array(chosen[1:]) // k == pair[0]]) ** 2).sum()
        t = abs(change) / np.sqrt(covariance[0, 0])
        ends = _log_folds(change, weight, covariance * stdtrit(df, LEVEL / 2) ** 2)
        return Deviation(*ends, 2 * stdtr(df, -t), strength)


def _log_folds(change: float, weight: float, margins: np.ndarray) -> tuple[float, float, float]:
    """log((weight + change / 2) / (weight - change / 2)), and Fieller's interval for it."""
    most = 2 * (MOST_FOLD - 1) / (MOST_FOLD + 1)
    weight = max(weight, abs(change) / most, 1e-300)
    a, b, c = weight**2 - margins[1, 1], change * weight - margins[0, 1], change**2 - margins[0, 0]
    ratio, roots = change / weight, np.zeros(0)
    if b**2 > a * c and a != 0:
        roots = (b + np.sqrt(b**2 - a * c) * np.array([-1, 1])) / a
    ends = roots[roots <= ratio].max(initial=-most), roots[roots >= ratio].min(initial=most)
    estimate, low, high = 2 * np.arctanh(np.array([ratio, *ends]) / 2)
    return estimate, low, high


@dataclass(frozen=True)
class Search:
    """`deviations` has every pair that can be tested. `crowded` says that too many deviate."""

    deviations: dict[Pair, Deviation]
    rivals: dict[Pair, list[Pair]]
    counted: np.ndarray  # the clusters with cells enough
    crowded: bool
    settled: bool


def search(seen: Observed, df: int, searches: int = 1) -> Search:
    """Free the most deviant cluster and refit, for as long as one stands out.

    So a cluster that changed neither bends θ nor makes the rest of its topic seem to change.
    `searches` is the number of such searches that will be corrected together.
    """
    evidence = Evidence.near(seen, fit(seen, Mixture.plain(seen)), df)
    (k, clusters), crowded = seen.beta.shape, False
    counted = np.mean(np.exp(seen.logs) - seen.floor, axis=0) >= FEWEST_CELLS
    parts = seen.theta[:, None] * seen.beta.T / (seen.theta @ seen.beta)[..., None]
    parts = np.sqrt((parts**2).mean(axis=0))
    held = (parts >= np.minimum(LEAST_PART, parts.max(axis=1, keepdims=True))) & counted[:, None]
    pairs = [(int(c), int(topic)) for c, topic in np.argwhere(held)]
    clearly = LEVEL / searches / max(len(pairs), 1)
    while freer := _free_one(seen, evidence, pairs, clearly * (len(evidence.mixture.freed) + 1)):
        freed = freer.mixture.freed
        if crowded := len(freed) > max(min(MOST_CHANGED * clusters, (clusters - k) / 2), 1):
            break
        evidence = freer
    deviations: dict[Pair, Deviation] = {}
    rivals = {}
    for cluster in np.flatnonzero(counted):
        own = [pair for pair in pairs if pair[0] == cluster]
        chosen = _changed_topics(evidence, own, clearly)
        deviations |= {pair: evidence.test(pair, chosen) for pair in own}
        for pair in chosen:
            others = (x for x in pairs if x not in chosen)
            rivals[pair] = [x for x in others if _explains(evidence, x, pair, chosen)]
    return Search(deviations, rivals, counted, crowded, evidence.mixture.settled)


def _free_one(seen: Observed, now: Evidence, pairs: list[Pair], level: float) -> Evidence | None:
    """The fit with one more cluster freed, if one deviates at this `level`.

    It must do so before the refit: a topic that is scarce on one side would otherwise be remade
    there, step by step, into whatever else those specimens share. But a change that is most of its
    cluster's variance can hide by bending the fit, so the likeliest few are tried for that.
    """
    tests = {pair: now.test(pair) for pair in pairs if pair[0] not in now.mixture.freed}
    likely = sorted((x for x in tests if tests[x].strength > Z), key=lambda x: -tests[x].strength)
    df = now.df + PRIOR_DF
    overwhelming = min(level, 2 * stdtr(df, -np.sqrt(df)))
    for cluster in list(dict.fromkeys(pair[0] for pair in likely))[:MOST_TRIED]:
        freed, own = (*now.mixture.freed, cluster), [x for x in pairs if x[0] == cluster]
        trial = Evidence.near(seen, fit(seen, replace(now.mixture, freed=freed)), now.df)
        if any(tests[x].p < level or trial.test(x).p < overwhelming for x in own):
            return trial
    return None


def _strongest(evidence: Evidence, pairs: Sequence[Pair], given: Sequence[Pair] = ()) -> Pair:
    return max(pairs, key=lambda pair: evidence.test(pair, given).strength)


def _changed_topics(evidence: Evidence, own: list[Pair], clearly: float) -> list[Pair]:
    """The topic that best explains a cluster's change, and any that is `clearly` needed too."""
    chosen: list[Pair] = []
    while rest := [pair for pair in own if pair not in chosen]:
        best = _strongest(evidence, rest, chosen)
        if min(evidence.test(x, chosen).p for x in rest) > (clearly if chosen else LEVEL):
            break
        chosen.append(best)
    return chosen


def _explains(evidence: Evidence, rival: Pair, pair: Pair, chosen: list[Pair]) -> bool:
    """Whether the rival could stand in for the pair, and leave nothing to be explained."""
    return evidence.test(pair, [*chosen, rival]).p > LEVEL
