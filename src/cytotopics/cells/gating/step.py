"""The step that places each sample's gates, and keeps the cells of one of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cytotopics.cells.gating.flowjo.drawn import DrawnGates, common_gates, common_population
from cytotopics.cells.gating.gate_paths import GateIndex, GatePath
from cytotopics.cells.gating.gate_tables import (
    GatedSample,
    draw_and_chunks,
    gate_samples,
    gated_sample,
)
from cytotopics.cells.gating.gate_tree import Gate
from cytotopics.cells.gating.opencyto import placing
from cytotopics.cells.gating.opencyto.controls import ControlTubes, find_controls
from cytotopics.cells.gating.opencyto.r_values import as_stored, unchosen_scales
from cytotopics.cells.gating.opencyto.rescaling import Rescaling
from cytotopics.cells.gating.opencyto.template import Template
from cytotopics.cells.gating.opencyto.template_table import read_template
from cytotopics.cells.gating.shapes import Box, Region
from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.cells.types.tree import find_type
from cytotopics.cells.types.type_table import TypeTable
from cytotopics.errors import InputError, Problems, listing, located, suggestion
from cytotopics.notices import remark
from cytotopics.store.stored import Stored
from cytotopics.study.settings import PreprocessSettings
from cytotopics.tables.values import fold
from cytotopics.wording.words import quoted, series

GUIDE_EVENTS = 300_000
GUIDE_EVENTS_PER_SAMPLE = (500, 50_000)
GATE_FIT_EVENTS = 200_000
CONTROL_DRAWS = 10  # a cut far out in a tail needs this many times the events of a guide's draw


class ApplyGates(Step):
    """Gates from an openCyto `template` under the cohort's `guide`, or from a FlowJo workspace."""

    name = "gates"
    version = 2
    seed: int  # of the draws of events that gates are placed on
    population: str | None = None  # the gate whose cells go on; None without gating
    template: Template | None = None
    guide: placing.Guide | None = None
    drawn: DrawnGates | None = None  # a workspace's gates, if the same on every sample
    own_gates: Mapping[str, DrawnGates] = this_run({})  # and each sample's
    scales: Mapping[str, Rescaling] = this_run({})  # by fitted channel; `guide` is on the fitted
    groups: pd.DataFrame = this_run()  # the sample table's columns by which a template pools
    controls: ControlTubes = this_run(ControlTubes())

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        step, given = cls(seed=intake.study.seed), intake.settings
        if intake.settings.workspace:
            gate = _gate_asked(intake, (p for x in intake.drawn.values() for p in x.paths.values()))
            population = common_population(intake.drawn, gate, intake.settings.workspace)
            return step.but(population=population, drawn=common_gates(intake.drawn))
        if not given.gating:
            return step
        template = read_template(given.gating, given.population)
        gate = _gate_asked(intake, (rule.path for rule in template.rules))
        with intake.problems.catch(str(given.gating)):
            step = step.but(population=template.population(gate))
        with intake.problems.catch(), located(given.gating):
            template = template.bind(
                intake.panel.find, gate and step.population, unchosen_scales(intake)
            )
        intake.notices += template.warnings
        return step.but(template=template)

    def settings(self, given: PreprocessSettings) -> Iterable[str]:
        return ("gating",) if given.workspace and self.population and not self.template else ()

    def needs(self, intake: Intake) -> Iterable[str]:
        if self.drawn and not intake.settings.workspace:
            return [axis.channel for axis in self.drawn.axes.values()]
        return self.template.channels if self.template else ()

    def reads(self) -> Iterable[Path]:
        return [tube.file.path for tube in self.controls.files.values()]

    def admit(self, intake: Intake) -> Self:
        if self.template:
            fitted = next((each.transforms for each in intake.samples.values()), {})
            scales = {
                channel: Rescaling.model_validate({"typed": typed, "fitted": fitted[channel]})
                for channel, typed in intake.typed.items()
                if channel in fitted and channel in self.template.channels
            }
            return self.but(
                template=self.template.as_first() if self.fitted_with == 1 else self.template,
                groups=_groups(self.template, intake),
                scales=scales,
                controls=find_controls(self.template, intake),
            )
        if self.population is None:
            return self
        if intake.settings.workspace:
            population = common_population(intake.drawn, self.population, intake.settings.workspace)
            return self.but(population=population, own_gates=intake.drawn)
        if self.drawn is None:
            raise InputError(
                "The model's FlowJo gates were adjusted sample by sample, so none can be carried "
                "over. Gate the new files in FlowJo and name that workspace as [preprocess] gating."
            )
        samples = intake.samples.items()
        return self.but(own_gates={n: self.drawn.on(s.renamed, s.spillover) for n, s in samples})

    def fit(self, samples: Samples, bench: Bench) -> Self:
        if self.template is None:
            return self
        guide = bench.once(placing.Guide, _fit_guide, self, self.as_gated(samples))
        return self.but(guide=guide, template=self.template.anonymous())

    def as_gated(self, samples: Samples) -> Samples:
        """With the values that the template's numbers speak of."""
        assert self.template is not None
        undo = {} if self.fitted_with == 1 else {"as stored": as_stored}
        return {
            name: replace(each.on(self.template.channels), adjustments={**each.adjustments, **undo})
            for name, each in samples.items()
        }

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        source = (self.template and "template") or (self.population and "workspace")
        bench.summary.update(gating=source, population=self.population)
        if self.population is None:
            return samples
        if self.template and self.guide:
            placed = self.as_gated(samples)
            shared = bench.once(placing.GroupGates, _fit_groups, self, placed)
            rules = self.template, self.scales, self.guide, self.population, self.seed
            calls = {
                name: partial(
                    _by_template,
                    each,
                    shared.of(self.template, dict(self.groups.loc[name])),
                    *rules,
                )
                for name, each in placed.items()
            }
        else:
            calls = {
                name: partial(_by_workspace, each, self.own_gates[name], self.population, self.seed)
                for name, each in samples.items()
            }
        return gate_samples(bench, "gating", samples, calls, self.own_gates)[0]

    def describe(self, results: Stored) -> Iterator[str]:
        if self.population is None:
            return
        parents = results.table("gates").drop_duplicates("gate").set_index("gate")["parent"]
        chain, above = [self.population], parents.to_dict()
        while (parent := above.pop(chain[0], "root")) != "root":
            chain.insert(0, parent)
        path = " → ".join(map(quoted, chain))
        whose = "the model's" if results.projected else "an"
        guide = "the model's stored gates" if results.projected else "the pooled cohort"
        yield (
            f"Cells were gated automatically from {whose} openCyto-format template (Finak et al. "
            f"2014), with data-driven gates guided by {guide} ({path})."
            if results.record["summary"]["preprocess"]["gating"] == "template"
            else f"Cells were selected with the gates of a FlowJo workspace ({path})."
        )
        if self.template and (
            named := [rule.name for rule in self.template.rules if rule.controls]
        ):
            yield f"Control tubes gave the cuts of {series(map(quoted, named))}."


