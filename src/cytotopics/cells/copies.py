"""Files that hold one acquisition: a renamed copy, a normalised one, or a gated export.

Each file's first events are looked for among every other's, by what such a copy leaves unchanged.
Two files are copies if nearly all events of one are found, and agree in their markers' noise.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytotopics.cells.arrays import Flags, Indices, Singles
from cytotopics.cells.panel.channels import channel_key, locate_channels, split_pulse
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.errors import InputError
from cytotopics.notices import Notice, remark
from cytotopics.study.design import Design

SOUGHT = 1000  # events of each file
SEARCHED = 20_000  # events at the start of each file
MOST_MARKERS = 12
FEWEST_FOUND = 25  # events
LEAST_FOUND = 0.8  # of those that a copy would show
FEWEST_PAIRS = 100
LEAST_AGREEMENT, LEAST_IF_LINED_UP = 0.8, 0.62  # chance gives 0.5
MOST_NAMED, MOST_NAMED_OF_GROUP = 20, 6

Copies = tuple[str, ...]  # samples of one acquisition
Marks = NDArray[np.uint64]
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class _Start(NamedTuple):
    """A file's first events: their markers, and for each way to know an event, its mark."""

    markers: Singles
    marks: dict[str, Marks]


def find_copies(samples: Samples, panel: Panel) -> tuple[Copies, ...]:
    """The groups of samples that are one acquisition, in the samples' order."""
    names = [name for name, each in samples.items() if each.file.n_events >= FEWEST_FOUND]
    if len(names) < 2:
        return ()
    channels = _compared(panel, [samples[name] for name in names])
    if not channels["marker"]:
        return ()
    places = {name: samples[name].file.path.resolve() for name in names}
    distinct: dict[Path, Sample] = {}
    for name, place in places.items():
        distinct.setdefault(place, samples[name])
    numbers = dict(zip(distinct, _groups(list(distinct.values()), channels), strict=True))
    groups: dict[int, list[str]] = {}
    for name, place in places.items():
        groups.setdefault(numbers[place], []).append(name)
    return tuple(tuple(group) for group in groups.values() if len(group) > 1)


def _groups(samples: Sequence[Sample], channels: dict[str, list[str]]) -> Indices:
    """For each sample a number, which those of one acquisition share."""
    sought = [_start(sample, channels, SOUGHT) for sample in samples]
    indices = {way: _Index([each.marks[way] for each in sought]) for way in sought[0].marks}
    groups = np.arange(len(samples))
    for at, sample in enumerate(samples):
        start = _start(sample, channels, SEARCHED)
        seen = len(start.markers) / sample.file.n_events
        for way, index in indices.items():
            for other, theirs, ours in index.within(start.marks[way], seen, groups != groups[at]):
                if groups[other] == groups[at]:
                    continue
                one, two = sought[other].markers[theirs], start.markers[ours]
                if way == "values":
                    one, two = one[:, 1::2], two[:, 1::2]
                    if np.mean((one == two).all(axis=1)) < LEAST_FOUND:
                        continue
                # Compensation changes the noise, but no chance lines up two files' scatter.
                lined_up = way == "scatter" and _in_order(ours)
                if _agreement(one, two) >= (LEAST_IF_LINED_UP if lined_up else LEAST_AGREEMENT):
                    groups[groups == groups[other]] = groups[at]
    return groups


def about_copies(copies: Sequence[Copies]) -> list[Notice]:
    text = f"These samples hold the same events, so each group is one acquisition: {_named(copies)}"
    cure = "Keep one file of each: tests are refused while one is two patients or visits."
    return [remark(f"{text}. {cure}")] if copies else []


def refuse_copies(copies: Sequence[Copies], design: Design) -> None:
    """A test would take one acquisition for two specimens."""
    specimens = design.samples[["patient", "time"]].assign(condition=design.labels("condition"))
    listed = [tuple(name for name in group if name in specimens.index) for group in copies]
    if twice := [
        group for group in listed if len(specimens.loc[list(group)].drop_duplicates()) > 1
    ]:
        raise InputError(
            "One acquisition is listed as different patients, visits or conditions: "
            f"{_named(twice)}. No test can be trusted then. Keep one file of each, by removing "
            "rows of the sample table or with [samples] exclude."
        )


def _named(copies: Sequence[Copies]) -> str:
    more = f"; and {len(copies) - MOST_NAMED} more" if len(copies) > MOST_NAMED else ""
    return "; ".join(map(_equated, copies[:MOST_NAMED])) + more


def _equated(group: Copies) -> str:
    more = len(group) - MOST_NAMED_OF_GROUP
    return " = ".join(map(repr, group[:MOST_NAMED_OF_GROUP])) + f" = {more} more" * (more > 0)


def _compared(panel: Panel, samples: Sequence[Sample]) -> dict[str, list[str]]:
    """By role, some channels that every file has."""
    layouts = {(each.file.channels, tuple(each.renamed)) for each in samples}
    present = [set(map(channel_key, own + renamed)) for own, renamed in layouts]
    channels: dict[str, list[str]] = {"marker": [], "scatter": [], "time": []}
    for channel, kind in zip(panel.channels, panel.roles, strict=True):
        shared = all(channel_key(channel) in keys for keys in present)
        if kind in channels and shared and split_pulse(channel)[1] != "W":
            channels[kind].append(channel)
    return {kind: names[:MOST_MARKERS] for kind, names in channels.items()}


