"""The table of deviations: a row for each comparison, topic and cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL, q_values
from cytotopics.notices import Notice, notice
from cytotopics.stats.content.factor import comparisons_by
from cytotopics.stats.content.mixture import Observed
from cytotopics.stats.content.search import FEWEST_CELLS, LEAST_PART, search
from cytotopics.stats.covariates import orthonormal
from cytotopics.stats.primary.counting import common_depth, log_shares
from cytotopics.stats.primary.plan import Comparison
from cytotopics.stats.primary.regression import MIN_DF, Regression, adjusting, nuisance_columns
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.study.design import Design

SPARE_CLUSTERS = 3  # beyond one for each topic: with fewer, any of them could be the one that moved
FLOOR = 0.1  # of a cluster's mean share, added to both its share and the model's before the log
NUMBERS = ["log_fold", "low", "high", "p"]
COLUMNS = ["topic", "cluster", "term", *NUMBERS, "q", "n", "adjusted_for", "rivals", "note"]


@dataclass(frozen=True)
class Content:
    """In `table`, `rivals` holds (topic, cluster) pairs and `note` notices.

    `terms` has the facts of each term's contrast. For each `row` that is a finding, `points` has
    the `side`, `theta` and `share` of the specimens at the two ends of its comparison.
    """

    table: pd.DataFrame
    terms: dict[str, dict[str, str]]
    points: pd.DataFrame
    notices: list[Notice]


def topic_content(
    design: Design,
    factor: str,
    counts: pd.DataFrame,
    theta: pd.DataFrame,
    beta: pd.DataFrame,
    panels: Mapping[str, str] = {},
) -> Content:
    """Test whether each cluster's weight in each topic differs by `factor`.

    Parameters
    ----------
    factor
        "time", "condition" or the name of an outcome.
    counts
        Cells, samples x clusters; NaN where a sample lacks a panel.
    theta, beta
        The plain fit: samples x topics, and topics x the modelled clusters.
    panels
        Each cluster's panel, if there are several.
    """
    specimens, rows, terms, seen = Specimens.of(design), [], {}, {}
    counts = counts.loc[theta.index, beta.columns].astype(float)
    groups = beta.columns.groupby(beta.columns.map(lambda cluster: panels.get(cluster, "")))
    for clusters in groups.values():
        cells = counts[clusters].sum(axis=1)
        pooled = specimens.summed(counts[clusters])
        present = pooled.sum(axis=0) > 0
        mixes = specimens.summed(theta[beta.index].mul(cells, axis=0))
        mixes = (mixes / np.maximum(mixes.sum(axis=0), 1e-300)).T
        comparisons = comparisons_by(factor, specimens, present)
        searches = len(comparisons) * len(groups)
        for each in comparisons:
            terms[each.label] = each.contrasts[0].facts
            if isinstance(each.model, Regression):
                sides = np.where(each.model.used, each.contrasts[0].sides, -1)
                shares = pooled / np.maximum(pooled.sum(axis=0), 1)
                for cluster, share in zip(clusters, shares, strict=True):
                    seen[each.label, cluster] = sides, mixes, share
            found = _rows(specimens, each, pooled, mixes, beta[clusters], searches)
            rows += [{"term": each.label, "rivals": [], "adjusted_for": ""} | row for row in found]
    table = pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys([*NUMBERS, "q"], float))
    tested = table["p"].notna()
    table.loc[tested, "q"] = q_values(table.loc[tested, "p"])
    table["rivals"] = [
        x if q < LEVEL else [] for x, q in zip(table["rivals"], table["q"], strict=True)
    ]
    points, changed = [], table[table["q"] < LEVEL]
    ways = changed[["term", "topic"]].assign(up=changed["log_fold"] > 0)
    for place in changed.index[ways.duplicated(keep=False)]:
        table.at[place, "note"] = [*table.at[place, "note"], notice("moved_together")]
    for place, row in changed.iterrows():
        sides, mixes, share = seen[row["term"], row["cluster"]]
        values = zip(sides, mixes[:, beta.index.get_loc(row["topic"])], share, strict=True)
        points += [(place, *each) for each in values if each[0] >= 0]
    drawn = pd.DataFrame(points, columns=["row", "side", "theta", "share"])
    return Content(table, terms, drawn, list(_warnings(table, factor)))


def _rows(
    specimens: Specimens,
    comparison: Comparison,
    counts: np.ndarray,
    theta: np.ndarray,
    beta: pd.DataFrame,
    searches: int,
) -> Iterator[dict[str, Any]]:
    model, (k, clusters) = comparison.model, beta.shape
    places = {
        (c, t): {"topic": topic, "cluster": cluster}
        for t, topic in enumerate(beta.index)
        for c, cluster in enumerate(beta.columns)
    }
    # Each cluster's weights in the topics are learnt from the same patients.
    df = model.n - model.columns.shape[1] - (k - 1) if isinstance(model, Regression) else 0
    if isinstance(model, Regression) and (df < MIN_DF or clusters < k + SPARE_CLUSTERS):
        model = notice("many_terms" if df < MIN_DF else "few_for_content", spare=SPARE_CLUSTERS)
    if not isinstance(model, Regression):
        yield from (place | {"n": 0, "note": [model]} for place in places.values())
        return
    found = search(_observed(specimens, model, counts, theta, beta.to_numpy()), df, searches)
    about = {"n": model.n, "adjusted_for": "; ".join(model.facts["adjusted"])}
    remarks = [notice("crowded")] * found.crowded + [notice("unsettled")] * (not found.settled)
    for pair, place in places.items():
        if pair in found.deviations:
            rivals = [(beta.index[t], beta.columns[c]) for c, t in found.rivals.get(pair, [])]
            numbers = dict(zip(NUMBERS, found.deviations[pair], strict=False))
            yield place | about | numbers | {"rivals": rivals, "note": remarks}
        elif found.counted[pair[0]]:
            yield place | about | {"note": [notice("small_part", part=LEAST_PART)]}
        else:
            yield place | about | {"note": [notice("few_counted", fewest=FEWEST_CELLS)]}


def _observed(
    specimens: Specimens, model: Regression, counts: np.ndarray, theta: np.ndarray, beta: np.ndarray
) -> Observed:
    """The specimens of the primary test, as it thins them, and what it adjusts for."""
    contrast, used, cells = model.contrasts[0], model.used, np.maximum(counts.sum(axis=0), 1)
    depth = common_depth(cells, [model])
    floor, kept = FLOOR * (counts / cells)[:, used].mean(axis=1), np.minimum(cells, depth)
    logs = log_shares(counts + np.outer(floor, cells), cells, depth) * np.log(2) + np.log(kept)
    patient, steps = specimens.patient[used], contrast.steps[used]
    columns = [contrast.third[used, None] == np.unique(contrast.third)[1:]]
    for nuisance in adjusting(specimens, model.contrasts):
        if not np.isnan(
            nuisance.values[used]
        ).any():  # else it is constant in patients, and cancels
            columns.append(nuisance_columns(nuisance, specimens.patient, used)[used])
    if model.facts["within"]:
        columns.append(
            pd.Series(steps).groupby(patient).transform("mean").round(9).to_numpy()[:, None]
        )
    return Observed(
        logs[:, used].T,
        np.outer(kept[used], floor),
        kept[used],
        cells[used],
        patient,
        steps - (steps.min() + steps.max()) / 2,
        orthonormal(np.hstack(columns).astype(float)),
        theta[used],
        beta,
    )


def _warnings(table: pd.DataFrame, factor: str) -> Iterator[Notice]:
    for kind in ("crowded", "unsettled"):
        concerned = table["note"].map(lambda notes, kind=kind: notice(kind) in notes).astype(bool)
        if terms := list(table["term"][concerned].unique()):
            yield notice(f"content_{kind}", terms=terms)
    if table["p"].isna().all():
        reason = table["note"].iloc[0][0] if len(table) else notice("one_level")
        yield notice("content_untested", factor=factor, reason=reason.model_dump(mode="json"))
