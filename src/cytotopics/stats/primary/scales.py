"""The values that a primary test sees, for each way in which features are measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cytotopics.effects import PerFeature
from cytotopics.features import FeatureSet
from cytotopics.notices import Notice, notice
from cytotopics.stats.primary.counting import common_depth, counting_noise, log_shares
from cytotopics.stats.primary.plan import Model
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.primary.typical import typical_cluster

# A feature needs this many cells in the average specimen, and a cluster more to help set the norm.
FEWEST_CELLS = 1
FEWEST_TYPICAL_CELLS = 3
PLENTY = 10  # with fewer, the half cell that is added shrinks a fold change
FEWEST_IN_PARENT = 10  # for a specimen to have a share of a population, or a median in it


@dataclass(frozen=True)
class Measured:
    """Features x specimens: the `raw` values that people read, and those on the set's own scale.

    Counted features also have their `counts`, a quotient those of its `divisors`, and each
    specimen its `cells`, of which it may have so many `per_volume`.
    """

    given: FeatureSet
    raw: np.ndarray
    linear: np.ndarray
    counts: np.ndarray
    divisors: np.ndarray | None
    cells: np.ndarray
    per_volume: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        specimens: Specimens,
        given: FeatureSet,
        chosen: np.ndarray,
        raw: np.ndarray,
        linear: np.ndarray,
    ) -> "Measured":
        """The `chosen` features of the set. The counts of repeated tubes are added."""
        if given.cells is None:
            return cls(given, raw, linear, raw, None, np.ones(len(specimens)))
        cells = given.cells[given.values.index]
        counts, divisors = (
            None if each is None else specimens.summed(each.mul(cells, axis=0))[chosen]
            for each in (given.values, given.per)
        )
        assert counts is not None
        return cls(
            given,
            raw,
            linear,
            counts,
            divisors,
            np.maximum(specimens.summed(cells.to_frame())[0], 1),
        )

    @classmethod
    def pooled(cls, specimens: Specimens, given: FeatureSet) -> "Measured":
        """A set about populations. Repeated tubes count by their cells."""
        samples, values = given.values.index, given.values.to_numpy(dtype=float)
        tubes, volumes = (
            np.ones(len(samples)) if each is None else each.reindex(samples).to_numpy(dtype=float)
            for each in (given.cells, given.per_volume)
        )
        columns = np.column_stack(
            [np.ones(len(samples)), volumes, values, values / volumes[:, None]]
        )
        sums = specimens.summed(pd.DataFrame(columns * tubes[:, None], samples))
        fewest = FEWEST_IN_PARENT if given.tested_as in ("part", "median") else 1
        means = sums / np.where(sums[0] >= fewest, sums[0], np.nan)
        raw, shares = np.split(means[2:].round(14), 2)  # rounded, so that equal values stay equal
        cells, rest = np.maximum(sums[0], 1), None
        per_volume = None if given.per_volume is None else means[1]
        counts = np.nan_to_num(shares) * cells
        if given.tested_as == "part":
            rest = np.maximum(cells - counts, 0)
        linear = np.log(raw) if given.tested_as == "value" and given.scale == "log" else raw
        return cls(given, raw, linear, counts, rest, cells, per_volume)


@dataclass(frozen=True)
class Scaled:
    """`values` on a `scale` of the estimates, with their variance from counting if it is known.

    `rare` features have too few cells to test. Values against the typical cluster come with the
    same features as plain `shares`.
    """

    scale: str
    values: np.ndarray
    noise: np.ndarray | None = None
    rare: np.ndarray | bool = False
    remarks: list[tuple[Notice, PerFeature]] = field(default_factory=list)
    shares: "Scaled | None" = None


def scaled(features: Measured, models: Sequence[Model]) -> Scaled:
    """One scale serves all the comparisons of a question."""
    given, used = features.given, np.any([model.used for model in models], axis=0)
    if given.tested_as == "value":
        if given.scale == "log":
            return Scaled("fold", features.linear / np.log(2))
        return Scaled(given.scale, features.linear)
    if given.tested_as == "fraction":
        means = features.raw[:, used].mean(axis=1, keepdims=True)
        return Scaled("fraction", features.raw, means * (1 - means) / features.cells)
    if given.tested_as == "median":
        assert given.about is not None
        noise = np.pi / 2 * given.about[["spread"]].to_numpy() ** 2 / features.cells
        return Scaled("level", features.raw, noise)
    shares = _counted("share", features, features.cells, models)
    if features.per_volume is not None:
        return replace(shares, scale="number", values=shares.values + np.log2(features.per_volume))
    if given.tested_as == "part":
        return replace(shares, scale="odds")
    if given.tested_as == "count":
        return shares
    assert shares.noise is not None
    depth = common_depth(features.cells, models)
    counted = ~np.asarray(shares.rare)
    common = _mean_cells(features.counts, features.cells, used, depth) >= FEWEST_TYPICAL_CELLS
    given_logs = shares.values[counted], shares.noise[counted], common[counted]
    typical, changed = typical_cluster(*given_logs, models)
    if typical is None:
        kind = "no_majority" if changed else "few_clusters"
        shares.remarks.append((notice(kind, changed=changed, clusters=int(counted.sum())), True))
        return shares
    # In effect each sample's size is now its number of typical cells.
    against = _counted("typical", features, features.cells * 2**typical, models)
    return replace(against, rare=against.rare | shares.rare, shares=shares)


def _counted(scale: str, features: Measured, cells: np.ndarray, models: Sequence[Model]) -> Scaled:
    used, depth = np.any([model.used for model in models], axis=0), common_depth(cells, models)
    sides = [features.counts] if features.divisors is None else [features.counts, features.divisors]
    logs = [log_shares(counts, cells, depth) for counts in sides]
    noise = sum(counting_noise((x / cells)[:, used].mean(axis=1), cells, depth) for x in sides)
    fewest = np.min([_mean_cells(counts, cells, used, depth) for counts in sides], axis=0)
    remarks: list[tuple[Notice, PerFeature]] = []
    if depth < np.inf:
        remarks.append((notice("thinned", depth=round(depth)), True))
    remarks.append((notice("understated"), fewest < PLENTY))
    if features.divisors is not None:
        scale, logs = "fold", [logs[0] - logs[1]]
    return Scaled(scale, logs[0], np.asarray(noise), fewest < FEWEST_CELLS, remarks)


def _mean_cells(
    counts: np.ndarray, cells: np.ndarray, used: np.ndarray, depth: float
) -> np.ndarray:
    return (counts * np.minimum(depth / cells, 1))[:, used].mean(axis=1)
