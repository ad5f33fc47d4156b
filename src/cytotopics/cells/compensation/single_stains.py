"""A spillover matrix from single-stain controls, and what is wrong with them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.compensation.control_fit import FEWEST_EVENTS, ControlEvents, DyeFit, fit_dye
from cytotopics.cells.compensation.spillover import Spillover, checked_spillover, gains_of
from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.channels import channel_key, is_compensated, locate_channels
from cytotopics.cells.panel.matching import Panel
from cytotopics.errors import InputError, Problems, listing, located
from cytotopics.fcs.event_file import EventFile
from cytotopics.study.stain_table import Stain, scatter_channels

MOST_EVENTS = 100_000  # of each control
SATURATED = 0.999  # of a detector's range
MISLABELLED = 2.5  # times as bright in another channel; voltages explain less
SAME_DYE = 0.8  # the product of two dyes' spill into each other, which no voltage changes
MOST_ERROR = 0.01


class StainMatrix(NamedTuple):
    spillover: Spillover
    warnings: list[str]


class _Control(NamedTuple):
    name: str  # as the table has it
    events: ControlEvents  # less those that are off the scale
    saturated: Doubles  # the values of those


def matrix_from_stains(
    stains: Sequence[Stain], panel: Panel, stained: Sequence[str], samples: Mapping[str, EventFile]
) -> StainMatrix:
    """The matrix of the controls' channels and of the `stained` ones, as the samples name them.

    A stained channel without a control is cleared of the other dyes, and its own stays in them.
    Controls are judged as the first sample's $PnG would store them, and the matrix is of chunks.
    """
    problems, files, dyes = Problems(), {}, dict[str, Stain]()
    for stain in stains:
        with problems.catch(stain.place):
            files[stain] = _open(stain)
            channel = stain.channel and _channel(stain.channel, files[stain], panel)
            if channel and dyes.setdefault(channel, stain) != stain:
                raise InputError(f"'{dyes[channel].name}' is the control of '{channel}'. Keep one.")
    problems.raise_any()
    bare = [c for c in stained if channel_key(c) not in map(channel_key, dyes)]
    recorded = set.intersection(*({*map(channel_key, file.channels)} for file in files.values()))
    channels = sorted([*dyes, *(c for c in bare if channel_key(c) in recorded)])
    gains = gains_of(channels, next(iter([*samples.values(), *files.values()])))
    unstained, fits, warnings = [], dict[str, DyeFit](), list[str]()
    for stain in (stain for stain in stains if not stain.channel):
        with problems.catch(stain.place):
            unstained.append(_read(stain, files[stain], channels, gains).events)
    for channel, stain in dyes.items():
        with problems.catch(stain.place):
            control = _read(stain, files[stain], channels, gains)
            fits[channel] = _fit(control, channel, channels, unstained)
            warnings += _doubts(control, fits[channel], channel, channels)
    matrix = np.eye(len(channels))
    for channel, fit in fits.items():
        matrix[channels.index(channel)] = fit.spill
    problems.add(*_confused(matrix, channels, dyes))
    problems.raise_any()
    if bare:
        warnings.append(
            f"No single stain was given for {listing(bare)}, so that dye's spillover stays in the "
            "other channels. Add a control if it spills."
        )
    warnings += _other_voltages(channels, list(files.values()), samples)
    with located("[preprocess] single_stains"):
        return StainMatrix(
            checked_spillover(channels, matrix.round(6) + 0).divided(gains), warnings
        )


def _open(stain: Stain) -> EventFile:
    file = open_events(stain.path)
    if any(map(is_compensated, file.channels)):
        raise InputError(
            f"'{stain.name}' is compensated already. Give the file as it was acquired."
        )
    return file


def _channel(name: str, file: EventFile, panel: Panel) -> str:
    """By the control's own name for the channel, or else by whatever finds it in the panel."""
    own = [channel for channel in file.channels if channel_key(channel) == channel_key(name)]
    channel = own[0] if own else panel.find(name)
    roles = dict(zip(map(channel_key, panel.channels), panel.roles, strict=True))
    if roles.get(channel_key(channel)) in ("scatter", "time"):
        raise InputError(f"'{name}' is no fluorescence channel. Name the channel of the dye.")
    return channel


