"""Each gate on each sample, ready to be drawn by the browser or in a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Doubles
from cytotopics.report.axis_ticks import Tick, in_short, ticks
from cytotopics.report.gate_axes import GateAxes, Units
from cytotopics.report.run_data import RunData
from cytotopics.wording.words import percent

LEAST_PILE = 0.02  # of the events
PILE_FOLD = 2.5  # over each of the next bins
_NEXT_BINS = 3
_OPEN = 9  # a side of a gate that is this many widths beyond the events is no side
_FARTHEST = 1e12  # no measurement is larger


@dataclass(frozen=True)
class PlotAxis:
    """From `low` to `high` on the scale of its `units`."""

    units: Units
    low: float
    high: float

    def fraction(self, places: Any) -> Doubles:
        return (np.asarray(places) - self.low) / (self.high - self.low)

    def ticks(self, room: int) -> list[Tick]:
        """Their places are fractions of the axis."""
        found = ticks(self.units.scale, self.low, self.high, room)
        return [Tick(float(self.fraction(place)), label) for place, label in found]

    def value(self, place: float) -> float:
        """In the instrument's units."""
        with np.errstate(all="ignore"):
            return float(self.units.scale.invert([place])[0])


@dataclass
class GatePlot:
    """A histogram of the gate's parent on one or two axes. Numbers are on the axes' scales."""

    axes: tuple[PlotAxis, ...]
    ranges: Doubles  # (axes, 2): the ends of the bins
    counts: np.ndarray
    shape: Doubles  # (corners, axes): an interval's two ends, or an outline
    inside: bool

    @property
    def extent(self) -> Doubles:
        """The ends of the bins as fractions of the axes, (axes, 2)."""
        return self._fractions(self.ranges.T).T

    @property
    def outline(self) -> Doubles:
        """The gate as fractions of the axes. It may reach far beyond them."""
        return np.clip(self._fractions(self.shape), -1000, 1000)

    def _fractions(self, points: Doubles) -> Doubles:
        return np.column_stack([axis.fraction(points[:, i]) for i, axis in enumerate(self.axes)])

    def heights(self, coarser: int = 1) -> Doubles:
        """From 0 to 1, which is the fullest bin outside the piles. Densities are logarithmic."""
        spread = self.counts.copy()
        for along, at, _ in self._piles:
            np.moveaxis(spread, along, 0)[at] = 0
        counts, spread = (_coarsened(each, coarser) for each in (self.counts, spread))
        top = spread.max() or counts.max() or 1
        return np.minimum(counts / top if counts.ndim == 1 else np.log1p(counts) / np.log1p(top), 1)

    @cached_property
    def _piles(self) -> list[tuple[int, int, str]]:
        """Events at the floor or ceiling of an axis: the axis, its bin, and that in words."""
        piles = []
        for along, axis in enumerate(self.axes):
            counts = self.counts if self.counts.ndim == 1 else self.counts.sum(axis=1 - along)
            filled = np.flatnonzero(counts)
            for end, bins in (("low", filled), ("high", filled[::-1])) if len(filled) > 1 else ():
                pile, beside = counts[bins[0]], counts[bins[1 : 1 + _NEXT_BINS]].max()
                if pile >= max(LEAST_PILE * counts.sum(), PILE_FOLD * beside, 10):
                    told = f"{percent(pile / counts.sum())} pile up at the {end} end"
                    piles.append((along, bins[0], told + f" of {axis.units.name}" * self.is_map))
        return piles

    @property
    def is_map(self) -> bool:
        return len(self.axes) == 2

    @property
    def has_cut(self) -> bool:
        return not np.isposinf(self.shape).all()

    @property
    def piles(self) -> list[str]:
        return [told for *_, told in self._piles]

    @cached_property
    def sides(self) -> list[tuple[float, float]] | None:
        """For each axis of a gate with straight sides, those in the instrument's units."""
        x, y = self.shape[:, 0], self.shape[:, -1]
        if self.is_map and not ((x == np.roll(x, 1)) | (y == np.roll(y, 1))).all():
            return None
        if self.is_map and (len(set(x)) > 2 or len(set(y)) > 2):
            return None
        sides = []
        for axis, (start, end), places in zip(self.axes, self.ranges, self.shape.T, strict=True):
            reach, low, high = _OPEN * (end - start), places.min(), places.max()
            low = -np.inf if low < start - reach else axis.value(low)
            sides.append((low, np.inf if high > end + reach else axis.value(high)))
        return sides

    def keeps(self, names: Sequence[str] = ()) -> str:
        """What the gate keeps, in the instrument's units. `names` stand for those of the axes."""
        names = names or [axis.units.name for axis in self.axes]
        if self.sides is None:
            return (
                self._under(names[1])
                or f"what is {'inside' if self.inside else 'outside'} the outline"
            )
        bounds = [
            (name, low, high)
            for name, (low, high) in zip(names, self.sides, strict=True)
            if (low, high) != (-np.inf, np.inf)
        ]
        if not bounds:
            return "everything" if self.inside else "nothing"
        if not self.inside and len(bounds) == 1:
            ((name, low, high),) = bounds
            if np.isinf([low, high]).any():
                return _between(name, *((high, np.inf) if np.isinf(low) else (-np.inf, low)))
        return "all but " * (not self.inside) + " and ".join(_between(*each) for each in bounds)

    def _under(self, name: str) -> str:
        """The cleanup's gates that are open below, and whose top follows the other axis."""
        (start, end), heights, up = self.ranges[1], self.shape[:, 1], self.axes[1]
        if not self.inside or heights[[0, -1]].max() > start - _OPEN * (end - start):
            return ""
        least, most = (_spelled(up.value(pick(heights[1:-1]))) for pick in (min, max))
        return f"{name} < {least}" + f", rising to {most}" * (most != least)


