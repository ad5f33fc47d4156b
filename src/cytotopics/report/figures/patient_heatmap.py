"""Patients' topics over visits, beside the tree that groups them and their outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize

from cytotopics.report.figures.heat import paint
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import MARGIN, WIDTH, ColumnLabels, Sheet
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.style import INK, SEQUENTIAL, SMALL, ink_on
from cytotopics.report.figures.text import fit, widest, width_of
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData

MOST_NAMED = 92
MOST_STRIPS = 8
_NAME_SIZE = 5.5
_TREE, _STRIP, _GAP = 0.8, 0.15, 0.04
_MEASURE = "copper_r"
_EVENTS = {1.0: ("event", "#222222"), 0.0: ("no event by last follow-up", "#cccccc")}


@dataclass(frozen=True)
class _Strip:
    """A column of colours by patient. It is explained by a `key`, or by the `ends` of a scale."""

    name: str
    colours: pd.Series
    key: list[tuple[str, str]]
    ends: tuple[float, float] | None = None


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not (run.has("patient_groups") and run.has("patient_tree")):
        return
    shown, everyone = len(run["patient_groups"]), len(run.patients)
    caption = (
        "Each row is a patient. The tree joins patients with like topics, and cutting it gives "
        "the patient groups. Outcomes played no part in it, so a block of one colour in an "
        "outcome's strip suggests a link with the topics. White is missing."
    )
    if shown < everyone:
        caption += f" Patients seen only once ({everyone - shown}) are left out."
    if shown > MOST_NAMED:
        caption += " There are too many patients to name; patient_groups.csv has their order."
    if len(run.summary["cohort"]["outcomes"]) > MOST_STRIPS:
        caption += f" The first {MOST_STRIPS} outcomes are shown."
    title = "Patients grouped by their topics"
    yield FigureSpec("patient_heatmap", title, caption, partial(_draw, run))


def _strips(run: RunData) -> Iterator[_Strip]:
    legend, groups = run.legend, run["patient_groups"].set_index("patient")["group"]
    key = [
        (f"{spelled(group)} (n = {(groups == group).sum()})", legend.group_colour(group))
        for group in legend.groups
    ]
    yield _Strip("Patient group", groups.map(legend.group_colour), key)
    for outcome in run.summary["cohort"]["outcomes"][:MOST_STRIPS]:
        name, rows = outcome["name"], run.outcome(outcome["name"])
        if rows.empty or run.varies(name):
            continue
        if outcome["kind"] == "group":
            key = run.level_key(name)
            yield _Strip(name, rows["level"].map(dict(key)), key)
        elif outcome["kind"] == "survival":
            colours = rows["event"].map({event: colour for event, (_, colour) in _EVENTS.items()})
            yield _Strip(name, colours, list(_EVENTS.values()))
        else:
            low, high = rows["value"].min(), rows["value"].max()
            ends = (low, high if high > low else low + 1)
            shades = colormaps[_MEASURE](Normalize(*ends)(rows["value"].to_numpy()))
            yield _Strip(name, pd.Series(list(map(tuple, shades)), rows.index), [], ends)


def _draw(run: RunData, sheet: Sheet) -> None:
    groups = run["patient_groups"]
    patients = list(groups.sort_values("position")["patient"])
    strips = list(_strips(run))
    names = [fit(patient, 1.0, _NAME_SIZE) for patient in patients if len(patients) <= MOST_NAMED]
    height = float(np.clip(5.5, len(names) * _NAME_SIZE / 66, 0.15 * len(patients)))
    left = MARGIN + _TREE + _GAP
    width = WIDTH - MARGIN - left - widest(names, _NAME_SIZE) - _STRIP * len(strips) - 3 * _GAP
    box = Box(left, sheet.y + 0.2, width, height)
    tree = Box(MARGIN, box.top, _TREE, height)
    _dendrogram(sheet, tree, run["patient_tree"], groups["position"].to_numpy())
    highest = _topic_blocks(sheet, run, box, patients)
    beside = Box(box.right + _GAP, box.top, _STRIP * len(strips), height)
    _outcome_strips(sheet, beside, strips, patients)
    for row, name in enumerate(names):
        y = box.top + (row + 0.5) * height / len(names)
        sheet.text(beside.right + _GAP, y, name, _NAME_SIZE)
    sheet.colour_bar(SEQUENTIAL, 0, highest, "θ: share of the patient's cells in the topic (%)")
    for strip in strips:
        if strip.ends is None:
            sheet.key(strip.key, strip.name)
        else:
            sheet.colour_bar(_MEASURE, *strip.ends, strip.name)


def _dendrogram(sheet: Sheet, box: Box, tree: pd.DataFrame, positions: np.ndarray) -> None:
    y = list(1 - (positions - positions.min() + 0.5) / len(positions))
    x = [1.0] * len(positions) + list(1 - tree["height"] / tree["height"].max())
    joins = []
    for a, b in zip(tree["left"], tree["right"], strict=True):
        joins.append(box.place([x[a], x[len(y)], x[len(y)], x[b]], [y[a], y[a], y[b], y[b]]))
        y.append((y[a] + y[b]) / 2)
    sheet.lines(joins, INK, 0.6 if len(positions) <= MOST_NAMED else 0.3)


def _topic_blocks(sheet: Sheet, run: RunData, box: Box, patients: list[str]) -> float:
    """Returns the top of the colour scale."""
    legend, visits = run.legend, run.legend.occasions
    theta = 100 * run.theta.reindex(pd.MultiIndex.from_product([patients, visits]))
    highest = 10 * np.ceil(theta.max().max() / 10)
    pitch = box.width / len(legend.topics)
    labels = ColumnLabels(visits if len(visits) > 1 else [], (pitch - _GAP) / len(visits))
    for place, topic in enumerate(legend.topics):
        block = box._replace(left=box.left + place * pitch, width=pitch - _GAP)
        values = theta[topic].to_numpy().reshape(len(patients), len(visits))
        paint(sheet, block, values, SEQUENTIAL, 0, highest)
        labels.write(sheet, block)
        colour, name = legend.topic_colour(topic), spelled(topic)
        sheet.shapes([block._replace(top=box.top - 0.2, height=0.16).corners()], colour)
        name = name if width_of(name, SMALL) < block.width else name.split()[-1]
        sheet.text(block.centre, box.top - 0.12, name, SMALL, ha="center", colour=ink_on(colour))
    return highest


def _outcome_strips(sheet: Sheet, box: Box, strips: list[_Strip], patients: list[str]) -> None:
    pitch = box.height / len(patients)
    for place, strip in enumerate(strips):
        colours = strip.colours.reindex(patients).reset_index(drop=True).dropna()
        cell = Box(box.left + place * _STRIP, box.top, _STRIP - 0.02, pitch)
        cells = [cell._replace(top=box.top + row * pitch).corners() for row in colours.index]
        sheet.shapes(cells, list(colours), crisp=True, gid="strip")
    ColumnLabels([strip.name for strip in strips], _STRIP).write(sheet, box)
