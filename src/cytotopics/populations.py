"""Groups of cells, counted in each sample: clusters, gates, or the columns of a count table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Populations:
    """Counts by sample, and what each population is."""

    counts: pd.DataFrame  # cells, samples x stable IDs; NaN where a sample lacks one
    names: Mapping[str, str] = field(default_factory=dict)  # by ID, which serves for a missing one
    parents: Mapping[str, str | None] = field(default_factory=dict)  # none means all the cells
    means: pd.DataFrame = field(default_factory=pd.DataFrame)  # IDs x transformed markers
    panels: Mapping[str, str] = field(default_factory=dict)  # by ID; empty for a single panel

    def profiles(self) -> pd.DataFrame:
        """By population: its `name`, its `cells` in all samples, and each marker's mean."""
        names = [self.names.get(each, each) for each in self.counts]
        return pd.DataFrame({"name": names, "cells": self.counts.sum()}).join(self.means)

    def percent_of_parent(self, all_cells: pd.Series) -> pd.DataFrame:
        """Samples × populations; NaN where the parent is empty. `all_cells` is by sample."""
        parents = {each: self.parents.get(each) for each in self.counts}
        sizes = pd.DataFrame({k: self.counts[p] if p else all_cells for k, p in parents.items()})
        return 100 * self.counts / sizes.where(sizes > 0)

    def merged(self, into: Mapping[str, str], names: Mapping[str, str]) -> "Populations":
        """With each population added to the one that `into` gives for it, under new names."""
        cells = self.counts.sum()
        sums = self.means.mul(cells, axis=0).groupby(into, sort=False).sum()
        counts = self.counts.T.groupby(into, sort=False).sum().T
        return Populations(counts, names, self.parents, sums.div(counts.sum(), axis=0))

    def without(self, ids: list[str]) -> "Populations":
        return Populations(
            self.counts.drop(columns=ids), self.names, self.parents, self.means.drop(ids)
        )
