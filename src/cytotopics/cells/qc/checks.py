"""Run the checks that suit a file, on its stored values in time order."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Doubles, Flags, Indices, Singles
from cytotopics.cells.compensation.spillover import awaits_compensation
from cytotopics.cells.panel.channels import channel_key, find_time, is_signal, locate_channels
from cytotopics.cells.qc.dynamic_range import RangeCheck
from cytotopics.cells.qc.flow_rate import check_flow_rate
from cytotopics.cells.qc.medians import Bins
from cytotopics.cells.qc.result import CHECKS, QcResult, Signal, trace_of
from cytotopics.cells.qc.signal import bin_size, change_points, outside_longest_stretch
from cytotopics.compiled import kernel
from cytotopics.fcs.event_file import EventFile, all_finite

LEAST_FINITE = 0.99  # of its values, or a channel is not checked
VALUES_IN_MEMORY = 30_000_000  # a larger file is read several times, some channels at a time
DEFAULT_TIME_STEP = 0.01
MASS_TIME_STEP = 0.001
HEAVY_LOSS = 0.3
MOST_SIGNALS = 2  # channels whose medians are kept for the report
SPREAD_EVENTS = 2000


class _Followed(NamedTuple):
    name: str
    medians: Doubles
    some: Singles  # of its values
    shifts: bool


def check_quality(
    file: EventFile, time_channel: str | None = None, mass_cytometry: bool = False
) -> QcResult:
    """Check a file's flow rate, signal stability and dynamic range.

    Parameters
    ----------
    time_channel
        If it is not given, or the file lacks it, time is found by name.
    mass_cytometry
        Ion counts have no ceiling and no negative values, so their range is not checked.
    """
    failed = {check: np.zeros(file.n_events, dtype=bool) for check in CHECKS}
    if not file.n_events:
        return _result(failed, dict.fromkeys(CHECKS, "the file has no events"), [], None, None, [])
    if not time_channel or channel_key(time_channel) not in map(channel_key, file.channels):
        time_channel = find_time(file.channels)
    clock = locate_channels([time_channel] if time_channel else [], file.channels)
    labels = enumerate(zip(file.channels, file.markers, strict=True))
    signals = [i for i, label in labels if is_signal(*label) and i not in clock]
    finite_chunks: list[bool] = []
    columns = _columns(file, clock + signals, finite_chunks)
    seconds, order = None, None
    if clock:
        step = file.time_step or (MASS_TIME_STEP if mass_cytometry else DEFAULT_TIME_STEP)
        seconds, order = _timeline(_without_gaps(next(columns)), file.limits[clock[0]], step)

    points: set[int] = set()
    ranges, followed, size = RangeCheck(file.n_events), [], bin_size(file.n_events)
    for i, values in zip(signals, columns, strict=True):
        bins = Bins.of(values := values if order is None else values[order], size)
        if not (math.isfinite(bins.least) and math.isfinite(bins.most)):
            if (finite := np.isfinite(values)).mean() < LEAST_FINITE:
                continue
            values[~finite] = np.median(values[finite])
            bins = Bins.of(values, size)
        points.update(shifts := change_points(bins.medians))
        some = values[:: 1 + len(values) // SPREAD_EVENTS].copy()
        name = file.markers[i] or file.channels[i]
        followed.append(_Followed(name, bins.medians, some, bool(shifts)))
        if not mass_cytometry:
            ranges.add(file.channels[i], values, bins, file.limits[i])

    no_time = "time does not advance" if clock else "there is no time channel"
    outcomes = {
        "flow_rate": no_time if seconds is None else check_flow_rate(seconds),
        "signal": _signal_outcome(file, points, timed=seconds is not None),
    }
    skipped = {check: why for check, why in outcomes.items() if isinstance(why, str)}
    failed |= {check: flags for check, flags in outcomes.items() if not isinstance(flags, str)}
    warnings: list[str] = []
    if mass_cytometry:
        skipped["range"] = "ion counts have no detector range"
    else:
        steady = ~(failed["flow_rate"] | failed["signal"])
        failed["range"], warnings = ranges.verdict(steady, awaits_compensation(file))
    result = _result(failed, skipped, warnings, seconds, order, _least_steady(followed))
    return result.model_copy(update={"finite": bool(finite_chunks) and all(finite_chunks)})


def _least_steady(followed: list[_Followed]) -> list[Signal]:
    """Channels in which the check found a shift, or else the one that wanders most."""
    if not followed:
        return []
    # How far the medians range, against their jitter from one bin to the next.
    medians = np.array([each.medians for each in followed])
    jitter = np.diff(medians, prepend=medians[:, :1]).std(axis=1)
    wandering = medians.std(axis=1) / np.where(jitter, jitter, np.inf)
    ranked = [followed[i] for i in np.lexsort([[each.name for each in followed], -wandering])]
    return [
        Signal(name=x.name, medians=x.medians, spread=np.quantile(x.some, [0.1, 0.9]).tolist())
        for x in [each for each in ranked if each.shifts][:MOST_SIGNALS] or ranked[:1]
    ]


def _columns(file: EventFile, wanted: list[int], finite: list[bool]) -> Iterator[Singles]:
    """Each wanted channel's values, valid until the next. Each chunk is noted in `finite`."""
    at_once = max(1, min(VALUES_IN_MEMORY // file.n_events, len(wanted)))
    held = np.empty((at_once, file.n_events), dtype=np.float32)
    for first in range(0, len(wanted), at_once):
        group, filled = np.array(wanted[first : first + at_once], np.uintp), 0
        for chunk in file.exact_chunks():
            _turn(np.ascontiguousarray(chunk), group, held, filled)
            finite.append(all_finite(chunk))
            filled += len(chunk)
        yield from held[: len(group)]


@kernel()
def _turn(chunk: Singles, columns: NDArray[np.uintp], held: Singles, filled: int) -> None:
    """Copy columns into rows, so few events at a time that they stay in the nearest cache."""
    for first in range(0, len(chunk), 128):
        some = chunk[first : first + 128]
        for row in range(len(columns)):
            into, column = held[row, filled + first :], columns[row]
            for event in range(len(some)):
                into[event] = some[event, column]


def _without_gaps(ticks: Singles) -> Singles:
    """An event without a time takes that of its neighbours."""
    if (finite := np.isfinite(ticks)).all():
        return ticks
    known = np.flatnonzero(finite)
    ticks[~finite] = np.interp(np.flatnonzero(~finite), known, ticks[known]) if len(known) else 0
    return ticks


def _timeline(ticks: Singles, limit: float, step: float) -> tuple[Doubles | None, Indices | None]:
    """Sorted times in seconds, and the events' order in time if it is not the file's."""
    if ticks.min() == ticks.max():
        return None, None
    time = ticks.astype(np.float64)
    falls = np.flatnonzero(ticks[1:] < ticks[:-1])
    lap = limit + 1
    is_counter = 1 < lap < math.inf and math.log2(lap).is_integer()
    order = None
    if len(falls) and is_counter and (time[falls] - time[falls + 1] > lap / 2).all():
        laps = np.diff(falls + 1, prepend=0, append=len(time))  # the counter overflowed
        time += np.repeat(lap * np.arange(len(laps)), laps)
    elif len(falls):
        order = np.argsort(ticks, kind="stable")
        time.sort()
    time *= step
    return time, order


def _signal_outcome(file: EventFile, points: set[int], timed: bool) -> Flags | str:
    flags = outside_longest_stretch(points, file.n_events)
    # Events sorted by population look like a shifting signal, and only time tells them apart.
    if not timed and (not file.keywords or flags.mean() > 0.5):
        return "without time, the events may not be in the order of acquisition"
    return flags


def _result(
    failed: dict[str, Flags],
    skipped: dict[str, str],
    warnings: list[str],
    seconds: Doubles | None,
    order: Indices | None,
    signals: list[Signal],
) -> QcResult:
    keep = ~(failed["flow_rate"] | failed["signal"] | failed["range"])
    if order is not None:
        keep[order] = keep.copy()
    removed = {check: int(np.count_nonzero(flags)) for check, flags in failed.items()}
    if (lost := len(keep) - np.count_nonzero(keep)) > HEAVY_LOSS * len(keep):
        worst = max(removed, key=removed.__getitem__).replace("_", "-")
        warnings = [
            *warnings,
            f"Quality control removed {lost / len(keep):.0%} of the events, most of them by the "
            f"{worst} check.",
        ]
    trace = trace_of(failed, seconds, signals)
    return QcResult(
        keep=keep, removed=removed, skipped=skipped, warnings=tuple(warnings), trace=trace
    )
