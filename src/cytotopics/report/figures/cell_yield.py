"""How many cells each sample has, and how many are kept at each step."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.report.figures.boxes import spread
from cytotopics.report.figures.sheet import X_AXIS, Y_AXIS, ColumnLabels, RowLabels, Sheet
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.style import ALERT, FAINT, GREY, INK, SMALL
from cytotopics.report.run_data import RunData

_ANALYSED = "#5b7c99"


def plan(run: RunData) -> Iterator[FigureSpec]:
    cells = run.samples["cells"].dropna()
    if cells.empty:
        return
    caption = (
        "One dot for each sample that was read, smallest first, on a logarithmic axis. The "
        "fractions of a sample with few cells are less certain. Samples are named if there is "
        "room; samples.csv lists them all."
    )
    yield FigureSpec("cells_per_sample", "Cells in each sample", caption, partial(_draw_sizes, run))
    if (run.samples["events"] > cells.reindex(run.samples.index)).any():
        caption = (
            "Each dot is one sample's share of its recorded events that is left after the step. "
            "The black mark is the median. A dot far to the left of the others lost unusually "
            "many events at that step or before it."
        )
        title = "Cells kept at each step"
        yield FigureSpec("cells_kept", title, caption, partial(_draw_steps, run))


def _draw_sizes(run: RunData, sheet: Sheet) -> None:
    samples = run.samples.dropna(subset="cells").sort_values("cells", kind="stable")
    cells, included = samples["cells"].to_numpy(float), samples["included"].to_numpy(bool)
    (box,) = sheet.grid(1, 1, 1.7, left=Y_AXIS, above=0.05)
    if len(cells) < 12:
        box = box._replace(width=box.width * max(len(cells), 3) / 12)
    axes = sheet.axes(box, ylabel="Cells")
    low, high = max(cells.min(), 1) / 2, 2 * max(cells.max(), 1)
    ticks = np.outer(10 ** np.arange(12), [1, 2, 5] if high / low < 300 else [1]).ravel()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axes.x.limits, axes.x.ticks, axes.clipped = (-0.5, len(cells) - 0.5), [], False
    axes.y.limits, axes.y.ticks, axes.y.scale = (low, high), ticks.tolist(), "log"
    x, y = np.arange(len(cells)), np.maximum(cells, low)
    stalks = [[(at, low), (at, top)] for at, top in enumerate(y)]
    axes.lines(stalks, FAINT, 0.6, raster=len(x) > 300)
    axes.dots(x, y, 3.46, np.where(included, _ANALYSED, ALERT), z=3)
    ColumnLabels(list(samples.index), box.width / len(cells)).write(sheet, box)
    key = [(f"Analysed ({included.sum():,})", _ANALYSED)]
    if not included.all():
        key.append((f"Left out ({(~included).sum():,})", ALERT))
    sheet.key(key, "Samples", marker="o")


def _steps(run: RunData) -> list[tuple[str, pd.Series]]:
    """The events left in each sample after each step on the way to the analysed population."""
    samples, gates = run.samples, run["gates"]
    steps = [("Recorded", samples["events"])]
    if run.has("qc"):
        steps.append(("Quality control", samples["events_after_qc"]))
    if not gates.empty:
        parents = dict(zip(gates["gate"], gates["parent"], strict=True))
        counts = gates.pivot_table("count", "sample", "gate")
        gate, first = run.summary["preprocess"].get("population") or [*parents][-1], len(steps)
        while gate in parents:
            idle = (gates["percent_of_parent"][gates["gate"] == gate] == 100).all()
            steps.insert(first, (f"Gate: {gate}" + " (removed nothing)" * int(idle), counts[gate]))
            gate = parents.pop(gate)
    if not steps[-1][1].reindex(samples.index).astype(float).equals(samples["cells"].astype(float)):
        steps.append(("Cells", samples["cells"]))
    return steps


def _draw_steps(run: RunData, sheet: Sheet) -> None:
    steps = _steps(run)
    events = run.samples["events"].where(run.samples["events"] > 0)
    names = RowLabels([name for name, _ in steps])
    (box,) = sheet.grid(1, 1, 0.28 * len(steps), left=names.width, right=1.0, above=0.16)
    sheet.y += X_AXIS
    axes = sheet.axes(box, "Events left (% of those recorded)")
    axes.x.limits, axes.y.limits, axes.y.ticks = (0, 102), (len(steps) - 0.5, -0.5), []
    axes.lines([[(0, row), (102, row)] for row in range(len(steps))], FAINT, 0.5, z=0)
    names.write(sheet, box)
    sheet.text(box.right + 0.9, box.top - 0.07, "Median count", SMALL, ha="right", colour=GREY)
    for row, (_, counts) in enumerate(steps):
        left = (100 * counts / events).dropna().to_numpy(float)
        y = row + 0.6 * spread(len(left))
        axes.dots(left, y, 2.8, (_ANALYSED, 0.6), raster=len(y) > 300)
        axes.lines([[(np.median(left), row + end) for end in (-0.4, 0.4)]], INK, 1, z=3)
        at = box.top + 0.28 * (row + 0.5)
        sheet.text(box.right + 0.9, at, f"{counts.median():,.0f}", ha="right")
