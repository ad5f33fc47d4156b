"""The channels that a cohort shares, and what each one measures."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from cytotopics.cells.panel.added_columns import judge_values
from cytotopics.cells.panel.channels import (
    Role,
    antigen,
    antigens,
    channel_key,
    detector,
    find_channel,
    find_time,
    is_compensated,
    is_isotope,
    role,
    stain_key,
)
from cytotopics.cells.panel.roles import STAINED, Channel, describe, has_labels, matrix_channels
from cytotopics.cells.panel.signalling import signalling
from cytotopics.errors import InputError, Problems, listing, suggestion
from cytotopics.fcs.event_file import EventFile
from cytotopics.frozen import Frozen


class Panel(Frozen):
    """Channels sorted by name, with their markers and roles in the same order."""

    channels: tuple[str, ...]
    markers: tuple[str, ...]
    roles: tuple[Role, ...]
    mass_cytometry: bool
    time_channel: str | None = None
    reasons: tuple[str, ...] = ()  # for each role; a model of format 1 has none
    states: tuple[str, ...] = ()  # the channels of state markers; other markers are of type

    def antigens(self, channel: str) -> tuple[str, ...]:
        """The standard names of what a channel is stained for: several in a dump channel.

        There are none for an unknown antigen, or a channel that is no marker or viability stain.
        """
        at = self.channels.index(channel)
        return antigens(channel, self.markers[at]) if self.roles[at] in STAINED else ()

    def find(self, name: str) -> str:
        """The channel meant by a channel name, a marker name or one of `label`'s names."""
        by_label = {label: channel for channel, label in self._labels().items()}
        if name in by_label and name not in self.channels:
            return by_label[name]
        found = find_channel(name, self.channels, self.markers)
        if channel_key(found) == channel_key(name):
            return found
        # Of the readings of one marker, the one in use is meant.
        rows = list(zip(self.channels, self.markers, self.roles, strict=True))
        label = self.markers[self.channels.index(found)]
        used = [c for c, marker, kind in rows if label and marker == label and kind in STAINED]
        return used[0] if len(used) == 1 else found

    def label(self, channel: str) -> str:
        """A readable name that no other channel has: `CD16` for `209Bi_CD16`."""
        return self._labels()[channel]

    def with_role(self, *roles: str) -> list[str]:
        return [c for c, kind in zip(self.channels, self.roles, strict=True) if kind in roles]

    def default_markers(self) -> list[str]:
        """The channels that are clustered unless the study names others."""
        markers = self.with_role("marker")
        return [channel for channel in markers if channel not in self.states] or markers

    def marker_class(self, channel: str) -> str:
        """`type` or `state`, and empty for a channel that is no marker."""
        is_marker = channel in self.with_role("marker")
        return "state" if channel in self.states else "type" if is_marker else ""

    def _labels(self) -> dict[str, str]:
        names: dict[str, list[tuple[str, Role]]] = {}
        for channel, marker, kind in zip(self.channels, self.markers, self.roles, strict=True):
            name = "" if kind in ("scatter", "time") else antigen(channel, marker)
            name = name or antigen(channel, channel) or detector(channel)
            names.setdefault(name, []).append((channel, kind))
        labels = {}
        for name, sharers in names.items():
            stained = [channel for channel, kind in sharers if kind in STAINED]
            for channel, _ in sharers:
                plain = len(sharers) == 1 or stained == [channel]
                labels[channel] = name if plain else f"{name} ({channel})"
        return labels


