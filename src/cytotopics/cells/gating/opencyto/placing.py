"""From a template to each sample's gates: fit a guide to the cohort, then place them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Flags
from cytotopics.cells.gating.gate_tree import Gate, GateTree
from cytotopics.cells.gating.opencyto.gate_methods import FittedMethod, Formula, Reference
from cytotopics.cells.gating.opencyto.one_gate import (
    GateGuide,
    fit_gate,
    group_gate,
    guide_gate,
)
from cytotopics.cells.gating.opencyto.template import Rule, Template
from cytotopics.cells.gating.shapes import Boolean, Box, Region, Shape, Values
from cytotopics.frozen import Frozen
from cytotopics.seeds import rng_for


class Guide(Frozen):
    """What a cohort says of each gate. It holds no events and names no sample or group."""

    gates: dict[str, GateGuide]
    samples: int


class GroupGates(Frozen):
    """The gates that groups share, by gate and group. Groups may be patients: never mail this."""

    regions: dict[str, dict[str, Region]]

    def of(self, template: Template, values: Mapping[str, object]) -> dict[str, Region]:
        """The gates of the sample that has these values in the template's `group_columns`."""
        found = {
            rule.name: self.regions.get(rule.name, {}).get(_group(rule, values))
            for rule in template.rules
        }
        return {name: region for name, region in found.items() if region is not None}


@dataclass(frozen=True)
class ControlDraws:
    """Large `draws` of the control tubes, by name, and the names of each gate's controls."""

    draws: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    of_gate: Mapping[str, Collection[str]] = field(default_factory=dict)


def fit_guide(
    template: Template,
    draws: Mapping[str, pd.DataFrame],
    groups: pd.DataFrame,
    seed: int,
    controls: ControlDraws | None = None,
) -> Guide:
    """Learn from the whole cohort where each gate belongs.

    Parameters
    ----------
    template
        A bound template.
    draws
        By sample, a random draw of its events, with the template's `channels` as columns:
        compensated, fluorescence transformed and scatter linear.
    groups
        The template's `group_columns`, indexed by sample.
    """
    cohort, guides = _Cohort(template, draws, groups, controls), dict[str, GateGuide]()
    for rule in template.rules:
        if isinstance(rule.method, FittedMethod):
            parents = [gating.parent_events(rule) for gating in cohort.evidence(rule).values()]
            guides[rule.name] = guide_gate(rule, parents, rng_for(seed, "gate", rule.name))
        if rule is not template.rules[-1]:
            cohort.place(rule, Guide(gates=guides, samples=len(draws)))
    return Guide(gates=guides, samples=len(draws))


def fit_groups(
    template: Template,
    guide: Guide,
    draws: Mapping[str, pd.DataFrame],
    groups: pd.DataFrame,
    controls: ControlDraws | None = None,
) -> GroupGates:
    """Fit the gates that `groupBy` pools, one for each group. Arguments are as in `fit_guide`."""
    cohort = _Cohort(template, draws, groups, controls)
    regions = {rule.name: cohort.place(rule, guide) for rule in template.rules}
    return GroupGates(regions={name: found for name, found in regions.items() if found})


def place_gates(
    template: Template,
    guide: Guide,
    events: pd.DataFrame,
    group_gates: Mapping[str, Region] | None = None,
) -> GateTree:
    """Place one sample's gates. The same arguments always give the same gates.

    Parameters
    ----------
    events
        The sample's events or a large draw of them, on the scale of the guide's draws.
    group_gates
        From `GroupGates.of`. Without one for a gate, the sample is gated alone under the guide.
    """
    gating = _Gating(template, events)
    for rule in template.rules:
        gating.place(rule, guide, (group_gates or {}).get(rule.name))
    return GateTree(
        gates=tuple(gating.gates.values()),
        warnings=tuple(gating.warnings),
        unfounded=tuple(gating.unfounded),
    )


