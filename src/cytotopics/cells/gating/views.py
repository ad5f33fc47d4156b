"""A compact picture of each gate on its parent population, for the report."""

import base64
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from cytotopics.cells.arrays import Indices
from cytotopics.cells.curves import extremes
from cytotopics.cells.gating.gate_tree import Gate, GateTree
from cytotopics.cells.gating.shapes import Band, Boolean, Box, Ceiling, Point, Values
from cytotopics.frozen import Float32, Frozen

Columns: TypeAlias = Mapping[str, Values] | pd.DataFrame
BINS = {1: 128, 2: 64}
TRIMMED = 0.001
MARGIN = 0.04


def _pack(counts: NDArray[np.int32]) -> tuple[tuple[int, ...], str]:
    return counts.shape, base64.b64encode(counts.tobytes()).decode()


def _unpack(stored: Any) -> NDArray[np.int32]:
    if isinstance(stored, np.ndarray):
        return stored.astype("<i4")
    return np.frombuffer(base64.b64decode(stored[1]), "<i4").reshape(stored[0])


Counts = Annotated[
    NDArray[np.int32], PlainValidator(_unpack), PlainSerializer(_pack, when_used="json")
]


class GateView(Frozen):
    """A histogram of a gate's parent, and the gate in the same coordinates."""

    gate: str
    dims: tuple[str, ...]
    ranges: tuple[Point, ...]  # for each of the one or two `dims`, the ends of its even bins
    counts: Counts  # (128,) or (64, 64), by the first dimension and then the second
    interval: Point | None = None  # on one dimension, the gate's ends, which may be infinite
    outline: Float32 | None = None  # on two, its corners, (corners, 2), maybe beyond `ranges`
    inside: bool  # false if the population is what lies outside those


def view_gates(tree: GateTree, events: Columns) -> tuple[GateView, ...]:
    """A view of every gate but the Boolean ones. `events` has the tree's `channels`."""
    columns = {dim: np.asarray(events[dim], np.float32) for dim in tree.channels}
    masks = tree.select(columns, len(next(iter(columns.values()), ())))
    views = []
    for gate in tree.gates:
        if gate.dims:
            rows = slice(None) if gate.parent is None else masks[gate.parent].nonzero()[0]
            views.append(_view(gate, [columns[dim][rows] for dim in gate.dims[:2]]))
    return tuple(views)


def _view(gate: Gate, columns: list[Values]) -> GateView:
    shape = gate.shape
    assert not isinstance(shape, Boolean)
    sides = list(zip(shape.low, shape.high, strict=True)) if isinstance(shape, Box) else [(), ()]
    ranges = [_range(column, ends) for column, ends in zip(columns, sides, strict=False)]
    counts = _histogram(columns, ranges)
    beyond = [(low - 10 * (high - low), high + 10 * (high - low)) for low, high in ranges]
    is_open = isinstance(shape, Band | Box | Ceiling)
    reach = beyond if is_open else ranges  # open sides are not drawn
    drawn = {"outline": shape.outline(*reach)} if len(ranges) == 2 else {"interval": sides[0]}
    return GateView.model_validate(
        {"gate": gate.name, "dims": gate.dims[:2], "inside": gate.inside}
        | {"ranges": ranges, "counts": counts, **drawn}
    )


def _histogram(columns: list[Values], ranges: list[Point]) -> Indices:
    """What is out of range, or no number, is counted in a rim of further bins that is cut off."""
    bins, places = BINS[len(columns)], np.zeros(len(columns[0]), np.int32)
    for values, (low, high) in zip(columns, ranges, strict=True):
        along = values.astype(float)
        along -= low
        along *= bins / (high - low)
        along += 1
        along[np.isnan(values)] = 0
        places *= bins + 2
        places += along.clip(0, bins + 1, out=along).astype(np.int32)
    counts = np.bincount(places, minlength=(bins + 2) ** len(columns))
    return counts.reshape([bins + 2] * len(columns))[(slice(1, -1),) * len(columns)]


def _range(values: Values, sides: tuple[float, ...]) -> Point:
    """Nearly all the events, and those of the gate's sides that are within reach of them."""
    values = values if (finite := np.isfinite(values)).all() else values[finite]
    low, high = extremes(values, TRIMMED) if len(values) else (0.0, 1.0)
    width = high - low or max(abs(low), 1.0)
    shown = [low, high, *(side for side in sides if low - width < side < high + width)]
    return min(shown) - MARGIN * width, max(shown) + MARGIN * width
