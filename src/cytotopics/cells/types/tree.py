"""The cell types that one panel can tell apart."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytotopics.cells.arrays import Flags
from cytotopics.frozen import Frozen

UNASSIGNED = "unassigned"
ROOT = "root"  # the parent of the broadest types, as of the first gate


class CellType(Frozen):
    """`signs` has the markers that it is known by: `+`, `-`, `hi` or `lo`, by the panel's label.

    It is `inferred` if the panel lacks a marker that it is usually known by.
    """

    name: str
    parent: str = ROOT
    lineage: str
    ontology: str = ""
    signs: dict[str, str] = {}  # noqa: RUF012  (pydantic copies defaults)
    inferred: bool = False

    @property
    def phenotype(self) -> str:
        return " ".join(marker + level for marker, level in self.signs.items()) or "the rest"


class TypeTree(Frozen):
    """A cell's code is the position of its type. `unassigned` is first, and parents come early."""

    types: tuple[CellType, ...]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.types]

    def path(self, name: str) -> list[CellType]:
        """The type's ancestors from the broadest, and the type."""
        found = self.types[self.names.index(name)]
        return [*(self.path(found.parent) if found.parent != ROOT else ()), found]

    def membership(self) -> Flags:
        """(codes, types): whether a cell with that code counts towards that type."""
        paths = [[each.name for each in self.path(name)] for name in self.names]
        return np.array([np.isin(self.names, path) for path in paths])

    def picked_from(self, name: str) -> str:
        """Its nearest ancestor that has markers of its own, and is no mere heading, or `ROOT`."""
        return next((each.name for each in self.path(name)[-2::-1] if each.signs), ROOT)

    def rivals(self) -> Flags:
        """(codes, types): whether a cell with that code is of those that the type was told from."""
        inside = dict(zip(self.names, self.membership().T, strict=True))
        return np.array([inside.get(self.picked_from(x), True) & ~inside[x] for x in inside]).T

    def in_order(self, parent: str = ROOT) -> list[CellType]:
        """As the tree is drawn: each type before its subsets, and `unassigned` last."""
        subsets = (each for each in (*self.types[1:], self.types[0]) if each.parent == parent)
        return [found for each in subsets for found in (each, *self.in_order(each.name))]

    def labels(self, codes: NDArray[np.uint8]) -> dict[str, pd.Categorical]:
        """The `lineage` and `cell_type` of cells with these codes."""
        of_code, lineages = pd.factorize(np.array([each.lineage for each in self.types]))
        return {
            "lineage": pd.Categorical.from_codes(of_code.astype(np.int16)[codes], list(lineages)),
            "cell_type": pd.Categorical.from_codes(codes.astype(np.int16), self.names),
        }


NO_TYPES = TypeTree(types=(CellType(name=UNASSIGNED, lineage=UNASSIGNED),))


def find_type(written: str, names: Iterable[str]) -> str | None:
    """The type that a user means by `cd8 t`, `CD8+ T cells` or `monocytes`."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_]|cells?$|s$|(?<=^cd[48])\+", "", name.strip().casefold()).replace(
            "γδ", "gd"
        )

    alike = [name for name in names if plain(name) == plain(written)]
    return written if written in alike else next(iter(alike), None)
