"""The tree of cell types, with the evidence for each."""

from dataclasses import dataclass

import pandas as pd

from cytotopics.cells.types.phenotype import SIDE_SCATTER
from cytotopics.cells.types.profiles import PERCENTILES
from cytotopics.cells.types.tree import ROOT
from cytotopics.populations import in_panel
from cytotopics.report.axis_ticks import in_short, ticks, transform_of
from cytotopics.report.explorers.spec import Link
from cytotopics.report.found_types import FoundTypes
from cytotopics.report.run_data import RunData
from cytotopics.store.layout import marker_column
from cytotopics.wording.words import counted, percent, series

_COLUMNS = [f"p{each}" for each in PERCENTILES]
_WHOLE_FROM = 30  # on an axis that goes further, fractions are noise


@dataclass(frozen=True)
class Strip:
    """One marker in a type's `own` cells and in the `others`. Places are in percent of the axis."""

    own: list[float]  # the PERCENTILES
    others: list[float]
    cut: float | None
    ticks: list[tuple[float, str]]
    medians: str
    alt: str


@dataclass(frozen=True)
class Branch:
    """`signs` has each marker that it is known by, such as "CD8−", and what that measured."""

    name: str
    link: Link | None
    colour: str
    inferred: bool
    share: str
    about: str
    signs: dict[str, Strip | None]
    finer: list["Branch"]


@dataclass(frozen=True)
class Tree:
    title: str
    note: str
    branches: list[Branch]


def type_trees(run: RunData) -> list[Tree]:
    return [_Grower(each, each.types).tree() for each in run.by_panel if each.types]


class _Grower:
    def __init__(self, run: RunData, types: FoundTypes) -> None:
        self.run, self.types = run, types
        mapped = run["embedding_types"].iloc[:, -1].unique() if run.has("embedding_types") else ()
        self.mapped = {name for each in mapped for name in types.path(each)}
        self.labels = {marker_column(x): x for x in run["panel"]["marker"]}
        self.labels[SIDE_SCATTER] = types.side_scatter or SIDE_SCATTER

    def tree(self) -> Tree:
        types = self.types
        note = (
            "The software named these types, so check them. A type includes its finer types, and "
            "has its parent's markers beside its own. Each marker is shown in the type (dark, "
            "above) and in the other cells that it was picked from (grey, below), with the two "
            "medians in the instrument's units. A bar spans the middle half of the cells, and a "
            "line 90%. The dashed line is the cut that parted a subset, in a tube of usual "
            "brightness. The broadest types are told by all markers at once, so theirs is only "
            "the marker's cut for positive cells."
        )
        if any(types[name].inferred for name in types.found):
            note += " A type is inferred if the panel lacks a marker that it is usually known by."
        if len(types.counts) > 1:
            note += " Shares are the median and range of the samples that have the parent."
        if types.absent:
            note += f" Looked for and not found: {series(types.absent)}."
        return Tree(self.run.titled("Tree of cell types"), note, self._branches(ROOT))

    def _branches(self, parent: str) -> list[Branch]:
        return [self._branch(x) for x in self.types.found if self.types[x].parent == parent]

    def _branch(self, name: str) -> Branch:
        types, kind = self.types, self.types[name]
        shares = types.percent_of_parent[name] / 100
        spread = f"{percent(shares.min())} to {percent(shares.max())}" * (len(shares) > 1)
        about = [spread, counted(int(types.counts[name].sum()), "cell"), kind.ontology]
        show = {"population": in_panel(self.run.panel, name)}
        return Branch(
            name,
            Link(name, "cells", show) if name in self.mapped else None,
            types.colour(name),
            kind.inferred,
            f"{percent(shares.median())} of {'all cells' if kind.parent == ROOT else kind.parent}",
            " · ".join(filter(None, about)),
            {m + " " * x.isalpha() + x: self._strip(name, m) for m, x in types.signs(name).items()},
            self._branches(name),
        )

    def _strip(self, name: str, marker: str) -> Strip | None:
        if not self.run.has("type_evidence"):
            return None
        rows = self.run["type_evidence"]
        rows = rows[rows["marker"] == marker]
        groups = rows[rows["cell_type"] == name].set_index("own")[_COLUMNS].T
        cut, scale = self._cut(name, marker), transform_of(self.run, self.labels[marker])
        ends = pd.Series([*rows[_COLUMNS].to_numpy().ravel(), cut], dtype=float)
        low, high = ends.min(), ends.max()  # one axis for a marker, in every type

        def place(value: float) -> float:
            return round(100 * (value - low) / (high - low or 1), 1)

        def raw(value: float) -> str:
            value, most = scale.invert([value, high])
            return in_short(round(value) if most > _WHOLE_FROM else value, 2)

        medians, source = groups.loc["p50"].map(raw), self.types.picked_from(name)
        alt = f"Median {marker} is {medians[True]} in {name}"
        if False in medians.index:
            others = "all other cells" if source == ROOT else f"the rest of {source}"
            alt += f" and {medians[False]} in {others}"
        return Strip(
            [place(x) for x in groups[True]],
            [place(x) for x in groups.get(False, ())],
            None if cut is None else place(cut),
            [(place(x.place), x.label) for x in ticks(scale, low, high, 4) if x.label],
            " vs ".join(medians),
            alt + ("." if cut is None else f"; the cut is at {raw(cut)}."),
        )

    def _cut(self, name: str, marker: str) -> float | None:
        kind = self.types[name]
        if kind.parent != ROOT or not self.run.has("marker_cuts"):
            return self.types.cuts(name).get(marker)
        cuts = self.run["marker_cuts"].dropna(subset="cut").fillna({"not_for": ""})
        for row in cuts[cuts["marker"] == self.labels[marker]].itertuples():
            if kind.signs[marker] in "+-" and name not in row.not_for.split(", "):
                return float(row.cut)
        return None