def _read(stain: Stain, file: EventFile, channels: Sequence[str], gains: Doubles) -> _Control:
    with located(f"'{stain.name}'"):
        columns = locate_channels(channels, file.channels)
    scatter = locate_channels(scatter_channels(file.channels), file.channels)
    keep = np.zeros(file.n_events, dtype=bool)
    keep[:: -(-file.n_events // MOST_EVENTS) or 1] = True
    events = np.concatenate([chunk[:, columns + scatter] for chunk in file.exact_chunks(keep)])
    events = events[np.isfinite(events).all(axis=1)].astype(np.float64)
    values, sizes = np.hsplit(events, [len(columns)])
    off = (values >= SATURATED * np.take(file.limits, columns)).any(axis=1)
    if np.count_nonzero(~off) < 2 * FEWEST_EVENTS:
        fault = "is saturated" if off.any() else f"has only {len(off)} events"
        raise InputError(f"'{stain.name}' {fault}. Record the control again.")
    values = values * gains
    return _Control(
        stain.name, ControlEvents(values, np.log(sizes.clip(1))).only(~off), values[off]
    )


def _fit(
    control: _Control, channel: str, channels: Sequence[str], unstained: Sequence[ControlEvents]
) -> DyeFit:
    own, events = channels.index(channel), control.events
    whole = ControlEvents(np.concatenate([events.values, control.saturated]), events.scatter)
    levels = np.array([whole.level(column) for column in range(len(channels))])
    dark = [[each.level(column) for column in range(len(channels))] for each in unstained]
    rise = levels - (np.min(dark, axis=0) if dark else np.quantile(whole.values, 0.02, axis=0))
    with located(f"'{control.name}' cannot be the control of '{channel}'"):
        brightest = int(rise.argmax())
        if rise[brightest] > MISLABELLED * abs(rise[own]) and _is_stained(
            control, brightest, unstained
        ):
            raise InputError(
                f"it is far brighter in '{channels[brightest]}'. Correct the channel, if the tube "
                "is mislabelled or was swapped with another."
            )
        if len(control.saturated) >= FEWEST_EVENTS and not _is_stained(control, own, unstained):
            raise InputError(
                "its bright events are saturated (off the top of the scale). Record it again with "
                "less antibody, at the samples' voltages."
            )
        return fit_dye(events, own, unstained)


def _is_stained(control: _Control, column: int, unstained: Sequence[ControlEvents]) -> bool:
    with Problems().catch():
        return bool(fit_dye(control.events, column, unstained))
    return False


def _doubts(control: _Control, fit: DyeFit, channel: str, channels: Sequence[str]) -> Iterator[str]:
    subject = f"The single stain '{control.name}' ({channel})"
    if len(control.saturated) > fit.positives:
        yield (
            f"{subject} is mostly saturated. Its spillover rests on the {fit.positives:,} bright "
            "events that are on scale; record it again with less antibody."
        )
    if fit.error.max() > MOST_ERROR:
        yield (
            f"{subject} is dim or has few bright events, so its spillover into "
            f"'{channels[int(fit.error.argmax())]}' is uncertain by {2 * fit.error.max():.2f}. "
            "Use a brighter control, or record more events."
        )
    if fit.spill.max() > 1:
        yield (
            f"{subject} is {fit.spill.max():.1f} times as bright in "
            f"'{channels[int(fit.spill.argmax())]}' as in its own channel. Check that it is not "
            "mislabelled, and that it is stained."
        )
    if not fit.matched:
        yield (
            f"{subject} has no unstained events with the scatter of its bright ones, so "
            "autofluorescence may pass for spillover. Add an unstained tube of the same kind."
        )


def _confused(matrix: Doubles, channels: Sequence[str], dyes: Mapping[str, Stain]) -> Iterator[str]:
    for (i, one), (j, other) in combinations(enumerate(channels), 2):
        if (mutual := matrix[i, j] * matrix[j, i]) > SAME_DYE:
            fault = "be swapped" if mutual > 1 / SAME_DYE else "hold the same dye"
            yield (
                f"The single stains '{dyes[one].name}' ({one}) and '{dyes[other].name}' ({other}) "
                f"appear to {fault}. Correct their rows in the table."
            )


def _other_voltages(
    channels: Sequence[str], controls: Sequence[EventFile], samples: Mapping[str, EventFile]
) -> Iterator[str]:
    seen: dict[str, set[float]] = {channel_key(channel): set() for channel in channels}
    for file in (*controls, *samples.values()):
        for number, channel in enumerate(file.channels, 1):
            volts = file.keywords.get(f"$P{number}V", "").strip()
            if channel_key(channel) in seen and volts.replace(".", "", 1).isdecimal():
                seen[channel_key(channel)].add(float(volts))
    if changed := [channel for channel in channels if len(seen[channel_key(channel)]) > 1]:
        yield (
            f"The single stains and the samples were not all recorded at one voltage in "
            f"{listing(changed)}. A matrix holds only at its controls' voltages: give the other "
            "samples their own, in a `compensation` column of the sample table."
        )