def _start(sample: Sample, channels: dict[str, list[str]], events: int) -> _Start:
    file = sample.file
    own = [sample.renamed.get(c, c) for names in channels.values() for c in names]
    columns = file.first(events).T[locate_channels(own, file.channels)]
    columns[~np.isfinite(columns)] = 0
    markers, scatter, time = np.split(columns, np.cumsum(list(map(len, channels.values())))[:-1])
    # Whether each marker rises or falls from one event to the next survives any rescaling.
    bits = 1 << np.arange(len(markers), dtype=np.uint16)[:, None]
    rises = ((markers[:, 1:] > markers[:, :-1]) * bits).sum(axis=0, dtype=np.uint16)
    span = min(-(-32 // len(markers)), len(rises))
    runs = [rises[at : len(rises) - span + 1 + at] for at in range(span)]
    # Coarse values coincide by chance, so the other half of the markers is kept to confirm them.
    marks = {"values": _hashed(markers[::2].view(np.uint32)), "rises": _hashed(runs)}
    if len(scatter):
        marks["scatter"] = _hashed(scatter.view(np.uint32))
    if len(time) and len(scatter) < 2:
        marks["time"] = _hashed(time.view(np.uint32))
    return _Start(markers.T, marks)


def _hashed(columns: Sequence[NDArray[np.uint16]] | NDArray[np.uint32]) -> Marks:
    marks = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        marks += column
        marks *= _MIXER
    return marks


class _Index:
    """The events that are sought, each with its file and its row there, grouped by their mark.

    `sieve` has a flag for the leading bits of each mark, which rules out most others at a look.
    """

    def __init__(self, by_file: Sequence[Marks]) -> None:
        self.sizes = np.array([len(marks) for marks in by_file])
        codes, distinct = pd.factorize(np.concatenate(by_file))
        self.marks, self.counts, order = pd.Index(distinct), np.bincount(codes), np.argsort(codes)
        self.first = self.counts.cumsum() - self.counts
        self.files = np.repeat(np.arange(len(by_file)), self.sizes)[order]
        self.rows = order - (self.sizes.cumsum() - self.sizes)[self.files]
        self.shift = 64 - (8 * len(distinct)).bit_length()
        self.sieve = np.zeros(1 << 64 - self.shift, dtype=bool)
        self.sieve[distinct >> self.shift] = True

    def within(
        self, marks: Marks, seen: float, wanted: Flags
    ) -> Iterator[tuple[int, Indices, Indices]]:
        """Each `wanted` file whose events seem to be among `marks`, with the rows there and here.

        `marks` are the share `seen` of their file. Only rows with a mark of their own are given.
        """
        rows = np.flatnonzero(self.sieve.take((marks >> self.shift).view(np.int64)))
        codes = self.marks.get_indexer(marks[rows])
        hit = (codes >= 0) & ((self.counts[codes] > 1) | wanted[self.files[self.first[codes]]])
        if hit.sum() < FEWEST_FOUND or 2 * _distinct(marks) < len(marks):
            return
        codes, firsts, times = np.unique(codes[hit], return_index=True, return_counts=True)
        rows, first, counts = rows[hit][firsts], self.first[codes], self.counts[codes]
        here = np.repeat(np.arange(len(rows)), counts)
        found = np.arange(len(here)) + (first - (counts.cumsum() - counts))[here]
        files = self.files[found]
        singles = np.bincount(files[times[here] == 1], minlength=len(wanted))
        for file in np.flatnonzero(wanted & (singles >= FEWEST_FOUND)):
            hits = np.flatnonzero(files == file)
            hits = hits[np.argsort(self.rows[found[hits]])]
            single = times[here[hits]] == 1
            theirs, ours = self.rows[found[hits]], rows[here[hits]]
            # An export in order runs out with `marks`. A shuffled one is spread over the file.
            in_order = seen < 1 and _in_order(ours[single])
            expected = theirs[-1] + 1 if in_order else seen * self.sizes[file]
            if len(hits) >= LEAST_FOUND * expected:
                yield int(file), theirs[single], ours[single]


def _distinct(marks: Marks) -> int:
    return int(np.count_nonzero(np.diff(np.sort(marks)))) + 1


def _in_order(rows: Indices) -> bool:
    return bool(np.mean(np.diff(rows) > 0) >= 0.9)


def _agreement(one: Singles, two: Singles) -> float:
    """How often two files agree on which of two events is the brighter in a marker.

    The two lie a sixteenth of the events apart in rank, and so mostly in one population. Thus
    files which merely list the same populations in the same order do not agree.
    """
    order, apart = np.argsort(one, axis=0), max(len(one) // 16, 1)
    one, two = (np.take_along_axis(values, order, axis=0) for values in (one, two))
    signs = np.sign(one[apart:] - one[:-apart]) * np.sign(two[apart:] - two[:-apart])
    pairs = np.count_nonzero(signs)
    return np.count_nonzero(signs > 0) / pairs if pairs >= FEWEST_PAIRS else 0
