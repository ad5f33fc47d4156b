"""How well topics separate the levels of an outcome, as in LDA-DC (El Hachem et al. 2023)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
    groups = _kmeans(fractions.to_numpy(), k, seed)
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
    groups = min(k, len(np.unique(fractions.round(6), axis=0)))
    state = int(rng_for(seed, "k-means baseline").integers(2**31))
    return KMeans(groups, n_init=10, random_state=state).fit_predict(fractions)


def _votes(groups: Indices, labels: Indices, rng: np.random.Generator) -> dict[str, float]:
    sizes = np.bincount(labels)

    def accuracies(labels: Indices) -> tuple[float, float]:
        tally = np.zeros((groups.max() + 1, len(sizes)))
        np.add.at(tally, (groups, labels), 1)
        return tally.max(axis=1).sum() / len(labels), (tally / sizes).max(axis=1).sum() / len(sizes)

    shuffled = np.mean([accuracies(rng.permutation(labels)) for _ in range(SHUFFLES)], axis=0)
    names = ("accuracy", "balanced_accuracy", "chance", "balanced_chance")
    return dict(zip(names, (*accuracies(labels), *shuffled), strict=True))


def _auc(features: Floats, labels: Indices, rng: np.random.Generator) -> float:
    """The mean over folds, and over levels, each against the rest.

    Predictions are not pooled across folds, which would bias a weak predictor below one half.
    """
    folds = RepeatedStratifiedKFold(
        n_splits=FOLDS, n_repeats=REPEATS, random_state=int(rng.integers(2**31))
    )
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    scores = []
    for train, test in folds.split(features, labels):
        chances = model.fit(features[train], labels[train]).predict_proba(features[test])
        scores.append(roc_auc_score(np.eye(chances.shape[1])[labels[test]], chances))
    return float(np.mean(scores))
