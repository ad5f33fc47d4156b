"""Measure how markers shift between batches, and align the batches by quantiles within peaks."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import model_validator

from cytotopics.cells.arrays import Cells, Doubles, Indices, Singles
from cytotopics.cells.batches.confounding import design_columns, refuse_inseparable
from cytotopics.cells.batches.peaks import LEVELS, WITHIN_PEAK, find_floor, find_landmarks
from cytotopics.compiled import kernel
from cytotopics.errors import InputError, listing
from cytotopics.frozen import Float32, Frozen

SUMMARY_CELLS = 10_000
NODES = 64
MIN_SLOPE = 0.25  # so that a correction never piles cells onto one value


class MarkerQuantiles(Frozen):
    """One sample: `quantiles` is markers x `LEVELS`, taken over `cells` cells."""

    cells: int
    quantiles: Float32


class BatchCorrection(Frozen):
    """What to add to each marker in each batch.

    `offsets` is batches x markers x nodes. A marker's nodes are evenly spaced from its `low` to
    its `high`; the offset is linear between them and constant beyond them.
    """

    batches: tuple[str, ...]
    markers: tuple[str, ...]
    low: Float32
    high: Float32
    offsets: Float32

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = (len(self.batches), len(self.markers))
        if not (
            self.offsets.ndim == 3
            and self.offsets.shape[:2] == shape
            and self.offsets.shape[2] >= 2
            and self.low.shape == self.high.shape == shape[1:]
            and (self.low < self.high).all()
        ):
            raise ValueError("the offsets do not fit the batches and markers")
        return self

    def require(self, batch: str) -> None:
        """Refuse a batch that the correction was not fitted on."""
        if batch not in self.batches:
            raise InputError(
                f"The batch correction has not seen batch '{batch}'; it knows "
                f"{listing(self.batches)}. Correct the batch's name, or run the old and new "
                "samples as one study."
            )

    def on(self, channels: Sequence[str]) -> Self:
        """The correction of these channels. Any that it does not know are left as they are."""
        known = np.array([channel in self.markers for channel in channels])
        at = [self.markers.index(c) if c in self.markers else 0 for c in channels]
        parts = {"low": self.low[at], "high": self.high[at], "markers": tuple(channels)}
        return self.model_copy(update=parts | {"offsets": self.offsets[:, at] * known[:, None]})

    def apply(self, batch: str, cells: Cells) -> Singles:
        """A corrected copy of `cells` (cells x `markers`, transformed) from one batch."""
        self.require(batch)
        if cells.shape[1] != len(self.markers):
            raise ValueError(f"Expected {len(self.markers)} markers, not {cells.shape[1]}.")
        offsets = self.offsets[self.batches.index(batch)]
        return add_offsets(cells, np.zeros(len(cells), np.intp), self.low, self.high, offsets[None])


def add_offsets(
    cells: Cells, groups: Indices, low: Singles, high: Singles, offsets: Singles
) -> Singles:
    """A copy of `cells`, each moved by its group's `offsets` (groups x markers x nodes)."""
    per_unit = np.float32(offsets.shape[2] - 1) / (high - low)
    cells, offsets = (np.ascontiguousarray(each, np.float32) for each in (cells, offsets))
    _add_offsets(cells, groups, low, per_unit, offsets, corrected := np.empty_like(cells))
    return corrected


@kernel()
def _add_offsets(
    cells: Cells,
    groups: Indices,
    low: Singles,
    per_unit: Singles,
    offsets: Singles,
    corrected: Singles,
) -> None:
    last = np.float32(offsets.shape[2] - 1)
    for row in range(cells.shape[0]):
        own = offsets[groups[row]]
        for marker in range(cells.shape[1]):
            value = cells[row, marker]
            place = (value - low[marker]) * per_unit[marker]
            place = min(place, last) if place > 0 else np.float32(0)  # NaN goes to the first node
            node = min(int(place), offsets.shape[2] - 2)
            left, right = own[marker, node], own[marker, node + 1]
            corrected[row, marker] = value + left + (place - np.float32(node)) * (right - left)


