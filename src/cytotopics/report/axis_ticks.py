"""Ticks in the instrument's units, for an axis that lies on a transformed scale."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from cytotopics.cells.transforms.scales import Clipped, Linear, Log, Transform
from cytotopics.cells.transforms.step import TransformChannels
from cytotopics.report.run_data import RunData

ROOM = 6  # labels that fit side by side along an axis: about 40 px for each
_SMALL_TICKS_PER_LABEL = 25
_STRAIGHT = 3  # a scale has hardly begun to bend at this many of its units
_DECADES = 12  # below the end of an axis
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Tick(NamedTuple):
    """`place` is on the transformed scale. The small ticks between decades have no `label`."""

    place: float
    label: str


def channel_ticks(run: RunData, name: str, low: float, high: float, room: int = ROOM) -> list[Tick]:
    """For a marker or channel of one panel's `run`."""
    return ticks(transform_of(run, name), low, high, room)


def transform_of(run: RunData, name: str) -> Transform:
    return run.once(_transforms).get(name, Linear())


def _transforms(run: RunData) -> dict[str, Transform]:
    """By marker, and by channel."""
    panel, step = run["panel"], run.results.model(TransformChannels.name, TransformChannels)
    own = dict(step.transforms) if step else {}
    named = zip(panel["marker"], panel["channel"], strict=True)
    return own | {marker: own.get(channel, Linear()) for marker, channel in named}


def ticks(scale: Transform, low: float, high: float, room: int = ROOM) -> list[Tick]:
    """From left to right. Labels are at least 1 / `room` of the axis apart.

    A curved scale has zero and powers of ten, as in FlowJo, if two of those are on the axis.
    Anything else has round numbers at even steps.
    """
    if not high > low:
        return []
    least, most = scale.invert([low, high]).tolist()
    gap = (high - low) / room

    def within(values: Iterable[float]) -> list[float]:
        floor = scale.floor if isinstance(scale, Log) else -math.inf
        slack = 1e-9 * (most - least)
        return [x for x in values if max(least - slack, floor) <= x <= most + slack]

    largest = max(-least, most)
    if not isinstance(scale, Linear | Clipped) and largest > _STRAIGHT * scale.unit:
        top = math.ceil(math.log10(largest))
        powers = [sign * 10.0**n for sign in (1, -1) for n in range(top, top - _DECADES, -1)]
        named = _spaced(scale, within([0, *powers]), gap)
        if len(named) > 1:
            small = within(times * power for times in range(1, 10) for power in powers)
            small = [x for x in small if abs(x) >= scale.unit]
            found = _spaced(scale, [*named, *small], gap / _SMALL_TICKS_PER_LABEL)
            return sorted(Tick(at, _power(x) if x in named else "") for x, at in found.items())
    for steps in range(room, 4 * room):  # a narrow axis needs finer steps to have two labels
        even = map(float, MaxNLocator(steps, steps=[1, 2, 5, 10]).tick_values(least, most))
        if len(named := _spaced(scale, within(even), gap)) > 1:
            break
    return sorted(Tick(at, in_short(x, 6, beside=largest)) for x, at in named.items())


def in_short(value: float, digits: int = 3, beside: float = 0) -> str:
    """A value in the instrument's units: 0.25, 1,250, 50K, 1.2M; and 5K `beside` 10K."""
    value = float(f"{value:.{digits}g}") + 0.0
    large = max(abs(value), beside) >= 1e4
    size, letter = next(
        (x for x in [(1e6, "M"), (1e3, "K")] if large and abs(value) >= x[0]), (1, "")
    )
    return f"{value / size:,.10g}{letter}".replace("-", "−")


def _spaced(scale: Transform, values: list[float], gap: float) -> dict[float, float]:
    """With its place, each value that is `gap` away from all that were taken before it."""
    taken: dict[float, float] = {}
    for value, place in zip(values, scale.apply(np.array(values)).tolist(), strict=True):
        if all(abs(place - other) >= 0.999 * gap for other in taken.values()):
            taken[value] = place
    return taken


def _power(value: float) -> str:
    if not value:
        return "0"
    return "−" * (value < 0) + "10" + str(round(math.log10(abs(value)))).translate(_RAISED)
