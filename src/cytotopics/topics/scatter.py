"""Patients stray from any topic model, cluster by cluster. Telling that scatter from a topic.

A topic moves several clusters together. Scatter moves each on its own, but in a common cluster it
moves so many cells that LDA will spend a topic on it, and find that topic in every resample.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from cytotopics.topics.count_matrix import Floats, Indices
from cytotopics.topics.em import Fit
from cytotopics.topics.panels import panel_sums

FLIPS = 199
BATCH_VALUES = 50_000  # in the flipped tables that are worked on together
RARE = 1 / 4  # of the average cluster
NOISY = 2  # times the median cluster's variance
TWINS = 0.6  # the correlation of two panels' clusters, beyond the topics
FILLS = 20  # rounds of filling in missing tubes


def stray_variance(counts: sparse.csr_array, fit: Fit, panel: Indices) -> Floats:
    """Each tube's variance about the fit on the log scale, counting noise aside.

    4 (√count − √expected)² is near 1 + variance × expected for each cluster. The degrees of
    freedom that θ and the tube's total took are given back. Returns (samples, panels).
    """
    depths, clusters = panel_sums(counts, panel), np.bincount(panel)
    expected = depths[:, panel] * (fit.theta @ fit.beta)
    misfit = panel_sums(4 * (np.sqrt(counts.toarray()) - np.sqrt(expected)) ** 2, panel)
    free = clusters - 1 - (len(fit.beta) - 1) * clusters / ((depths > 0) @ clusters)[:, None]
    excess = np.maximum(misfit - np.maximum(free, 0), 0)
    return excess / np.maximum(depths, 1) * clusters / np.maximum(free, 1)


def scatter_p(
    counts: sparse.csr_array, panel: Indices, patients: Indices, fit: Fit, rng: np.random.Generator
) -> float:
    """The p-value for "K − 1 topics and scatter explain the table", where `fit` has K topics.

    K topics give the table rank K. So its noise is evened out, its first K − 1 singular vectors
    are removed, and the share of what is left that lies along one direction is compared with the
    same share after flipping signs at random, for each patient and cluster. Flips keep the size
    of the scatter and its likeness over a patient's visits, and break any link between clusters
    (after Hong, Sheng and Dobriban, arXiv:2012.02985).
    """
    dense, tubes = counts.toarray(), panel_sums(counts, panel)
    stray = float(np.median(stray_variance(counts, fit, panel)[tubes > 0]))
    depths, known = tubes[:, panel], len(fit.beta) - 1
    # A specimen's tubes are brought to one size, and a missing one starts as the fit has it.
    size = tubes.max(axis=1, keepdims=True)
    table = np.where(depths > 0, dense, size * (fit.theta @ fit.beta))
    scale = size / np.where(depths > 0, depths, size)
    table = _even_noise(table * scale, (table + 0.5 + stray * table**2) * scale**2)
    table *= _say(dense, depths, fit, panel)
    residual, unexplained = (
        _beyond_tubes(table, known, tubes > 0, panel) if panel.any() else _beyond(table, known)
    )
    observed, twins = _leading_share(residual), _twins(residual, depths > 0, panel)
    as_large, at_once = 0, max(BATCH_VALUES // table.size, 1)
    for done in range(0, FLIPS, at_once):
        shape = min(at_once, FLIPS - done), patients.max() + 1, table.shape[1]
        signs = (rng.integers(2, size=shape) * 2.0 - 1)[:, :, twins].take(patients, axis=1)
        shares = _leading_share(unexplained(residual * signs))
        as_large += int((shares >= observed - 1e-9).sum())
    return (as_large + 1) / (FLIPS + 1)


def _twins(residual: Floats, seen: np.ndarray, panel: Indices) -> Indices:
    """For each cluster, the one whose signs it takes.

    One population that is seen in several tubes has the same scatter in each, and is no topic.
    """
    twins = np.arange(len(panel))
    if not panel.any():
        return twins
    squares = (residual**2).T @ seen  # of the row's cluster, where the column's is seen too
    alike = np.triu(residual.T @ residual / np.sqrt(np.maximum(squares * squares.T, 1e-300)))
    pairs = np.argwhere((alike > TWINS) & (panel[:, None] != panel))
    for one, other in pairs[np.argsort(-alike[*pairs.T], kind="stable")]:
        first, second = twins == twins[one], twins == twins[other]
        if not np.isin(panel[first], panel[second]).any():
            twins[second] = twins[one]
    return twins


def _beyond(table: Floats, rank: int) -> tuple[Floats, Callable[[Floats], Floats]]:
    """What the first singular vectors leave of the table, and a way to take them from another."""
    left, right = _leading(table, rank)

    def unexplained(other: Floats) -> Floats:
        other = other - left @ (left.T @ other)
        return other - (other @ right.T) @ right

    return unexplained(table), unexplained


def _beyond_tubes(
    table: Floats, rank: int, has: np.ndarray, panel: Indices
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The same over the tubes that specimens have, (specimens, panels). The others are zero.

    Each tube's own scale is taken out too, since a large cluster's scatter moves all its shares.
    """
    seen = has[:, panel]
    for _ in range(1 if has.all() else FILLS):
        left, right = _leading(table, rank)
        fitted = table @ right.T @ right
        table = np.where(seen, table, fitted)
    scales = fitted[:, :, None] * np.eye(has.shape[1])[panel]
    ways = np.concatenate([np.broadcast_to(right.T, (*table.shape, rank)), scales], axis=2)
    by_specimen, by_panel = _basis(ways * seen[:, :, None]), _basis(has.T[:, :, None] * left)

    def unexplained(other: Floats) -> Floats:
        for number, basis in enumerate(by_panel):
            other[..., panel == number] -= basis @ (basis.T @ other[..., panel == number])
        return other - (by_specimen @ (other[..., None, :] @ by_specimen).mT)[..., 0]

    return unexplained(table - fitted), unexplained


