"""Compensate, transform and select the channels of a chunk of events, in one go."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Indices, Singles
from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.panel.channels import channel_key, locate_channels
from cytotopics.cells.products import BLOCK, Product
from cytotopics.cells.transforms.scales import (
    Linear,
    Transform,
)
from cytotopics.compiled import kernel

# Transforms are looked up by the bits of the float32 1 + |value| / unit, whose exponent and leading
# mantissa bits are a ready-made logarithmic index. With 256 knots to each doubling, a straight
# line between knots is within 1e-6 of a decade of the curve.
_KNOT_BITS = 8
_DOUBLINGS = 48
_SHIFT = 23 - _KNOT_BITS
_KNOTS = (_DOUBLINGS << _KNOT_BITS) + 1
_BITS_OF_ONE = 127 << 23
_LAST_POSITION = (_DOUBLINGS << 23) - 1
_ROWS = 32
_LINEAR = Linear()


class Scaler:
    """Turns chunks of one file into the wanted channels, compensated and transformed.

    Those are in the file's spelling or an equivalent one. Channels that `spillover` does not list
    pass through, and those without a transform stay linear.
    """

    def __init__(
        self,
        file_channels: Sequence[str],
        wanted_channels: Sequence[str],
        spillover: Spillover | None,
        transforms: Mapping[str, Transform],
    ) -> None:
        columns, matrix = unmixing_of(file_channels, wanted_channels, spillover)
        self._unmix = Product(matrix, columns=columns)
        self._chosen = tuple(transforms.get(channel, _LINEAR) for channel in wanted_channels)
        self._curves = _curves(self._chosen, self._unmix.width)

    def __call__(self, chunk: Cells) -> Singles:
        """Scale finite events of shape (events, file channels) into (events, wanted channels)."""
        values = np.empty((len(chunk), len(self._chosen)), np.float32)
        knots = np.empty((_ROWS, self._unmix.width), np.uint32)
        for start in range(0, len(chunk) if self._chosen else 0, BLOCK):
            linear, out = self._unmix(chunk[start : start + BLOCK]), values[start : start + BLOCK]
            _look_up(linear.ravel(), *self._curves, knots.ravel(), out)
        return values


def unmixing_of(
    file_channels: Sequence[str], wanted_channels: Sequence[str], spillover: Spillover | None
) -> tuple[Indices, Doubles]:
    """The file's columns, and the matrix that makes the wanted channels of them, compensated."""
    wanted = locate_channels(wanted_channels, file_channels)
    listed = locate_channels(spillover.channels, file_channels) if spillover else []
    # Sums run in the order of names, so the file's order cannot change their rounding.
    used = sorted({*listed, *wanted}, key=lambda i: channel_key(file_channels[i]))
    unmixing, places = np.eye(len(used)), [used.index(i) for i in listed]
    if spillover:
        unmixing[np.ix_(places, places)] = np.linalg.inv(spillover.matrix)
    unmixing = unmixing[:, [used.index(i) for i in wanted]]
    needed = unmixing.any(axis=1)
    return np.array(used, np.intp)[needed], unmixing[needed]


@lru_cache(maxsize=8)
def _curves(transforms: tuple[Transform, ...], width: int) -> tuple[NDArray[Any], ...]:
    """For `_ROWS` rows of `width` values: one over the unit, and the start in the tables.

    The tables come last. A linear channel starts at 0, where they have a line through the origin.
    """
    per_unit, starts = np.zeros(width, np.float32), np.zeros(width, np.uint32)
    tables, places = [np.array([0, 1], np.float32)], dict[Transform, int]()
    for column, each in enumerate(transforms):
        if not isinstance(each, Linear):
            if each not in places:
                places[each] = sum(map(len, tables))
                tables.append(_table(each))
            per_unit[column], starts[column] = 1 / each.unit, places[each]
    return np.tile(per_unit, _ROWS), np.tile(starts, _ROWS), np.concatenate(tables)


@lru_cache(maxsize=256)
def _table(transform: Transform) -> Singles:
    """The transform at each knot: positive values, then negative ones."""
    assert not isinstance(transform, Linear)
    bits = _BITS_OF_ONE + (np.arange(_KNOTS, dtype=np.int32) << _SHIFT)
    knots = (bits.view(np.float32).astype(np.float64) - 1) * transform.unit
    return transform.apply(np.concatenate([knots, -knots])).astype(np.float32)


@kernel()
def _look_up(
    values: Singles,
    per_unit: Singles,
    starts: NDArray[np.uint32],
    tables: Singles,
    knots: NDArray[np.uint32],
    out: Singles,
) -> None:
    """The first loop is apart so that it can run in vectors. It spoils the flat `values`."""
    width = len(knots) // _ROWS
    for first in range(0, len(out), _ROWS):
        along = values[first * width : (first + _ROWS) * width]
        for i in range(len(along)):
            value, start = along[i], starts[i]
            bits = np.float32(abs(value) * per_unit[i] + np.float32(1)).view(np.uint32)
            position = min(np.uint32(bits - _BITS_OF_ONE), np.uint32(_LAST_POSITION))
            negative = np.float32(value).view(np.uint32) >> 31
            knot = np.uint32(start + (position >> _SHIFT) + _KNOTS * negative)
            part = np.float32(np.int32(position & ((1 << _SHIFT) - 1))) * np.float32(2.0**-_SHIFT)
            knots[i], along[i] = knot if start else start, part if start else value
        for row in range(len(along) // width):
            for column in range(out.shape[1]):
                at = np.uintp(row * width + column)
                left, right = tables[knots[at]], tables[np.uint32(knots[at] + 1)]
                out[np.uintp(first + row), column] = left + along[at] * (right - left)
