"""A workspace sample's compensation matrix and axes, matched to its file's channels."""

import math
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import ValidationError

from cytotopics.cells.compensation.spillover import Spillover, checked_spillover
from cytotopics.cells.gating.flowjo.drawn import Axis, AxisScale
from cytotopics.cells.gating.flowjo.sample_elements import SAVE_AGAIN, number
from cytotopics.cells.panel.channels import is_compensated, role
from cytotopics.cells.transforms import scales
from cytotopics.errors import InputError, suggestion
from cytotopics.fcs.event_file import EventFile

MAX_MATRIX_CHANNELS = 500


class Axes:
    """Finds the axis of each parameter that a sample's gates name, and keeps them in `used`.

    A model that `divides_first` has its matrix on values divided by $PnG, and every axis's gain
    taken as written.
    """

    def __init__(self, sample: Element, file: EventFile, divides_first: bool) -> None:
        self.used: dict[str, Axis] = {}
        self._sample, self._file, self._divides_first = sample, file, divides_first
        self._plain = {_in_flowjo(channel): channel for channel in file.channels}
        self._plain |= {channel: channel for channel in file.channels}
        self._scales = {
            parameter.get("name"): scale
            for scale in sample.findall("Transformations/*")
            for parameter in scale.findall("parameter")
        }
        matrix = sample.find("spilloverMatrix")
        self.matrix = self.spillover = None if matrix is None else _spillover(matrix, file)
        if self.matrix and not divides_first:
            self.spillover = self.matrix.for_chunks(file)
        self._compensated = {}
        if matrix is not None and self.spillover is not None:
            prefix, suffix = matrix.get("prefix", "Comp-"), matrix.get("suffix", "")
            self._compensated = {
                f"{prefix}{name}{suffix}": channel
                for name, channel in self._plain.items()
                if channel in self.spillover.channels
            }

    def scale(self, name: str) -> AxisScale:
        if name not in self.used:
            self.used[name] = self._axis(name)
        return self.used[name].scale

    def has_ends(self, name: str) -> bool:
        """Whether the workspace says where an axis ends. FlowJo may leave that out, or write 0."""
        element = self._scales[name]
        if element.tag != "linear":
            return True
        top = number(element, "maxRange") if element.get("maxRange") else None
        return top is not None and (top != 0 or number(element, "minRange", 0) != 0)

    def _endless(self, name: str) -> AxisScale:
        """A linear axis that reaches well past all its gates, so that its ends change none."""
        places = [0.0]
        for gate in self._sample.iterfind(".//Gate/*"):
            for nth, side in enumerate(gate.findall("dimension"), 1):
                if any(each.get("name") == name for each in side):
                    places += [number(side, end, 0) for end in ("min", "max")]
                    places += [number(c, "value") for c in gate.findall(f"*/coordinate[{nth}]")]
        reach = 2 * max(map(abs, places)) or 1
        return AxisScale(transform=scales.Linear(), low=-reach, high=reach)

    def _gain(self, element: Element, channel: str) -> float:
        """From a chunk's values to FlowJo's: the stored ones, or for time, seconds.

        A time axis's gain is the seconds in a tick. Where FlowJo has not worked that out, it is 1
        and $TIMESTEP serves. The gain of any other axis moves no gate.
        """
        file, gain = self._file, number(element, "gain", 1)
        if not self._divides_first:
            if role(channel, "") != "time":
                gain = 1
            elif gain == 1 and channel.casefold() == "time" and "$TIMESTEP" in file.keywords:
                gain = file.time_step or 1
        return gain * file.gains[file.channels.index(channel)]

    def _axis(self, name: str) -> Axis:
        channel = self._compensated.get(name) or self._plain.get(name)
        if channel is None:
            raise InputError(
                f"it is drawn on '{name}', which is neither a channel of {self._file.path.name} "
                f"nor in its matrix. {suggestion(name, [*self._compensated, *self._plain])}"
            )
        element = self._scales.get(name)
        if element is None:
            raise InputError(f"the workspace gives no scale for '{name}'. {SAVE_AGAIN}")
        try:
            scale = _scale(element, name) if self.has_ends(name) else self._endless(name)
        except (ValidationError, ArithmeticError):
            scale = None
        if scale is None or not _is_sound(scale):
            raise InputError(
                f"the {element.tag} scale of '{name}' has impossible settings. Reset that axis."
            )
        gain = self._gain(element, channel)
        if not 1e-12 < gain < 1e12:
            raise InputError(f"the gain of '{name}' is impossible. Reset that axis in FlowJo.")
        applies = self.matrix is not None and not self.matrix.is_identity
        compensated = applies and name in self._compensated
        return Axis(channel=channel, compensated=compensated, gain=gain, scale=scale)


def _in_flowjo(channel: str) -> str:
    return channel.replace("/", "_")


def _is_sound(scale: AxisScale) -> bool:
    unit = 1 if isinstance(scale.transform, scales.Linear) else scale.transform.unit
    return 1e-12 < unit < 1e12 and 1e-9 < scale.high - scale.low < 1e30


def _scale(element: Element, name: str) -> AxisScale:
    if element.tag == "linear":
        low, high = number(element, "minRange", 0), number(element, "maxRange")
        return AxisScale(transform=scales.Linear(), low=low, high=high)
    if element.tag == "log":
        log = scales.Log(floor=number(element, "offset"))
        low = math.log10(log.floor)
        return AxisScale(transform=log, low=low, high=low + number(element, "decades"))
    if element.tag == "biex":
        biexponential = scales.Biexponential(
            width_basis=number(element, "width"),
            negative_decades=max(number(element, "neg"), 0),
            positive_decades=number(element, "pos"),
            top=number(element, "maxRange"),
        )
        return AxisScale(transform=biexponential, low=0, high=scales.BIEXPONENTIAL_CHANNELS)
    if element.tag not in ("logicle", "fasinh"):
        raise InputError(
            f"the axis of '{name}' is {element.tag}, which is not supported. In FlowJo, change it "
            "to linear, log, biex, logicle or arcsinh."
        )
    top, decades, extra = (number(element, letter) for letter in "TMA")
    if element.tag == "logicle":
        width = number(element, "W")
        logicle = scales.Logicle(
            top=top, width=width, positive_decades=decades, negative_decades=extra
        )
        return AxisScale(transform=logicle, low=0, high=decades)
    arcsinh = scales.Arcsinh(cofactor=top / math.sinh(decades * math.log(10)))
    return AxisScale(transform=arcsinh, low=-extra * math.log(10), high=decades * math.log(10))


def _spillover(matrix: Element, file: EventFile) -> Spillover | None:
    """None if the file was exported with its values already compensated."""
    if matrix.get("spectral") == "1":
        raise InputError(
            "its matrix is a spectral unmixing, which is not supported. Export the unmixed "
            "files from FlowJo, and gate those."
        )
    rows = matrix.findall("spillover")
    if not 0 < len(rows) <= MAX_MATRIX_CHANNELS:
        raise InputError(
            f"its matrix has {len(rows):,} rows; 1 to {MAX_MATRIX_CHANNELS} can be read. "
            f"{SAVE_AGAIN}"
        )
    names = [row.get("parameter", "") for row in rows]
    entries = [
        {each.get("parameter"): number(each, "value") for each in row.findall("coefficient")}
        for row in rows
    ]
    values = [[entry.get(name, np.nan) for name in names] for entry in entries]
    spillover = checked_spillover(names, values).on(file.channels)
    again = [c for c in spillover.channels if is_compensated(c) and _in_flowjo(c) not in names]
    return None if again or not spillover.channels else spillover
