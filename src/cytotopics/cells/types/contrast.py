"""Where a marker's negative and positive cells lie, in heights (see `SignalScale`)."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from cytotopics.cells.arrays import Cells, Doubles
from cytotopics.cells.cleanup.peaks import Peak, peaks_of
from cytotopics.cells.curves import quantile
from cytotopics.cells.staining.signal import HEIGHTS, SignalScale
from cytotopics.cells.transforms.negatives import noise_at_zero

FINEST = 0.2
LEAST_CONTRAST = 1.5  # between negative and positive cells
CLEAR_OF_EDGE = 1.0
NEAR = 1.2  # peaks this close to the panel's background are all unstained cells
RAISED, MOST_RAISED = 1.6, 3.0  # a marker's background over the panel's; the most if a peak is
FAR_ABOVE = 2.7  # this far above it
HIGHEST_BACKGROUND = 2.5
STANDS_OUT = 2.5  # standard deviations, between the lowest peak of a panel and its highest
LOGARITHMIC = 1.8  # a background above this is a signal of its own, and spreads as one
SMALLEST_PEAK = 0.002
BRIGHTEST = 0.0005


class Contrast(NamedTuple):
    """The `negative` cells' mode and upper `edge`, and the level of the `positive` ones."""

    negative: float
    edge: float
    positive: float
    has_negatives: bool = True  # else the panel's other markers stand in for them

    @property
    def least_positive(self) -> float:
        return max(self.negative + LEAST_CONTRAST, self.edge + CLEAR_OF_EDGE)

    @property
    def has_positives(self) -> bool:
        return self.positive >= self.least_positive - CLEAR_OF_EDGE / 3


def in_noise(scale: SignalScale, values: Cells) -> SignalScale:
    """The scale with the marker's own noise as its unit, if that is wider: it then has one peak."""
    noise = max(noise_at_zero(np.sinh(scale.height(values), dtype=np.float32)[:, None])[0], 1)
    return SignalScale(values=scale.value(np.arcsinh(noise * np.sinh(HEIGHTS))) + 1e-6 * HEIGHTS)


def measure_contrasts(heights: Sequence[Doubles]) -> list[Contrast]:
    """From each marker's sorted heights. There are none if nothing stands out of the noise.

    Where a gate left no negative cells, other markers show their place.
    """
    peaks = [populations_of(column) for column in heights]
    levels, widths = np.transpose([(x.at, x.left + x.right) for each in peaks for x in each])
    if np.ptp(levels) < STANDS_OUT * np.median(widths) / 2:
        return []
    background = np.quantile([each[0].at for each in peaks], 0.3)
    background = float(np.clip(background, 0, HIGHEST_BACKGROUND))
    return [contrast_of(x, each, background) for x, each in zip(heights, peaks, strict=True)]


def populations_of(values: Doubles) -> list[Peak]:
    return [peak for peak in peaks_of(values, FINEST) if peak.share >= SMALLEST_PEAK]


def contrast_of(values: Doubles, peaks: list[Peak], background: float) -> Contrast:
    """Of sorted `values`."""
    dark = [peak for peak in peaks if peak.at < background + NEAR] or peaks[:1]
    main = max(dark, key=lambda peak: peak.share)
    negative = main.at
    far = peaks[-1].at - negative > FAR_ABOVE
    if not (seen := bool(negative <= background + (MOST_RAISED if far else RAISED))):
        negative, edge = background, background + 1
    else:  # noise is even about the mode as a signal
        below = values[: values.searchsorted(negative, "right")]
        middle = np.sinh(below[(len(below) - 1) // 2 : len(below) // 2 + 1])
        noise = (np.sinh(negative) - middle.mean()) / 0.674 if len(below) else 0
        edge = float(np.arcsinh(np.sinh(negative) + 3 * noise))
        if negative > LOGARITHMIC:
            edge = max(edge, negative + 2.5 * min(main.left, main.right))
    top = values[ceil((len(values) - 1) * (1 - BRIGHTEST))]
    first = values.searchsorted(min((max(negative, edge - 1) + top) / 2, top))
    positive = quantile(values[first:], 0.5)
    return Contrast(negative, edge, float(max(positive, peaks[-1].at)), seen)
