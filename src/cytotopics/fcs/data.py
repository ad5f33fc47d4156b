"""The DATA of an FCS file: how each channel is stored, and its conversion to scale values."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytotopics.errors import InputError
from cytotopics.fcs.keywords import EXPORT_AGAIN, whole_number

_WIDTHS = {"I": range(8, 65, 8), "F": [32], "D": [64], "A": range(1, 33)}


@dataclass(frozen=True)
class ChannelStorage:
    """How one channel is stored."""

    datatype: str  # I, F, D or A
    size: int  # bytes
    range: float  # $PnR; infinite if the file gives none
    decades: float  # of a log amplifier; 0 for a linear one
    floor: float  # the value of a log amplifier's lowest step; 0 for a linear one
    gain: float

    def scale(self, stored: NDArray) -> NDArray:
        """Channel values to scale values, by $PnE or else $PnG."""
        if self.decades:
            return self.floor * 10 ** (stored * (self.decades / self.range))
        return stored / self.gain

    @property
    def limit(self) -> float:
        """The highest scale value that the channel can record."""
        return float(np.float32(self.scale(np.array(self.range - 1))))


def storage_of(keywords: dict[str, str], number: int, is_time: bool) -> ChannelStorage:
    """Read the $Pn keywords of one channel. Time stays as stored."""
    prefix = f"$P{number}"
    datatype = (keywords.get(f"{prefix}DATATYPE") or keywords.get("$DATATYPE", "")).upper()
    if datatype not in _WIDTHS:
        raise InputError(f"$DATATYPE is {datatype!r:.20}, not I, F, D or A. {EXPORT_AGAIN}")
    bits = keywords.get(f"{prefix}B") != "*" and whole_number(keywords, f"{prefix}B")
    if bits not in _WIDTHS[datatype]:
        raise InputError(
            f"{prefix}B is {keywords[f'{prefix}B']!r:.20}, a width that cannot be read with "
            f"$DATATYPE {datatype}. Export the file as FCS 3.0 or 3.1."
        )
    top = _number(keywords.get(f"{prefix}R", ""))
    top = top if 1 < top < 1e20 else math.inf
    decades, floor, gain = 0.0, 0.0, 1.0
    if not is_time:
        # The standard allows floats no log amplification: they are scale values already.
        if datatype in "IA":
            decades, floor = _amplifier(keywords, prefix, top)
        gain = _gain(keywords, prefix)
    return ChannelStorage(
        datatype, bits if datatype == "A" else bits // 8, top, decades, floor, gain
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _amplifier(keywords: dict[str, str], prefix: str, top: float) -> tuple[float, float]:
    text = keywords.get(f"{prefix}E") or "0,0"
    first, _, second = text.partition(",")
    decades, floor = _number(first), _number(second or "0") or 1.0  # 4,0 is to be read as 4,1
    if decades == 0:
        return 0.0, 0.0
    if not (0 < decades <= 12 and 1e-12 < floor < 1e12 and top < math.inf):
        raise InputError(
            f"{prefix}E ({text!r:.40}) and {prefix}R do not describe an amplifier. {EXPORT_AGAIN}"
        )
    return decades, floor


def _gain(keywords: dict[str, str], prefix: str) -> float:
    text = keywords.get(f"{prefix}G") or "1"
    gain = _number(text.replace(",", ".")) or 1.0  # some instruments write 0 for no gain
    if not 1e-12 < gain < 1e12:
        raise InputError(f"{prefix}G is {text!r:.40}, which is not a gain. {EXPORT_AGAIN}")
    return gain


def byte_order(keywords: dict[str, str]) -> str:
    """NumPy's sign for $BYTEORD."""
    text = keywords.get("$BYTEORD", "")
    digits = text.replace(",", "").replace(" ", "")
    if digits and "12345678".startswith(digits):
        return "<"
    if digits and "87654321".endswith(digits):
        return ">"
    raise InputError(f"$BYTEORD is {text!r:.40}, not 1,2,3,4 or 4,3,2,1. {EXPORT_AGAIN}")


def decoder(
    storage: Sequence[ChannelStorage], order: str
) -> Callable[[NDArray[np.uint8]], NDArray[np.float32]]:
    """It turns bytes of shape (events, bytes per event) into scale values, and may reuse them."""
    floats = all(channel.datatype == "F" for channel in storage)
    gains = np.array([channel.gain for channel in storage], dtype=np.float32)
    divides = (gains != 1).any()

    @np.errstate(over="ignore", invalid="ignore")  # events that are not finite are dropped later
    def decode(raw: NDArray[np.uint8]) -> NDArray[np.float32]:
        if floats:
            values = raw.view(f"{order}f4").astype(np.float32, copy=False)
            return np.divide(values, gains, out=values) if divides else values
        values = np.empty((len(raw), len(storage)), dtype=np.float32)
        for column, stored in enumerate(stored_columns(raw, storage, order)):
            values[:, column] = storage[column].scale(stored)
        return values

    return decode


def stored_columns(
    raw: NDArray[np.uint8], storage: Sequence[ChannelStorage], order: str
) -> Iterator[NDArray]:
    """Each channel's values before scaling."""
    at = 0
    for channel in storage:
        yield _stored(raw[:, at : at + channel.size], channel, order)
        at += channel.size


def _stored(raw: NDArray[np.uint8], channel: ChannelStorage, order: str) -> NDArray:
    size = channel.size
    if channel.datatype == "A":
        try:
            return raw.view(f"S{size}")[:, 0].astype(np.float64)
        except ValueError as error:
            raise InputError(f"its ASCII events are not all numbers. {EXPORT_AGAIN}") from error
    if channel.datatype != "I":
        return raw.view(f"{order}f{size}")[:, 0]
    if size not in (1, 2, 4, 8):
        raw, size = np.pad(raw, [(0, 0), (8 - size, 0) if order == ">" else (0, 8 - size)]), 8
    stored = raw.view(f"{order}u{size}")[:, 0]
    if channel.range < 1 << 8 * channel.size:  # bits above the range hold other things
        stored = stored & (1 << (math.ceil(channel.range) - 1).bit_length()) - 1
    return stored
