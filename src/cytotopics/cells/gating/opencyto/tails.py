"""tailgate: a cut where the flank of a peak levels out."""

from math import factorial

import numpy as np
from numpy.typing import ArrayLike

from cytotopics.cells.curves import summits
from cytotopics.cells.gating.opencyto.density import Density, above_floor, binned, smooth, spread
from cytotopics.cells.gating.opencyto.gate_methods import Tail
from cytotopics.cells.gating.shapes import Values

GRID_POINTS = 4096
AUTO_TOLERANCE = 0.01
RIPPLE = 0.1  # of the flank's steepest slope; a lesser change of slope means nothing
SHOULDER = 0.5  # of the slope and the height at the steepest point, at the most


def tail_cut(values: Values, method: Tail) -> float:
    """The cut of these events alone."""
    peak = reference_peak(values, method)[0]
    return cut_beyond(values if method.as_first else above_floor(values), peak, method)


def reference_peak(values: Values, method: Tail) -> tuple[float, float]:
    """Where it lies, and its standard deviation by the flank that the cut is on."""
    rest = values if method.as_first else above_floor(values)
    density = Density.of(rest, method.adjust)
    grid, height, valleys = density.grid, density.height, density.valleys()
    peaks = density.peaks()
    if valleys and len(rest) < len(values):  # the pile counts towards the peak that it is from
        weight = 1 + (len(values) / len(rest) - 1) / valleys[0].share_below
        heights = height[peaks] * np.where(grid[peaks] == valleys[0].left_peak, weight, 1)
        peaks = peaks[np.argsort(-heights, kind="stable")]
    at = np.sort(peaks[: method.num_peaks])[: method.ref_peak][-1]
    flank = np.arange(at, len(grid)) if method.side == "right" else np.arange(at, -1, -1)
    ended = (height[flank] <= height[at] / 2) | np.isin(grid[flank], [v.position for v in valleys])
    return float(grid[at]), float(abs(grid[flank[ended.argmax()]] - grid[at]) / np.sqrt(np.log(4)))


def cut_beyond(values: Values, peak: float, method: Tail) -> float:
    """Go down the peak's flank, past its steepest point, until the slope is slight.

    `tol` is a slope, so its meaning depends on the channel's units. If the flank is nowhere that
    steep, it cannot have been meant for these units, and the automatic tolerance is used.
    """
    direction, scale = method.direction, method.rescaling
    grid, slope = _slope(direction * values, method.adjust)
    beyond = grid > direction * peak
    ripple = 0 if method.as_first else RIPPLE * slope[beyond].min()
    steep = summits(-slope)
    start = next((at for at in steep if beyond[at] and slope[at] < ripple), slope.argmin())
    end = None if method.as_first else _next_population(grid, slope, start)
    foot = grid[_levels_out(slope, start, AUTO_TOLERANCE * np.abs(slope).max())]

    def typed(places: ArrayLike) -> Values:
        mirrored = direction * np.asarray(places)
        return direction * (scale.to_typed(mirrored) if scale else mirrored)

    # The fitted scale shows which flank is meant, but a `tol` with units is on the typed one.
    retyped = scale and scale.typed != scale.fitted and (method.as_first or not method.standardize)
    if retyped:
        flank, values = typed([direction * peak, foot]), direction * typed(direction * values)
        grid, slope = _slope(direction * values, method.adjust)
        start = np.where((grid >= flank[0]) & (grid <= flank[1]), slope, np.inf).argmin()
    if method.standardize:
        slope = slope * spread(values) ** 2
    automatic = method.auto_tol or method.tol >= -slope[start]
    tolerance = AUTO_TOLERANCE * np.abs(slope).max() if automatic else method.tol
    cut = grid[_levels_out(slope, start, tolerance)]
    if automatic and not method.as_first:
        cut = typed(foot)
    elif not retyped:
        cut = typed(cut)
    cut = direction * (cut if end is None else min(cut, typed(end))) + method.bias
    return float(scale.to_fitted(cut) if scale else cut)


def _next_population(grid: Values, slope: Values, start: int | np.integer) -> float | None:
    """The first shoulder on the lower half of the flank. A cut must not pass over it."""
    height, flank = np.cumsum(slope)[start:], slope[start:]
    found = summits(flank, prominence=-RIPPLE * flank[0])
    found = found[(flank[found] >= SHOULDER * flank[0]) & (height[found] < SHOULDER * height[0])]
    return float(grid[start + found[0]]) if len(found) else None


def _levels_out(slope: Values, start: int | np.integer, tolerance: float) -> int:
    level = np.flatnonzero(slope[start:] > -tolerance)
    return int(start + level[0]) if len(level) else -1


def _slope(values: Values, adjust: float) -> tuple[Values, Values]:
    """The density's first derivative, with the two-stage plug-in bandwidth.

    Wand and Jones (1995), Kernel Smoothing, sections 3.5 and 3.6.
    """
    scale, n = spread(values), len(values)
    standard = values / scale
    grid = np.linspace(standard.min() - 2, standard.max() + 2, GRID_POINTS)
    mass, step = binned(standard, grid), grid[1] - grid[0]
    curvature = factorial(10) / (2**11 * factorial(5) * np.sqrt(np.pi))
    for order, kernel_at_zero in ((8, 105), (6, 15)):
        pilot = (2 * kernel_at_zero / (np.sqrt(2 * np.pi) * curvature * n)) ** (1 / (order + 3))
        curvature = abs(mass @ smooth(mass, grid, max(pilot, 2 * step), order) * step)
    bandwidth = adjust * (3 / (4 * np.sqrt(np.pi) * curvature * n)) ** (1 / 7)
    return grid * scale, smooth(mass, grid, max(bandwidth, step), 1) / scale**2
