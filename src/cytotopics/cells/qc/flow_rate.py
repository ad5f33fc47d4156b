"""The flow-rate check: tenths of a second in which too many or too few events came."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, pdtr, pdtrc, stdtrit

from cytotopics.cells.arrays import Doubles, Flags
from cytotopics.compiled import kernel

BINS_PER_SECOND = 10
MIN_BINS = 5
MIN_EVENTS_PER_BIN = 3
MAX_SECONDS = 86_400
ALPHA = 0.01
MOST_LOST_WHEN_STEADY = 0.05


def check_flow_rate(seconds: Doubles) -> Flags | str:
    """Flag the events of anomalous bins, given sorted times; or say why that cannot be done."""
    first, last = np.floor(seconds[0]), np.ceil(seconds[-1])
    if last - first > MAX_SECONDS:
        return "the time channel spans more than a day, so its unit is in doubt"
    # Bins are closed on the right; the nudge keeps a tick on an edge from slipping past it.
    edges = first + np.arange(1, (last - first) * BINS_PER_SECOND + 1) / BINS_PER_SECOND + 1e-9
    counts = np.diff(np.searchsorted(seconds, edges[:-1]), prepend=0, append=len(seconds))
    if np.count_nonzero(counts) < MIN_BINS:
        return f"time fills fewer than {MIN_BINS} bins of 0.1 s"
    if np.median(counts[counts > 0]) < MIN_EVENTS_PER_BIN:
        return f"most bins of 0.1 s hold fewer than {MIN_EVENTS_PER_BIN} events"
    anomalous = anomalous_bins(np.append(0, counts))[1:]
    if counts[anomalous].sum() > MOST_LOST_WHEN_STEADY * len(seconds) and _is_steady(counts):
        anomalous[:] = False
    if 2 * counts[anomalous].sum() > len(seconds):
        return "it would remove over half the events, so the rate has no steady level"
    return np.repeat(anomalous, counts)


def _is_steady(counts: NDArray[np.int64]) -> bool:
    """Whether the counts vary no more than a constant rate explains, bin by bin and overall.

    On such counts the outlier test's scale can collapse, and condemn up to half the bins.
    """
    whole = np.trim_zeros(counts)[1:-1]  # acquisition starts and stops within a bin
    rate, n = whole.mean(), len(whole)
    dispersion = chdtrc(n - 1, ((whole - rate) ** 2).sum() / rate)
    extreme = 2 * n * min(pdtr(whole.min(), rate), pdtrc(whole.max() - 1, rate))
    return bool(min(dispersion, extreme) > ALPHA / 2)


def anomalous_bins(counts: NDArray[np.int64]) -> Flags:
    """A generalised extreme Studentised deviate test on the counts' departure from their trend."""
    n = len(counts)
    cycle = _cycle(counts)
    trend = counts - cycle
    level = np.trunc(np.median(trend))
    scores = np.trunc(np.abs(counts - level) + np.abs(cycle)) * np.where(trend < level, -1, 1)
    rising, falling = np.argsort(scores, kind="stable"), np.argsort(-scores, kind="stable")
    bins, ratios = np.empty(int(0.49 * n), dtype=np.int64), np.empty(int(0.49 * n))
    found = _peel(scores[rising], rising, falling, bins, ratios)
    left = n - np.arange(1, found + 1)
    t = stdtrit(left - 1, 1 - ALPHA / (2 * (left + 1)))
    beyond = np.flatnonzero(ratios[:found] > t * left / np.sqrt((left - 1 + t**2) * (left + 1)))
    anomalous = np.zeros(n, dtype=bool)
    anomalous[bins[: beyond.max(initial=-1) + 1]] = True
    return anomalous


def _cycle(counts: NDArray[np.int64]) -> Doubles:
    """The Christiano–Fitzgerald band-pass filter for periods of 2 to 8 bins."""
    n = len(counts)
    lags = np.arange(1, n)
    side = -np.sin(lags * np.pi / 4) / (lags * np.pi)
    weights = np.concatenate([side[::-1], [0.75], side])
    size = 1 << (3 * n).bit_length()
    convolved = np.fft.irfft(np.fft.rfft(counts, size) * np.fft.rfft(weights, size), size)
    return convolved[n - 1 : 2 * n - 1]


@kernel()
def _peel(
    ordered: Doubles,
    rising: NDArray[np.int64],
    falling: NDArray[np.int64],
    bins: NDArray[np.int64],
    ratios: Doubles,
) -> int:
    """Take away the most deviant bin again and again, noting its deviation over the IQR of all.

    What remains is always a stretch of the sorted scores, so each step needs only bisection.
    """
    low, high = 0, len(ordered)
    for step in range(len(bins)):
        rest = ordered[low:high]
        median = (rest[(len(rest) - 1) // 2] + rest[len(rest) // 2]) / 2
        spread = _deviation_quantile(rest, median, 0.75) - _deviation_quantile(rest, median, 0.25)
        if spread == 0:
            return step
        below, above = median - rest[0], rest[-1] - median
        lowest, highest = rising[low], falling[len(ordered) - high]
        if below > above or (below == above and lowest < highest):
            bins[step], ratios[step] = lowest, below / spread
            low += 1
        else:
            bins[step], ratios[step] = highest, above / spread
            high -= 1
    return len(bins)


@kernel(no_cpython_wrapper=True)
def _deviation_quantile(ordered: Doubles, centre: float, share: float) -> float:
    """A linearly interpolated quantile of |ordered − centre|."""
    place = share * (len(ordered) - 1)
    quantile = 0.0
    for rank in range(int(place), int(place) + 2):
        # The rank + 1 values nearest the centre are neighbours; find where they start.
        start, stop = 0, len(ordered) - rank - 1
        while start < stop:
            middle = (start + stop) // 2
            if centre - ordered[middle] > ordered[middle + rank + 1] - centre:
                start = middle + 1
            else:
                stop = middle
        deviation = max(centre - ordered[start], ordered[start + rank] - centre)
        quantile += deviation * (1 - abs(place - rank))
    return quantile
