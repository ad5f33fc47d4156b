"""How much brighter than usual a tube's lineage markers are.

Each marker has two gains, as logs: that of its unstained cells, and that of its positive ones.
Either is what the marker's populations have in common, whatever their sizes.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.curves import quantile
from cytotopics.cells.staining.peaks import (
    Peaks,
    choose_splitters,
    measure_levels,
    peaks_of_ordered,
)
from cytotopics.cells.staining.tube import Places, Signals, Tube
from cytotopics.frozen import Float64, Frozen

FEWEST_CELLS = 20
MOST_GAIN = np.log(6)
AGREEMENT = np.log(1.3)  # populations whose gains are this close always agree
CELL_SPREAD = (1.2, 0.6)  # of a log signal in one population, unstained and positive
LEAST_SPREAD = 0.05  # of a population's level between tubes
CLEAR_OF_CUT = 0.8
ROUNDS = 5
OVERGROWN = (4, 0.3)  # times the usual share of positive cells, and their share of the tube
PART_CELLS = 2000  # of a peak, to compare its parts
JOB_TUBES = 5  # of a fit, that are worth sending to another process
NO_GAINS = np.zeros(2)


class Marker(Frozen):
    """A marker to align, by its `column`. Its populations are its peaks, split by other markers.

    `levels` are their usual log signals, and `variances` how much each moves by itself. Both are
    infinite for one that is too rare. `share` is the usual one of positive cells, and `parts` the
    usual levels of `measure_parts`.
    """

    column: int
    peaks: Peaks
    splitters: tuple[int, ...]
    levels: Float64
    variances: Float64
    share: float = 1
    parts: Float64 | None = None

    @property
    def negatives(self) -> int:
        return self.peaks.has_negative << len(self.splitters)

    def populations(self, places: Mapping[int, Places]) -> Places:
        """Each cell's population, given its peak in each column."""
        codes = places[self.column]
        for other in self.splitters:
            codes = 2 * codes + (places[other] > 0)
        return codes

    def measure(self, tube: Tube, codes: Places) -> tuple[Doubles, Doubles]:
        size = len(self.peaks.cuts) + 1 << len(self.splitters)
        return measure_levels(tube.signals[self.column], codes, size, self.negatives)

    def measure_parts(self, tube: Tube, codes: Places) -> tuple[Doubles, float]:
        """Columns x 2: the shift of the quarters of positive cells with least and most of each.

        With it comes the standard error of the gap between two quarters.
        """
        signals, known = tube.signals[self.column], np.isfinite(self.levels)
        known[: self.negatives] = False
        rows = (known.take(codes) & (signals.heights > 0)).nonzero()[0]
        if len(rows) < 4 * FEWEST_CELLS:
            return np.full((len(tube.values), 2), np.nan), np.inf
        rows = rows[:: len(rows) // PART_CELLS + 1]
        shifts = signals.logs.take(rows) - self.levels.take(codes.take(rows))
        middle, cells = quantile(np.sort(shifts), 0.5), tube.values.take(rows, axis=1)
        shifts, quarter = shifts.clip(middle - 1, middle + 1), (len(rows) - 1) // 4
        low, high = np.sort(cells).T[[quarter, -1 - quarter], :, None]
        quarters = np.array([cells <= low, cells >= high])
        parts = (quarters.astype(float) @ shifts / quarters.sum(axis=2, dtype=np.uint16)).T
        parts[self.column] = shifts.mean()
        return parts, shifts.std() * np.sqrt(8 / len(rows))

    def shared(self, gain: float, tube: Tube, codes: Places) -> float:
        """As much of a gain as the positive cells show, by whichever marker they are divided."""
        if self.parts is None:
            return gain
        parts, error = self.measure_parts(tube, codes)
        shifts = parts - self.parts
        apart = shifts[np.ptp(shifts, axis=1) > max(AGREEMENT, 4 * error)]
        return float(np.clip(0, apart.min(initial=gain), apart.max(initial=gain)))

    def gains(self, tube: Tube, codes: Places) -> Doubles:
        """NaN if the tube has too few positive cells."""
        levels, cells = self.measure(tube, codes)
        sides = slice(self.negatives), slice(self.negatives, None)
        unstained, stained = (
            (levels[x] - self.levels[x], cells[x], self.variances[x]) for x in sides
        )
        positive = _common(*stained, CELL_SPREAD[1], 0)
        negative = _common(*unstained, CELL_SPREAD[0], positive) if self.negatives else np.nan
        return np.array([positive if np.isnan(negative) else negative, positive])

    @property
    def ramp(self) -> tuple[float, float]:
        """The usual log signals between which one gain gives way to the other."""
        if not self.negatives:
            return -1.0, 0.0
        cut = math.log(math.sinh(self.peaks.cuts[0]))
        head = max(self.levels[self.negatives :].min(), cut + 0.5)
        return cut - 0.5 * (head - cut), head

    def moved(self, heights: Doubles, start: Doubles, end: Doubles) -> Doubles:
        """Heights of a tube with the gains `start`, as they would be with the gains `end`.

        For many tubes at once, give gains that are 2 x tubes x 1.
        """
        (foot, head), (negative, positive) = self.ramp, end - start
        signals, foot, head = np.sinh(heights), foot + start[0], head + start[1]
        along = (np.log(np.maximum(signals, 1e-9)) - foot) / (head - foot)
        along = np.minimum(np.maximum(along, 0), 1)
        return np.arcsinh(signals * np.exp(negative + along * (positive - negative)))

    def is_plausible(self, tube: Tube, gains: Doubles) -> bool:
        """Whether the tube has a positive peak where the gains put it, and not a mere tail.

        Cells that have overgrown the tube, as a leukaemia does, say nothing of its staining.
        """
        if abs(gains[1]) > MOST_GAIN:
            return False
        if not self.negatives:
            return True
        ordered, cut = tube.signals[self.column].ordered, self.peaks.cuts[0]
        usual = self.levels[self.negatives :]
        places = np.array([cut, *np.arcsinh(np.exp(usual[np.isfinite(usual)]))])
        around = np.maximum(places + np.array([[-0.3], [0], [0.3]]), cut - 0.3)
        own = self.moved(around, NO_GAINS, _within_reach(self, gains))
        before, at, beyond = ordered.searchsorted(own, "right")
        if (len(ordered) - at[0]) / len(ordered) > max(OVERGROWN[0] * self.share, OVERGROWN[1]):
            return False
        near = beyond - before
        return near[1:].max() >= 0.6 * near[0]


class UsualStaining(Frozen):
    """The cohort's peaks in every column, and the markers among those that are aligned."""

    peaks: tuple[Peaks, ...]
    markers: tuple[Marker, ...]

    def gains(self, tube: Tube) -> Doubles:
        """Markers x 2. NaN where the tube lacks the marker's peak."""
        used = {c for each in self.markers for c in (each.column, *each.splitters)}
        places = {c: tube.places(c, self.peaks[c].cuts) for c in used}
        gains, free = np.zeros((len(self.markers), 2)), dict(enumerate(self.markers))
        measured: dict[tuple[int, bytes], Doubles] = {}  # once no cell moves, rounds are alike
        for last in [False] * (ROUNDS - 2) + [True, True]:
            for i, marker in list(free.items()):
                codes = marker.populations(places)
                if (found := measured.get(key := (i, codes.tobytes()))) is None:
                    found = measured[key] = marker.gains(tube, codes)
                if np.isnan(found[1]) or (last and not marker.is_plausible(tube, found)):
                    del free[i]
                gains[i] = _within_reach(marker, found) if i in free else 0
                if marker.peaks.cuts:
                    cuts = marker.moved(np.array(marker.peaks.cuts), NO_GAINS, gains[i])
                    places[marker.column] = tube.places(marker.column, cuts.tolist())
        for i, marker in free.items():
            gains[i, 1] = marker.shared(gains[i, 1], tube, marker.populations(places))
            gains[i] = _within_reach(marker, gains[i])
        gains[[i not in free for i in range(len(gains))]] = np.nan
        return gains

    def aligned(self, tube: Tube, gains: Doubles) -> Tube:
        """Its `values` stay, as cells keep their order."""
        moved = {
            marker.column: Signals(marker.moved(tube.signals[marker.column].heights, own, NO_GAINS))
            for marker, own in zip(self.markers, np.nan_to_num(gains), strict=True)
        }
        return replace(tube, signals=tube.signals | moved)

    @classmethod
    def fit(cls, tubes: Sequence[Tube], spread: Callable[..., Iterable[Doubles]] = map) -> Self:
        """Peaks are found in the tubes' heights, tubes aligned to them, and peaks found again."""
        columns, every = list(tubes[0].signals), range(len(tubes[0].values))
        aligned, gains = list(tubes), np.zeros((len(tubes), len(every), 2))
        jobs = [tubes[at : at + JOB_TUBES] for at in range(0, len(tubes), JOB_TUBES)]
        seen: dict[int, Peaks] = {}
        for done in range(3):
            for c in columns if done else every:
                seen[c] = peaks_of_ordered([each.ordered_heights(c) for each in aligned])
            peaks = [seen[c] if done else seen[c].joined() for c in every]
            used = [c for c in every if peaks[c].cuts or c in columns]
            places = [{c: each.places(c, peaks[c].cuts) for c in used} for each in aligned]
            found = (_marker(c, peaks, aligned, places, gains[:, c]) for c in columns)
            usual = cls(peaks=tuple(peaks), markers=tuple(filter(None, found)))
            if done < 2:
                own = np.concatenate(list(spread(partial(_gains_of, usual), jobs)))
                aligned, gains = list(map(usual.aligned, tubes, own)), np.zeros_like(gains)
                gains[:, [each.column for each in usual.markers]] = own
        return usual


def _gains_of(usual: UsualStaining, tubes: Sequence[Tube]) -> Doubles:
    return np.nan_to_num([usual.gains(each) for each in tubes])


def _within_reach(marker: Marker, gains: Doubles) -> Doubles:
    """Gains that keep cells in their order."""
    negative, positive = (min(max(each, -MOST_GAIN), MOST_GAIN) for each in gains.tolist())
    foot, head = marker.ramp
    return np.array([min(negative, positive + 0.75 * (head - foot)), positive])


def _marker(
    column: int,
    peaks: Sequence[Peaks],
    tubes: Sequence[Tube],
    places: Sequence[Mapping[int, Places]],
    gains: Doubles,
) -> Marker | None:
    """`tubes` are aligned already, by these `gains`."""
    own = peaks[column]

    def pooled(column: int) -> Places:
        return np.concatenate([each[column] for each in places])

    positive = np.flatnonzero(pooled(column) >= own.has_negative)
    if len(positive) < FEWEST_CELLS:
        return None
    others = [c for c, each in enumerate(peaks) if each.cuts and c != column]
    some = positive[:: len(positive) // 5000 + 1]
    heights = np.concatenate([each.signals[column].heights for each in tubes])[some]
    chosen = choose_splitters(heights, np.array([pooled(c)[some] > 0 for c in others]))
    splitters, unknown = tuple(others[i] for i in chosen), np.empty(0)
    marker = Marker(
        column=column, peaks=own, splitters=splitters, levels=unknown, variances=unknown
    )
    codes = list(map(marker.populations, places))
    measured = list(map(marker.measure, tubes, codes))
    levels, cells = np.array(measured).transpose(1, 2, 0)  # populations x tubes
    usual, variances = np.full((2, len(levels)), np.inf)
    for side, rows in enumerate(np.split(np.arange(len(levels)), [marker.negatives])):
        seen = cells >= FEWEST_CELLS / 4
        common = seen[rows].sum(axis=1) >= max(seen[rows].any(axis=0).sum() / 4, 1)
        for row in (rows := rows[common & (cells[rows].sum(axis=1) >= FEWEST_CELLS)]):
            level, gain = levels[row, seen[row]], gains[seen[row], side]
            # All populations share the gain's variance. What is over it is their own.
            usual[row], variances[row] = np.median(level), (level + gain).var() - gain.var()
        variances[rows] += LEAST_SPREAD**2 - variances[rows].min(initial=np.inf)
    if np.isinf(usual[marker.negatives :]).all():
        return None
    # A population that hugs a cut is the tail of the peak below, and would follow the cut.
    cuts = np.repeat([-np.inf, *np.log(np.sinh(own.cuts))], 1 << len(chosen))
    clear = np.where(np.isinf(usual), 0, usual - cuts)[marker.negatives :]
    usual[marker.negatives :][clear < min(CLEAR_OF_CUT, 0.75 * clear.max())] = np.inf
    share = np.median([np.mean(p[column] >= own.has_negative) for p in places])
    marker = marker.model_copy(update={"levels": usual, "variances": variances, "share": share})
    parts = np.array([part for part, _ in map(marker.measure_parts, tubes, codes)])
    parts = parts[np.isfinite(parts).all(axis=(1, 2))]
    return marker.model_copy(update={"parts": np.median(parts, axis=0)}) if len(parts) else marker


def _common(
    shifts: Doubles, cells: Doubles, variances: Doubles, spread: float, expected: float
) -> float:
    """The mean shift of the populations or, if they disagree, the nearest to the `expected`."""
    seen = np.isfinite(shifts) & (cells > 0)
    shifts, cells = shifts[seen], cells[seen]
    if cells.sum() < FEWEST_CELLS:
        return np.nan
    variances = variances[seen] + spread**2 / cells
    weights = 1 / variances
    mean, sure = shifts @ weights / weights.sum(), cells >= FEWEST_CELLS
    apart = sure & (np.abs(shifts - mean) > np.maximum(AGREEMENT, 3 * np.sqrt(variances)))
    if not apart.any():
        return mean
    shown, rest = shifts[apart].tolist(), ~apart
    if rest.any():
        shown.append(shifts[rest] @ weights[rest] / weights[rest].sum())
    return min(max(expected, min(shown)), max(shown))
