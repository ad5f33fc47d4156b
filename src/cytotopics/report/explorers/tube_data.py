"""One panel's gate and quality plots, written small for the page.

Places are thousandths of an axis. A row of heights is a string, with one letter for each.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Doubles
from cytotopics.report.gate_plots import GatePlot, PlotAxis, gate_plots, shown_gates
from cytotopics.report.legend import in_order
from cytotopics.report.population_words import UNGATED
from cytotopics.report.qc_plots import QcPlot, qc_plots
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import Flag
from cytotopics.wording.words import percent

_LOWEST = ord("(")
_LEVELS = 84  # letters above the lowest
_LABELS = 6
_TIMED = {"flow_rate": "Flow rate", "signal": "Signal"}


class Grain(NamedTuple):
    """How many stored bins make one along each axis of a map, and in how many shades."""

    coarser: int
    shades: int


GRAINS = (Grain(1, 28), Grain(1, 7), Grain(2, 12), Grain(2, 6))


class PanelTubes:
    """`samples` has the flagged first."""

    def __init__(self, run: RunData, flags: dict[str, list[Flag]]) -> None:
        self.name, self.flags = run.panel, flags
        self.plots, self.traces = run.once(gate_plots), qc_plots(run)
        self._rows: dict[str, list[dict[Any, Any]]] = {}
        for row in (gates := shown_gates(run)).to_dict("records"):
            self._rows.setdefault(row["sample"], []).append(row)
        self._skipped: dict[str, list[str]] = {}
        for row in run["qc"].to_dict("records"):
            if row["check"] in _TIMED and isinstance(why := row["skipped"], str) and why:
                told = f"{_TIMED[row['check']]} was not checked: {why}."
                self._skipped.setdefault(row["sample"], []).append(told)
        self._gates = list(gates["gate"].unique()) if len(gates) else []
        known = dict.fromkeys(in_order([*self._rows, *self.traces]))
        self.samples = list({x: None for x in self.flags if x in known} | known)
        self._axes: dict[PlotAxis, int] = {}

    def shared(self) -> dict[str, Any]:
        """What the samples that were written so far refer to."""
        axes = [
            {"name": x.units.name, "ticks": [(round(1000 * at), y) for at, y in x.ticks(_LABELS)]}
            for x in self._axes
        ]
        return {"name": self.name, "gates": self._gates, "axes": axes, "qc": bool(self.traces)}

    def away(self, sample: str, file: str) -> dict[str, Any]:
        return {"name": sample, "flags": self.flags.get(sample, []), "file": f"figures/{file}"}

    def of(self, sample: str, grain: Grain) -> dict[str, Any]:
        trace = self.traces.get(sample)
        return {
            "name": sample,
            "flags": self.flags.get(sample, []),
            "gates": [self._gate(row, grain) for row in self._rows.get(sample, ())],
            "qc": trace and _trace(trace, self._skipped.get(sample, [])),
        }

    def _gate(self, row: dict[Any, Any], grain: Grain) -> dict[str, Any]:
        share, plot = row["percent_of_parent"], self.plots.get((row["sample"], row["gate"]))
        return {
            "name": row["gate"],
            "parent": UNGATED if row["parent"] == "root" else row["parent"],
            "count": None if pd.isna(row["count"]) else int(row["count"]),
            "percent": None if pd.isna(share) else _rounded(share, 4),
        } | (self._plot(plot, grain) if plot else {})

    def _plot(self, plot: GatePlot, grain: Grain) -> dict[str, Any]:
        heights = plot.heights(grain.coarser if plot.is_map else 1)
        if plot.is_map:  # a single event must show
            heights = np.ceil(heights * grain.shades) / grain.shades
        else:  # and so must a rare population
            heights = np.sqrt(heights)
        return {
            "cut": plot.keeps() if plot.has_cut else None,
            "piles": plot.piles,
            "inside": plot.inside,
            "axes": [self._axes.setdefault(axis, len(self._axes)) for axis in plot.axes],
            "extent": np.rint(1000 * plot.extent).astype(int).tolist(),
            "outline": np.rint(1000 * plot.outline).astype(int).tolist(),
            "heights": _letters(heights),
        }


def _trace(trace: QcPlot, notes: list[str]) -> dict[str, Any]:
    top, signals = _rounded(trace.rate.max()), []
    for signal in trace.signals:
        seen = np.r_[signal.spread, signal.medians[trace.rate > 0]]
        low, span = seen.min(), np.ptp(seen) or 1
        heights = (signal.medians - low) / span
        ends = [_rounded(end, 6) for end in (low, low + span)]
        signals.append({"name": signal.name, "ends": ends, "heights": _letters(heights)})
    lost = percent(trace.lost) if trace.lost else "None"
    if trace.timed and trace.step_assumed:
        notes = [*notes, "The file does not give the unit of its clock."]
    return {
        "timed": trace.timed,
        "across": trace.across,
        "ends": [_rounded(end, 6) for end in (trace.start, trace.end)],
        "top": top,
        "rate": _letters(np.maximum(trace.rate / top, (trace.rate > 0) / _LEVELS)),
        "removed": [_letters(share) for share in trace.removed.values()],
        "signals": signals,
        "told": f"{lost} of {trace.events:,} events removed",
        "notes": notes,
    }


def _letters(heights: Doubles) -> str:
    levels = np.rint(np.clip(heights, 0, 1) * _LEVELS)
    return (_LOWEST + levels).astype(np.uint8).tobytes().decode()


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
