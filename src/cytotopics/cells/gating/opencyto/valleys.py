"""mindensity: a cut in the valley between two populations, steered by the cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from cytotopics.cells.curves import median, quantiles, summits
from cytotopics.cells.gating.opencyto.density import (
    FAIR_SHARE,
    Density,
    Valley,
    above_floor,
    spread,
)
from cytotopics.cells.gating.opencyto.gate_methods import MinDensity
from cytotopics.cells.gating.shapes import Values
from cytotopics.frozen import Frozen

DEBRIS_LEAST_PEAK = 0.02
# Lymphocytes scatter about half as much as monocytes, or more, and form a tight peak. So debris
# is a peak far below the next one, or somewhat below it and broad.
DEBRIS_FAR_BELOW = 1 / 3
DEBRIS_BELOW = 0.6
DEBRIS_BROAD = 0.2
FOOT_OF_PEAK = 0.25
REACH = 0.95
MOSTLY_PILE = 0.5
ASTRIDE_ZERO = 0.05  # of a peak's events are below zero, at the least


class ValleyGuide(Frozen):
    """The cohort's cut, and how near to it the two populations come in a typical sample."""

    cut: float
    negative_reach: float
    positive_reach: float


@dataclass(frozen=True)
class ValleyFinder:
    """Looks for one rule's cut.

    `keeps` holds the sides of the cut that are wanted: "+", "-" or "+-".
    `on_size` says that the channel is forward scatter.
    """

    method: MinDensity
    keeps: str
    on_size: bool

    @property
    def for_debris(self) -> bool:
        return self.on_size and self.keeps == "+" and self.method.gate_range is None

    def guide(self, samples: Sequence[Values], pool: Values) -> ValleyGuide | None:
        """What the cohort shows, or None if it has no valley."""
        found = list(map(self._valleys, samples))
        cut = self._cohort_cut(list(map(self._best, samples, found)), pool)
        if cut is None:
            return None
        parted = [
            values
            for values, (_, valleys) in zip(samples, found, strict=True)
            if any(each.spans(cut) for each in valleys)
        ]
        below = _typical([values[values < cut] for values in parted or samples], REACH, cut)
        above = _typical([values[values >= cut] for values in parted or samples], 1 - REACH, cut)
        return ValleyGuide(cut=cut, negative_reach=below, positive_reach=above)

    def _cohort_cut(self, own: Sequence[float | None], pool: Values) -> float | None:
        """The middle one of the samples' cuts or, if most have none, the cut of their pool."""
        cuts = [cut for cut in own if cut is not None]
        if cuts and 2 * len(cuts) >= len(own):
            return median_low(cuts)
        pooled = self.alone(pool)
        if pooled is None and len(cuts) > 1 and self._clears_peak(pool, median_low(cuts)):
            return median_low(cuts)  # a few samples resolve what is a shoulder in the rest
        return pooled

    def alone(self, values: Values) -> float | None:
        """The lowest valley between the two tallest peaks, else the lowest; or the debris cut.

        mindensity2 takes the lowest of all.
        """
        return self._best(values, self._valleys(values))

    def _best(self, values: Values, found: tuple[Density, list[Valley]]) -> float | None:
        density, valleys = found
        if not valleys:
            return None
        if self.for_debris or len(valleys) == 1:
            return valleys[0].position
        if self.method.shoulders:
            return min(valleys, key=lambda valley: valley.height).position
        every = self._past_floor(density.valleys(), values)
        peaks = np.unique([(valley.left_peak, valley.right_peak) for valley in every])
        left, right = np.sort(
            peaks[np.argsort(np.interp(peaks, density.grid, density.height))[-2:]]
        )
        between = [valley for valley in valleys if left < valley.position < right]
        return min(between or valleys, key=lambda valley: valley.height).position

    def guided(self, values: Values, guide: ValleyGuide) -> float | None:
        """The valley that parts the populations which the cohort's cut parts, if there is one."""
        valleys = self._valleys(values)[1]
        if self.keeps == "-" and valleys and valleys[0].left_peak > guide.cut:
            return valleys[0].position  # the whole tube is bright, its negatives too
        fitting = [
            valley
            for valley in valleys
            if valley.left_peak < guide.positive_reach and valley.right_peak > guide.negative_reach
        ]
        if not (self.method.as_first or self.for_debris):
            # A valley that parts only the pile from the other negatives is not the cohort's.
            pile = np.mean(values == values.min())
            fitting = [
                valley
                for valley in fitting
                if valley.position >= guide.negative_reach
                or pile < MOSTLY_PILE * valley.share_below
            ]

        def merit(valley: Valley) -> tuple[bool, float]:
            smaller_side = min(valley.share_below, 1 - valley.share_below)
            return valley.spans(guide.cut) and smaller_side >= FAIR_SHARE, smaller_side

        return max(fitting, key=merit).position if fitting else None

    def can_borrow(self, values: Values, cut: float) -> bool:
        """Whether the cohort's cut will do. A debris cut must stay clear of the sample's cells."""
        below_cells = cut < median(values)
        return not self.for_debris or (below_cells and self._clears_peak(values, cut))

    def _clears_peak(self, values: Values, cut: float) -> bool:
        density = Density.of(values, self.method.adjust)
        return np.interp(cut, density.grid, density.height) < FOOT_OF_PEAK * density.height.max()

    def beside_peak(self, values: Values) -> float:
        """With no valley to go by: a cut that keeps the one peak, and trims at most strays.

        On a fitted scale, a peak of unstained cells is negative whichever side is wanted.
        """
        low, high = self.method.gate_range or (-np.inf, np.inf)
        if self.for_debris:
            return low
        if (end := self._end_of_negatives(values)) is not None:
            return min(max(end, low), high)
        for dip in Density.of(values, self.method.adjust).dips():
            lost = np.mean(values >= dip) if self.keeps == "-" else np.mean(values < dip)
            strays = min(lost, 1 - lost) if self.keeps == "+-" else lost
            if low <= dip <= high and strays < FAIR_SHARE:
                return float(dip)
        return high if self.keeps == "-" else low

    def places_peak(self, values: Values) -> bool:
        """Whether anything says on which side of the cut a single peak belongs.

        Zero does, if the peak lies astride it and no `gate_range` forces the cut below the peak. A
        range does, if it is on the events' scale and the peak is outside it.
        """
        if self.method.as_first:
            return True
        low, high = self.method.gate_range or (-np.inf, np.inf)
        density, span = Density.of(values, self.method.adjust), np.ptp(values)
        peak = density.grid[density.height.argmax()]
        if peak < high and self._end_of_negatives(values) is not None:
            return True
        in_sight = low < values.max() + span and high > values.min() - span
        return bool(in_sight and high - low > density.bandwidth and not low < peak < high)

    def shoulder(self, values: Values) -> float | None:
        """mindensity2's cut without a valley: where the peak's upper flank bends most."""
        density = Density.of(values, self.method.adjust)
        low, high = self.method.gate_range or (-np.inf, np.inf)
        bend, grid = np.gradient(np.gradient(density.height)), density.grid
        bends = summits(bend)
        bends = bends[(grid[bends] > low) & (grid[bends] < high)]
        rest = Density.of(above_floor(values), self.method.adjust)
        bends = bends[grid[bends] > rest.grid[rest.height.argmax()]]
        return float(grid[bends[bend[bends].argmax()]]) if len(bends) else None

    def _end_of_negatives(self, values: Values) -> float | None:
        """If the main peak lies astride zero it is unstained, and ends as far above as below."""
        scale = self.method.rescaling
        if scale is None:
            return None
        density = Density.of(values, self.method.adjust)
        peak = density.grid[density.height.argmax()]
        if np.mean(values < scale.zero) < ASTRIDE_ZERO * np.mean(values < peak) * 2:
            return None
        foot, middle = scale.fitted.invert([np.quantile(values[values <= peak], 0.01), peak])
        return float(scale.fitted.apply(2 * middle - foot))

    def _valleys(self, values: Values) -> tuple[Density, list[Valley]]:
        density = Density.of(values, self.method.adjust)
        low, high = self.method.gate_range or (-np.inf, np.inf)
        # Events off the top of the scale pile up in a peak that is no population.
        pile = values.max() - density.bandwidth if self.keeps == "+" else np.inf
        found = density.valleys(DEBRIS_LEAST_PEAK * self.for_debris)
        found = [] if self.method.num_peaks == 1 else found
        valleys = [
            valley
            for valley in self._past_floor(found, values)
            if low <= valley.position <= high and valley.right_peak < pile
        ]
        if self.for_debris:
            return density, [valley for valley in valleys if _follows_debris(valley, values)]
        if self.keeps == "-" and self.method.gate_range is None:
            # Over-compensated events form a small peak below the true negatives.
            return density, [valley for valley in valleys if valley.share_below >= FAIR_SHARE]
        return density, valleys

    def _past_floor(self, valleys: list[Valley], values: Values) -> list[Valley]:
        """Drop the valley between a log scale's pile at its floor and the rest of the negatives."""
        if not valleys or np.mean(values == values.min()) < valleys[0].share_below / 4:
            return valleys
        first, *others = valleys
        gaps = [valley.right_peak - valley.left_peak for valley in valleys]
        if others and gaps[0] < gaps[1]:
            return others
        if (
            self.method.as_first
            or self.for_debris
            or len(rest := above_floor(values)) == len(values)
        ):
            return valleys
        without = Density.of(rest, self.method.adjust).valleys()
        return valleys if without and without[0].position < first.right_peak else others


def _follows_debris(valley: Valley, sizes: Values) -> bool:
    ratio = valley.left_peak / valley.right_peak if valley.right_peak > 0 else np.inf
    if ratio < DEBRIS_FAR_BELOW:
        return True
    smaller = sizes[sizes < valley.position]
    return bool(ratio < DEBRIS_BELOW and spread(smaller) > DEBRIS_BROAD * median(smaller))


def _typical(samples: Sequence[Values], level: float, default: float) -> float:
    """A quantile's median over samples, in which a sample with a few strays counts for little."""
    sizes = np.array([len(values) for values in samples])
    levels = [quantiles(values, level)[0] for values in samples if len(values)]
    if not levels:
        return default
    return float(np.quantile(levels, 0.5, weights=np.sqrt(sizes[sizes > 0]), method="inverted_cdf"))
