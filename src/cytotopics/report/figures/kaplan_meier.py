"""Kaplan–Meier curves, with the numbers at risk."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.panel import Panel
from cytotopics.report.figures.sheet import X_AXIS, Sheet, even_columns
from cytotopics.report.figures.spec import FigureSpec, paged, slug
from cytotopics.report.figures.style import GREY, INK, SMALL
from cytotopics.report.figures.text import fit, q_text
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData, Shown

_PANELS_PER_PAGE = 9
_ROW = 0.115
_LEFT = 0.78
_GROUPS = "patient_group"


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("kaplan_meier"):
        return
    curves = run["kaplan_meier"].assign(kind="topic")
    early = run.legend.visits[: run.legend.visits.index(run.legend.baseline)]
    curves = curves[~curves["time"].isin(early)]
    if len(run.legend.topics) == 1:
        curves = curves[curves["feature"] == ""]
    for outcome, rows in curves.groupby("outcome", sort=False):
        caption = (
            f"Each curve is the share of patients yet to reach {run.endpoint(outcome)}, with its "
            "95% interval shaded. Ticks mark those whose follow-up ended first. Patients are "
            "split at each topic's median, without adjusting for anything. The rows under a panel "
            "count the patients still at risk."
        )
        if not run.primaries(outcome).empty:
            caption += (
                " Each q is that of the primary test, a Cox model of the topic itself and not of "
                "the split. Of a topic's several panels, it stands over the strongest."
            )
        if (rows["landmark"] > 0).any():
            caption += " A split at a later visit counts from that visit, among those then at risk."
        name, title = f"kaplan_meier_{slug(outcome)}", f"Kaplan–Meier curves of {outcome}"
        panels = [panel for _, panel in rows.groupby(["feature", "time", "condition"], sort=False)]
        drawer = partial(_draw, run, outcome)
        yield from paged(name, title, caption, drawer, panels, _PANELS_PER_PAGE, _shown)
        caption = (
            "The same for the largest findings on populations, picked from among many. Each is "
            "split at its median, at the visit at which it goes most clearly with the hazard."
        )
        panels = [_strongest(run, outcome, *each) for each in run.leading(outcome)]
        name, title = f"{name}_populations", f"{title}, by populations"
        yield from paged(name, title, caption, drawer, panels, _PANELS_PER_PAGE, _shown)


def _shown(panel: pd.DataFrame) -> Shown:
    return tuple(panel[["kind", "feature", "outcome"]].iloc[0])


def _strongest(run: RunData, outcome: str, kind: str, feature: str) -> pd.DataFrame:
    curves, row = run["leading_curves"], run.primary(kind, feature, outcome).iloc[0]
    place = curves[["outcome", "kind", "feature", "time", "condition"]]
    return curves[(place == [outcome, kind, feature, row["visit"], row["condition"]]).all(axis=1)]


def _draw(run: RunData, outcome: str, panels: Sequence[pd.DataFrame], sheet: Sheet) -> None:
    columns = even_columns(len(panels), 3)
    unit = run.outcome_settings(outcome)["duration"]
    notes = 2 + (panels[0]["kind"].iloc[0] != "topic")
    for start in range(0, len(panels), columns):
        row = panels[start : start + columns]
        below = X_AXIS + _ROW * (1.6 + max(panel["stratum"].nunique() for panel in row))
        boxes = sheet.grid(len(row), columns, 1.35, left=_LEFT, right=0.2, notes=notes, below=below)
        for box, panel in zip(boxes, row, strict=True):
            _panel(sheet, run, box, panel, unit)


def _panel(sheet: Sheet, run: RunData, box: Box, curves: pd.DataFrame, unit: str) -> None:
    outcome, feature, visit, landmark = curves[["outcome", "feature", "time", "landmark"]].iloc[0]
    time = f"Since {visit}" if landmark > 0 else "Time"
    axes = sheet.axes(box, f"{time} ({unit})", "Event-free (%)")
    end = 1.03 * curves["duration"].max() or 1.0
    locator = MaxNLocator(int(box.width / 0.3), steps=[1, 2, 3, 5, 6, 10])
    ticks = [tick for tick in locator.tick_values(0, end) if tick <= end]
    axes.x.ticks, axes.x.limits = ticks, (0, end)
    axes.y.ticks, axes.y.limits = [0, 25, 50, 75, 100], (0, 103)
    condition, kind = curves[["condition", "kind"]].iloc[0]
    sheet.heading(box, *_heading(run, outcome, feature, visit, condition, kind), kind != "topic")
    y = box.bottom + X_AXIS + 0.04
    sheet.text(box.left - _LEFT + 0.03, y, "At risk", SMALL, colour=GREY)
    for stratum, curve in curves.groupby("stratum", sort=False):
        y += _ROW
        name, colour, dashed = _look(run, feature, stratum)
        _curve(axes, curve, colour, dashed)
        swatch = [(box.left - _LEFT + 0.03, y), (box.left - _LEFT + 0.2, y)]
        sheet.lines([swatch], colour, 1.4, dashed=dashed)
        sheet.text(box.left - _LEFT + 0.24, y, fit(name, 0.42, SMALL), SMALL)
        durations, counts = curve["duration"].to_numpy(), curve["at_risk"].to_numpy()
        for tick in ticks:
            at_risk = counts[durations >= tick].max(initial=0)
            x = box.left + box.width * tick / end
            sheet.text(x, y, str(at_risk), SMALL, ha="center", gid="at_risk")


def _heading(
    run: RunData, outcome: str, feature: str, visit: str, condition: str, kind: str
) -> tuple[str, list[str]]:
    if not feature:
        return "All patients", ["", ""]
    if feature == _GROUPS:
        return spelled(feature), ["by their topics", "exploratory"]
    rows, occasion = run.primary(kind, feature, outcome), run.legend.occasion(visit, condition)
    here = [x for x in rows.itertuples() if (x.visit, x.condition) == (visit, condition)]
    when = f"at {occasion}" if occasion else "split at the median"
    name = run.legend.feature_name(kind, feature) + " per µL" * (kind == "absolute")
    return name, [when, q_text(here[0].q_primary) if here else ""]


def _look(run: RunData, feature: str, stratum: str) -> tuple[str, str, bool]:
    """A curve's name, colour, and whether it is dashed."""
    legend = run.legend
    if feature == _GROUPS:
        return spelled(stratum), legend.group_colour(stratum), False
    if stratum == "low":
        return "Low", GREY, True
    return (
        stratum.capitalize(),
        legend.topic_colour(feature) if feature in legend.topics else INK,
        False,
    )


def _curve(axes: Panel, curve: pd.DataFrame, colour: str, dashed: bool) -> None:
    x, survival = curve["duration"].to_numpy(), 100 * curve["survival"].to_numpy()
    # Each interval holds until the next duration, even where that one has no interval.
    low, high = (np.repeat(100 * curve[end].to_numpy(), 2)[:-1] for end in ("low", "high"))
    along, known = np.repeat(x, 2)[1:], np.isfinite(low + high)
    stretches = np.split(np.arange(len(known)), np.flatnonzero(known[1:] != known[:-1]) + 1)
    bands = [
        np.column_stack([np.r_[along[at], along[at][::-1]], np.r_[low[at], high[at][::-1]]])
        for at in stretches
    ]
    axes.shapes(bands, (colour, 0.13))
    steps = np.repeat(np.r_[0, x], 2)[1:], np.repeat(np.r_[100, survival], 2)[:-1]
    axes.lines([np.column_stack(steps)], colour, 1.3, dashed=dashed, gid="curve")
    censored = curve["censored"].to_numpy() > 0
    axes.dots(x[censored], survival[censored], 4, edge=colour, width=0.7, marker="|")
