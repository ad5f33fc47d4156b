"""The step that drops events without a finite value in a channel that is in use."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.panel.channels import channel_key, is_isotope
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.qc.step import check_files
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.errors import Problems, listing
from cytotopics.fcs.event_file import all_finite
from cytotopics.frozen import Frozen, Mask
from cytotopics.notices import remark
from cytotopics.store.stored import Stored
from cytotopics.wording.words import counted

LEAST_SPILLOVER = 1e-4
_CLEANING = re.compile("Ir|Ce|Pt|Rh")  # DNA, beads and viability
_GAUSSIAN = ("event_length", "cell_length", "center", "offset", "residual", "width")


class _Seen(Frozen, extra="ignore"):
    finite: bool = False


class Missing(Frozen):
    """By channel of the file, the events whose value is not finite, if there are any."""

    events: dict[str, Mask]


class Gaps(NamedTuple):
    """The events to drop, and the file's channels with values that are not finite."""

    dropped: Flags
    in_use: tuple[str, ...]
    unused: tuple[str, ...]


class DropNonFinite(Step):
    """`used` are the channels that are clustered or gated on.

    If quality control is to read the files anyway, only those in which it finds a gap are searched.
    """

    name = "finite"
    used: tuple[str, ...] = this_run(())
    with_qc: bool = this_run(False)

    def key(self) -> tuple[Any, ...]:
        return self.name, self.version, {k: x for k, x in vars(self).items() if k != "with_qc"}

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        unsure = {name: each for name, each in samples.items() if not each.file.surely_finite}
        if self.with_qc:
            checked = check_files(samples, bench).read_as(_Seen)
            unsure = {name: each for name, each in unsure.items() if not checked[name].finite}
        gaps = _scan(unsure, bench, self.used)
        lost = {name: int(each.dropped.sum()) for name, each in gaps.items() if each.in_use}
        problems = Problems()
        for name in (name for name in lost if lost[name] == samples[name].file.n_events):
            problems.add(
                f"{samples[name].file.path}: no event has a finite value in "
                f"{listing(gaps[name].in_use)}. Export the file again, exclude the sample, or "
                "give the channel a blank marker in a [preprocess] panel table."
            )
        problems.raise_any()
        if unused := sorted({channel for each in gaps.values() for channel in each.unused}):
            bench.summary["not_finite_unused"] = unused
        if lost:
            bench.columns["not_finite"] = {name: lost.get(name, 0) for name in samples}
            channels = sorted({channel for name in lost for channel in gaps[name].in_use})
            worst = max(lost[name] / samples[name].file.n_events for name in lost)
            text = (
                f"We dropped {counted(sum(lost.values()), 'event')}, at most {100 * worst:.2g}% of "
                f"a file, for a missing (NaN) or infinite value in {listing(channels)}."
            )
            bench.out.notices.append(remark(text, samples=lost))
        return {
            name: each.keeping(~gaps[name].dropped[each.flags()]) if name in lost else each
            for name, each in samples.items()
        }

    def describe(self, results: Stored) -> Iterator[str]:
        if "not_finite" in (samples := results.table("samples")):
            events = counted(int(samples["not_finite"].sum()), "event")
            yield f"We dropped {events} with a missing or infinite value in a channel in use."


def _scan(samples: Samples, bench: Bench, used: tuple[str, ...]) -> Mapping[str, Gaps]:
    """What is stored does not depend on `used`, so a new choice of markers reads no file."""
    found = bench.each("finite values", Missing, _find_missing, samples) if samples else {}
    helpers = _helpers(bench.panel)
    return {
        name: _gaps(each.events, _own(samples[name], used), _own(samples[name], helpers))
        for name, each in found.items()
    }


def _helpers(panel: Panel) -> list[str]:
    """The channels that quality control and cleanup read."""
    return [
        channel
        for channel, kind in zip(panel.channels, panel.roles, strict=True)
        if kind in ("scatter", "time", "viability")
        or (kind == "technical" and is_isotope(channel) and _CLEANING.search(channel))
        or (panel.mass_cytometry and channel_key(channel) in _GAUSSIAN)
    ]


def _own(sample: Sample, channels: Iterable[str]) -> tuple[str, ...]:
    """The keys of these channels in the file, and of those that they are compensated with."""
    keys = {channel_key(sample.renamed.get(channel, channel)) for channel in channels}
    if sample.spillover:
        listed = np.array(list(map(channel_key, sample.spillover.channels)))
        unmixing = np.linalg.inv(sample.spillover.matrix)[:, np.isin(listed, list(keys))]
        keys.update(listed[(np.abs(unmixing) > LEAST_SPILLOVER).any(axis=1)].tolist())
    return tuple(sorted(keys))


def _find_missing(sample: Sample) -> Missing:
    file, start = sample.file, 0
    missing: dict[str, Flags] = {}
    for chunk in file.exact_chunks():
        if not all_finite(chunk):
            finite = np.isfinite(chunk)
            for column in np.flatnonzero(~finite.all(axis=0)):
                flags = missing.setdefault(file.channels[column], np.zeros(file.n_events, bool))
                flags[start : start + len(chunk)] = ~finite[:, column]
        start += len(chunk)
    return Missing(events=missing)


def _gaps(missing: Mapping[str, Flags], used: tuple[str, ...], helpers: tuple[str, ...]) -> Gaps:
    """One of `helpers` that has no value at all is done without."""
    in_use = [
        channel
        for channel, flags in missing.items()
        if channel_key(channel) in used or (channel_key(channel) in helpers and not flags.all())
    ]
    dropped = np.any([missing[channel] for channel in in_use], axis=0) if in_use else []
    unused = [channel for channel in missing if channel not in in_use]
    return Gaps(dropped=np.asarray(dropped, bool), in_use=tuple(in_use), unused=tuple(unused))
