"""Populations as features: shares of a parent, numbers per µL, and the levels of markers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cytotopics.features import ABOUT, FeatureSet
from cytotopics.populations import Populations
from cytotopics.stats.primary.scales import FEWEST_IN_PARENT

ALL_CELLS = "all cells"
FEW_POSITIVE = 50  # percent
EVEN_STAINING = 1.2  # the brightest sample over the dimmest


def shares_of_parent(
    kind: str,
    populations: Populations,
    all_cells: pd.Series,
    tested: pd.Index | None = None,
    unknown: pd.DataFrame | None = None,
) -> Iterator[FeatureSet]:
    """The `tested` populations, or all. `all_cells` is the parent of those that have none.

    One that always fills its parent is no feature. Of two that do, the larger mirrors the smaller.
    `unknown` flags counts that serve as a parent's, but say nothing of their own share.
    """
    counts = populations.counts
    names = counts.columns if tested is None else tested
    for parent, children in names.groupby(names.map(populations.parents.get).fillna("")).items():
        cells = (counts[parent] if parent else all_cells).reindex(counts.index)
        own = counts[children] if unknown is None else counts[children].mask(unknown)
        own = own.loc[:, own.lt(cells, axis=0).any()]
        about = _about(own.columns, population=own.columns, parent=parent, breadth=own.sum())
        if own.shape[1] == 2 and own.sum(axis=1, skipna=False).eq(cells).all():
            smaller, larger = own.sum().sort_values(kind="stable").index
            about.loc[larger, "mirror_of"] = smaller
        yield from _parts(kind, own.div(cells.where(cells > 0), axis=0), cells, about)


def absolute_counts(
    counts: pd.DataFrame, cells: pd.Series, concentration: pd.Series, types: Collection[str] = ()
) -> Iterator[FeatureSet]:
    """`concentration` is that of the `cells`, which were counted in the same tubes as `counts`.

    Those of the `counts` that are `types` lead the findings.
    """
    if ALL_CELLS not in counts and not counts.eq(cells, axis=0).all().any():
        counts = counts.assign(**{ALL_CELLS: cells})
    values = counts.mul((concentration / cells.where(cells > 0)).reindex(counts.index), axis=0)
    about = _about(counts.columns, population=counts.columns, breadth=counts.sum())
    about["is_type"] = counts.columns.isin([*types, ALL_CELLS] if len(types) else [])
    given = FeatureSet("absolute", values, "log", "doubling", "count", cells, about=about)
    yield from _alike(replace(given, per_volume=concentration))


def marker_levels(levels: pd.DataFrame, lineages: Mapping[str, str] = {}) -> Iterator[FeatureSet]:
    """From the rows of marker_levels.csv, with the `spread` of the cells about each median.

    A `median` or `percent_positive` that is empty in all samples is no feature. Nor is the median
    of a marker that most cells of every sample lack, which is that of the background.
    """
    if levels.empty:
        return
    wide = levels.set_index(["sample", "population", "marker"]).unstack(["population", "marker"])
    cells, medians, spreads, positive = (
        wide[name] for name in ("cells", "median", "spread", "percent_positive")
    )
    is_background = positive.where(cells >= FEWEST_IN_PARENT).max() < FEW_POSITIVE
    medians = medians * np.where(is_background, np.nan, 1)
    weights = np.sqrt(cells).where(spreads.notna())
    spread = np.sqrt((spreads**2 * weights).sum() / weights.sum()).to_numpy()
    populations, markers = map(medians.columns.get_level_values, ("population", "marker"))
    for population in levels["population"].unique():
        own = populations == population
        size = cells.loc[:, own].max(axis=1)
        known = {"population": population, "marker": markers[own], "breadth": size.sum()}
        known["lineage"] = lineages.get(population, population)
        about = _about(markers[own] + f" in {population}", **known, spread=spread[own])
        values = medians.loc[:, own].set_axis(about.index, axis=1)
        yield from _alike(
            FeatureSet("marker_level", values, "linear", "unit", "median", size, about=about)
        )
        about = _about(markers[own] + f"+ in {population}", **known, parent=population)
        values = positive.loc[:, own].set_axis(about.index, axis=1) / 100
        yield from _parts("marker_level", values, size, about)


def staining(brightness: pd.DataFrame) -> Iterator[FeatureSet]:
    """How bright each sample's lineage markers are on the whole, unless all are about alike."""
    overall = np.exp(np.log(brightness["brightness"]).groupby(brightness["sample"]).mean())
    values, about = overall.to_frame("brightness"), _about(pd.Index(["brightness"]))
    if overall.max() > EVEN_STAINING * overall.min():
        yield from _alike(FeatureSet("staining", values, "log", "doubling", about=about))


def _parts(
    kind: str, shares: pd.DataFrame, cells: pd.Series, about: pd.DataFrame
) -> Iterator[FeatureSet]:
    """Over its `spread`, a log odds ratio is about Cohen's h."""
    mean = shares.mean().clip(1e-9, 1 - 1e-9)
    about = about.assign(spread=1 / np.sqrt(mean * (1 - mean)) / np.log(2))
    return _alike(FeatureSet(kind, shares, "logit", "tenth", "part", cells, about=about))


def _about(features: pd.Index, **known: object) -> pd.DataFrame:
    return pd.DataFrame(ABOUT | known, features)


def _alike(given: FeatureSet) -> Iterator[FeatureSet]:
    """Split into sets that lack the same samples."""
    assert given.about is not None
    known = ~np.isnan(given.values.to_numpy(dtype=float))
    codes, patterns = pd.factorize(pd.Series([each.tobytes() for each in known.T]))
    for chosen in (codes == code for code in range(len(patterns))):
        if (samples := known[:, chosen.argmax()]).any():
            values = given.values.iloc[samples, chosen]
            yield replace(given, values=values, about=given.about[chosen])
