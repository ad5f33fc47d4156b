"""Gather what the stages and the study's tables say of each sample and patient."""

from functools import partial
from typing import Any

import pandas as pd

from cytotopics.cells.batches import confounding
from cytotopics.pipeline.inputs import Context
from cytotopics.pipeline.tested_populations import counted_samples
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.layout import MODEL
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.study.cohort import Cohort
from cytotopics.study.design import Design, Group, Outcome, Survival, varies

_PIECES = ("sample_preprocess", "sample_fit", "sample_cluster", "sample_labels")
_COUNTED = ["events", "events_after_qc", "cells"]


def stage(context: Context) -> Stage:
    so_far, cohort = context.so_far, context.inputs.cohort
    design = cohort.design
    known = (counted := counted_samples(so_far), design, cohort.left_out, cohort.controls)
    depends_on = (so_far.fingerprint(*_PIECES, "unmerged_clusters"), _model_files(so_far), known)
    return Stage(
        "overview",
        depends_on,
        partial(_write, so_far, cohort, counted),
        "report",
        fingerprints.of_code(),
    )


def _write(so_far: Stored, cohort: Cohort, counted: list[str], work: Work, out: Writer) -> None:
    samples = _samples(so_far, cohort)
    tested = samples["included"] | samples.index.isin(counted)
    tested &= samples.index.isin(cohort.design.samples.index)
    if (tested != samples["included"]).any():
        samples["populations_tested"] = tested
    out.table("samples", samples.rename_axis("sample").reset_index())
    included = cohort.samples.loc[samples.index[samples["included"]]]
    design = cohort.design.of(samples.index[tested])
    if design.outcomes:
        out.detail("outcomes", pd.concat(_outcome_rows(design, each) for each in design.outcomes))
    _write_confounding(out, cohort, included[included["batch"] != ""])
    if so_far.has("unmerged_clusters"):  # written here, so that editing it outdates no stage
        out.table("annotations", so_far.detail("unmerged_clusters"))
    if _model_files(so_far) and not out.panel:
        out.model_record(_model_files(so_far))
    sizes = {"samples": len(included), "patients": included["patient"].nunique()}
    out.summary["cohort"] = sizes | _summary(design)


def _model_files(so_far: Stored) -> dict[str, str]:
    return {name: key for name, key in so_far.record["files"].items() if name.startswith(MODEL)}


def _samples(so_far: Stored, cohort: Cohort) -> pd.DataFrame:
    pieces = [so_far.detail(name).set_index("sample") for name in _PIECES if so_far.has(name)]
    found = pd.concat([*pieces, cohort.samples[["patient", "time", "batch", "condition"]]], axis=1)
    for twice in found.columns[found.columns.duplicated()].unique():
        said = (each.dropna() for _, each in found.pop(twice).items())
        found[twice] = pd.concat(said).groupby(level=0).last()  # the latest stage's word
    if "fit" in found:
        unscored = found["fit"].isna() & (found["reason"] == "")
        found.loc[unscored, "reason"] = "no cells in a modelled cluster"
    flags = found.columns.intersection(["poor_fit", "unusual_cells"])
    samples = found.astype(dict.fromkeys(flags, "boolean")).reindex(
        index=[*cohort.samples.index, *sorted(cohort.left_out)],
        columns=list(dict.fromkeys(["reason", *_COUNTED, *found])),
    )
    samples["reason"] = samples["reason"].fillna(cohort.left_out)
    samples.insert(0, "included", samples["reason"] == "")
    if cohort.controls:
        samples["batch_control"] = samples.index.isin(cohort.controls)
    counted = samples.columns.intersection([*_COUNTED, "dropped"])
    return samples.fillna(dict.fromkeys(flags, False)).astype(dict.fromkeys(counted, "Int64"))


def _outcome_rows(design: Design, outcome: Outcome) -> pd.DataFrame:
    """The `level` of a group, the `value` of a measure, or a duration and `event`.

    There is a row for each patient, or for each `sample` if the outcome varies within patients.
    """
    if isinstance(outcome, Survival):
        columns = {"value": outcome.duration, "event": outcome.event}
    else:
        columns = {"level" if isinstance(outcome, Group) else "value": outcome.values}
    rows = pd.DataFrame(columns).assign(outcome=outcome.name, patient=lambda x: x.index, sample="")
    if varies(outcome):
        rows = rows.assign(patient=design.samples["patient"], sample=rows.index)
    rows = rows.reindex(columns=["outcome", "patient", "level", "value", "event", "sample"])
    return rows.astype({"level": "string", "value": float, "event": float})


def _write_confounding(out: Writer, cohort: Cohort, samples: pd.DataFrame) -> None:
    factors = confounding.batch_factors(cohort.design.of(samples.index))
    if samples["batch"].nunique() > 1 and not factors.empty:
        table = confounding.measure_confounding(samples["batch"], factors, samples["patient"])
        out.table("batch_confounding", table)
        out.notices += confounding.confounding_notices(table)


def _summary(design: Design) -> dict[str, Any]:
    return {
        "visits": list(design.visits),
        "baseline": design.baseline,
        "conditions": list(design.conditions),
        "outcomes": [
            {
                "name": outcome.name,
                "kind": type(outcome).__name__.lower(),
                "varies": varies(outcome),
            }
            | ({"levels": list(outcome.levels)} if isinstance(outcome, Group) else {})
            for outcome in design.outcomes
        ],
    }
