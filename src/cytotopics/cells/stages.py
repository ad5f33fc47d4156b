"""Taking the samples through one stage's steps, and taking them up again from its results."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Step
from cytotopics.cells.steps import frozen_steps
from cytotopics.cells.transforms.step import TransformChannels
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.records.scales import SPILLOVER
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer


def preprocess_stage(plan: Plan) -> Stage:
    def build(work: Work, out: Writer) -> None:
        out.detail("reading", pd.DataFrame(map(_reading, plan.samples.values())))
        samples = _take_through(plan, "preprocess", plan.samples, work, out)
        kept = {"sample": list(samples), "kept": [sample.kept for sample in samples.values()]}
        out.detail("kept", pd.DataFrame(kept))

    batches = [each.batch for each in plan.samples.values()]
    depends_on = _inputs(plan, "preprocess", plan.samples), batches
    return Stage("preprocess", depends_on, build, version=2)


def cluster_stage(plan: Plan, so_far: Stored) -> Stage:
    plan = replace(plan, steps=tuple(step.informed(so_far) for step in plan.steps))
    failed = so_far.record["summary"].get("stains", {}).get("left_out", ())
    samples = resumed(plan.samples, so_far, tuple(c for c in plan.clustered if c not in failed))

    def build(work: Work, out: Writer) -> None:
        _take_through(plan, "cluster", samples, work, out)

    return Stage("cluster", _inputs(plan, "cluster", samples), build)


def _inputs(plan: Plan, stage: str, samples: Samples) -> tuple[Any, ...]:
    steps = [step for step in plan.steps if step.stage == stage]
    cells = [each.on(plan.panel.channels) for each in samples.values()]
    return steps, cells, plan.panel, plan.projecting


def _take_through(plan: Plan, stage: str, samples: Samples, work: Work, out: Writer) -> Samples:
    """`project` is `run` without the fits."""
    summary, columns = out.summary.setdefault(stage, {}), dict[str, Any]()
    columns["reason"] = dict.fromkeys(samples, "")
    if stage == "preprocess":
        columns["events"] = {name: each.file.n_events for name, each in samples.items()}
    columns["cells"] = {name: each.n_cells for name, each in samples.items()}
    for step in (step for step in plan.steps if step.stage == stage):
        bench = Bench(plan.panel, work, out, step, summary, columns)
        if not plan.projecting:
            step = step.fit(samples, bench)
        out.model(step.name, step)
        before, samples = samples, step.apply(samples, bench)
        for name, was in before.items():
            if name not in samples:
                columns["reason"][name] = columns["reason"][name] or f"left out by {step.name}"
            elif samples[name].kept != was.kept:
                columns["cells"][name] = samples[name].n_cells
        samples = _adjusted(samples, step)
    out.detail(f"sample_{stage}", pd.DataFrame(columns).rename_axis("sample").reset_index())
    return samples


def _adjusted(samples: Samples, step: Step) -> Samples:
    if not step.adjusts:
        return samples
    frozen = type(step).model_validate_json(step.model_dump_json())
    added = {fingerprints.of(frozen): frozen.adjust}
    return {
        n: replace(
            s,
            adjustments={**s.adjustments, **added},
            adjusted_by=tuple(sorted({*s.adjusted_by, *step.adjusts_by})),
        )
        for n, s in samples.items()
    }


def _reading(sample: Sample) -> dict[str, str]:
    spillover = sample.spillover.model_dump_json() if sample.spillover else ""
    if spillover:
        SPILLOVER.model_validate_json(spillover)
    renamed = json.dumps(sample.renamed)
    return {
        "sample": sample.name,
        "batch": sample.batch,
        "spillover": spillover,
        "renamed": renamed,
    }


def resumed(samples: Samples, results: Stored, channels: tuple[str, ...]) -> Samples:
    """Those of `samples` that the stored steps kept, as they left them, on `channels`."""
    steps, reading = frozen_steps(results), results.detail("reading").set_index("sample")
    transforms = next(step.transforms for step in steps if isinstance(step, TransformChannels))
    kept = results.detail("kept").set_index("sample")["kept"].to_dict()
    samples = {
        name: replace(
            samples[name],
            batch=batch,
            kept=kept[name],
            channels=channels,
            renamed=json.loads(renamed),
            spillover=Spillover.model_validate_json(spillover) if spillover else None,
            transforms=transforms,
        )
        for name, batch, spillover, renamed in reading.itertuples()
        if name in samples and name in kept
    }
    for step in steps:
        samples = step.resume(_adjusted(samples, step), results)
    if results.has("undropped"):  # what the user's annotations left
        left = results.detail("undropped").set_index("sample")["kept"]
        samples = {name: replace(each, kept=left[name]) for name, each in samples.items()}
    return samples
