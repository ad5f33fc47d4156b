"""One marker's maps from a control's quantiles to the reference's, for all groups of cells at once.

A map through every quantile would copy a small control's noise into each sample of its batch, and
carry cells across a valley wherever two aliquots differ a little in make-up. So the offsets are
smoothed, by a Gaussian process: a curve for the whole batch, plus what a group proves of its own.
"""

import numpy as np
from scipy import linalg, special

from cytotopics.cells.arrays import Cells, Doubles, Indices
from cytotopics.cells.batches.correction import rising

LEVELS = np.array([0.01, 0.04, 0.12, 0.25, 0.4, 0.5, 0.6, 0.75, 0.88, 0.96, 0.99])
ALIQUOT_CELLS = 500  # however large, two aliquots differ in make-up as draws of this many do
PEAK_CELLS = 10  # beyond a quantile, for it to show how dense a peak is
VALLEY = 2.5  # cells lie this much thinner in a valley than in the peaks on both sides
FEWEST_BEYOND = 2  # cells on either side of a quantile
_BEYOND = np.minimum(LEVELS, 1 - LEVELS)
_BELL = np.exp(-(special.ndtri(LEVELS) ** 2) / 2) / np.sqrt(2 * np.pi)  # its height at each level
_BRIDGE = np.minimum.outer(LEVELS, LEVELS) - np.outer(LEVELS, LEVELS)
_CORRELATION = _BRIDGE / np.sqrt(np.outer(np.diag(_BRIDGE), np.diag(_BRIDGE)))

# In units of the marker's range.
SMOOTH_OVER = 0.4
FROM_FLOOR = 0.2  # an offset grows from nothing at the floor, as a gain's does after arcsinh
LEAST_ERROR = 0.002
SIZES = (0.001, 0.01, 0.03, 0.1, 0.3)  # of the batch's curve and the groups'. The likeliest win


def landmarks(cells: Cells) -> tuple[Doubles, Doubles]:
    """Quantiles at `LEVELS` and their standard errors, each markers x levels.

    One in or beside a valley has next to no say, as a few cells more or fewer would move it far.
    """
    doubt = np.sqrt(np.diag(_BRIDGE) * (1 / len(cells) + 1 / ALIQUOT_CELLS))
    levels = np.clip([LEVELS, LEVELS - 2 * doubt, LEVELS + 2 * doubt], 0, 1)
    at, below, above = np.stack([_quantiles(values, levels) for values in cells.T], axis=1)
    slopes = (above - below) / (levels[2] - levels[1])
    widths = slopes * _BELL  # all alike within a bell
    sure = np.where(len(cells) * _BEYOND >= PEAK_CELLS, widths, np.inf)
    left, right = (np.minimum.accumulate(each, axis=1) for each in (sure, sure[:, ::-1]))
    in_valley = widths > VALLEY * np.maximum(left, right[:, ::-1])
    return at, slopes * doubt * np.where(in_valley, 10, 1)


def _quantiles(values: Cells, levels: Doubles) -> Doubles:
    """They run smoothly between tied values, such as counts of ions, except on the lowest."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = np.cumsum(counts) - np.r_[0, counts[1:] / 2]
    return np.interp(levels * len(values), ranks, distinct)


def fit_offsets(
    own: Doubles,
    goal: Doubles,
    errors: Doubles,
    counts: Indices,
    floor: float | None,
    nodes: Doubles,
) -> Doubles:
    """What to add at each of the `nodes`, groups x nodes.

    `own`, `goal` and `errors` are groups x `LEVELS`. A group with a count of 0 takes the batch's
    curve. Cells on the `floor` stay there.
    """
    sure = np.outer(counts, _BEYOND) >= FEWEST_BEYOND
    if floor is not None:
        sure &= own > floor
    if not sure.any():
        return np.zeros((len(counts), len(nodes)))
    (group, level), span = np.nonzero(sure), nodes[-1] - nodes[0]
    at, by, error = own[sure], (goal - own)[sure] / span, errors[sure] / span

    def alike(places: Doubles) -> tuple[Doubles, Doubles]:
        """How offsets at `places` go with those at the quantiles: in the batch, and in a group."""
        far = np.sqrt(3) * abs(places[:, None] - at) / (SMOOTH_OVER * span)
        near = (1 + far) * np.exp(-far)
        free = 1.0
        if floor is not None:
            free = np.outer(*(np.tanh((x - floor) / (FROM_FLOOR * span)) for x in (places, at)))
        return free * (1 + near), free * (1 + near / 2)

    same, (common, apart) = group[:, None] == group, alike(at)
    noise = same * np.outer(error, error) * _CORRELATION[np.ix_(level, level)]
    noise += np.diag(error**2 / 4 + LEAST_ERROR**2)
    sizes = [(a**2, b**2) for a in SIZES for b in SIZES if b <= a]
    outlying = np.zeros(len(at))
    for _ in range(3):  # a quantile that the curves cannot follow loses its say
        priors = [a * common + b * apart * same for a, b in sizes]
        fits = [_solve(prior + noise + np.diag(outlying), by) for prior in priors]
        best = int(np.argmin([misfit for _, misfit in fits]))
        weights = fits[best][0]
        outlying = np.maximum((by - priors[best] @ weights) ** 2 - np.diag(noise), 0) * 4

    (a, b), (common, apart) = sizes[best], alike(np.minimum(nodes, at.max()))
    members = np.arange(len(counts))[:, None] == group
    offsets = a * common @ weights + b * (members * weights) @ apart.T
    return rising(nodes, nodes + span * offsets) - nodes


def _solve(covariance: Doubles, values: Doubles) -> tuple[Doubles, float]:
    """The values' weights in a prediction, and minus their log likelihood."""
    root = linalg.cho_factor(covariance, check_finite=False)
    weights = linalg.cho_solve(root, values, check_finite=False)
    return weights, values @ weights / 2 + np.log(np.diag(root[0])).sum()
