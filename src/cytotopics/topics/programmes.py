"""Rare programmes: small clusters that move together in a way that no broad topic explains.

LDA takes cells as independent, so it would sooner spend a topic on the scatter of one large
cluster. The search gives every small cluster the same say instead, whatever its cells.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import CountMatrix, Floats, Indices
from cytotopics.topics.em import Corpus, Fit
from cytotopics.topics.panels import panel_sums, within_panels
from cytotopics.topics.resampling import MIN_PATIENTS, Resampler
from cytotopics.topics.scatter import FLIPS
from cytotopics.topics.selection import RESAMPLES, STABLE_FROM

SMALL_TOGETHER = 0.1  # the small clusters are those that hold this share of a panel between them
MOST_SEARCHED = 300
FEWEST_CLUSTERS = 3  # two that move together are often one population cut in half
FEWEST_CELLS = 20  # in the average tube: the usual limit of detection in cytometry
TOGETHER_FROM = 0.4  # the mean correlation at which clusters are joined
FOUND_BELOW = 0.01
SHARED_ERROR = 0.1  # the correlation of any two clusters, from the errors in θ and in tube size
EXPLAINED_FROM = 0.7  # the rank correlation with what the large clusters predict
FOLLOWED_FROM = 0.95  # the rank correlation with a topic that LDA has found by itself


@dataclass(frozen=True)
class Programme:
    """`correlation` is the mean between its clusters, once the broad topics are allowed for.

    `stability` is its median overlap with what the search finds in resampled patients.
    """

    clusters: tuple[str, ...]
    share: float
    correlation: float
    p: float
    stability: float


def find_programmes(
    cohort: Resampler,
    modelled: pd.Index,
    table: CountMatrix,
    panel: Indices,
    broad: Fit,
    chosen: Callable[[], Fit],
) -> list[Programme]:
    """The programmes that `broad` does not explain and no topic of `chosen` follows, largest first.

    `table` has the rows of `cohort` and every cluster, with its `panel`. `modelled` names the
    columns of `cohort`. Choosing K is slow, so `chosen` is called only if it can matter.
    """
    shares = within_panels(table.values.sum(axis=0), panel)
    small, columns = _small(shares, panel), table.clusters.get_indexer(modelled)
    large = ~small[columns]
    searched = np.flatnonzero(small & np.isin(panel, panel[columns[large]]))
    searched = searched[np.argsort(-shares[searched], kind="stable")[:MOST_SEARCHED]]
    counts = table.values[:, searched].toarray()
    countable = (pd.DataFrame(counts > 0).groupby(cohort.patients).any()).sum() >= MIN_PATIENTS
    searched, counts = searched[countable], counts[:, countable]
    if len(searched) < FEWEST_CLUSTERS:
        return []
    rng, of = rng_for(cohort.seed, "rare programmes"), panel[searched]
    theta, sizes = _from_large_clusters(cohort, broad, large, panel[columns[large]])
    expected, scores = _departures(counts, theta, sizes[:, of], rng)
    unexplained = _remover(theta, sizes, of)
    scores = unexplained(scores)
    if not (groups := _groups(scores)):
        return []
    by_chance, again = np.zeros(FLIPS), []
    for flip in range(FLIPS):
        signs = rng.choice([-1, 1], (cohort.n_patients, len(searched) + 1))[cohort.patients]
        shared = signs[:, -1:] * scores[:, [flip % len(searched)]] * (sizes[:, of] > 0)
        copy = np.sqrt(1 - SHARED_ERROR) * scores * signs[:, :-1] + np.sqrt(SHARED_ERROR) * shared
        by_chance[flip] = max(map(_strength, _groups(unexplained(copy))), default=0)
    for _ in range(RESAMPLES):
        again.append(_groups(scores * np.sqrt(cohort.resample(rng))[:, None]))
    found = []
    for group in groups:
        members, correlation = group
        p = float((by_chance >= _strength(group)).sum() + 1) / (FLIPS + 1)
        stability = float(np.median([_overlap(members, others) for others in again]))
        size = sizes[:, of[members]].sum(axis=1)
        cells = counts[size > 0][:, members].sum(axis=1).mean()
        if p > FOUND_BELOW or stability < STABLE_FROM or cells < FEWEST_CELLS:
            continue
        size[size == 0] = np.nan
        level, predicted = (each[:, members].sum(axis=1) / size for each in (counts, expected))
        followed = _follows(broad.theta, level) >= FOLLOWED_FROM
        followed = followed and _follows(chosen().theta, level) >= FOLLOWED_FROM
        if not followed and _follows(predicted, level) < EXPLAINED_FROM:
            share = float(np.bincount(of[members], shares[searched[members]]).max())
            clusters = tuple(table.clusters[searched[members]])
            found.append(Programme(clusters, share, correlation, p, stability))
    return sorted(found, key=lambda programme: -programme.share)


def _small(shares: Floats, panel: Indices) -> np.ndarray:
    rising = pd.Series(shares).sort_values(kind="stable")
    return rising.groupby(panel[rising.index]).cumsum().sort_index().to_numpy() <= SMALL_TOGETHER


def _from_large_clusters(
    cohort: Resampler, fit: Fit, large: np.ndarray, panel: Indices
) -> tuple[Floats, Floats]:
    """θ, and the size of each tube, by the `large` clusters alone, whose panels are `panel`.

    The size goes by the median cluster, as one huge cluster's scatter moves all other shares.
    """
    counts, k = cohort.counts[:, large], len(fit.beta)
    beta, filled = within_panels(fit.beta[:, large], panel), counts.sum(axis=1) > 0
    prior = cohort.prior(k).reordered(np.flatnonzero(large))
    theta, sizes = fit.theta.copy(), panel_sums(counts, panel)
    theta[filled] = Corpus(counts[filled], prior).fold_in(beta, tolerance=1e-5)
    ratios = (counts.toarray() + 1) / (sizes[:, panel] * (theta @ beta) + 1)
    for number in np.unique(panel):
        sizes[:, number] *= np.median(ratios[:, panel == number], axis=1)
    return theta, sizes


def _departures(
    counts: Floats, theta: Floats, sizes: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """What the topics lead one to expect of each count, and how far off it is, as a normal score.

    Counts are negative binomial, with each cluster's own scatter. A count's quantile is drawn
    within its step (Dunn and Smyth 1996), so the zeros of a small tube do not move together.
    """
    seen, scatters = sizes > 0, np.geomspace(0.01, 20, 12)
    counts = counts * seen
    weights = np.tile((counts.sum(axis=0) + 1) / sizes.sum(axis=0), (theta.shape[1], 1))
    for _ in range(100):
        expected = sizes * (theta @ weights) + 1e-9
        say = sizes / (1 + 0.25 * expected)  # a usual scatter serves for the mean
        weights *= (theta.T @ (say * counts / expected)) / (theta.T @ say)
    fits = [
        scipy.stats.nbinom.logpmf(counts, 1 / s, 1 / (1 + s * expected)).sum(axis=0)
        for s in scatters
    ]
    scatter = scatters[np.argmax(fits, axis=0)]
    law = scipy.stats.nbinom(1 / scatter, 1 / (1 + scatter * expected))
    quantiles = law.cdf(counts) - rng.random(counts.shape) * law.pmf(counts)
    ranks = pd.DataFrame(quantiles).where(seen).rank().to_numpy()
    return expected, np.nan_to_num(scipy.stats.norm.ppf(ranks / (seen.sum(axis=0) + 1)))


def _remover(theta: Floats, sizes: Floats, panel: Indices) -> Callable[[Floats], Floats]:
    """A function that takes from each column what goes with θ or with the size of its tube."""
    bases = {}
    for number in np.unique(panel):
        size = sizes[:, [number]]
        bases[number] = scipy.linalg.orth((size > 0) * np.hstack([theta, np.log1p(size)]))

    def unexplained(scores: Floats) -> Floats:
        for number, basis in bases.items():
            scores[:, panel == number] -= basis @ (basis.T @ scores[:, panel == number])
        return scores

    return unexplained


def _groups(scores: Floats) -> list[tuple[Indices, float]]:
    """The sets of columns that move together, by average linkage, with their mean correlation.

    A pair is compared where both have a score, and counts for less if that is under half the time.
    """
    squares = scores**2
    shared = np.maximum(squares.T @ (squares > 1e-20), squares.sum(axis=0)[:, None] / 2) + 1e-12
    correlations = scores.T @ scores / np.sqrt(shared * shared.T)
    apart = np.maximum(1 - correlations[_pairs(len(shared))], 0)
    if apart.min() > 1 - TOGETHER_FROM:
        return []
    tree = scipy.cluster.hierarchy.linkage(apart, "average")
    labels = scipy.cluster.hierarchy.fcluster(tree, 1 - TOGETHER_FROM, "distance")
    sets = (
        np.flatnonzero(labels == x) for x in np.flatnonzero(np.bincount(labels) >= FEWEST_CLUSTERS)
    )
    return [(s, float(correlations[np.ix_(s, s)][_pairs(len(s))].mean())) for s in sets]


def _pairs(size: int) -> np.ndarray:
    return np.arange(size)[:, None] < np.arange(size)


def _strength(group: tuple[Indices, float]) -> float:
    """The mean correlation on Fisher's scale, over how much such a mean varies by chance."""
    members, correlation = group
    return np.arctanh(min(correlation, 0.999)) * np.sqrt(len(members) * (len(members) - 1))


def _overlap(members: Indices, groups: list[tuple[Indices, float]]) -> float:
    """The cosine between a set of clusters and the most similar of `groups`."""
    cosines = (np.isin(x, members).sum() / np.sqrt(len(x) * len(members)) for x, _ in groups)
    return max(cosines, default=0.0)


def _follows(columns: Floats, level: Floats) -> float:
    """The highest rank correlation of `level` with a column, where it is known."""
    together = pd.DataFrame(np.column_stack([level, columns])).corr("spearman")
    return float(together[0][1:].fillna(0).max())