class _Gating:
    """One sample part of the way through a template."""

    def __init__(self, template: Template, events: pd.DataFrame) -> None:
        self.columns = {name: events[name].to_numpy(np.float32) for name in template.channels}
        self.gates: dict[str, Gate] = {}
        self.masks: dict[str, Flags] = {}
        self.warnings: list[str] = []
        self.unfounded: list[str] = []

    def parent_events(self, rule: Rule) -> Values:
        rows = slice(None) if rule.parent is None else self.masks[rule.parent].nonzero()[0]
        return np.array([self.columns[dim][rows] for dim in rule.dims], np.float64).T

    def place(self, rule: Rule, guide: Guide, pooled: Region | None) -> None:
        note, founded = "", True
        if isinstance(rule.method, Formula):
            formula = Boolean(operation="formula", gates=rule.method.gates, joins=rule.method.joins)
            gate = _gate(rule, (), formula, True)
        elif isinstance(rule.method, Reference):
            gate = _reuse(rule, [self.gates[name] for name in rule.method.gates])
            founded = set(rule.method.gates).isdisjoint(self.unfounded)
        else:
            advice = guide.gates[rule.name]
            if rule.pooled and not rule.group_by and guide.samples > 1:
                pooled = advice.region
            region, note, founded = fit_gate(rule, advice, self.parent_events(rule), pooled)
            gate = _gate(rule, rule.dims, region, rule.signs == "+")
        self.gates[rule.name] = gate
        self.masks[rule.name] = gate.select(self.columns, self.masks)
        if rule.parent is not None and not self.masks[rule.parent].any():
            note = f"its parent '{rule.parent}' is empty, and so are the gate and any below it"
            if (above := self.gates[rule.parent].parent) and not self.masks[above].any():
                note = ""
        if note:
            self.warnings.append(f"Gate '{rule.name}': {note}.")
        if not founded:
            self.unfounded.append(rule.name)


class _Cohort:
    """The draws of all samples and controls, part of the way through a template."""

    def __init__(
        self,
        template: Template,
        draws: Mapping[str, pd.DataFrame],
        groups: pd.DataFrame,
        controls: ControlDraws | None,
    ) -> None:
        controls = controls or ControlDraws()
        self.samples = {name: _Gating(template, draws[name]) for name in sorted(draws)}
        self.controls = {name: _Gating(template, each) for name, each in controls.draws.items()}
        self.of_gate, self.values = controls.of_gate, groups.to_dict("index")

    def evidence(self, rule: Rule) -> Mapping[str, _Gating]:
        """The tubes that the rule's gate is fitted to."""
        if not rule.controls:
            return self.samples
        return {name: self.controls[name] for name in sorted(self.of_gate.get(rule.name, ()))}

    def place(self, rule: Rule, guide: Guide) -> dict[str, Region]:
        """Take every draw through one rule, and return the gates that groups share."""
        members: dict[str, list[_Gating]] = {}
        for name, gating in self.evidence(rule).items():
            members.setdefault(_group(rule, self.values.get(name, {})), []).append(gating)
        shared: dict[str, Region] = {}
        for group, gatings in members.items():
            if group and (len(gatings) > 1 or rule.controls):
                parents = [gating.parent_events(rule) for gating in gatings]
                if region := group_gate(rule, guide.gates[rule.name], parents):
                    shared[group] = region
        for name, gating in (*self.samples.items(), *self.controls.items()):
            gating.place(rule, guide, shared.get(_group(rule, self.values.get(name, {}))))
        return shared


def _group(rule: Rule, values: Mapping[str, object]) -> str:
    """The key of a sample's group; empty if it is in none."""
    parts = [values.get(column) for column in rule.group_by]
    if any(pd.isna(part) or part == "" for part in parts):
        return ""
    return "\t".join(map(str, parts))


def _reuse(rule: Rule, sources: list[Gate]) -> Gate:
    """A refGate: the side of each cut that its signs ask for, or a copy of a region."""
    if len(sources) == 1:
        return _gate(rule, sources[0].dims, sources[0].shape, rule.signs == "+")
    cuts = {gate.dims[0]: gate.shape.low[0] for gate in sources if isinstance(gate.shape, Box)}
    sides = [
        (cuts[dim], np.inf) if sign == "+" else (-np.inf, cuts[dim])
        for dim, sign in zip(rule.dims, rule.signs, strict=True)
    ]
    low, high = zip(*sides, strict=True)
    return _gate(rule, rule.dims, Box(low=low, high=high), True)


def _gate(rule: Rule, dims: tuple[str, ...], shape: Shape, inside: bool) -> Gate:
    return Gate(name=rule.name, parent=rule.parent, dims=dims, shape=shape, inside=inside)
