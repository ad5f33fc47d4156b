"""The cell types that one panel can tell apart."""

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.frozen import Frozen

UNASSIGNED = "unassigned"
ROOT = "root"  # the parent of the broadest types, as of the first gate


class CellType(Frozen):
    """`signs` has the markers that tell it from its siblings, as `+` or `-` by the panel's label.

    It is `inferred` if the panel lacks a marker that it is usually known by.
    """

    name: str
    parent: str = ROOT
    lineage: str
    ontology: str = ""
    signs: dict[str, str] = {}  # noqa: RUF012  (pydantic copies defaults)
    inferred: bool = False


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
