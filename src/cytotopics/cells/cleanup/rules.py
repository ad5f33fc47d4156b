"""The cleanup's gates in order, and how each is placed on a tube under the cohort's guidance."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.cleanup import ion_clouds
from cytotopics.cells.cleanup.axes import Axis
from cytotopics.cells.cleanup.dead_cells import place_dead
from cytotopics.cells.cleanup.debris import place_debris
from cytotopics.cells.cleanup.doublets import place_doublets
from cytotopics.cells.cleanup.placed import Placed
from cytotopics.cells.gating.gate_tree import Gate, GateTree
from cytotopics.cells.gating.shapes import Box, Values
from cytotopics.frozen import Frozen

Events = Mapping[str, Values]  # compensated and not transformed, by channel
Method = Literal["debris", "doublets", "dead", "beads", "no DNA", "double DNA", "long", "misshapen"]
FEWEST_TO_PLACE = 200  # events; a smaller tube takes the cohort's gate as it is
SMEAR = "shows no distinct population of cells"


class Rule(Frozen):
    """A gate, with the cohort's `usual` place for it, or else `why_not`."""

    gate: str
    method: Method
    removes: str  # in the words of the methods text
    axes: tuple[Axis, ...] = ()
    size: Axis | None = None  # forward scatter, which tells the dead from large living cells
    dimmest: float = -np.inf  # the least dye that a dead cell holds
    usual: Placed | None = None
    why_not: str = ""

    @property
    def channels(self) -> set[str]:
        return {c for axis in (*self.axes, self.size) if axis for c in axis.channels}

    def columns(self, events: Events) -> list[Values]:
        return [axis.of(events) for axis in self.axes]

    def find(self, events: Events, stains: Sequence[Values] = ()) -> Placed | None:
        """The gate that these events ask for, if they are enough and it can be told."""
        columns, usual = self.columns(events), self.usual
        if len(columns[0]) < FEWEST_TO_PLACE:
            return None
        match self.method:
            case "debris":
                return place_debris(columns, usual, stains)
            case "doublets":
                return place_doublets(columns, usual)
            case "dead":
                size = self.size.of(events) if self.size else None
                return place_dead(columns, usual, size, self.dimmest)
            case "beads":
                return ion_clouds.place_beads(columns, usual)
            case "no DNA":
                return ion_clouds.place_nucleated(columns, usual)
            case "double DNA":
                return ion_clouds.place_one_nucleus(columns, usual)
            case _:
                return ion_clouds.place_pulse(columns, usual, self.method == "misshapen")

    def place(self, events: Events) -> Placed | None:
        """None if nothing is to be removed, as neither the tube nor the cohort has the unwanted."""
        if self.usual is None:
            return None
        placed = self.find(events) or self.usual
        return placed if placed.present or self.usual.present else None

    def passing(self, events: Events, placed: Placed | None) -> Events:
        return among(events, placed.shape.contains(self.columns(events))) if placed else events

    def without(self, why_not: str) -> "Rule":
        return Rule(gate=self.gate, method=self.method, removes=self.removes, why_not=why_not)


def among(events: Events, chosen: Flags) -> Events:
    rows = chosen.nonzero()[0]
    return {channel: values.take(rows) for channel, values in events.items()}


def place_gates(rules: Sequence[Rule], events: Events) -> GateTree:
    """A tube's gates, each inside the one before."""
    placed, left = {}, events
    for rule in rules:
        placed[rule.gate] = rule.place(left)
        left = rule.passing(left, placed[rule.gate])
    if rules[0].method == "debris" and (live := placed[rules[-1].gate]):
        # Dead cells fill the valley between debris and lymphocytes, and their narrow pulses hide
        # those of large living cells. So look again without them.
        left = rules[-1].passing(events, live)
        for rule in rules[:-1]:
            if rule.usual and (again := rule.find(left)) and again.present:
                placed[rule.gate] = again
            left = rule.passing(left, placed[rule.gate])
    gates: list[Gate] = []
    for rule in rules:
        dims, found = tuple(axis.name for axis in rule.axes), placed[rule.gate]
        everything = Box(low=(-np.inf,) * len(dims), high=(np.inf,) * len(dims))
        parent = gates[-1].name if gates else None
        shape = found.shape if found else everything
        gates.append(Gate(name=rule.gate, parent=parent, dims=dims, shape=shape))
    return GateTree(gates=tuple(gates))