def _gate_asked(intake: Intake, paths: Iterable[GatePath]) -> str | None:
    """`population`, unless it names no gate but a cell type, which is then taken from the last."""
    asked = intake.settings.population
    if asked and not GateIndex(paths).matching(asked):
        with Problems().catch():
            if find_type(asked, TypeTable.of(*intake.types).parents):
                return None
    intake.population_type = None
    return asked


def _groups(template: Template, intake: Intake) -> pd.DataFrame:
    metadata = intake.cohort.metadata
    headers = {fold(header): header for header in metadata}
    found = {c: metadata[headers[fold(c)]] for c in template.group_columns if fold(c) in headers}
    lacking = [name for name in template.group_columns if name not in found]
    if lacking and intake.projecting:
        text = (
            f"The model's template pools gates by {listing(lacking)}, which the sample table "
            "lacks, so those gates were placed on each sample alone."
        )
        intake.notices.append(remark(text))
    for name in () if intake.projecting else lacking:
        intake.problems.add(
            f"The gating template's groupBy names '{name}', which is not a column of the "
            f"sample table. {suggestion(name, headers.values())}"
        )
    return pd.DataFrame(found, metadata.index, list(template.group_columns))


def _draws(
    bench: Bench, step: ApplyGates, samples: Samples
) -> tuple[dict[str, pd.DataFrame], placing.ControlDraws]:
    """As many events as at training, so that a group that is projected gets the same gates."""
    fewest, most = GUIDE_EVENTS_PER_SAMPLE
    share = GUIDE_EVENTS // (step.guide.samples if step.guide else len(samples))
    size, asked = min(max(share, fewest), most), step.controls.of_gate
    tubes = {**samples, **step.as_gated(step.controls.files)}
    of_gate = {gate: [name for name in names if name in tubes] for gate, names in asked.items()}
    named = {name: tubes[name] for names in of_gate.values() for name in names}
    larger = min(CONTROL_DRAWS * size, GATE_FIT_EVENTS)
    controls = bench.draws("drawing controls", named, larger, step.seed, "gates") if named else {}
    draws = bench.draws("drawing events", samples, size, step.seed, "guide")
    return draws, placing.ControlDraws(controls, of_gate)