def summarise(cells: Cells) -> MarkerQuantiles:
    """Summarise one sample's gated, transformed cells (cells x markers).

    At most `SUMMARY_CELLS` evenly spaced cells are used, so a pool drawn from a large file will do.
    """
    used = cells[:: max(1, -(-len(cells) // SUMMARY_CELLS))]
    if not (finite := np.isfinite(used)).all():
        used = used[finite.all(axis=1)]
    if not len(used):
        zeros = np.zeros((cells.shape[1], len(LEVELS)), np.float32)
        return MarkerQuantiles(cells=0, quantiles=zeros)
    ordered = used.T.copy()
    ordered.sort()
    return summarise_ordered(ordered)


def summarise_ordered(ordered: Cells) -> MarkerQuantiles:
    """From each marker's finite values in ascending order (markers x cells)."""
    ranks = np.rint(LEVELS * (ordered.shape[1] - 1)).astype(np.intp)
    return MarkerQuantiles(cells=ordered.shape[1], quantiles=ordered[:, ranks])


def measure_shifts(
    summaries: Mapping[str, MarkerQuantiles], batches: pd.Series, markers: Sequence[str]
) -> pd.DataFrame:
    """Measure where each batch lies from the cohort, marker by marker.

    Parameters
    ----------
    summaries, batches
        By sample. Samples with no summary or no cells are passed over.

    Returns
    -------
    Columns `marker`, `batch`, `shift` and `distance`, in standard deviations of the marker.
    `shift` is the signed displacement of the peak that moves most, so it reflects staining.
    `distance` is the Wasserstein distance to the cohort, so it also reflects composition.
    """
    samples, quantiles, cells = _stack(summaries, batches)
    batch, names = pd.factorize(batches[samples], sort=True)
    weights = np.gradient(LEVELS) / np.gradient(LEVELS).sum()
    no_factors, own_unit = np.empty((len(samples), 0)), np.arange(len(samples))
    rows = []
    for marker, values in zip(markers, quantiles, strict=False):
        spread = np.sqrt(np.mean((values - np.mean(values @ weights)) ** 2 @ weights))
        spread = spread if np.ptp(values) else 1.0
        medians = find_landmarks(values, cells, batch)[:, :, len(WITHIN_PEAK) // 2]
        effects = np.nan_to_num([_batch_effects(m, batch, no_factors, own_unit) for m in medians.T])
        for number, name in enumerate(names):
            shift = max(effects[:, number], key=abs)
            distance = abs(values[batch == number].mean(axis=0) - values.mean(axis=0)) @ weights
            rows.append((marker, name, shift / spread, distance / spread))
    return pd.DataFrame(rows, columns=["marker", "batch", "shift", "distance"])


def fit_correction(
    summaries: Mapping[str, MarkerQuantiles],
    batches: pd.Series,
    markers: Sequence[str],
    factors: pd.DataFrame,
    patients: pd.Series,
) -> BatchCorrection:
    """Fit the maps that bring each batch's peaks to the cohort's average.

    Arguments are as for `measure_shifts` and `measure_confounding`. Differences that the factors
    explain are kept. Raises `InputError` where batch cannot be told apart from them.
    """
    samples, quantiles, cells = _stack(summaries, batches)
    if not samples:
        raise InputError("No sample has cells to align the batches on. Check the gates.")
    batches, factors, patients = batches[samples], factors.loc[samples], patients[samples]
    refuse_inseparable(batches, factors, patients)
    batch, names = pd.factorize(batches, sort=True)
    unit = np.unique(pd.factorize(patients)[0] * len(names) + batch, return_inverse=True)[1]
    kept = design_columns(factors)
    nodes, offsets = zip(
        *(_fit_marker(values, cells, batch, kept, unit) for values in quantiles), strict=True
    )
    return BatchCorrection(
        batches=tuple(names),
        markers=tuple(markers),
        low=np.array(nodes)[:, 0],
        high=np.array(nodes)[:, -1],
        offsets=np.stack(offsets, axis=1),
    )


def _stack(
    summaries: Mapping[str, MarkerQuantiles], batches: pd.Series
) -> tuple[list[str], Doubles, NDArray[np.int64]]:
    """The usable samples in a fixed order, markers x samples x levels, and each sample's cells."""
    samples = sorted(s for s in batches.dropna().index if s in summaries and summaries[s].cells)
    if not samples:
        return [], np.empty((0, 0, len(LEVELS))), np.empty(0, np.int64)
    quantiles = np.stack([summaries[sample].quantiles for sample in samples], axis=1, dtype=float)
    return samples, quantiles, np.array([summaries[sample].cells for sample in samples])


def _fit_marker(
    quantiles: Doubles,
    cells: NDArray[np.int64],
    batch: Indices,
    kept: Doubles,
    unit: Indices,
) -> tuple[Doubles, Doubles]:
    """One marker's nodes, and batches x nodes of offsets."""
    landmarks = find_landmarks(quantiles, cells, batch).reshape(len(quantiles), -1)
    effects = np.array([_batch_effects(values, batch, kept, unit) for values in landmarks.T]).T
    places = pd.DataFrame(landmarks).groupby(batch).mean().to_numpy()
    known = np.isfinite(effects)
    floor = find_floor(quantiles)
    if not known.any() or np.ptp(places[known].astype(np.float32)) == 0:
        return np.linspace(0, 1, NODES), np.zeros((len(effects), NODES))
    nodes = np.linspace(places[known].min() if floor is None else floor, places[known].max(), NODES)
    offsets = np.zeros((len(effects), NODES))
    for number in np.flatnonzero(known.any(axis=1)):
        at, by = places[number, known[number]], -effects[number, known[number]]
        if floor is not None:
            at, by = np.r_[floor, at[at > floor]], np.r_[0, by[at > floor]]
        moved = nodes + np.interp(nodes, np.maximum.accumulate(at), by)
        offsets[number] = rising(nodes, moved) - nodes
    return nodes, offsets


def rising(nodes: Doubles, moved: Doubles) -> Doubles:
    """Where the `nodes` go, raised so that the map keeps cells apart and in their order."""
    return MIN_SLOPE * nodes + np.maximum.accumulate(moved - MIN_SLOPE * nodes, axis=-1)


def _batch_effects(values: Doubles, batch: Indices, kept: Doubles, unit: Indices) -> Doubles:
    """How far each batch moves one landmark from the average; NaN for a batch that lacks it.

    Least squares on batch and the `kept` columns, in which each `unit` (one patient in one batch)
    has the same weight. Effects no larger than chance differences between patients are dropped,
    and those just above chance are shrunk.
    """
    effects = np.full(batch.max() + 1, np.nan)
    seen = np.isfinite(values)
    present, batch = np.unique(batch[seen], return_inverse=True)
    if len(present) < 2:
        return effects
    _, unit, repeats = np.unique(unit[seen], return_inverse=True, return_counts=True)
    root = repeats[unit] ** -0.5
    values = (values[seen] - values[seen][0]) * root
    without = np.column_stack([np.ones(len(values)), kept[seen]]) * root[:, None]
    design = np.hstack([np.eye(len(present))[batch][:, 1:] * root[:, None], without])
    fit, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-8)
    null, _, null_rank, _ = np.linalg.lstsq(without, values, rcond=1e-8)
    if rank - null_rank < len(present) - 1:
        return effects

    explained = np.sum((design @ fit - without @ null) ** 2) / (len(present) - 1)
    residuals = np.bincount(unit, (values - design @ fit) * root)
    freedom = len(repeats) - rank * len(repeats) / len(values)
    chance = residuals @ residuals / freedom if len(values) > rank else 0.0
    raw = np.r_[0, fit[: len(present) - 1]]
    raw -= np.average(raw[batch], weights=root**2)
    effects[present] = raw * (1 - (chance / explained) ** 2) if explained > chance else 0
    return effects
