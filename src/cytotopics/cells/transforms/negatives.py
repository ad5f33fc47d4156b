"""The width of each channel's linear region, from the spread of the cohort's negative values.

Noise scatters unstained cells evenly about zero. A scale that turns logarithmic within that scatter
shows them as two peaks; one that stays linear far beyond it presses dim cells against them.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from cytotopics.cells.arrays import Cells, Doubles, Singles
from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.panel.channels import locate_channels
from cytotopics.cells.scaler import unmixing_of
from cytotopics.cells.transforms.scales import Biexponential
from cytotopics.fcs.event_file import EventFile

POOL_EVENTS = 100_000
FEWEST_PER_SAMPLE = 500
FEWEST_NEGATIVES = 30
LEAST_SHARE = 0.01  # of a group's events; fewer below zero are strays
BRIGHT_SHARES = (0.15, 0.05, 0.02)
RARE_WIDEN = 1.5  # times, at most: the last of those may be clumps, which must not blur the rest
# A Gaussian keeps one peak while the knee lies beyond one standard deviation.
ROOM_FOR_ALL, ROOM_FOR_WIDEST = 2.0, 1.3
TOO_WIDE = 4.0  # times the knee that is needed
MIRRORED = 0.6  # events just above zero for each one just below, at the least
# Steps keep the scales, and all that is cached under them, when a cohort gains a sample.
WIDTHS = (4, 6, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200, 300, 400, 500, 700, 1000)


def fit_widths(
    standard: Mapping[str, Biexponential],
    files: Mapping[str, EventFile],
    spillovers: Mapping[str, Spillover | None],
) -> dict[str, Biexponential]:
    """Each channel's `standard` scale, with another width if its negatives call for one."""
    listed = {}  # a file that is listed again adds nothing
    for sample, file in sorted(files.items()) if standard else ():
        matrix = spillovers.get(sample)
        listed[file.path.resolve(), matrix and matrix.matrix.tobytes()] = file, matrix
    share, draws = max(POOL_EVENTS // max(len(listed), 1), FEWEST_PER_SAMPLE), []
    for file, matrix in listed.values():
        events, limits = file.glance(), np.full(len(file.channels), np.inf, np.float32)
        columns = locate_channels(list(standard), file.channels)
        limits[columns] = np.take(file.limits, columns)
        # Compensation makes nonsense of an event that is off the top of any detector.
        rows = np.delete(np.arange(len(events)), np.flatnonzero(events >= limits) // len(limits))
        events = events[rows[:: -(-len(rows) // share) or 1]]
        used, unmixing = unmixing_of(file.channels, list(standard), matrix)
        with np.errstate(over="ignore"):  # by NumPy, so that the checks wait for no kernel
            draws.append((events[:, used] @ unmixing).astype(np.float32))
    if not any(map(len, draws)):
        return dict(standard)
    needed = _knees_needed(draws)
    return {c: _with_knee(each, at) for (c, each), at in zip(standard.items(), needed, strict=True)}


def _knees_needed(draws: Sequence[Cells]) -> Doubles:
    """By channel, how far the linear region must reach; 0 where nothing lies below zero.

    Compensation widens the negatives of the cells that are bright in another dye, so those are
    measured apart, and so is each sample.
    """
    pool = np.concatenate(draws)
    widest = np.quantile([noise_at_zero(draw) for draw in draws], 0.9, axis=0)
    *common, rare = np.max([_noise_of_brightest(pool, dye) for dye in pool.T], axis=0)
    widest = np.max([widest, *common], axis=0)
    widest = np.clip(rare, widest, RARE_WIDEN * widest)
    return np.maximum(ROOM_FOR_ALL * noise_at_zero(pool), ROOM_FOR_WIDEST * widest)


def _noise_of_brightest(pool: Cells, dye: Singles) -> list[Doubles]:
    """For each of the `BRIGHT_SHARES`, the noise among the cells that are brightest in one dye."""
    noise = []
    for count in [int(share * len(pool)) + 1 for share in BRIGHT_SHARES]:
        brightest = np.argpartition(dye, -count)[-count:]
        pool, dye = pool.take(brightest, axis=0), dye[brightest]
        noise.append(noise_at_zero(pool))
    return noise


def noise_at_zero(cells: Cells) -> Doubles:
    """By channel, the standard deviation of the cells around zero, from those below it.

    Over-compensated cells lie on one side of zero, so cannot be split by it, and count for nothing.
    """
    ordered, noise = cells.T.copy(), np.zeros(cells.shape[1])
    ordered.sort()
    for channel, values in enumerate(ordered):
        count = int(values.searchsorted(np.float32(0)))
        if count >= max(FEWEST_NEGATIVES, LEAST_SHARE * len(cells)):
            middle, shallow = -values[count // 2], -values[3 * count // 4]
            if values.searchsorted(middle) - count >= MIRRORED * count / 2:
                noise[channel] = (middle + shallow) / (0.674 + 0.319)  # as in a standard Gaussian
    return noise


def _with_knee(standard: Biexponential, needed: float) -> Biexponential:
    if not needed or needed <= knee(standard) <= TOO_WIDE * needed:
        return standard
    # FlowJo's width has its limits. Other numbers of decades carry the knee beyond them.
    decades = standard.positive_decades
    settings = [
        *((WIDTHS[0], decades + more) for more in (1.5, 1, 0.5)),
        *((width, decades) for width in WIDTHS),
        *((WIDTHS[-1], fewer) for fewer in np.arange(decades - 0.25, 3.2, -0.25).tolist()),
    ]
    scales = [
        Biexponential(width_basis=-width, positive_decades=round(span, 2), top=standard.top)
        for width, span in settings
    ]
    if knee(standard) > needed:
        return next((s for s in scales[::-1] if knee(s) <= TOO_WIDE * needed), scales[0])
    return next((scale for scale in scales if knee(scale) >= needed), scales[-1])


@lru_cache(maxsize=256)
def knee(scale: Biexponential) -> float:
    """The value at which the slope has fallen by √2, as an arcsinh's has at its cofactor."""
    values = scale.invert(scale.apply(0) + np.arange(2048.0))
    steps = np.diff(values)
    return float(values[np.argmax(steps > np.sqrt(2) * steps[0])])
