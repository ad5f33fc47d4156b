"""How much of each marker cells carry, on a scale where noise can be told from signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cytotopics.cells.arrays import Cells, Doubles, Flags, Indices
from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.panel.labels import read_label
from cytotopics.cells.staining.peaks import find_peaks
from cytotopics.cells.staining.signal import signal_scales
from cytotopics.cells.transforms.scales import Clipped, Linear, Log

SCALE_CELLS = 100_000
MEDIAN_CELLS = 4000
NEGATIVE_UP_TO = 1.0  # in heights
UNSTAINED_QUANTILE = 0.25  # of a panel's dimmest stain
LEAST_UNSTAINED = 0.05  # of the cells, for a peak of negatives
LEAST_BELOW_ZERO = 0.01  # of the cells; fewer are strays, and do not measure noise
FIRST_DECADE = 10 * np.sinh(0.5) / np.sinh(1)  # a log amplifier's noise: that decade is negative
NOISE_WIDTHS = 2.5  # times the median distance below zero, which is about 1.5 standard deviations


@dataclass(frozen=True)
class Levels:
    """Heights are the arcsinh of signal over noise, so one more is e times as bright.

    A marker's `table` has the heights at its `nodes`, for the values of the pool's `cells`.
    By marker, `floor` is the height up to which it is negative, `spread` its standard deviation
    within clusters, and `unit` the least difference that means something. That is an e-fold for a
    stain. Scatter or a DNA dye has only its brightness to tell, so its unit is its spread.
    """

    cells: Cells
    nodes: Doubles
    table: Doubles
    floor: Doubles
    spread: Doubles
    unit: Doubles

    @classmethod
    def measure(cls, pool: Pool, clusters: Sequence[Indices]) -> Self:
        some = _by_rank(_spaced(pool.cells, SCALE_CELLS))
        scales = signal_scales(pool.transforms, some)
        drawn = np.array([scale.height(x) for scale, x in zip(scales, some.T, strict=True)])
        stains = np.array(list(map(_is_stain, pool.markers, drawn)))
        guessed = np.array([isinstance(each, Linear | Clipped) for each in pool.transforms])
        zeros = np.zeros(len(scales))
        if (guessed & stains).any():
            zeros[guessed] = np.quantile(drawn[guessed & stains], UNSTAINED_QUANTILE, axis=1).min()
        nodes = np.array([scale.values for scale in scales])
        table = np.empty_like(nodes)
        for column, (scale, zero) in enumerate(zip(scales, zeros, strict=True)):
            is_log = isinstance(pool.transforms[column], Log)
            noise = FIRST_DECADE if is_log else _noise(np.sinh(drawn[column] - zero))
            table[column] = np.arcsinh(np.sinh(scale.height(scale.values) - zero) / noise)

        def variance(cells: Cells) -> Doubles:
            return _heights(_by_rank(cells), nodes, table).var(axis=0)

        scatter = [
            len(rows) * variance(pool.cells[_spaced(rows)]) for rows in clusters if len(rows)
        ]
        least = np.sqrt(variance(_spaced(pool.cells))) / 20 + 1e-6  # if constant within clusters
        spread = np.maximum(np.sqrt(np.sum(scatter, axis=0) / len(pool.cells)), least)
        floor = np.where(guessed & ~stains, -np.inf, NEGATIVE_UP_TO)
        return cls(pool.cells, nodes, table, floor, spread, np.where(stains, 1, spread))

    def heights(self, rows: Indices, markers: Flags) -> Cells:
        cells = self.cells.take(rows, axis=0)[:, markers]
        return _heights(cells, self.nodes[markers], self.table[markers])

    def medians(self, rows: Indices) -> Doubles:
        """Heights rise with values, so only the middle two cells need theirs."""
        ranked = _by_rank(self.cells.take(_spaced(rows), axis=0))
        middle = ranked[[(len(ranked) - 1) // 2, len(ranked) // 2]]
        return _heights(middle, self.nodes, self.table).mean(axis=0, dtype=float)

    def gaps(self, medians: Doubles, others: Doubles) -> Doubles:
        """By how many units `medians` lie above `others`. What is negative in both counts nil."""
        return (np.maximum(medians, self.floor) - np.maximum(others, self.floor)) / self.unit

    def positive(self, medians: Doubles) -> Flags:
        return medians > self.floor


def _by_rank(cells: Cells) -> Cells:
    """Each marker sorted on its own, which also makes its heights quick to find."""
    return np.sort(np.ascontiguousarray(cells.T)).T


def _heights(cells: Cells, nodes: Doubles, table: Doubles) -> Cells:
    return np.array(list(map(np.interp, cells.T, nodes, table)), np.float32).T


def _spaced(values: np.ndarray, most: int = MEDIAN_CELLS) -> np.ndarray:
    return values[:: -(-len(values) // most)]


def _is_stain(marker: str, heights: Doubles) -> bool:
    """Whether it names an antigen, or parts negative cells from positive ones."""
    if read_label(marker).antigens:
        return True
    peaks = find_peaks([heights], join_positives=True)
    return peaks.has_negative and any(np.mean(heights < x) > LEAST_UNSTAINED for x in peaks.cuts)


def _noise(signal: Doubles) -> float:
    """Compensation can spread unstained cells far wider than the transform expects."""
    below = signal[signal < 0]
    is_measured = len(below) > LEAST_BELOW_ZERO * len(signal)
    return max(-NOISE_WIDTHS * float(np.median(below)), 1) if is_measured else 1
