"""Each file's acquisition, ready to be drawn by the browser or in a figure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.qc.result import CHECKS, Signal
from cytotopics.report.run_data import RunData

KEPT = ("Kept", "#b8c0c8")
REMOVED = {
    "flow_rate": ("Removed: unsteady flow", "#d55e00"),
    "signal": ("Removed: drifting signal", "#0072b2"),
    "range": ("Removed: out of range", "#000000"),
}


@dataclass(frozen=True)
class QcPlot:
    """In even bins from `start` to `end`, which are seconds if it is `timed`, or else events."""

    timed: bool
    start: float
    end: float
    rate: Doubles  # events per second, or 1 throughout without a clock
    removed: dict[str, Doubles]  # the share of each bin's events, by check
    signals: list[Signal]
    events: int
    lost: float  # share of the file's events
    step_assumed: bool  # the file does not say how long a tick of its clock is

    @property
    def across(self) -> str:
        if not self.timed:
            return "Events, in the file's order"
        return "Time (assumed seconds)" if self.step_assumed else "Time (seconds)"


def qc_plots(run: RunData) -> dict[str, QcPlot]:
    """By sample, for one panel's `run`."""
    kept = run["samples"].set_index("sample")["events_after_qc"]
    traces = (x for x in run["qc_traces"].to_dict("records") if len(x["events"]))
    return {trace["sample"]: _plot(trace, kept[trace["sample"]]) for trace in traces}


def _plot(trace: dict[Any, Any], kept: int) -> QcPlot:
    centres, events, timed = trace["position"], trace["events"], trace["axis"] == "seconds"
    width = np.ptp(centres) / max(len(centres) - 1, 1) or 1.0
    start, end = (centres[0] - width / 2, centres[-1] + width / 2) if timed else (0, events.sum())
    return QcPlot(
        timed,
        float(start),
        float(end),
        events / width if timed else np.ones(len(events)),
        {check: trace[check] for check in CHECKS},
        [Signal(**each | {"spread": tuple(each["spread"])}) for each in trace.get("signals", ())],
        int(events.sum()),
        float(1 - kept / events.sum()),
        trace.get("step_assumed", False),
    )
