"""Counts of cells as logs of shares, in a way that a sample's yield cannot pass for biology."""

from collections.abc import Sequence

import numpy as np

from cytotopics.stats.primary.plan import Model

HALF_CELL = 0.5
# Under this p, the samples that fall short of a depth count as tied to a question.
TIED_BELOW = 0.2
# Nodes for log(x) = ∫ (exp(-s) - exp(-x s)) / s ds, evenly spaced in log(s).
_STEP = 0.5
_NODES = np.exp(np.arange(-48, 4.5, _STEP))


def log_shares(counts: np.ndarray, cells: np.ndarray, depth: float) -> np.ndarray:
    """log2((count + ½) / cells), for features x specimens.

    Where there are more cells than `depth`, it is that value's mean over all the ways of thinning
    them to the depth. So its expectation is the same in every sample that reaches the depth.
    """
    kept = np.minimum(depth / cells, 1)
    logs, thinned = np.log(counts + HALF_CELL), kept < 1
    if thinned.any():
        some, total = counts[:, thinned], 0.0
        for s in np.array_split(_NODES[:, None, None], min(some.size // 500 + 1, len(_NODES))):
            fading = some * np.log1p(kept[thinned] * np.expm1(-s)) - HALF_CELL * s
            total += (np.expm1(-s) - np.expm1(fading)).sum(axis=0)
        logs[:, thinned] = _STEP * total
    return (logs - np.log(kept * cells)) / np.log(2)


def counting_noise(shares: np.ndarray, cells: np.ndarray, depth: float) -> np.ndarray:
    """The variance of `log_shares` from drawing cells, for features of these mean `shares`."""
    slopes = -np.expm1(
        -1.1 * shares * min(depth, np.median(cells))
    )  # 0 for a count that is never 1
    return (slopes**2 / np.maximum(shares, 1e-12))[:, None] / cells / np.log(2) ** 2


def common_depth(cells: np.ndarray, models: Sequence[Model]) -> float:
    """The most cells to count in a specimen: all, unless yield goes with what is asked.

    Then it is the first of the median, half of it, and so on, at which falling short does not.
    """
    used = np.any([model.used for model in models], axis=0)
    median, fewest = np.median(cells[used]), cells[used].min()
    halvings = np.arange(np.ceil(np.log2(median / fewest)))
    depths = np.array([cells[used].max(), *(median / 2**halvings), fewest])
    shortfalls = np.log(np.maximum(depths[:, None] / cells, 1))
    p = np.fmin.reduce([model.test(shortfalls).p * np.ones(len(depths)) for model in models])
    flat = np.ptp(shortfalls[:, used], axis=1) == 0
    first = np.argmax(flat | (p * len(models) > TIED_BELOW))
    return depths[first] if first else np.inf
