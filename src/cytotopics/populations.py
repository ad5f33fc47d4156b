"""Groups of cells, counted in each sample: clusters, gates, or the columns of a count table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

PANEL_MARK = ":"


def in_panel(panel: str, name: str) -> str:
    """What a panel's population is called among those of all panels."""
    return f"{panel}{PANEL_MARK}{name}" if panel else name


@dataclass(frozen=True)
class Populations:
    """Counts by sample, and what each population is."""

    counts: pd.DataFrame  # cells, samples x stable IDs; NaN where a sample lacks one
    names: Mapping[str, str] = field(default_factory=dict)  # by ID, which serves for a missing one
    parents: Mapping[str, str | None] = field(default_factory=dict)  # none means all the cells
    means: pd.DataFrame = field(default_factory=pd.DataFrame)  # IDs x transformed markers
    panels: Mapping[str, str] = field(default_factory=dict)  # by ID, if there are several

    @classmethod
    def joined(cls, by_panel: Mapping[str, "Populations"]) -> "Populations":
        """Side by side, with each ID and name after its panel's."""
        counts, means, names, panels = [], [], dict[str, str](), dict[str, str]()
        for panel, own in by_panel.items():
            ids = {each: in_panel(panel, each) for each in own.counts}
            counts.append(own.counts.rename(columns=ids).astype("Int64"))
            means.append(own.means.rename(index=ids))
            names |= {ids[each]: in_panel(panel, own.names.get(each, each)) for each in ids}
            panels |= dict.fromkeys(ids.values(), panel)
        return cls(pd.concat(counts, axis=1), names, means=pd.concat(means), panels=panels)

    def of(self, samples: pd.Index) -> "Populations":
        return replace(self, counts=self.counts.loc[samples])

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
