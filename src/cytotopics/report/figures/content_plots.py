"""Topics whose content changes: every deviation, and the samples behind those that are findings."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.report.content import by_factor, changed, place_of
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import X_AXIS, Y_AXIS, RowLabels, Sheet, even_columns
from cytotopics.report.figures.spec import FigureSpec, paged, slug
from cytotopics.report.figures.style import BODY, GREY, SMALL
from cytotopics.report.figures.text import fit, q_text
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import side_name

MOST_ROWS = 40
MOST_TERMS = 6
MOST_PANELS = 9
WIDEST = 2.0
_TOPICS_PER_PAGE = 6
_PALE = "#a8a8a8"


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("topic_content"):
        return
    if len(found := changed(run)):
        caption = (
            "Each point is a specimen. More of the same topic would move points along one rising "
            "line; where the topic itself changed, the two colours lie on different lines. The "
            "other topics hold some of the cluster too, which the test allows for and this figure "
            "does not."
            + f" These are the {MOST_PANELS} strongest findings."
            * (len(found) > MOST_PANELS)
        )
        drawer = partial(_draw_points, run, found[:MOST_PANELS])
        title, shows = (
            "Clusters that changed within a topic",
            map(place_of, found.index[:MOST_PANELS]),
        )
        yield FigureSpec("topic_content_samples", title, caption, drawer, shows=tuple(shows))
    tested = run["topic_content"].dropna(subset="p")
    terms = tested.groupby("term", sort=False)["p"].min()
    for term in terms.index[terms.rank(method="first") <= MOST_TERMS]:
        rows = tested[tested["term"] == term]
        shown = rows.groupby("cluster")["p"].min().nsmallest(MOST_ROWS).index
        caption = (
            "Each column is a topic. A point to the right is a cluster that became commoner within "
            f"it: 0.7 is a doubling. Findings (q under {LEVEL}) are in colour. Lines are 95% "
            f"intervals, cut at ±{WIDEST:g}. Where a topic holds too little of a cluster to test, "
            "the row is blank."
        )
        if len(shown) < rows["cluster"].nunique() or len(terms) > MOST_TERMS:
            caption += " Only the strongest evidence is shown; topic_content.csv has it all."
        drawer = partial(
            _draw_deviations, run, rows, [x for x in run.legend.clusters if x in shown]
        )
        name, title = f"topic_content_{slug(term)}", f"Topics' make-up {by_factor(run)}: {term}"
        yield from paged(name, title, caption, drawer, run.legend.topics, _TOPICS_PER_PAGE)


def _draw_points(run: RunData, found: pd.DataFrame, sheet: Sheet) -> None:
    legend, points = run.legend, run["content_points"]
    boxes = sheet.grid(
        len(found), even_columns(len(found), 3), 1.6, left=Y_AXIS, notes=2, below=X_AXIS + 0.3
    )
    for box, (place, row) in zip(boxes, found.iterrows(), strict=True):
        topic, contrast = spelled(row["topic"]), run.summary["content"]["terms"][row["term"]]
        axes, own = (
            sheet.axes(box, f"{topic} (%)", "Cluster (% of cells)"),
            points[points["row"] == place],
        )
        for side, (end, colour) in enumerate(
            [("reference", _PALE), ("other", legend.topic_colour(row["topic"]))]
        ):
            x, y = 100 * own.loc[own["side"] == side, ["theta", "share"]].to_numpy().T
            axes.dots(x, y, 3, colour)
            at = box.bottom + X_AXIS + 0.06 + 0.12 * side
            sheet.dots(box.left + 0.04, at, 3.46, colour)
            sheet.text(
                box.left + 0.12, at, fit(side_name(contrast, end), box.width - 0.1, SMALL), SMALL
            )
        for axis, column in ((axes.x, "theta"), (axes.y, "share")):
            axis.span(100 * own[column])
            axis.limits = 0, axis.limits[1]
        notes = [f"in {topic}, {row['term']}", q_text(row["q"])]
        sheet.heading(box, legend.cluster_name(row["cluster"]), notes)


def _draw_deviations(
    run: RunData, rows: pd.DataFrame, clusters: list[str], topics: Sequence[str], sheet: Sheet
) -> None:
    names = RowLabels(
        [run.legend.cluster_name(cluster) for cluster in clusters],
        size=SMALL if len(clusters) > 30 else BODY,
    )
    height = 0.14 * len(clusters)
    boxes = sheet.grid(
        len(topics), len(topics), height, indent=names.width, right=0.16, notes=0, below=0.18
    )
    names.write(sheet, boxes[0])
    for box, topic in zip(boxes, topics, strict=True):
        sheet.heading(box, spelled(topic))
        own = rows[rows["topic"] == topic].set_index("cluster").reindex(clusters)
        _intervals(sheet, box, own, run.legend.topic_colour(topic))
    sheet.footer("Natural logarithm of the fold change, against the topic's unchanged clusters")


def _intervals(sheet: Sheet, box: Box, rows: pd.DataFrame, colour: str) -> None:
    y = 1 - (np.arange(len(rows)) + 0.5) / len(rows)
    upright = np.array([-1, -1, 1, 1]) / len(rows) / 2
    sheet.shapes([box.place([0, 1, 1, 0], at + upright) for at in y[::2]], "#f5f5f5", z=0)
    sheet.lines([box.place(0.5, [0, 1])], GREY, 0.6)
    sheet.ruler(box, -WIDEST, WIDEST)
    y, rows = y[rows["p"].notna()], rows.dropna(subset="p")
    if rows.empty:
        return
    x = np.interp(rows[["log_fold", "low", "high"]], (-WIDEST, WIDEST), (0, 1))
    found = rows["q"].to_numpy() < LEVEL
    colours = list(np.where(found, colour, _PALE))
    lines = [box.place(ends, at) for ends, at in zip(x[:, 1:], y, strict=True)]
    sheet.lines(lines, colours, np.where(found, 1.4, 0.7), gid="intervals")
    dots = box.place(x[:, 0], y)
    sheet.dots(dots[:, 0], dots[:, 1], np.where(found, 4.24, 2.65), colours, z=3)
