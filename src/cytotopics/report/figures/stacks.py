"""Each patient's mixture of topics at each visit, as stacked bars."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import ColumnLabels, Sheet, centres, heading_height
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.style import GREY, SMALL
from cytotopics.report.legend import NEUTRAL
from cytotopics.report.run_data import RunData

MOST_NAMED = 70  # patients side by side
_MOST_ROWS = 8


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("sample_topics"):
        return
    outcome = next(iter(run.of_patients("group")), None)
    visits = len(run.legend.occasions)
    blocks = -(-len(run.patients) // MOST_NAMED)
    caption = "Each bar divides one patient's cells among the topics."
    if visits > 1:
        caption += " Read down a column to follow a patient over visits; a gap is a missed visit."
    order = "by their largest topic" + " at their first visit" * (visits > 1)
    caption += f" Patients are ordered {f'by {outcome}, then ' if outcome else ''}{order}."
    if len(run.theta) < len(run["sample_topics"]):
        caption += " Repeated tubes are averaged."
    if blocks * (visits + 1) > _MOST_ROWS and blocks > 1:
        blocks, caption = 1, f"{caption} There are too many patients to name."
    title = "Topics of each patient" + " at each visit" * (visits > 1) + " (θ)"
    yield FigureSpec("topic_fractions", title, caption, partial(_draw, run, outcome, blocks))


def stack(
    sheet: Sheet, colours: list[str], bars: list[Box], shares: np.ndarray, upright: bool
) -> None:
    """Divide each bar by its row of `shares`, (bars, colours)."""
    ends = np.column_stack([np.zeros(len(shares)), shares.cumsum(axis=1)])
    along, across = np.stack([ends[:, :-1], ends[:, 1:]], axis=2).repeat(2, axis=2), [0, 1, 1, 0]
    parts = [
        part
        for bar, own in zip(bars, along, strict=True)
        for part in (bar.place(across, own) if upright else bar.place(own, across))
    ]
    sheet.shapes(parts, colours, raster=len(parts) > 1000, gid="theta")


def _ordered(run: RunData, outcome: str | None) -> pd.Series:
    """Each patient's level of the outcome, "" if there is none, in the order shown."""
    theta = run.theta.sort_index(
        level="occasion", key=lambda at: at.map(run.legend.occasions.index)
    )
    first = theta.groupby("patient").first().loc[run.patients]
    levels, known = pd.Series("", first.index), []
    if outcome is not None:
        levels = run.outcome(outcome)["level"].reindex(first.index).fillna("")
        known = run.legend.levels[outcome]
    places = levels.map([*known, ""].index).to_numpy()
    return levels.iloc[np.lexsort((-first.max(axis=1), first.to_numpy().argmax(axis=1), places))]


def _draw(run: RunData, outcome: str | None, blocks: int, sheet: Sheet) -> None:
    levels, visits = _ordered(run, outcome), run.legend.occasions
    columns = -(-len(levels) // blocks)
    height = float(np.clip(3.0 / (blocks * len(visits)), 0.6, 1.4))
    for start in range(0, len(levels), columns):
        block = levels[start : start + columns]
        above = heading_height() if len(visits) > 1 else 0.08
        boxes = sheet.grid(len(visits), 1, height, left=0.42, above=above)
        for visit, box in zip(visits, boxes, strict=True):
            if len(visits) > 1:
                sheet.heading(box, visit)
            pitch = min(box.width / columns, 0.6)
            box = box._replace(width=pitch * len(block))
            _row(sheet, run, box, list(block.index), visit)
        if outcome is not None:
            strip = Box(box.left, box.bottom + 0.05, pitch, 0.08)
            cells = [strip._replace(left=box.left + i * pitch).corners() for i in range(len(block))]
            sheet.shapes(cells, [run.legend.level_colour(outcome, level) for level in block])
            sheet.y = strip.bottom
        ColumnLabels(list(block.index), pitch).write(sheet, box._replace(top=sheet.y, height=0))
    sheet.key(run.topic_key(described=True))
    if outcome is not None:
        unknown = [("not known", NEUTRAL)] * bool((levels == "").any())
        sheet.key(run.level_key(outcome) + unknown, f"Strip: {outcome}")


def _row(sheet: Sheet, run: RunData, box: Box, patients: list[str], visit: str) -> None:
    theta = run.theta.reindex([(patient, visit) for patient in patients]).to_numpy()
    seen = ~np.isnan(theta[:, 0])
    width = box.width / len(patients) * (0.86 if len(patients) <= 2 * MOST_NAMED else 1)
    bars = [Box(x - width / 2, box.top, width, box.height) for x in centres(box, len(seen))[seen]]
    stack(sheet, [colour for _, colour in run.topic_key()], bars, theta[seen], upright=True)
    percent_axis(sheet, box, "θ (%)")


def percent_axis(sheet: Sheet, box: Box, name: str) -> None:
    sheet.lines([box.place([0, 0, 1], [1, 0, 0])], GREY, 0.6)
    for percent, (x, y) in zip((0, 50, 100), box.place(0, [0.03, 0.5, 0.97]), strict=True):
        sheet.text(x - 0.04, y, str(percent), SMALL, ha="right")
    sheet.text(box.left - 0.33, box.top + box.height / 2, name, ha="center", upright=True)
