"""The cleanup's gates in order, and how each is placed on a tube under the cohort's guidance."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal, TypeVar

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.cleanup import ion_clouds
from cytotopics.cells.cleanup.axes import Axis
from cytotopics.cells.cleanup.dead_cells import place_dead
from cytotopics.cells.cleanup.debris import Stains, place_debris
from cytotopics.cells.cleanup.doublets import place_doublets
from cytotopics.cells.cleanup.placed import Placed, by_side
from cytotopics.cells.gating.gate_tree import Gate, GateTree
from cytotopics.cells.gating.shapes import Box, Values
from cytotopics.frozen import Frozen

Events = Mapping[str, Values]  # compensated and not transformed, by channel
Plotted = Mapping[Axis, Values]
Key = TypeVar("Key", str, Axis)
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
    def all_axes(self) -> tuple[Axis, ...]:
        return (*self.axes, self.size) if self.size else self.axes

    @property
    def channels(self) -> set[str]:
        return {channel for axis in self.all_axes for channel in axis.channels}

    def find(self, events: Plotted, stains: Stains = tuple) -> Placed | None:
        """The gate that these events ask for, if they are enough and it can be told."""
        columns, usual = [events[axis] for axis in self.axes], self.usual
        if len(columns[0]) < FEWEST_TO_PLACE:
            return None
        match self.method:
            case "debris":
                return place_debris(columns, usual, stains)
            case "doublets":
                return place_doublets(columns, usual)
            case "dead":
                size = events[self.size] if self.size else None
                return place_dead(columns, usual, size, self.dimmest)
            case "beads":
                return ion_clouds.place_beads(columns, usual)
            case "no DNA":
                return ion_clouds.place_nucleated(columns, usual)
            case "double DNA":
                return ion_clouds.place_one_nucleus(columns, usual)
            case _:
                return ion_clouds.place_pulse(columns, usual, self.method == "misshapen")

    def place(self, events: Plotted) -> Placed | None:
        """None if nothing is to be removed, as neither the tube nor the cohort has the unwanted."""
        if self.usual is None:
            return None
        placed = self.find(events) or self.usual
        return placed if placed.present or self.usual.present else None

    def passes(self, events: Plotted, placed: Placed | None) -> Flags | None:
        """Which events the gate lets through. None for all."""
        return placed.shape.contains([events[axis] for axis in self.axes]) if placed else None

    def without(self, why_not: str) -> "Rule":
        return Rule(gate=self.gate, method=self.method, removes=self.removes, why_not=why_not)


def plotted(rules: Iterable[Rule], events: Events) -> Plotted:
    return {axis: axis.of(events) for axis in {a: None for rule in rules for a in rule.all_axes}}


def among(events: Mapping[Key, Values], chosen: Flags | None) -> Mapping[Key, Values]:
    if chosen is None:
        return events
    rows = chosen.nonzero()[0]
    return {key: values.take(rows) for key, values in events.items()}


def place_gates(rules: Sequence[Rule], events: Plotted) -> GateTree:
    """A tube's gates, each inside the one before."""
    for rule in rules:
        if rule.method == "doublets" and rule.axes:  # sorted here, no ceiling need sort again
            ordered = by_side(events[rule.axes[0]], *events.values())[1:]
            events = dict(zip(events, ordered, strict=True))
    placed, left = {rules[0].gate: rules[0].place(events)}, events
    for above, rule in pairwise(rules):
        left = among(left, above.passes(left, placed[above.gate]))
        placed[rule.gate] = rule.place(left)
    if rules[0].method == "debris" and placed[rules[-1].gate]:
        # Dead cells fill the valley between debris and lymphocytes, and their narrow pulses hide
        # those of large living cells. So look again without them.
        left = events
        for above, rule in pairwise([rules[-1], *rules[:-1]]):
            left = among(left, above.passes(left, placed[above.gate]))
            if rule.usual and (again := rule.find(left)) and again.present:
                placed[rule.gate] = again
    gates: list[Gate] = []
    for rule in rules:
        dims, found = tuple(axis.name for axis in rule.axes), placed[rule.gate]
        everything = Box(low=(-np.inf,) * len(dims), high=(np.inf,) * len(dims))
        parent = gates[-1].name if gates else None
        shape = found.shape if found else everything
        gates.append(Gate(name=rule.gate, parent=parent, dims=dims, shape=shape))
    return GateTree(gates=tuple(gates))