def _leading(table: Floats, rank: int) -> tuple[Floats, Floats]:
    left, _, right = np.linalg.svd(table, full_matrices=False)
    return left[:, :rank], right[:rank]


def _basis(columns: Floats) -> Floats:
    """Orthonormal columns that span those of each matrix, padded with zeros."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors * (sizes > 1e-8 * sizes[:, :1])[:, None]


def _say(counts: Floats, depths: Floats, fit: Fit, panel: Indices) -> Floats:
    """Each cluster's weight: under 1 if it is both rare and far noisier than most.

    Leftover debris is such a cluster. It shapes no topic, but in full it would hide one, or take
    the place of one among the singular vectors.
    """
    seen, depths = depths > 0, np.maximum(depths, 1)
    shares = counts / depths
    misfit = (seen * (shares - fit.theta @ fit.beta) ** 2 - shares / depths).sum(axis=0)
    strays = np.maximum(misfit / np.maximum((shares**2).sum(axis=0), 1e-300), 1e-9)
    common = shares.sum(axis=0) / seen.sum(axis=0) * np.bincount(panel)[panel] / RARE
    return np.minimum(np.maximum(common, NOISY * np.median(strays) / strays), 1)


def _even_noise(counts: Floats, variance: Floats) -> Floats:
    """Scale rows and columns, which keeps the rank, until the noise in each averages 1.

    This is biwhitening (Landa, Zhang and Kluger, arXiv:2103.13840).
    """
    rows = np.ones(len(counts))
    for _ in range(30):
        columns = len(rows) / (rows @ variance)
        rows = len(columns) / (variance @ columns)
    return counts * np.sqrt(np.outer(rows, columns))


def _leading_share(tables: Floats) -> Floats:
    """Of one table, or of each in a stack."""
    gram = tables.mT @ tables if tables.shape[-2] > tables.shape[-1] else tables @ tables.mT
    return np.linalg.eigvalsh(gram)[..., -1] / np.maximum(np.linalg.trace(gram), 1e-300)
