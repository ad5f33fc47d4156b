"""One sample's gates, ready to be applied to its events."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from pydantic import Field

from cytotopics.cells.arrays import Flags
from cytotopics.cells.gating.shapes import Boolean, Box, Shape, Values
from cytotopics.frozen import Frozen


class Gate(Frozen):
    """A population: the events of `parent` inside `shape`, or outside it if not `inside`.

    `parent` is None for a gate on all events. `dims` are the channels that the shape lies on.
    """

    name: str
    parent: str | None
    dims: tuple[str, ...]
    shape: Shape
    inside: bool = True

    @property
    def cut(self) -> float | None:
        """The threshold, if the gate is one threshold on one channel."""
        if not isinstance(self.shape, Box) or len(self.dims) != 1:
            return None
        sides = [side for side in (*self.shape.low, *self.shape.high) if np.isfinite(side)]
        return sides[0] if len(sides) == 1 else None

    def select(self, columns: Mapping[str, Values], masks: Mapping[str, Flags]) -> Flags:
        """Which events belong, given their values by channel and the masks of earlier gates."""
        if isinstance(self.shape, Boolean):
            mask = self.shape.combine([masks[name] for name in self.shape.gates])
        else:
            mask = self.shape.contains([columns[dim] for dim in self.dims])
        if not self.inside:
            mask = ~mask
        return mask if self.parent is None else mask & masks[self.parent]


class GateTree(Frozen):
    """Gates, each after those it depends on, and what the user should know about them.

    Nothing in the events says where the `unfounded` gates belong. They only let cells through.
    """

    gates: tuple[Gate, ...]
    warnings: tuple[str, ...] = Field(default=(), exclude=True)  # they can name a file
    unfounded: tuple[str, ...] = Field(default=(), exclude=True)

    @property
    def channels(self) -> tuple[str, ...]:
        """The columns that `apply` expects."""
        return tuple(sorted({dim for gate in self.gates for dim in gate.dims}))

    @property
    def parents(self) -> dict[str, str | None]:
        return {gate.name: gate.parent for gate in self.gates}

    @property
    def cuts(self) -> dict[str, float | None]:
        return {gate.name: gate.cut for gate in self.gates}

    def unknown(self, population: str) -> tuple[set[str], set[str]]:
        """The gates whose count is unknown, and those whose share of their parent is.

        The cells on their way to `population` are counted, whatever let them through.
        """
        on_way, name = set(), cast(str | None, population)
        while name:
            on_way.add(name)
            name = self.parents[name]
        counts, shares = set[str](), set(self.unfounded)
        for gate in self.gates:
            terms = gate.shape.gates if isinstance(gate.shape, Boolean) else ()
            if gate.parent in counts or shares.intersection(terms):
                shares.add(gate.name)
            if gate.name in shares - on_way:
                counts.add(gate.name)
        return counts, shares

    def apply(self, chunk: Values) -> dict[str, Flags]:
        """By gate, which rows of `chunk` (events, `channels`) are in it and all its ancestors."""
        columns = dict(zip(self.channels, np.ascontiguousarray(chunk.T), strict=True))
        return self.select(columns, len(chunk))

    def select(self, columns: Mapping[str, Values], events: int) -> dict[str, Flags]:
        """As `apply`, given the values of that many `events` by channel."""
        masks: dict[str, Flags] = {}
        for gate in self.gates:
            if gate.dims or isinstance(gate.shape, Boolean):
                masks[gate.name] = gate.select(columns, masks)
            else:  # it has no channel to look at, and lets its whole parent through
                masks[gate.name] = masks[gate.parent] if gate.parent else np.ones(events, bool)
        return masks
