"""One dye's spillover, from the events of its single-stain control.

Each bright event is compared with unstained events of the same scatter, which have about its
autofluorescence. The median over bright events is unmoved by carry-over from another tube.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy

from cytotopics.cells.arrays import Doubles, Flags
from cytotopics.errors import InputError

FEWEST_EVENTS = 20  # on either side
MOST_POSITIVES = 2000
BRIGHT_SHARE, RAREST_SHARE = 0.05, 0.002
NEIGHBOURS = 15
SAME_SCATTER = 0.25  # distance in the logarithms of forward and side scatter
NEGATIVE_REACH, LEAST_SEPARATION = 4.0, 5.0  # in standard deviations of the unstained events
LEAST_BRIGHTENING = 1.5  # over the brightest events of an unstained tube


class ControlEvents(NamedTuple):
    """`values` are (events, channels), and `scatter` is (events, 0 to 2), in logarithms."""

    values: Doubles
    scatter: Doubles

    def only(self, which: Flags | slice) -> Self:
        return type(self)(self.values[which], self.scatter[which])

    def level(self, channel: int) -> float:
        """Where its bright events lie, even if they are rare."""
        ordered = np.sort(self.values[:, channel])[::-1]
        rare = ordered[min(max(int(RAREST_SHARE * len(ordered)), FEWEST_EVENTS), len(ordered) - 1)]
        bright = ordered[: int(BRIGHT_SHARE * len(ordered)) + FEWEST_EVENTS]
        return float(np.median(bright[bright >= min(rare / 10, rare)]))

    def floor(self, channel: int) -> float:
        return float(np.quantile(self.values[:, channel], 0.02))

    def peak(self, channel: int) -> tuple[float, float]:
        """The median, and the standard deviation as the side below it shows."""
        low, middle = np.quantile(self.values[:, channel], [0.16, 0.5])
        return float(middle), float(middle - low)


class DyeFit(NamedTuple):
    """`spill` and its standard `error` are by channel."""

    spill: Doubles
    error: Doubles
    positives: int
    matched: bool  # whether the unstained events had the scatter of the bright ones


def fit_dye(tube: ControlEvents, channel: int, unstained: Sequence[ControlEvents]) -> DyeFit:
    """The tube's own negatives come first, as they are surely the same beads or cells."""
    level, floor = tube.level(channel), tube.floor(channel)
    dim = tube.only(tube.values[:, channel] <= (floor + level) / 2)
    middle, noise = dim.peak(channel)
    own = dim.only(dim.values[:, channel] <= middle + NEGATIVE_REACH * noise)
    fits = [_against(tube, channel, floor, own, noise)]
    fits += [_against(tube, channel, u.floor(channel), u, u.peak(channel)[1]) for u in unstained]
    found = [fit for fit in fits if fit is not None]
    if unstained and level < LEAST_BRIGHTENING * min(each.level(channel) for each in unstained):
        raise InputError(
            "it is no brighter there than the unstained tube. Use a brighter control, such as "
            "beads, and check that the unstained tube is unstained."
        )
    if not found:
        cure = "" if unstained else " If every event is stained, add an unstained tube."
        raise InputError(
            "it is too dim: no bright events stand clear of unstained ones. Use a brighter "
            f"control, such as beads.{cure}"
        )
    return max(found, key=lambda fit: fit.matched)


def _against(
    tube: ControlEvents, channel: int, floor: float, negative: ControlEvents, noise: float
) -> DyeFit | None:
    """None unless the bright events stand clear of the `noise`."""
    positive = tube.only(tube.values[:, channel] > (floor + tube.level(channel)) / 2)
    count = len(positive.values)
    if min(count, len(negative.values)) < FEWEST_EVENTS:
        return None
    positive = positive.only(slice(None, None, -(-count // MOST_POSITIVES)))
    background, distance = np.median(negative.values, axis=0), np.zeros(1)
    if negative.scatter.size:
        distance, nearest = scipy.spatial.KDTree(negative.scatter).query(
            positive.scatter, NEIGHBOURS
        )
        background = np.median(negative.values[nearest], axis=1)
    dye = positive.values - background
    dye = dye[dye[:, channel] > 0]
    if len(dye) < FEWEST_EVENTS or np.median(dye[:, channel]) <= LEAST_SEPARATION * noise:
        return None
    shares = dye / dye[:, [channel]]
    low, spill, high = np.quantile(shares, [0.25, 0.5, 0.75], axis=0)
    error = 0.93 * (high - low) / np.sqrt(len(shares))  # of a median, from the quartiles
    return DyeFit(spill, error, count, bool(np.median(distance) <= SAME_SCATTER))
