"""How well topics separate the levels of an outcome, as in LDA-DC (El Hachem et al. 2023)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from cytotopics.notices import Notice, notice
from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import Floats, Indices
from cytotopics.topics.panels import panel_numbers

FOLDS = 5  # and so the fewest patients in a level: each fold needs one
REPEATS = 4
SHUFFLES = 1000
SCORES = ["accuracy", "balanced_accuracy", "chance", "auc", "balanced_chance"]


def stratify(
    theta: pd.DataFrame,
    counts: pd.DataFrame,
    patients: pd.Series,
    outcomes: Mapping[str, pd.Series],
    seed: int,
    panels: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Score topics, and k-means in their place, against each outcome.

    The unit is the patient: a patient's samples are averaged, so they count once and never fall
    on both sides of a fold.

    `theta`, `counts` and `patients` are indexed by sample, and the samples of `theta` are used.
    Each of `outcomes` gives a level by patient; patients without one are left out. With
    `panels`, k-means gets the cohort's mean for a panel of which a patient has no tube.

    Returns a row for each outcome and `method`, with the columns that docs/topics.md describes.
    Where there are no numbers, `note` lists a notice that says why.
    """
    theta = theta.sort_index()
    who = patients.loc[theta.index].to_numpy()
    cells = counts.loc[theta.index].sort_index(axis=1).astype(float)
    tubes = cells.T.groupby(panel_numbers(cells.columns, panels or {})[0]).transform("sum").T
    fractions = (cells / tubes).groupby(who).mean()
    fractions = fractions.fillna(fractions.mean()).fillna(0)
    weights = theta.groupby(who).mean()
    k = theta.shape[1]
    groups = _kmeans(fractions.to_numpy(), k, seed) if outcomes else np.zeros(len(weights), np.intp)
    methods = {
        "lda": (weights.to_numpy().argmax(axis=1), np.sqrt(weights.to_numpy())),
        "kmeans": (groups, np.eye(k)[groups]),
    }
    rows = []
    for name, levels in outcomes.items():
        levels = levels.reindex(weights.index)
        known = levels.notna().to_numpy()
        labels, found = pd.factorize(levels[known].astype(str), sort=True)
        note = _obstacles(labels, found, k)
        for method, (group, features) in methods.items():
            row = {"outcome": name, "method": method, "n": len(labels), "note": note}
            if not note:
                row |= _votes(group[known], labels, rng_for(seed, "shuffled labels"))
                row["auc"] = _auc(features[known], labels, rng_for(seed, "auc folds"))
            rows.append(row)
    table = pd.DataFrame(rows, columns=["outcome", "method", *SCORES, "n", "note"])
    return table.astype(dict.fromkeys(SCORES, float))


def _obstacles(labels: Indices, levels: pd.Index, k: int) -> list[Notice]:
    if k == 1 or len(levels) < 2:
        return [notice("one_stratum" if k == 1 else "one_label")]
    rare = list(levels[np.bincount(labels) < FOLDS])
    return [notice("rare_labels", needed=FOLDS, levels=rare)] if rare else []


def _kmeans(fractions: Floats, k: int, seed: int) -> Indices:
    from sklearn.cluster import KMeans  # slow to import, and needless without an outcome

    groups = min(k, len(np.unique(fractions.round(6), axis=0)))
    state = int(rng_for(seed, "k-means baseline").integers(2**31))
    with threadpool_limits(1):
        return KMeans(groups, n_init=10, random_state=state).fit_predict(fractions)


def _votes(groups: Indices, labels: Indices, rng: np.random.Generator) -> dict[str, float]:
    sizes = np.bincount(labels)

    orders = np.array([labels, *(rng.permutation(labels) for _ in range(SHUFFLES))])
    tally = np.zeros((len(orders), groups.max() + 1, len(sizes)))
    np.add.at(tally, (np.arange(len(orders))[:, None], groups, orders), 1)
    plain = tally.max(axis=2).sum(axis=1) / len(labels)
    balanced = (tally / sizes).max(axis=2).sum(axis=1) / len(sizes)
    names = ("accuracy", "balanced_accuracy", "chance", "balanced_chance")
    return dict(
        zip(names, (plain[0], balanced[0], plain[1:].mean(), balanced[1:].mean()), strict=True)
    )


def _auc(features: Floats, labels: Indices, rng: np.random.Generator) -> float:
    """The mean over folds, and over levels, each against the rest.

    Predictions are not pooled across folds, which would bias a weak predictor below one half.
    """
    from sklearn.model_selection import RepeatedStratifiedKFold

    folds = RepeatedStratifiedKFold(
        n_splits=FOLDS, n_repeats=REPEATS, random_state=int(rng.integers(2**31))
    )
    scores, truth = [], labels[:, None] == np.arange(labels.max() + 1)
    for train, test in folds.split(features, labels):
        spread = features[train].std(axis=0)
        scaled = (features - features[train].mean(axis=0)) / np.where(spread > 1e-12, spread, 1)
        inputs = np.column_stack([np.ones(len(scaled)), scaled])
        chances = log_softmax(inputs[test] @ _logistic(inputs[train], truth[train]), axis=1)
        for chance, has in zip(chances.T.round(9), truth[test].T, strict=True):
            scores.append((np.sign(chance[has, None] - chance[~has]).mean() + 1) / 2)
    return float(np.mean(scores))


def _logistic(inputs: Floats, truth: np.ndarray) -> Floats:
    """The weights, (inputs, levels), of a logistic regression, by Newton's method.

    The ridge is scikit-learn's default: none on the first input, and for two levels, 1 on the
    difference between their weights.
    """
    (rows, size), levels = inputs.shape, truth.shape[1]
    ridge = np.repeat((np.arange(size) > 0) * (2.0 if levels == 2 else 1.0), levels)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(inputs @ weights.reshape(size, levels), axis=1)
        return ridge @ weights**2 / 2 - logs[truth].sum(), np.exp(logs)

    weights, same = np.zeros(size * levels), np.tile(np.eye(levels), (size, size))
    least, chances = loss(weights)
    for _ in range(100):
        slope = (inputs.T @ (chances - truth)).ravel() + ridge * weights
        both = (inputs[:, :, None] * chances[:, None]).reshape(rows, -1)
        curve = same * (both.T @ inputs.repeat(levels, axis=1)) - both.T @ both + np.diag(ridge)
        curve[:levels, :levels] += 1  # the intercepts are fixed only up to their sum
        step = np.linalg.solve(curve, slope)
        while (tried := loss(weights - step))[0] > least + 1e-9:
            step /= 2
        weights, (least, chances) = weights - step, tried
        if np.abs(step).max() < 1e-7:
            break
    return weights.reshape(size, levels)