def _fit_guide(bench: Bench, step: ApplyGates, samples: Samples) -> placing.Guide:
    assert step.template is not None
    draws, controls = _draws(bench, step, samples)
    with bench.work.step("fitting gates"):
        template = step.template.on(step.scales)
        return placing.fit_guide(template, draws, step.groups, step.seed, controls)


def _fit_groups(bench: Bench, step: ApplyGates, samples: Samples) -> placing.GroupGates:
    assert step.template is not None and step.guide is not None
    if not step.template.group_columns:
        return placing.GroupGates(regions={})
    draws, controls = _draws(bench, step, samples)
    template = step.template.on(step.scales)
    return placing.fit_groups(template, step.guide, draws, step.groups, controls)


def _by_template(
    sample: Sample,
    group_gates: Mapping[str, Region],
    template: Template,
    scales: Mapping[str, Rescaling],
    guide: placing.Guide,
    population: str,
    seed: int,
) -> GatedSample:
    draw, chunks = draw_and_chunks(sample, GATE_FIT_EVENTS, seed, "gates")
    events = pd.DataFrame(draw, columns=list(sample.channels), copy=False)
    tree = placing.place_gates(template.on(scales), guide, events, group_gates)
    used = [sample.channels.index(channel) for channel in tree.channels]
    masks = [tree.apply(cells.T[used].T) for cells in chunks]
    gated = gated_sample(sample, tree, events, masks, population)
    typed = tree.model_copy(update={"gates": tuple(_as_typed(g, scales) for g in tree.gates)})
    return gated.model_copy(update={"tree": typed})


def _as_typed(gate: Gate, scales: Mapping[str, Rescaling]) -> Gate:
    """Cuts are reported on the scale of the template's numbers."""
    if gate.cut is None or gate.dims[0] not in scales or not isinstance(gate.shape, Box):
        return gate
    scale = scales[gate.dims[0]]
    if scale.typed == scale.fitted:
        return gate
    low, high = scale.to_typed([*gate.shape.low, *gate.shape.high]).round(6).tolist()
    return gate.model_copy(update={"shape": Box(low=(low,), high=(high,))})


def _by_workspace(sample: Sample, drawn: DrawnGates, population: str, seed: int) -> GatedSample:
    file, scaler = sample.file, drawn.scaler(sample.file.channels)
    some = map(scaler, file.chunks(sample.thinned(GATE_FIT_EVENTS, seed, "gates").flags()))
    events = pd.DataFrame(np.concatenate(list(some)), columns=list(drawn.tree.channels))
    masks = [drawn.tree.apply(scaler(chunk)) for chunk in file.chunks(sample.flags())]
    return gated_sample(sample, drawn.tree, events, masks, population)