def build_panel(
    files: Mapping[str, EventFile],
    overrides: Mapping[str, str] | None = None,
    time_channel: str | None = None,
    compensated: Collection[str] | None = None,
    classes: Mapping[str, str] | None = None,
) -> Panel:
    """The panel of a cohort, matched across its files by channel name.

    `overrides` are markers by channel, which replace the files' labels; a blank one means
    unstained. Every stained channel that some files lack or label differently is refused.
    `compensated` are the channels of the matrices in use, by default the files' own. `classes` says
    which markers are of type or state, and which channels keep their labels but are none.
    """
    problems = Problems()
    described, layouts = {}, {}
    compensated = matrix_channels(files.values()) if compensated is None else compensated
    for sample, file in sorted(files.items()):
        with problems.catch(f"sample '{sample}'"):
            if (layout := (file.channels, file.markers)) not in layouts:
                layouts[layout] = describe(file, overrides or {}, time_channel, compensated)
            described[sample] = dict(layouts[layout])
    left_out = judge_values(files, described)
    classes = {channel_key(channel): kind for channel, kind in (classes or {}).items()}
    unused = [key for key, kind in classes.items() if kind == "none"]
    left_out |= dict.fromkeys(unused, "its role in the panel table is none")
    for channels in described.values():
        for key in left_out.keys() & channels.keys():
            if channels[key].role == "marker":
                channels[key] = channels[key].but("technical", left_out[key])
    with problems.catch():
        _check_overrides(overrides or {}, described.values())
    _join_renamed(described, set(map(channel_key, overrides or {})))
    keys = sorted({key for channels in described.values() for key in channels})
    unlabelled = {sample for sample, channels in described.items() if not has_labels(channels)}
    # A file without any labels takes those of the others.
    judged = described.keys() - unlabelled or unlabelled
    shared = []
    for key in keys:
        found = {sample: channels[key] for sample, channels in described.items() if key in channels}
        versions = {sample: each for sample, each in found.items() if sample in judged}
        with problems.catch():
            _check_agreement(versions, [sample for sample in described if sample not in found])
        if len(found) == len(described):
            shared.append(min(set(versions.values()), key=lambda c: (is_compensated(c.name), c)))
    problems.raise_any()
    shared, states = _classed(shared, classes)
    names = [channel.name for channel in shared]
    markers = [channel.marker for channel in shared]
    return Panel(
        channels=tuple(names),
        markers=tuple(markers),
        roles=tuple(channel.role for channel in shared),
        reasons=tuple(channel.reason for channel in shared),
        states=states,
        mass_cytometry=_is_mass_cytometry(shared),
        time_channel=find_channel(time_channel, names, markers)
        if time_channel
        else find_time(names),
    )


def match_panel(
    panel: Panel,
    wanted: Sequence[str],
    file: EventFile,
    overrides: Mapping[str, str] | None = None,
    strict: bool = True,
) -> dict[str, str]:
    """A new file's channel for each wanted channel of a frozen panel.

    That is the channel of the same name, unless it carries another marker; then it is the one
    channel that carries the wanted marker. Without one it is refused, if `strict`.
    """
    channels = describe(file, overrides or {}, None, wanted)
    labelled = has_labels(channels)
    frozen = {
        c[0]: Channel(*c) for c in zip(panel.channels, panel.markers, panel.roles, strict=True)
    }
    problems, matched = Problems(), {}
    for name in wanted:
        stain, same = frozen[name].stain, channels.get(channel_key(name))
        carriers = [
            channel
            for channel in channels.values()
            if stain and stain in (channel.stain, stain_key(channel.name))
        ]
        if same and (not stain or not labelled or same.is_like(frozen[name])):
            matched[name] = same.name
        elif len(carriers) == 1:
            matched[name] = carriers[0].name
        elif strict:
            there = f"is labelled '{same.marker}'" if same else "is not in the file"
            problems.add(
                f"the model needs '{panel.label(name)}', but its channel '{name}' {there}. If "
                "the marker was measured, say where in a [preprocess] panel table."
            )
    problems.raise_any()
    return matched


def _classed(
    channels: Sequence[Channel], classes: Mapping[str, str]
) -> tuple[list[Channel], tuple[str, ...]]:
    """The channels with their reasons, and the names of those that are state markers."""
    labels = {c.name: antigen(c.name, c.marker) or c.name for c in channels if c.role == "marker"}
    kinds = dict.fromkeys(signalling(labels), "state")
    reasons = dict.fromkeys(kinds, "recognised as a signalling protein")
    for name in labels:
        if kind := classes.get(channel_key(name)):
            kinds[name], reasons[name] = kind, f"its role in the panel table is {kind}"
    return (
        [c.but(c.role, reasons.get(c.name, c.reason)) for c in channels],
        tuple(name for name in labels if kinds.get(name) == "state"),
    )


