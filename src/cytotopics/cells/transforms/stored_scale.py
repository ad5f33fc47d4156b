"""Tell from a file's keywords and values what scale it is stored on."""

import math
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from cytotopics.cells.arrays import Singles
from cytotopics.cells.compensation.spillover import awaits_compensation
from cytotopics.cells.transforms.scales import DEFAULT_TOP
from cytotopics.fcs.event_file import EventFile

Scale = Literal["linear", "log-amplified", "already transformed", "in display channels"]

NOT_LINEAR = ("already transformed", "in display channels")
FEWEST_TO_JUDGE = 100  # events
WILD_SHARE, WILD_EVENTS = 0.01, 5  # so many values may be anything, without saying anything
TRANSFORMED_TOP = 20  # no logicle, arcsinh or log of a measurement comes near this
BRIGHTEST = 12  # and the brightest cells stay below this
PANEL_SPAN = 7.0  # in e-folds, from the dimmest cells of a panel to its brightest
DISPLAY_TOP = 4600  # display scales have up to 4096 channels, and a few events lie beyond
DISPLAY_ZERO = 200  # on a display scale, unstained cells lie above this channel
LOG_AMPLIFIER_TOP = 10_000  # four decades


class StoredChannel(NamedTuple):
    """What one channel of one file shows. With neither flag, it may be dim or transformed."""

    raw: bool
    transformed: bool
    wild: bool = False  # it is not raw, yet a few of its values are beyond its scale
    ends: tuple[float, float] = (0, 0)  # of the values that are within that scale


class StoredScale(NamedTuple):
    """What one file shows."""

    scale: Scale  # of most of its channels
    firm: bool  # false if a dim tube on a linear scale could look the same
    floor: float  # the lowest value, if the file is log-amplified
    top: float  # the end of the instrument's range
    spread: float  # how far below zero the values of a typical channel reach
    channels: list[StoredChannel]


class _Shown(NamedTuple):
    """What one channel of one file shows, whichever others are judged with it."""

    levels: list[float]
    as_measured: StoredChannel
    on_display: StoredChannel


def judge_scale(
    file: EventFile,
    columns: list[int],
    mass_cytometry: bool = False,
    deciding: int | None = None,
    ordered: Singles | None = None,
) -> StoredScale:
    """Judge a file's stained `columns`, and the file by the first `deciding` of them.

    `ordered` is the file's glance as sorted rows, (channels, events), if that is at hand.
    """
    # This instrument's linear scale ends at 1,000, and its unstained cells lie around 1.
    is_macsquant = "macsquant" in file.keywords.get("$CYT", "").lower()

    def examine() -> list[_Shown]:
        rows = np.sort(file.glance().T.copy()) if ordered is None else ordered
        return [_shown(each, mass_cytometry, is_macsquant) for each in rows]

    shown = file.once(("scale", mass_cytometry, is_macsquant), examine)
    levels, channels, displayed = zip(*(shown[column] for column in columns), strict=True)
    least, low, middle, high, most = np.transpose(levels[:deciding])
    limit = max(file.limits[column] for column in columns[:deciding])
    floors = [file.log_floors[column] for column in columns[:deciding] if file.log_floors[column]]
    may_be_either = not (mass_cytometry or is_macsquant)
    raw = sum(each.raw for each in channels[:deciding])
    transformed = sum(each.transformed for each in channels[:deciding])
    # Log-amplified values made linear again start at 1 and span four decades.
    four_decades = abs(limit - LOG_AMPLIFIER_TOP) <= 1
    within_decades = least.min() >= 0.1 and most.max() <= LOG_AMPLIFIER_TOP + 1
    # On a linear scale most cells crowd near zero; on a display scale they fill it.
    fits = np.array([not each.raw for each in displayed[:deciding]])
    most_fit = fits.all() or np.mean(fits & (low >= DISPLAY_ZERO)) >= 2 / 3
    fills = most_fit and median(low) >= 0 and median(middle - 0.15 * high) > 0

    scale: Scale = "linear"
    firm = True
    if floors or (raw and may_be_either and within_decades and four_decades):
        scale = "log-amplified"
    elif not raw or (transformed > raw and not (within_decades and median(least) >= 1)):
        scale, firm = "already transformed", bool(transformed) or may_be_either
    elif may_be_either and fills and limit <= DISPLAY_TOP:
        scale = "in display channels"
    elif may_be_either and not awaits_compensation(file):
        if fills and median(middle) >= DISPLAY_ZERO:
            scale, firm = "in display channels", limit == math.inf or median(low) >= DISPLAY_ZERO
        elif within_decades and median(least) <= 2:
            scale, firm = "log-amplified", False
    floor = min(floors, default=1 if least.min() >= 1 else 0.1)
    top = limit if limit < math.inf else max(high.max(), DEFAULT_TOP)
    channels = displayed if scale == "in display channels" else channels
    return StoredScale(scale, firm, floor, top, -median(low), list(channels))


def _shown(ordered: Singles, mass_cytometry: bool, is_macsquant: bool) -> _Shown:
    """The levels are the least, low, middle, high and greatest values, less any that are wild."""
    wild = min(max(int(WILD_SHARE * len(ordered)), WILD_EVENTS), len(ordered) // 20)
    low, high = ordered.item(wild), ordered.item(-1 - wild)
    reach = max(-low, high)
    tame = _up_to(ordered, 10 * reach) if high <= DISPLAY_TOP else ordered
    levels = [tame.item(round(share * (len(tame) - 1))) for share in (0, 0.01, 0.5, 0.999, 1)]

    def within(top: float, transformed: bool) -> StoredChannel:
        if reach > top:
            return StoredChannel(raw=True, transformed=False)
        kept = _up_to(ordered, top)
        ends = kept.item(0), kept.item(-1)
        return StoredChannel(False, transformed, len(kept) < len(ordered), ends)

    transformed = not is_macsquant and _looks_transformed(ordered, low, high, mass_cytometry)
    return _Shown(levels, within(TRANSFORMED_TOP, transformed), within(DISPLAY_TOP, True))


def _up_to(ordered: Singles, top: float) -> Singles:
    """The values that lie no further than `top` from zero."""
    end = np.float32(top)
    return ordered[ordered.searchsorted(-end) : ordered.searchsorted(end, "right")]


def _looks_transformed(ordered: Singles, low: float, high: float, mass_cytometry: bool) -> bool:
    """Small values alone prove nothing, as a dim channel has them too. Their shape tells more."""
    if high > BRIGHTEST or (ordered == np.rint(ordered)).mean() > 0.99:
        return False
    if mass_cytometry:  # few counts thin out from one upwards; transformed positives form a peak
        counts = np.histogram(ordered, np.arange(1, BRIGHTEST))[0]
        return bool(high < 9 and counts[2:].max() > 1.5 * counts[0] + WILD_EVENTS)
    return high > -2 * low  # noise reaches as far below zero as above
