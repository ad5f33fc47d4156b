"""The step that keeps the live single cells."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from cytotopics.cells.arrays import Cells
from cytotopics.cells.cleanup.guide import channels_to_learn_from, learn_rules
from cytotopics.cells.cleanup.rules import Events, Plotted, Rule, place_gates, plotted
from cytotopics.cells.cleanup.sentences import describe_cleanup, left_open, losses, warnings_of
from cytotopics.cells.gating.gate_tables import (
    GatedSample,
    draw_and_chunks,
    gate_samples,
    gated_sample,
)
from cytotopics.cells.intake import Intake
from cytotopics.cells.panel.channels import channel_key, role
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.fcs.event_file import EventFile
from cytotopics.frozen import Frozen
from cytotopics.notices import by_sample
from cytotopics.store.stored import Stored

GUIDE_TUBES = 32
GUIDE_EVENTS = 10_000  # of each
PLACING_EVENTS = 50_000


class _Guide(Frozen):
    rules: tuple[Rule, ...]


class CleanUp(Step):
    """Without `rules`, it does nothing."""

    name = "cleanup"
    version = 2
    seed: int  # of the draws of events that gates are placed on
    rules: tuple[Rule, ...] = ()
    wanted: bool = this_run(False)

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        given = intake.settings
        return cls(seed=intake.study.seed, wanted=given.cleanup and not given.gating)

    def needs(self, intake: Intake) -> Iterable[str]:
        """A gate whose channels some file lacks is not refused, but left open in that file."""
        usable = (r for r in self.rules if all(_suits(r, file) for file in intake.files.values()))
        return sorted({channel for rule in usable for channel in rule.channels})

    def fit(self, samples: Samples, bench: Bench) -> Self:
        if not self.wanted:
            return self
        if not (channels := channels_to_learn_from(bench.panel)):  # the rules only say what lacks
            return self.but(rules=learn_rules(bench.panel, [], displayed=False))
        names = sorted(samples)
        spaced = np.linspace(0, len(names) - 1, min(len(names), GUIDE_TUBES)).round().astype(int)
        tubes = {names[at]: _untransformed(samples[names[at]], channels) for at in spaced}
        displayed = bench.summary.get("data") == "in display channels"
        guide = bench.once(_Guide, _learn, tubes, bench.panel, displayed, self.seed)
        return self.but(rules=guide.rules)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        if not any(rule.usual for rule in self.rules):
            bench.out.notices += warnings_of(self.rules, {}, bench.panel)
            return samples
        calls, lacking = {}, {}
        for name, sample in samples.items():
            unread = [rule for rule in self.rules if not _readable(rule, sample)]
            rules = tuple(rule.without("") if rule in unread else rule for rule in self.rules)
            channels = sorted({channel for rule in rules for channel in rule.channels})
            calls[name] = partial(_clean, _untransformed(sample, channels), rules, self.seed)
            lacking[name] = map(left_open, unread)
        cleaned, table = gate_samples(bench, "cleanup", samples, calls, {})
        lost = losses(table, sum(each.n_cells for each in samples.values()))
        bench.out.notices += warnings_of(self.rules, lost, bench.panel)
        bench.out.notices += [each.seen_in("gates") for each in by_sample(lacking)]
        return cleaned

    def describe(self, results: Stored) -> Iterator[str]:
        return describe_cleanup(self.rules, results)


def _suits(rule: Rule, file: EventFile) -> bool:
    """A viability dye may have moved to another detector."""
    lacking = set(map(channel_key, rule.channels)) - set(map(channel_key, file.channels))
    if rule.method == "dead" and "viability" in map(role, file.channels, file.markers):
        lacking -= {channel_key(axis.channel) for axis in rule.axes[-1:]}
    return not lacking


def _readable(rule: Rule, sample: Sample) -> bool:
    own = {channel_key(sample.renamed.get(channel, channel)) for channel in rule.channels}
    return own <= set(map(channel_key, sample.file.channels))


def _untransformed(sample: Sample, channels: Iterable[str]) -> Sample:
    return replace(sample.on(channels), transforms={})


def _by_channel(channels: Iterable[str], cells: Cells) -> Events:
    return dict(zip(channels, np.ascontiguousarray(cells.T), strict=True))


def _learn(bench: Bench, tubes: Samples, panel: Panel, displayed: bool, seed: int) -> _Guide:
    draws = bench.draws("drawing events", tubes, GUIDE_EVENTS, seed, "cleanup guide").values()
    with bench.work.step("fitting the cleanup"):
        events = [_by_channel(draw.columns, draw.to_numpy()) for draw in draws]
        return _Guide(rules=learn_rules(panel, events, displayed, bench.work.spread))


def _clean(sample: Sample, rules: tuple[Rule, ...], seed: int) -> GatedSample:
    draw, chunks = draw_and_chunks(sample, PLACING_EVENTS, seed, "cleanup")
    axes = {axis.name: axis for rule in rules for axis in rule.axes}

    def plot(cells: Cells) -> Plotted:
        return plotted(rules, _by_channel(sample.channels, cells))

    def by_name(events: Plotted) -> Events:
        return {name: events[axis] for name, axis in axes.items()}

    tree = place_gates(rules, some := plot(draw))
    masks = [tree.select(by_name(plot(cells)), len(cells)) for cells in chunks]
    return gated_sample(sample, tree, by_name(some), masks, rules[-1].gate)
