"""The cell types to look for: the built-in ones of a species, with the user's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from cytotopics.cells.types import immune_cells
from cytotopics.cells.types.phenotype import Phenotype, Sign, Term, read_phenotype
from cytotopics.cells.types.tree import ROOT, UNASSIGNED, find_type
from cytotopics.errors import InputError, Problems, suggestion
from cytotopics.frozen import Frozen
from cytotopics.study.settings import TypeSettings
from cytotopics.tables.given import TableSource
from cytotopics.tables.read import read_table
from cytotopics.tables.values import fold

Species = Literal["human", "mouse", "none"]
MOST_OWN_TYPES = 150  # a cell's code is one byte
_NO_PARENT = ("", ROOT, "none", "na", "-", "all", "all cells", "cells")


class OwnType(Frozen):
    """A row of the user's table."""

    name: str
    parent: str
    markers: str
    ontology: str = ""


@dataclass(frozen=True)
class Look:
    """As `immune_cells.Broad`. `absent` has the weight of each marker that should be negative."""

    name: str
    known_by: tuple[str, ...]
    evidence: tuple[Phenotype, ...]
    usual: Phenotype
    absent: dict[str, float]
    own: bool = False


@dataclass(frozen=True)
class Subset:
    name: str
    parent: str
    phenotypes: tuple[Phenotype, ...]


@dataclass(frozen=True)
class TypeTable:
    """Both lists are in order of precedence."""

    looks: tuple[Look, ...]
    subsets: tuple[Subset, ...]
    ontology: dict[str, str]

    @classmethod
    def of(cls, species: Species, own: Sequence[OwnType] = ()) -> "TypeTable":
        """The user's rows come first, and replace those of their name."""
        replaced, looks, subsets = {each.name for each in own}, [], []
        for each in own:
            phenotypes = _alternatives(each.markers)
            if each.parent != ROOT:
                subsets.append(Subset(each.name, each.parent, phenotypes))
            for terms in phenotypes if each.parent == ROOT else ():
                markers = tuple(sign.marker for term in terms for sign in term.options)
                looks.append(Look(each.name, markers, (terms,), terms, {}, own=True))
        rows = immune_cells.SUBSETS.get(species, "").splitlines()
        for name, parent, text in (map(str.strip, row.split(",")) for row in rows if row):
            if name not in replaced:
                subsets.append(Subset(name, parent, _alternatives(text)))
        looks += [_look(x) for x in immune_cells.BROAD.get(species, ()) if x.name not in replaced]
        ontology = immune_cells.ONTOLOGY | {x.name: x.ontology for x in own if x.ontology}
        return cls(tuple(looks), tuple(subsets), ontology)

    @property
    def parents(self) -> dict[str, str]:
        broad = dict.fromkeys((look.name for look in self.looks), ROOT)
        return broad | {each.name: each.parent for each in self.subsets}

    def markers(self) -> set[str]:
        """Every marker that some type is read from."""
        phenotypes = [p for look in self.looks for p in (*look.evidence, look.usual)]
        phenotypes += [p for subset in self.subsets for p in subset.phenotypes]
        named = {sign.marker for terms in phenotypes for term in terms for sign in term.options}
        return named.union(*(look.absent for look in self.looks))


def first_option(term: Term, markers: Collection[str]) -> Sign | None:
    return next((sign for sign in term.options if sign.marker in markers), None)


def readable(phenotype: Phenotype, markers: Collection[str]) -> list[Sign] | None:
    """Its signs on these markers; None if a term that it needs has none of them."""
    signs = [first_option(term, markers) for term in phenotype]
    if any(sign is None and not term.soft for sign, term in zip(signs, phenotype, strict=True)):
        return None
    return [sign for sign in signs if sign]


def choose_types(
    settings: TypeSettings, markers: Collection[str]
) -> tuple[Species, tuple[OwnType, ...]]:
    species = guess_species(markers) if settings.species == "auto" else settings.species
    return species, read_own_types(settings.table, species) if settings.table else ()


def guess_species(markers: Collection[str]) -> Species:
    """By the antibodies that only one has, and then by those that one has more often."""
    human, mouse = (
        [
            len(set(of[species].split()) & set(markers))
            for of in (immune_cells.OWN_MARKERS, immune_cells.LIKELY_MARKERS)
        ]
        for species in ("human", "mouse")
    )
    return "mouse" if mouse > human else "human"


def read_own_types(source: TableSource, species: Species) -> tuple[OwnType, ...]:
    """A table of `cell_type`, `parent`, `markers` and, optionally, `ontology`."""
    table = read_table(source, expect=["cell_type", "parent", "markers"])
    names = table.find_any(("cell_type", "cell type", "celltype")) or table.require("cell_type")
    frame, markers = table.frame, table.require("markers")
    parents, ontology = table.require("parent"), table.find("ontology")
    if len(frame) > MOST_OWN_TYPES:
        raise InputError(f"{source} has {len(frame)} cell types; the limit is {MOST_OWN_TYPES}.")
    written = frame[names]
    reserved = [name for name in written if fold(name) in (*_NO_PARENT, UNASSIGNED)]
    table.refuse(names, reserved, "cannot be a cell type's name. Give another.")
    repeated = list(written[written.map(fold).duplicated(keep=False)])
    table.refuse(names, repeated, "is repeated. Keep one row for each cell type.")
    known = {fold(name): name for name in (*written, *TypeTable.of(species).parents)}
    problems, own = Problems(), []
    for row, name in written.items():
        parent, text = frame.at[row, parents], frame.at[row, markers]
        with problems.catch(table.place(row)):
            above = ROOT if fold(parent) in _NO_PARENT else find_type(parent, known.values())
            if above is None:
                raise InputError(
                    f"there is no type '{parent}'. {suggestion(parent, known.values())}"
                )
            if not _alternatives(text):
                raise InputError(f"'{name}' has no markers. Write them as in CD3+ CD8+ CD103+.")
            number = frame.at[row, ontology] if ontology else ""
            own.append(OwnType(name=known[fold(name)], parent=above, markers=text, ontology=number))
    problems.raise_any()
    parent_of = TypeTable.of(species, own).parents
    for each in own:
        name = each.name
        for _ in parent_of:
            name = parent_of.get(name, ROOT)
        if name != ROOT:
            raise InputError(f"{source}: the parents of '{each.name}' go in a circle. Change one.")
    return tuple(own)


def _alternatives(text: str) -> tuple[Phenotype, ...]:
    return tuple(filter(None, map(read_phenotype, text.split(";"))))


def _look(row: immune_cells.Broad) -> Look:
    usual = read_phenotype(row.usual)
    said = {*row.either.split(), *(sign.marker for term in usual for sign in term.options)}
    weights = dict.fromkeys(immune_cells.EXCLUSIVE.split(), 1.0)
    weights |= dict.fromkeys(immune_cells.TELLING.split(), 0.4)
    absent = {marker: weight for marker, weight in weights.items() if marker not in said}
    return Look(row.name, tuple(row.known_by.split()), _alternatives(row.evidence), usual, absent)
