"""What each topic consists of: β and lift, with their intervals."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import RowLabels, Sheet
from cytotopics.report.figures.spec import FigureSpec, paged
from cytotopics.report.figures.style import BODY, GREY, INK, SMALL
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData
from cytotopics.wording.words import counted, percent

MOST_ROWS = 56
LOWEST_LIFT = -2.0
_TOPICS_PER_PAGE = 8


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("topic_clusters"):
        return
    table = run["topic_clusters"]
    modelled = table[table["in_model"]]
    clusters, notes = _rows(modelled, run.legend.topics), ""
    if modelled["weight_low"].notna().any():
        notes += " Lines are 95% intervals from resampling patients."
    if len(clusters) < (total := modelled["cluster"].nunique()):
        notes += (
            f" Of {total} modelled clusters, the {len(clusters)} that weigh most in some topic, or "
            "most set it apart, are shown; topic_clusters.csv has all."
        )
    if rare := table["cluster"].nunique() - total:
        notes += f" The model leaves out {counted(rare, 'rare cluster')}."
    title, topics = "What each topic consists of (β)", run.legend.topics
    caption = f"Each column is a topic, and each bar the share of its cells in one cluster.{notes}"
    drawer = partial(_draw, run, clusters, "weight")
    yield from paged("topic_weights", title, caption, drawer, topics, _TOPICS_PER_PAGE)
    if len(topics) > 1:
        caption = (
            "A bar to the right marks a cluster that is commoner in the topic than in the cohort: "
            "lift 1 is 2.7 times as common, and lift 2 is 7.4 times. Pale bars to the left mark "
            f"rarer clusters, and are cut at −{-LOWEST_LIFT:g}.{notes}"
        )
        title, drawer = "What sets each topic apart (lift)", partial(_draw, run, clusters, "lift")
        yield from paged("topic_lift", title, caption, drawer, topics, _TOPICS_PER_PAGE)


def _rows(modelled: pd.DataFrame, topics: list[str]) -> list[str]:
    """The clusters to show, gathered under the topic that each is most enriched in."""
    # Lift alone would favour clusters of a few cells, so it is weighted.
    scores = modelled.assign(lift=modelled["weight"] * modelled["lift"])
    ranks = scores.groupby("topic")[["weight", "lift"]].rank(ascending=False).min(axis=1)
    shown = ranks.groupby(modelled["cluster"]).min().nsmallest(MOST_ROWS).index
    best = modelled.sort_values(["lift", "weight"], ascending=False).drop_duplicates("cluster")
    best = best.assign(place=best["topic"].map(topics.index))[best["cluster"].isin(shown)]
    return list(best.sort_values(["place", "weight"], ascending=[True, False])["cluster"])


def _draw(
    run: RunData, clusters: list[str], measure: str, topics: Sequence[str], sheet: Sheet
) -> None:
    legend, table = run.legend, run["topic_clusters"]
    columns = [measure, f"{measure}_low", f"{measure}_high"]
    values = table.set_index(["topic", "cluster"])[columns].astype(float)
    values = values.loc[:, clusters, :] * (100 if measure == "weight" else 1)
    low = 0.0 if measure == "weight" else max(LOWEST_LIFT, 1.05 * min(values.min().min(), -0.1))
    high = max(1.05 * values.max().max(), -low)
    names = RowLabels(
        [legend.cluster_name(cluster) for cluster in clusters],
        most=min(2.8, 6.6 - 0.6 * len(topics)),
        size=SMALL if len(clusters) > 30 or len(topics) > 5 else BODY,
    )
    height = float(np.clip(6.5 / len(clusters), 0.115, 0.17)) * len(clusters)
    boxes = sheet.grid(
        len(topics), len(topics), height, indent=names.width, right=0.16, notes=1, below=0.18
    )
    names.write(sheet, boxes[0])
    shares = run["topics"].set_index("topic")["share"]
    for box, topic in zip(boxes, topics, strict=True):
        roomy = box._replace(width=box.width + 0.05)
        note = percent(shares[topic]) + " of cells" * (box.width > 0.5)
        sheet.heading(roomy, spelled(topic), [note])
        rows = values.loc[topic].loc[clusters].to_numpy()
        _bars(sheet, box, rows, (low, high), legend.topic_colour(topic))
    sheet.footer(
        "β: share of the topic's cells (%)"
        if measure == "weight"
        else "Lift: natural logarithm of the share in the topic over the share in the cohort"
    )


def _bars(
    sheet: Sheet, box: Box, values: np.ndarray, limits: tuple[float, float], colour: str
) -> None:
    """`values` is (rows, 3): the estimate and the ends of its interval."""
    x, zero = np.interp(values, limits, (0, 1)), np.interp(0, limits, (0, 1))
    pitch = 1 / len(values)
    y = 1 - (np.arange(len(values)) + 0.5) * pitch
    upright = np.array([-1, -1, 1, 1]) * pitch
    sheet.shapes([box.place([0, 1, 1, 0], at + upright / 2) for at in y[::2]], "#f5f5f5", z=0)
    rows = zip(x[:, 0], y, strict=True)
    bars = [box.place([zero, end, end, zero], at + 0.37 * upright) for end, at in rows]
    sheet.shapes(bars, [(colour, 1 if value >= 0 else 0.35) for value in values[:, 0]], gid="bars")
    intervals = [box.place(ends, at) for ends, at in zip(x[:, 1:], y, strict=True)]
    colours = [INK if value >= 0 else GREY for value in values[:, 0]]
    sheet.lines(intervals, colours, 0.6, gid="intervals")
    sheet.lines([box.place(zero, [0, 1])], GREY, 0.6)
    sheet.ruler(box, *limits)
