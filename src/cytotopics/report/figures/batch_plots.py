"""Each marker's distribution in each batch, and how far the batches lie apart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from cytotopics.report.figures.heat import signed_table
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import RowLabels, Sheet, centres, heading_height
from cytotopics.report.figures.spec import FigureSpec, paged
from cytotopics.report.figures.style import DIVERGING, INK, SMALL
from cytotopics.report.figures.text import number
from cytotopics.report.legend import NEUTRAL, in_order
from cytotopics.report.run_data import RunData

MOST_RIDGES = 48
MOST_SAMPLE_RIDGES = 16
MOST_LINES = 200  # in one panel
_COLUMNS = 4
_PAGE_HEIGHT = 8.8
_SMOOTHING = 1.0  # bins
_RISE = 1.5  # of the tallest peak, in rows


@dataclass(frozen=True)
class _Ridge:
    name: str
    colour: str
    samples: list[str]


def plan_shifts(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("batch_shifts"):
        return
    shifts, title = run["batch_shifts"], "How far each batch is shifted"
    caption = (
        "For each marker, how far the peak that moves most lies from the cohort's, before any "
        "correction. Red is brighter than the cohort and blue dimmer. A pale table means that "
        "the batches were stained alike."
    )
    drawer = partial(_draw_shifts, shifts)
    yield from paged("batch_shifts", title, caption, drawer, in_order(shifts["batch"]), MOST_RIDGES)


def plan_ridges(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("marker_densities"):
        return
    shown = run.samples.loc[run["marker_densities"]["sample"].unique()]
    is_control = shown.reindex(columns=["batch_control"], fill_value=False)["batch_control"]
    unit, ridges = _ridges(run, list(shown.index[~is_control]))
    heights = "their heights differ with each sample's make-up"
    yield from _plan(run, "ridges", "Marker distributions", unit, ridges, f"while {heights}")
    if is_control.any() and run.summary["preprocess"]["batch_correction"] == "controls":
        unit, ridges = "one batch's reference tubes", _by_batch(run, shown[is_control])
        alike = "and be equally tall, as these tubes hold the same material"
        yield from _plan(run, "control_ridges", "Batch controls", unit, ridges, alike)


def _plan(
    run: RunData, name: str, title: str, unit: str, ridges: list[_Ridge], heights: str
) -> Iterator[FigureSpec]:
    densities = run["marker_densities"]
    caption = f"Each ridge is the distribution of a marker in {unit}."
    if any(len(ridge.samples) > 1 for ridge in ridges):
        caption += " The filled shape is the mean of its samples, and each thin line is a sample."
    caption += (
        f" Peaks should line up, {heights}. Heights are square roots, so that small peaks show."
    )
    if len(ridges) > MOST_RIDGES:
        caption += f" The first {MOST_RIDGES} of {len(ridges)} ridges are shown."
    ridges = ridges[:MOST_RIDGES]
    if sum(len(ridge.samples) for ridge in ridges) > MOST_LINES:
        caption += f" Lines are drawn for about {MOST_LINES} evenly spaced samples."
    corrected = bool(densities["corrected"].any())
    panel = _ridge_height(ridges) + heading_height(1) + 0.2
    per_page = max(1, int(_PAGE_HEIGHT / panel)) * _COLUMNS // (1 + corrected)
    title += ", before and after batch correction" * corrected
    drawer = partial(_draw_ridges, run, ridges, corrected)
    yield from paged(name, title, caption, drawer, list(densities["marker"].unique()), per_page)


def _ridges(run: RunData, shown: list[str]) -> tuple[str, list[_Ridge]]:
    """What a ridge stands for, and the ridges: batches if there are any, else the next best."""
    legend, samples = run.legend, run.samples.loc[shown]
    if samples["batch"].nunique() > 1:
        return "one batch", _by_batch(run, samples)
    if len(samples) <= MOST_SAMPLE_RIDGES:
        return "one sample", [_Ridge(sample, NEUTRAL, [sample]) for sample in in_order(shown)]
    members = samples.groupby("time").groups
    if len(visits := [visit for visit in legend.visits if visit in members]) > 1:
        return "the samples of one visit", [
            _Ridge(v, legend.visit_colour(v), list(members[v])) for v in visits
        ]
    return "the cohort", [_Ridge("All samples", NEUTRAL, shown)]


def _by_batch(run: RunData, samples: pd.DataFrame) -> list[_Ridge]:
    members = samples.groupby("batch").groups
    return [
        _Ridge(batch or "no batch", run.legend.batch_colour(batch), list(members[batch]))
        for batch in in_order(members)
    ]


def _ridge_height(ridges: Sequence[_Ridge]) -> float:
    return max(0.8, 0.13 * (len(ridges) + _RISE - 1))


def _draw_ridges(
    run: RunData, ridges: list[_Ridge], corrected: bool, markers: Sequence[str], sheet: Sheet
) -> None:
    panels = [(marker, after) for marker in markers for after in (False, True)[: 1 + corrected]]
    names = RowLabels([ridge.name for ridge in ridges], most=1.2, size=SMALL)
    height = _ridge_height(ridges)
    boxes = sheet.grid(
        len(panels), _COLUMNS, height, indent=names.width, right=0.3, notes=corrected, below=0.2
    )
    densities = run["marker_densities"]
    groups = densities.groupby(["marker", "corrected"]).indices
    samples, shares, lows, highs = (
        densities[x].to_numpy() for x in ("sample", "shares", "low", "high")
    )
    pitch = height / (len(ridges) + _RISE - 1)
    areas, lines = [], []
    for box, (marker, after) in zip(boxes, panels, strict=True):
        rows = groups[marker, after]
        sheet.heading(box, marker, ["after correction" if after else "as measured"] * corrected)
        sheet.ruler(box, lows[rows[0]], highs[rows[0]])
        own = dict(zip(samples[rows[::-1]], shares[rows[::-1]], strict=True))  # the first of each
        means, each = _outlines(box, pitch, ridges, own)
        areas += means
        lines += each
    named = pitch * len(ridges)
    for box in boxes[::_COLUMNS]:
        names.write(sheet, box._replace(top=box.bottom - named, height=named))
    colours = [ridge.colour for ridge in ridges] * len(panels)
    sheet.shapes(areas, colours, INK, 0.3, alpha=0.75, raster=True)
    crowd = max(len(ridge.samples) for ridge in ridges)
    sheet.lines(lines, INK, 0.25, alpha=float(np.clip(6 / crowd, 0.06, 0.3)), raster=True)
    scales = " or ".join(sorted({run.scale_of(marker) for marker in markers}))
    units = ", in display channels from 0 to 4,096" * (scales == "biexponential")
    sheet.footer(f"Marker intensity ({scales} scale{units})")


def _outlines(
    box: Box, pitch: float, ridges: list[_Ridge], shares: Mapping[str, np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each ridge's mean, and its samples' lines. Heights are square roots, to show small peaks."""
    curves = [np.array([shares[sample] for sample in ridge.samples]) for ridge in ridges]
    curves = [gaussian_filter1d(each, _SMOOTHING, axis=1) for each in curves]
    tallest = np.sqrt(max(np.quantile(each.max(axis=1), 0.9) for each in curves)) or 1.0
    x = (np.arange(curves[0].shape[1]) + 0.5) / curves[0].shape[1]
    every = -(-sum(map(len, curves)) // MOST_LINES)
    means, lines = [], []
    for row, each in enumerate(curves):
        strip = Box(box.left, box.top + row * pitch, box.width, _RISE * pitch)
        heights = np.minimum(np.sqrt(np.vstack([each.mean(axis=0), each[::every]])) / tallest, 1)
        means.append(strip.place(np.r_[0, x, 1], np.r_[0, heights[0], 0]))
        lines += list(strip.place(x, heights[1:])) if len(each) > 1 else []
    return means, lines


def _draw_shifts(shifts: pd.DataFrame, batches: Sequence[str], sheet: Sheet) -> None:
    markers = list(shifts["marker"].unique())
    table = shifts.pivot_table("shift", "batch", "marker").reindex(index=batches, columns=markers)
    limit = max(1.0, np.ceil(shifts["shift"].abs().max()))
    box = signed_table(sheet, table.to_numpy(), batches, markers, limit, widest_cell=0.55)
    if box.width / len(markers) >= 0.3 and table.size <= 300:
        x = centres(box, len(markers))
        for (row, column), shift in np.ndenumerate(table.to_numpy()):
            y = box.top + (row + 0.5) * box.height / len(batches)
            colour = "white" if abs(shift) > 0.6 * limit else INK
            label = "" if np.isnan(shift) else number(round(shift, 2))
            sheet.text(x[column], y, label, SMALL, ha="center", colour=colour)
    sheet.colour_bar(DIVERGING, -limit, limit, "Shift (standard deviations of the marker)")
