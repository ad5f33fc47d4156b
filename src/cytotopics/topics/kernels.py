"""The compiled EM loop. Samples are the last axis throughout, so that inner loops vectorise."""

from typing import NamedTuple

import numpy as np
from numba import njit

from cytotopics.compiled import kernel
from cytotopics.topics.count_matrix import Floats

WINDOW = 25  # steps between two looks at how far the fit has moved

_compiled = kernel(fastmath=True, error_model="numpy", _nrt=False)  # it allocates nothing
# Helpers that are compiled apart round differently in the run that compiles them than from cache.
_helper = njit(inline="always")


class Extras(NamedTuple):
    """What most studies lack, and so need not wait for to be compiled. Any may be empty."""

    values: Floats  # sparse counts,
    places: np.ndarray  # and their two columns of `now`
    lack: Floats  # the weight of the mean θ in each sample's prior
    outside: Floats  # as for `confine`


@_helper
def _slopes_dense(counts: Floats, at: Floats, slope: Floats, ratio: Floats) -> None:
    """Add the log likelihood's gradient at `at`, (topics, samples + clusters), to `slope`."""
    clusters, samples = counts.shape
    for v in range(clusters):
        for d in range(samples):
            ratio[d] = 0.0
        for k in range(len(at)):
            weight = at[k, samples + v]
            for d in range(samples):
                ratio[d] += weight * at[k, d]
        for d in range(samples):
            ratio[d] = counts[v, d] / ratio[d]
        for k in range(len(at)):
            weight = at[k, samples + v]
            total = 0.0
            for d in range(samples):
                total += ratio[d] * at[k, d]
                slope[k, d] += ratio[d] * weight
            slope[k, samples + v] = total


@_helper
def _slopes_sparse(values: Floats, places: np.ndarray, at: Floats, slope: Floats) -> None:
    """The same for counts that are listed with their two columns of `at`."""
    for i in range(len(values)):
        d, v = places[i, 0], places[i, 1]
        expected = 0.0
        for k in range(len(at)):
            expected += at[k, d] * at[k, v]
        ratio = values[i] / expected
        for k in range(len(at)):
            slope[k, d] += ratio * at[k, v]
            slope[k, v] += ratio * at[k, d]


@_helper
def _update_theta(at: Floats, cells: Floats, now: Floats, step: Floats, totals: Floats) -> float:
    """Move θ in `now` to the shares of `cells`, and record the `step`.

    Returns the gradient at `at` along that step, which is negative when momentum has overshot.
    """
    samples = len(totals)
    for d in range(samples):
        totals[d] = 0.0
    for k in range(len(at)):
        for d in range(samples):
            totals[d] += cells[k, d]
    uphill = 0.0
    for k in range(len(at)):
        for d in range(samples):
            share = cells[k, d] / totals[d]
            step[k, d] = share - now[k, d]
            now[k, d] = share
            uphill += (cells[k, d] / at[k, d] - totals[d]) * step[k, d]
    return uphill


@_helper
def _update_beta(
    at: Floats, cells: Floats, now: Floats, step: Floats, totals: Floats, panel: np.ndarray
) -> float:
    """The same for β, whose shares are those within each panel."""
    samples = at.shape[1] - len(panel)
    uphill = 0.0
    for k in range(len(at)):
        for p in range(len(totals)):
            totals[p] = 0.0
        for v in range(len(panel)):
            totals[panel[v]] += cells[k, samples + v]
        for v in range(len(panel)):
            j, total = samples + v, totals[panel[v]]
            share = cells[k, j] / total
            step[k, j] = share - now[k, j]
            now[k, j] = share
            uphill += (cells[k, j] / at[k, j] - total) * step[k, j]
    return uphill


@_helper
def _add_cohort(now: Floats, lack: Floats, cells: Floats) -> None:
    """Give each sample `lack` more cells, shared out as the samples' mean θ is."""
    for k in range(len(now)):
        total = 0.0
        for d in range(len(lack)):
            total += now[k, d]
        for d in range(len(lack)):
            cells[k, d] += lack[d] * total / len(lack)


@_helper
def confine(cells: Floats, outside: Floats, panel: np.ndarray, totals: Floats) -> None:
    """Keep each rare topic's `cells`, (topics, clusters), to its programme, and others out of it.

    `outside` has a row for each of the last topics. It is negative for the programme's clusters.
    For the rest, it is how the topic's other cells in that panel are dealt out again.
    """
    broad = len(cells) - len(outside)
    for row in range(len(outside)):
        k = broad + row
        for p in range(len(totals)):
            totals[p] = 0.0
        for v in range(len(panel)):
            if outside[row, v] >= 0:
                totals[panel[v]] += cells[k, v]
        for v in range(len(panel)):
            if outside[row, v] >= 0:
                cells[k, v] = totals[panel[v]] * outside[row, v]
            else:
                for other in range(broad):
                    cells[other, v] = 0.0


@_compiled
def climb(
    dense: Floats,
    prior: Floats,
    panel: np.ndarray,
    extras: Extras | None,
    now: Floats,
    work: Floats,
    scratch: Floats,
    by_panel: Floats,
    hold_beta: bool,
    tolerance: float,
    most_steps: int,
) -> tuple[int, bool]:
    """EM with Nesterov's momentum, restarted when it overshoots (O'Donoghue and Candès 2015).

    `now` holds θ transposed and β side by side, (topics, samples + clusters), and is updated in
    place. `prior` is α and η in the same shape, and `panel` numbers each cluster's panel. The
    counts are `dense`, (clusters, samples), unless that is empty. `work` is four zeroed arrays
    shaped like `now`; `scratch` and `by_panel` have a place for each sample and panel. Returns the
    steps taken, and whether no weight moved by `tolerance` over the last window.
    """
    at, slope, step, before = work[0], work[1], work[2], work[3]
    run = 0
    for taken in range(1, most_steps + 1):
        momentum = run / (run + 3.0)
        for k in range(now.shape[0]):
            for j in range(now.shape[1]):
                at[k, j] = max(now[k, j] + momentum * step[k, j], 0.5 * now[k, j])
                slope[k, j] = 0.0
        _slopes_dense(dense, at, slope, scratch)
        if extras is not None:
            _slopes_sparse(extras.values, extras.places, at, slope)
        cells = slope
        for k in range(now.shape[0]):
            for j in range(now.shape[1]):
                cells[k, j] *= at[k, j]
        if extras is not None:
            confine(cells[:, len(scratch) :], extras.outside, panel, by_panel)
        for k in range(now.shape[0]):
            for j in range(now.shape[1]):
                cells[k, j] += prior[k, j]
        if extras is not None:
            _add_cohort(now, extras.lack, cells)
        uphill = _update_theta(at, cells, now, step, scratch)
        if not hold_beta:
            uphill += _update_beta(at, cells, now, step, by_panel, panel)
        run = run + 1 if uphill > 0 else 0
        if taken % WINDOW == 0:
            moved = 0.0
            for k in range(now.shape[0]):
                for j in range(now.shape[1]):
                    moved = max(moved, abs(now[k, j] - before[k, j]))
                    before[k, j] = now[k, j]
            if moved < tolerance:
                return taken, True
    return most_steps, False
