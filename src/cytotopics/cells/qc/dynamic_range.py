"""The range check: events at a detector's ceiling, or far below zero."""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Flags, Singles
from cytotopics.cells.qc.medians import Bins
from cytotopics.errors import listing

LOWER_LIMIT_MADS = 3.5 * 1.4826 / 0.6745
LOWER_LIMIT_EVENTS = 20_000  # enough to place the limit to a few percent
# Strays are rare. Beyond these shares of the steadily acquired events, they are a population.
MAX_SATURATED = 0.02
MAX_FAR_NEGATIVE = 0.005


class RangeCheck:
    """Gathers the out-of-range events of one channel after another."""

    def __init__(self, n_events: int) -> None:
        self._saturated: dict[str, NDArray[np.uint8]] = {}  # packed flags
        self._far_negative = np.zeros(n_events, dtype=bool)

    def add(self, channel: str, values: Singles, bins: Bins, limit: float) -> None:
        if bins.most >= limit:
            self._saturated[channel] = np.packbits(values >= limit)
        if bins.least < 0 and bins.least <= np.float32(lowest := _lower_limit(values)):
            self._far_negative |= values <= lowest

    def verdict(self, steady: Flags, uncompensated: bool) -> tuple[Flags, list[str]]:
        """The events to remove, and any warning on those spared.

        `steady` marks the events that passed the other checks. In compensated data, far negative
        values belong to the cells brightest in another dye, so there they are no fault.
        """
        n_steady = np.count_nonzero(steady)
        failed = self._far_negative.copy()
        if not uncompensated or np.count_nonzero(failed & steady) > MAX_FAR_NEGATIVE * n_steady:
            failed &= ~steady
        spared = []
        for channel, packed in sorted(self._saturated.items()):
            saturated = np.unpackbits(packed, count=len(steady)).view(bool)
            if np.count_nonzero(saturated & steady) > MAX_SATURATED * n_steady:
                saturated &= ~steady
                spared.append(channel)
            failed |= saturated
        warning = (
            f"Over {MAX_SATURATED:.0%} of the events reach the top of the range in "
            f"{listing(spared)}. They were kept, as removing them would remove a population."
        )
        return failed, [warning] if spared else []


def _lower_limit(values: Singles) -> float:
    some = values[:: max(1, len(values) // LOWER_LIMIT_EVENTS)].copy()
    if not len(negative := some.compress(some < 0)):
        return -np.inf
    median = _middle(negative)
    deviation = _middle(np.abs(negative - median))
    limit = median - LOWER_LIMIT_MADS * deviation
    return limit if deviation and limit > np.finfo(np.float32).min.item() else -np.inf


def _middle(values: Singles) -> float:
    return Bins.of(values, len(values)).medians.item()
