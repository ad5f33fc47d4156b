"""What quality control found in one file."""

from typing import Literal

import numpy as np

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.qc.signal import bin_size
from cytotopics.frozen import Float64, Frozen, Int64, Mask

CHECKS = ("flow_rate", "signal", "range")
TRACE_POINTS = 200
TRACE_VERSION = 2  # in the cache key: unlike the step's own, it says nothing of the method


class Signal(Frozen):
    """A channel's median through the acquisition, as stored in the file."""

    name: str
    medians: Float64
    spread: tuple[float, float]  # the middle 80% of its events


class QcTrace(Frozen):
    """The acquisition in equal bins: centres, events, and the fraction each check removed."""

    axis: Literal["seconds", "event"]
    position: Float64
    events: Int64
    removed: dict[str, Float64]
    signals: tuple[Signal, ...]  # the least steady channels, with 0 in a bin without events


class QcResult(Frozen):
    """The outcome for one file."""

    keep: Mask  # one flag for each event, in file order
    removed: dict[str, int]  # by each of `CHECKS`; an event can fail several
    skipped: dict[str, str]  # why each skipped check was skipped
    warnings: tuple[str, ...]  # on heavy losses and events spared; they do not name the sample
    trace: QcTrace
    finite: bool = False  # whether every value of the file was seen to be


def trace_of(failed: dict[str, Flags], seconds: Doubles | None, signals: list[Signal]) -> QcTrace:
    """Summarise flags that are in time order. `seconds` is sorted; `signals` are by `Bins`."""
    n_events = len(failed[CHECKS[0]])
    points = min(TRACE_POINTS, n_events)
    if seconds is None:
        edges = np.linspace(0, n_events, points + 1).round()
        starts = edges.astype(int)
    else:
        ticks = int(np.count_nonzero(seconds[1:] != seconds[:-1]))
        # Few bins for a coarse clock, or some would catch one tick more than others.
        edges = np.linspace(seconds[0], seconds[-1], min(points, max(ticks // 10, 5)) + 1)
        starts = np.append(np.searchsorted(seconds, edges[:-1]), n_events)
    events = np.diff(starts)
    counts = {
        c: np.diff(np.searchsorted(np.flatnonzero(flags), starts)) for c, flags in failed.items()
    }
    return QcTrace(
        axis="event" if seconds is None else "seconds",
        position=((edges[:-1] + edges[1:]) / 2).round(4),
        events=events,
        removed={
            check: (count / np.maximum(events, 1)).round(4) for check, count in counts.items()
        },
        signals=tuple(
            each.model_copy(update={"medians": _between(each.medians, starts)}) for each in signals
        ),
    )


def _between(medians: Doubles, starts: Indices) -> Doubles:
    """The signal check's medians, averaged over the events from each of `starts` to the next."""
    edges = np.minimum(np.arange(len(medians) + 1) * bin_size(starts[-1]), starts[-1])
    sums = np.interp(starts, edges, np.r_[0, np.cumsum(medians * np.diff(edges))])
    return np.diff(sums) / np.maximum(np.diff(starts), 1)