def gate_plots(run: RunData) -> dict[tuple[str, str], GatePlot]:
    """By sample and gate, for one panel's `run`. Boolean gates and open ones have no plot."""
    if not run.has("gate_views"):
        return {}
    axes, plots = GateAxes(run), {}
    alike: dict[tuple[Any, ...], list[GatePlot]] = {}
    for view in run["gate_views"].to_dict("records"):
        units = tuple(map(axes.units, view["axes"], view.get("scales", [None, None])))
        plots[view["sample"], view["gate"]] = plot = _plot(view, units)
        alike.setdefault((view["gate"], units), []).append(plot)
    # A missing share has no cut, and the view of an empty parent has no scale to read one from.
    gates = run["gates"]
    blank = gates[gates["percent_of_parent"].isna() & gates["count"].fillna(0).eq(0)]
    for key in plots.keys() & zip(blank["sample"], blank["gate"], strict=True):
        plots[key].shape, plots[key].inside = np.full_like(plots[key].shape, np.inf), True
    for group in alike.values():
        _share_axes(group)
    return plots


def shown_gates(run: RunData) -> pd.DataFrame:
    """gates.csv without the cleanup's steps that the files have no channel for."""
    gates = run["gates"]
    if gates.empty or run.summary["preprocess"]["gating"] or not run.has("gate_views"):
        return gates
    drawn = gates["gate"].isin(run["gate_views"]["gate"])
    chain = ["root", *gates["gate"][drawn].unique()]
    return gates[drawn].assign(parent=gates["gate"].map(dict(zip(chain[1:], chain, strict=False))))


def _plot(view: dict[Any, Any], units: tuple[Units, ...]) -> GatePlot:
    factor, offset = np.array([(each.factor, each.offset) for each in units]).T
    ranges = np.sort(offset[:, None] + factor[:, None] * view["ranges"].reshape(-1, 2))
    side = round(len(view["counts"]) ** (1 / len(units)))
    counts = np.flip(view["counts"].reshape([side] * len(units)), tuple(np.flatnonzero(factor < 0)))
    shape = offset + factor * view["shape"].reshape(-1, len(units))
    axes = tuple(PlotAxis(each, *ends) for each, ends in zip(units, ranges.tolist(), strict=True))
    return GatePlot(axes, ranges, counts, shape, view["inside"])


def _share_axes(plots: list[GatePlot]) -> None:
    """One gate's plots get the same axes. One that lies far off widens its own, and no other's."""
    filled = [plot for plot in plots if plot.counts.any()] or plots
    for along in range(len(plots[0].axes)):
        ranges = np.array([plot.ranges[along] for plot in filled])
        start, end = np.median(ranges, axis=0)
        reach = (end - start) / 4
        low = float(ranges[:, 0].min(where=ranges[:, 0] >= start - reach, initial=start))
        high = float(ranges[:, 1].max(where=ranges[:, 1] <= end + reach, initial=end))
        for plot in plots:
            own = plot.ranges[along].tolist() if plot.counts.any() else (low, high)
            axis = PlotAxis(plot.axes[along].units, min(low, own[0]), max(high, own[1]))
            plot.axes = (*plot.axes[:along], axis, *plot.axes[along + 1 :])


def _coarsened(counts: np.ndarray, times: int) -> np.ndarray:
    blocks = counts.reshape([n for side in counts.shape for n in (side // times, times)])
    return blocks.sum(axis=(1, 3)[: counts.ndim])


def _between(name: str, low: float, high: float) -> str:
    if high == np.inf:
        return f"{name} ≥ {_spelled(low)}"
    if low == -np.inf:
        return f"{name} < {_spelled(high)}"
    return f"{name} from {_spelled(low)} to {_spelled(high)}"


def _spelled(value: float) -> str:
    return in_short(value) if abs(value) < _FARTHEST else "−" * (value < 0) + "∞"
