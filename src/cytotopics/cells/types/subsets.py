"""Dividing each broad type into its subsets, cell by cell, as far as the panel allows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Indices
from cytotopics.cells.staining.signal import SignalScale
from cytotopics.cells.types.broad_types import SCATTERS
from cytotopics.cells.types.columns import Columns
from cytotopics.cells.types.contrast import Contrast
from cytotopics.cells.types.cuts import bright_cut, contrast_within, positive_cut
from cytotopics.cells.types.immune_cells import FINER_LINEAGES
from cytotopics.cells.types.phenotype import SIDE_SCATTER, Phenotype, Sign
from cytotopics.cells.types.tree import CellType
from cytotopics.cells.types.type_table import Subset, TypeTable, readable
from cytotopics.cells.types.typer import Bound, Division, divide

MOST_CORNERS = 20_000


@dataclass
class Divider:
    """`types` and `divisions` grow, and the pool's `codes` are refined, as each type is divided.

    `lymphocytes` is their log side scatter, if it is known.
    """

    table: TypeTable
    columns: Columns
    cells: Cells
    scales: Sequence[SignalScale]
    lymphocytes: float | None
    codes: NDArray[np.uint8]
    types: list[CellType]
    divisions: list[Division] = field(default_factory=list)

    def divide_broad(self, code: int, cohort: Sequence[Contrast]) -> None:
        """By the markers that some of its cells are positive for. Another may be a failed stain."""
        name, inside = self.types[code].name, np.flatnonzero(self.codes == code)
        markers = markers_within(name, self.table, self.columns)
        wanted = {
            markers[m] for m in _named_below(self.table, name) & set(markers) - {SIDE_SCATTER}
        }
        contrasts = {at: contrast_within(self._heights(inside, at), cohort[at]) for at in wanted}
        alive = {m: at for m, at in markers.items() if at in wanted and contrasts[at].has_positives}
        if self.lymphocytes is not None:
            alive[SIDE_SCATTER] = markers[SIDE_SCATTER]
        self._divide(code, alive, contrasts)

    def _divide(self, code: int, markers: dict[str, int], contrasts: dict[int, Contrast]) -> None:
        inside, made = np.flatnonzero(self.codes == code), list[Division]()

        @cache
        def bound(sign: Sign) -> Bound | None:
            if (column := markers.get(sign.marker)) is None:
                return None
            if sign.marker == SIDE_SCATTER:
                low, high = np.add(SCATTERS.get(sign.level, SCATTERS["hi"]), self.lymphocytes or 0)
                return Bound(column=column, low=low, high=high)
            if sign.level == "±":
                return Bound(column=column)
            place = bright_cut if sign.level in ("hi", "lo") else positive_cut
            if (height := place(self._heights(inside, column), contrasts[column])) is None:
                return None
            side = "low" if sign.level in ("+", "hi") else "high"
            return Bound(column=column, **{side: float(self.scales[column].value(height))})

        def read(terms: Phenotype) -> list[Sign] | None:
            return readable(terms, {x.marker for term in terms for x in term.options if bound(x)})

        for groups, subset in _tested(self.table, self.types[code].name):
            signs = next(filter(None, map(read, subset.phenotypes)), [])
            bounds = tuple(filter(None, map(bound, signs)))
            if bounds and _is_open(bounds, [each.bounds for each in made]):
                for group in groups:
                    self._add(group, [], inferred=False)
                self._add(subset, signs, inferred=not read(subset.phenotypes[0]))
                into = [each.name for each in self.types].index(subset.name)
                made.append(Division(among=code, into=into, bounds=bounds))
        divide(self.cells, self.codes, tuple(made))
        self.divisions += made
        for into in dict.fromkeys(each.into for each in made):
            self._divide(into, markers, contrasts)

    def _heights(self, rows: Indices, column: int) -> Doubles:
        return self.scales[column].height(np.sort(self.cells[:, column][rows]))

    def _add(self, subset: Subset, signs: list[Sign], inferred: bool) -> None:
        by_name = {each.name: each for each in self.types}
        parent, labels = by_name[subset.parent], (*self.columns.labels, SIDE_SCATTER)
        if subset.name not in by_name:
            found = CellType(
                name=subset.name,
                parent=parent.name,
                lineage=subset.name if subset.name in FINER_LINEAGES else parent.lineage,
                ontology=self.table.ontology.get(subset.name, parent.ontology),
                signs={labels[self.columns.markers[m]]: x for m, x in signs if x != "±"},
                inferred=inferred or parent.inferred,
            )
            self.types.append(found)


def markers_within(name: str, table: TypeTable, columns: Columns) -> dict[str, int]:
    """Those that can divide a broad type, as it lacks any antigen that shares their channel."""
    silent = set.intersection(*(set(look.absent) for look in table.looks if look.name == name))
    return {
        marker: at
        for marker, at in columns.markers.items()
        if marker == SIDE_SCATTER or silent >= set(columns.antigens[at]) - {marker}
    }


def possible_subsets(table: TypeTable, parent: str, markers: Collection[str]) -> Iterator[str]:
    for groups, subset in _tested(table, parent):
        if any(readable(each, markers) for each in subset.phenotypes):
            yield from (each.name for each in (*groups, subset))
            yield from possible_subsets(table, subset.name, markers)


def _named_below(table: TypeTable, parent: str) -> set[str]:
    named = set[str]()
    for _, subset in _tested(table, parent):
        named.update(x.marker for terms in subset.phenotypes for t in terms for x in t.options)
        named |= _named_below(table, subset.name)
    return named


def _tested(table: TypeTable, parent: str) -> Iterator[tuple[list[Subset], Subset]]:
    """The subsets that a parent's cells are tested for, each with the groups that lie between."""
    by_name = {each.name: each for each in table.subsets}
    for subset in table.subsets:
        groups, above = list[Subset](), subset.parent
        while above in by_name and not by_name[above].phenotypes:
            groups, above = [by_name[above], *groups], by_name[above].parent
        if above == parent and subset.phenotypes:
            yield groups, subset


def _is_open(bounds: tuple[Bound, ...], earlier: list[tuple[Bound, ...]]) -> bool:
    """Whether any cell could keep these bounds, and none of the earlier ones."""
    edges: dict[int, set[float]] = {}
    for each in (bound for some in (bounds, *earlier) for bound in some):
        edges.setdefault(each.column, {-np.inf}).update({each.low, each.high} - {np.inf})
    for each in bounds:
        edges[each.column] = {x for x in edges[each.column] if each.low <= x < each.high}
    corners = (dict(zip(edges, x, strict=True)) for x in product(*map(sorted, edges.values())))
    for tried, corner in enumerate(corners):
        taken = (all(x.low <= corner[x.column] < x.high for x in some) for some in earlier)
        if tried > MOST_CORNERS or not any(taken):
            return True
    return False
