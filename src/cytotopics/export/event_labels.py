"""The gates and cell types of every event of a file, clustered or not."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytotopics.cells.arrays import Flags
from cytotopics.cells.sample import Sample
from cytotopics.cells.types.step import TypeCells
from cytotopics.frozen import unpack_flags
from cytotopics.store.stored import Stored


class Gates:
    """`parents` is by gate. Results from before format 4 do not know their gates' events."""

    def __init__(self, results: Stored) -> None:
        self.parents: dict[str, str] = {}
        self._kept: dict[tuple[str, str], bytes] = {}
        if results.has("gated"):
            gates = results.table("gates").dropna(subset="count").set_index(["sample", "gate"])
            self.parents = gates["parent"].droplevel("sample").to_dict()
            kept = results.detail("gated").set_index(["sample", "gate"])["kept"]
            self._kept = kept[kept.index.isin(gates.index)].to_dict()

    def events(self, sample: Sample, gate: str) -> Flags | None:
        """Whether each event is in the gate. None if the sample has no count of it."""
        packed = self._kept.get((sample.name, gate))
        return None if packed is None else unpack_flags(packed, sample.file.n_events)


class Types:
    """Numbered from 1 as the tree is drawn, so that a type and its subsets make one range.

    `key` has each one's `name`, `parent` and that range, `first` to `last`.
    """

    def __init__(self, results: Stored) -> None:
        self.key = pd.DataFrame(columns=["name", "parent", "first", "last"])
        step = results.model("types", TypeCells)
        if step and step.typer:
            tree = step.typer.tree
            names = [each.name for each in tree.in_order()]
            self._numbers = np.array([names.index(name) + 1 for name in tree.names], np.uint16)
            rows = [
                (each.name, each.parent, self._numbers[inside].min(), self._numbers[inside].max())
                for each, inside in zip(tree.types, tree.membership().T, strict=True)
            ]
            self.key = pd.DataFrame(rows, columns=self.key.columns).sort_values("first")
            self._gated = results.detail("kept").set_index("sample")["kept"]
            self._clustered = results.detail("typed").set_index("sample")["kept"]

    def events(self, sample: Sample) -> NDArray[np.uint16]:
        """0 for an event that was not typed, or whose cluster was dropped."""
        dropped = replace(sample, kept=self._clustered[sample.name]).flags() & ~sample.flags()
        typed = replace(sample, kept=self._gated[sample.name])
        numbers = np.zeros(sample.file.n_events, np.uint16)
        numbers[typed.flags()] = self._numbers[typed.cell_types()]
        return numbers * ~dropped
