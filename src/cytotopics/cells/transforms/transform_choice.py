"""Which transform each channel of a cohort gets."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.panel.channels import channel_key, is_signal, locate_channels
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.transforms import stored_scale
from cytotopics.cells.transforms.negatives import fit_widths, knee
from cytotopics.cells.transforms.scales import (
    DEFAULT_TOP,
    Arcsinh,
    Biexponential,
    Clipped,
    Linear,
    Log,
    Logicle,
    Transform,
)
from cytotopics.cells.transforms.stored_scale import StoredChannel
from cytotopics.errors import InputError, Problems, listing
from cytotopics.fcs.event_file import EventFile

Setting = Literal["auto", "biexponential", "logicle", "arcsinh", "none"]

MASS_COFACTOR = 5.0
DEFAULT_SPREAD = 200  # how far below zero unstained cells reach where the default width suits


class TransformChoice(NamedTuple):
    """`transforms` is by channel; `description` is plain JSON.

    `typed` has, for each channel that was fitted, the scale of a gating template's numbers.
    """

    transforms: dict[str, Transform]
    description: dict[str, Any]
    warnings: list[str]
    typed: dict[str, Transform]
    left: list[str]  # the stained channels that are transformed already,
    raw: list[str]  # and those that surely are not
    throughout: bool  # whether every value of every marker is on the scale that `description` names


def choose_transforms(
    panel: Panel,
    files: Mapping[str, EventFile],
    setting: Setting = "auto",
    cofactor: float | None = None,
    parameters: Mapping[str, Transform] | None = None,
    clustered: Sequence[str] = (),
    spillovers: Mapping[str, Spillover | None] | None = None,
    keep_log: bool = True,
) -> TransformChoice:
    """Give every fluorescence or isotope channel its transform.

    `parameters`, by channel or marker, take precedence. Scatter stays linear unless `clustered`. A
    few thousand events of each file are read. Under "auto", with no `cofactor` or `parameters`,
    widths are fitted to those events as `spillovers` compensate them, and unless `keep_log`, a log
    scale's first decade is made linear.
    """
    roles = dict(zip(panel.channels, panel.roles, strict=True))
    labels = zip(panel.channels, panel.markers, strict=True)
    signals = [c for c, marker in labels if is_signal(c, marker) and roles[c] != "time"]
    channels = [c for c in panel.channels if c in {*signals, *clustered} and roles[c] != "time"]
    judged = panel.with_role("marker") or channels
    seen = list(dict.fromkeys([*judged, *channels]))
    stored = _judge_all(files, seen, len(judged), panel.mass_cytometry) if judged else {}
    scale = _cohort_scale(stored, setting)
    shown = {c: {s: each.channels[i] for s, each in stored.items()} for i, c in enumerate(seen)}
    left = [c for c in seen if _is_transformed(shown[c].values(), scale)]
    usual = _usual(setting, scale, list(stored.values()), panel.mass_cytometry, cofactor)
    transforms = dict.fromkeys(channels, usual)
    if setting == "auto" and scale == "log-amplified":
        transforms |= _by_amplifier(files, signals, judged)
        if not (keep_log or cofactor or parameters):
            usual, transforms = _unpiled(usual), {c: _unpiled(t) for c, t in transforms.items()}
    given, warnings = _given(panel, parameters or {})
    typed: dict[str, Transform] = {}
    if setting == "auto" and scale != "log-amplified":
        _refuse_mixed({c: shown[c] for c in judged if c not in given}, spillovers or {})
        raw = _usual(setting, "linear", list(stored.values()), panel.mass_cytometry, cofactor)
        transforms = {c: _as_stored(shown[c].values()) if c in left else raw for c in channels}
        warnings += _about_stored(panel, {c: transforms[c] for c in judged if c not in given})
        if set(judged) <= set(left):  # a template knows such a file's other channels as stored
            typed = {c: Linear() for c in channels if c not in left and c not in given}
        if not (cofactor or parameters) and isinstance(raw, Biexponential):
            standard = {c: raw for c in signals if c not in left}
            fitted = fit_widths(standard, files, spillovers or {})
            transforms |= fitted
            if scale != "in display channels" and set(judged) & set(left):
                # Markers are compared with each other, so all should span a few units.
                transforms |= {c: Arcsinh(cofactor=_rounded(knee(fitted[c]))) for c in fitted}
            typed = dict(standard) | typed
    if cofactor and not any(isinstance(transforms[c], Arcsinh) for c in {*channels} - {*given}):
        warnings.append(
            f"[preprocess] cofactor had no effect, as no channel is left to take it (the "
            f'transform is {_name(usual)}). Remove it, or set transform = "arcsinh".'
        )
    if given and (rest := [channel for channel in judged if channel not in given]):
        warnings.append(
            f"The transform parameters leave out {listing(rest)}: they get the default."
        )
    again = setting != "auto" or given.keys() & set(left)
    if scale in stored_scale.NOT_LINEAR and setting != "none" and (again or {*judged} <= {*left}):
        outcome = "the study transforms them again" if again else "they were left as they are"
        warnings.append(f"The files' values appear to be {scale}; {outcome}.")
    transforms |= given
    description = {"transform": _name(usual), **usual.model_dump(exclude={"kind"}), "data": scale}
    if special := {c: each.model_dump() for c, each in transforms.items() if each != usual}:
        description["per_channel"] = special
    throughout = not any(each.raw or each.wild for c in judged for each in shown[c].values())
    large = [c for c in seen if any(each.raw for each in shown[c].values())]
    return TransformChoice(transforms, description, warnings, typed, left, large, throughout)


def _is_transformed(shown: Collection[StoredChannel], scale: stored_scale.Scale) -> bool:
    """A channel that is too dim to tell is taken to be like most of the others."""
    if scale == "log-amplified" or any(each.raw for each in shown):
        return False
    return scale != "linear" or 2 * sum(each.transformed for each in shown) > len(shown)


def _as_stored(shown: Collection[StoredChannel]) -> Transform:
    if not any(each.wild for each in shown):
        return Linear()
    low, high = zip(*(each.ends for each in shown), strict=True)
    return Clipped(low=math.floor(min(low)), high=math.ceil(max(high)))


def _about_stored(panel: Panel, transforms: Mapping[str, Transform]) -> Iterator[str]:
    left = [panel.label(c) for c, each in transforms.items() if isinstance(each, Linear | Clipped)]
    if left and (raw := [name for name in map(panel.label, transforms) if name not in left]):
        yield (
            f"The values of {listing(left)} appear to be transformed already, and were left as "
            f"they are; those of {listing(raw)} do not, and were transformed."
        )
    if wild := [panel.label(c) for c, each in transforms.items() if isinstance(each, Clipped)]:
        yield (
            f"A few values of {listing(wild)} lie far beyond the transformed scale of the rest. "
            "They were moved to its ends."
        )


def _refuse_mixed(
    shown: Mapping[str, Mapping[str, StoredChannel]],
    spillovers: Mapping[str, Spillover | None],
) -> None:
    """A marker that only some files hold transformed would part those files from the rest."""
    problems = Problems()
    for channel, by_sample in shown.items():
        # A tube that is still to be compensated is as the instrument wrote it, however dim.
        done = [s for s, each in by_sample.items() if each.transformed and not spillovers.get(s)]
        if done and (raw := [sample for sample, each in by_sample.items() if each.raw]):
            problems.add(
                f"Channel '{channel}' is already transformed in {listing(done, 4)}, but linear in "
                f"{listing(raw, 4)}. Export them all in the same way, or exclude the odd ones. If "
                "it is only dim in the first, set [preprocess] transform."
            )
    problems.raise_any()


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _name(transform: Transform) -> str:
    return "none" if isinstance(transform, Linear) else transform.kind


def _judge_all(
    files: Mapping[str, EventFile], channels: Sequence[str], deciding: int, mass: bool
) -> dict[str, stored_scale.StoredScale]:
    fewest = min(
        stored_scale.FEWEST_TO_JUDGE, max((file.n_events for file in files.values()), default=0)
    )
    problems, stored = Problems(), {}
    for sample, file in sorted(files.items()):
        if file.n_events >= max(fewest, 1):
            with problems.catch():
                stored[sample] = stored_scale.judge_scale(
                    file, locate_channels(channels, file.channels), mass, deciding
                )
    problems.raise_any()
    return stored


def _cohort_scale(
    stored: Mapping[str, stored_scale.StoredScale], setting: Setting
) -> stored_scale.Scale:
    samples: dict[stored_scale.Scale, list[str]] = {}
    firm = {sample: each for sample, each in stored.items() if each.firm}
    for sample, each in (firm or stored).items():
        samples.setdefault(each.scale, []).append(sample)
    if len(samples) > 1 and (setting == "auto" or "already transformed" in samples):
        told = "; ".join(f"{scale} in {listing(names, 4)}" for scale, names in samples.items())
        cure = "" if "already transformed" in samples else ", or set [preprocess] transform"
        raise InputError(
            f"The samples are on different scales: values are {told}. Export them all in the "
            f"same way, or exclude the odd ones{cure}."
        )
    return next(iter(samples)) if len(samples) == 1 else "linear"


def _usual(
    setting: Setting,
    scale: stored_scale.Scale,
    stored: list[stored_scale.StoredScale],
    mass: bool,
    cofactor: float | None,
) -> Transform:
    """The transform of channels that have no settings of their own."""
    if setting == "arcsinh" or (setting == "auto" and mass and scale == "linear"):
        return Arcsinh(cofactor=cofactor or (MASS_COFACTOR if mass else Arcsinh().cofactor))
    if setting != "auto":
        named: dict[str, Transform] = {"biexponential": Biexponential(), "logicle": Logicle()}
        return named.get(setting, Linear())
    if scale == "log-amplified":
        return Log(floor=min(each.floor for each in stored if each.scale == scale))
    return _fitted_biexponential(stored) if scale == "linear" else Linear()


def _fitted_biexponential(stored: list[stored_scale.StoredScale]) -> Biexponential:
    """The default, stretched to an instrument whose range is far from 18 bits."""
    top = min(max((each.top for each in stored), default=DEFAULT_TOP), 2.0**32)
    top = 2.0 ** math.ceil(math.log2(max(top, 1)) - 0.05)
    default = Biexponential()
    if top <= stored_scale.DISPLAY_TOP:
        return Biexponential(top=top)
    if top <= DEFAULT_TOP:
        return default
    # Too narrow a linear region would split unstained cells into two false populations.
    spread = max(float(np.median([each.spread for each in stored])) / DEFAULT_SPREAD, 1)
    return Biexponential(
        top=top,
        positive_decades=round(default.positive_decades + math.log10(top / DEFAULT_TOP), 2),
        width_basis=default.width_basis * 2 ** min(round(math.log2(spread)), 5),
    )


def _by_amplifier(
    files: Mapping[str, EventFile], channels: Sequence[str], judged: Sequence[str]
) -> dict[str, Transform]:
    """Where files declare log amplifiers, each channel keeps the scale it was acquired on."""
    amplified = {sample: file for sample, file in sorted(files.items()) if any(file.log_floors)}
    places = {s: locate_channels(channels, file.channels) for s, file in amplified.items()}
    chosen: dict[str, Transform] = {}
    for i, channel in enumerate(channels if amplified else ()):
        floors = {s: file.log_floors[places[s][i]] for s, file in amplified.items()}
        linear = [sample for sample, floor in floors.items() if not floor]
        if not linear:
            chosen[channel] = Log(floor=min(floors.values()))
        elif len(linear) < len(floors) and channel in judged:
            raise InputError(
                f"Channel '{channel}' is log-amplified in some samples but linear in "
                f"{listing(linear)}. Exclude those, or set [preprocess] transform."
            )
        else:
            top = max(file.limits[places[s][i]] for s, file in amplified.items())
            chosen[channel] = Linear() if top <= stored_scale.DISPLAY_TOP else Biexponential()
    return chosen


def _unpiled(scale: Transform) -> Transform:
    """Log amplifiers are set for negatives to fill the first decade, and many pile up at its floor.

    On a log scale that pile lies as far from the other negatives as dim cells do.
    """
    return Arcsinh(cofactor=_rounded(10 * scale.floor)) if isinstance(scale, Log) else scale


def _given(
    panel: Panel, parameters: Mapping[str, Transform]
) -> tuple[dict[str, Transform], list[str]]:
    """The user's transforms by channel. A lab's table may list channels that are not in use."""
    known = {channel_key(panel.label(channel)): channel for channel in panel.channels}
    known |= {channel_key(channel): channel for channel in panel.channels}
    given: dict[str, Transform] = {}
    unknown = []
    for name, transform in parameters.items():
        channel = known.get(channel_key(name))
        if channel is None or panel.roles[panel.channels.index(channel)] == "time":
            unknown.append(name)
        elif given.setdefault(channel, transform) != transform:
            raise InputError(f"The transform parameters list '{channel}' twice. Keep one row.")
    if unknown and not given:
        raise InputError(
            f"The transform parameters name none of the files' channels: they have "
            f"{listing(unknown, 4)}, and the files {listing(panel.channels, 4)}."
        )
    unused = f"The transform parameters for {listing(unknown)} match no channel and were not used."
    return given, [unused] if unknown else []