def _join_renamed(described: Mapping[str, dict[str, Channel]], listed: Collection[str]) -> None:
    """Give one name to channels that carry one stain in different files.

    Either the panel table says so, or the channels are themselves named after the stain.
    """
    places: dict[str, dict[str, list[str]]] = {}
    for sample, channels in described.items():
        for key, channel in channels.items():
            if (stain := channel.stain) and (key in listed or stain == stain_key(channel.name)):
                places.setdefault(stain, {}).setdefault(key, []).append(sample)
    for by_key in places.values():
        partial = {key: samples for key, samples in by_key.items() if len(samples) < len(described)}
        holders = [sample for samples in partial.values() for sample in samples]
        if len(partial) < 2 or len(set(holders)) < len(holders):
            continue
        usual = min(partial, key=lambda key: (-len(partial[key]), key))
        others = sorted({described[partial[key][0]][key].name for key in partial.keys() - {usual}})
        for key, samples in partial.items():
            name = described[partial[usual][0]][usual].name
            for channels in (described[sample] for sample in samples):
                own = channels.pop(key)
                reason = f"{own.reason}; on {listing(others)} in some files"
                channels[usual] = own._replace(name=name, reason=reason)


def _check_overrides(overrides: Mapping[str, str], files: Iterable[Mapping[str, Channel]]) -> None:
    """Refuse a marker that a mistyped channel would leave out of the analysis."""
    found = {channel for channels in files for channel in channels.values()}
    names = sorted({channel.name for channel in found})
    keys, stains = set(map(channel_key, names)), {channel.stain for channel in found}
    lost = [
        name
        for name, marker in overrides.items()
        if channel_key(name) not in keys
        and role(name, marker) == "marker"
        and Channel(name, marker, "marker").stain not in stains
    ]
    if lost and found:
        raise InputError(
            f"The panel table lists {listing(lost)}, which no file has. Correct the name or "
            f"remove the row. {suggestion(lost[0], names)}"
        )


def _check_agreement(versions: Mapping[str, Channel], lacking: Sequence[str]) -> None:
    """Refuse a stained channel that is not the same stain in every sample."""
    stained = [channel for channel in versions.values() if channel.role in STAINED]
    if not stained:
        return
    name, marker = stained[0][:2]
    problems = Problems()
    if lacking:
        problems.add(
            f"Channel '{name}'{f' ({marker})' if marker else ''} is missing from sample "
            f"{listing(lacking)}. Exclude those samples, or list the channel in a [preprocess] "
            "panel table: with a blank marker to leave it out, or with the same marker as the "
            "channel that carries it in those samples."
        )
    groups: dict[str, list[str]] = {}
    for sample, channel in versions.items():
        groups.setdefault(channel.stain, []).append(sample)
    if len(groups) > 1:
        labels = [(versions[samples[0]].marker, samples) for samples in groups.values()]
        told = "; ".join(
            f"{repr(label) if label else 'nothing'} in {listing(samples, 4)}"
            for label, samples in labels[:6]
        )
        problems.add(
            f"Channel '{name}' is labelled {told}. If the stain is the same, name it in a "
            "[preprocess] panel table; if not, exclude the odd samples, or if they are of "
            "another panel, say so with [samples] panel."
        )
    problems.raise_any()


def _is_mass_cytometry(channels: Sequence[Channel]) -> bool:
    if any(channel.role == "scatter" for channel in channels):
        return False
    if any(channel_key(channel.name) in ("event_length", "cell_length") for channel in channels):
        return True
    stained = [c for c in channels if c.role in STAINED]
    return 2 * sum(is_isotope(c.name) or is_isotope(c.marker) for c in stained) > len(stained)
