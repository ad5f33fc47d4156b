"""What the reader of the tests should be warned of."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.notices import Notice, notice
from cytotopics.stats.effect_table import subject_of
from cytotopics.stats.guards import Levels
from cytotopics.stats.primary.plan import plan
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.survival import FollowUp, landmarks_of
from cytotopics.study.design import Design, Group, Survival

STABLE_GROUP = 0.6


def about_design(design: Design) -> Iterator[Notice]:
    """What the study cannot answer, whatever its cells show."""
    specimens = Specimens.of(design)
    for question, comparisons in plan(specimens, np.ones(len(specimens), bool)):
        lost: dict[str, list[str]] = {}
        for each in comparisons:
            if isinstance(each.model, Notice):
                lost.setdefault(each.model.model_dump_json(), []).append(each.label)
        for reason, labels in lost.items():
            some = labels if len(labels) < len(comparisons) else []
            asked = {"outcome": question.outcome, "question": question.name}
            yield notice("unanswerable", **asked, comparisons=some, reason=json.loads(reason))
    for outcome in (each for each in design.outcomes if isinstance(each, Survival)):
        timed = landmarks_of(outcome, design)
        if untimed := [visit for visit in design.visits if visit not in timed]:
            facts = {"outcome": outcome.name, "baseline": design.baseline, "visits": untimed}
            yield notice("no_landmarks", **facts)


def about_patients(design: Design, min_group: int) -> Iterator[Notice]:
    """Patients whom some tests leave out."""
    patients = design.patients
    for outcome in design.outcomes:
        name = outcome.name
        if isinstance(outcome, Survival):
            if undated := list(patients[FollowUp.of(outcome, patients).undated]):
                yield notice("undated_events", outcome=name, patients=undated)
            if unplaced := list(patients[outcome.strata.reindex(patients).isna().any(axis=1)]):
                yield notice("missing_stratum", outcome=name, patients=unplaced)
        elif isinstance(outcome, Group) and not outcome.varies:
            levels = Levels.of(outcome, patients)
            large = levels.large(levels.known, min_group)
            if large.small and len(large.names) + len(large.small) > 1:
                yield notice("small_groups", outcome=name, levels=large.small, min_group=min_group)
    for name, values in design.covariates.reindex(design.samples.index).items():
        if missing := sorted(set(design.samples["patient"][values.isna()])):
            yield notice("missing_covariate", covariate=name, patients=missing)


def about_results(
    features: pd.DataFrame, tests: pd.DataFrame, groups: pd.DataFrame
) -> Iterator[Notice]:
    for each in features[features["undefined"] > 0].itertuples():
        yield notice("undefined_quotient", of=each.kind, name=each.feature, visits=each.undefined)
    differing = tests[(tests["kind"] == "yield") & tests["yield_differs"].astype(bool)]
    between = "visits or conditions" if (tests["question"] == "condition").any() else "visits"
    for outcome in subject_of(differing).unique():
        yield notice("unequal_yield", outcome=outcome, between=between)
    stained = tests[(tests["kind"] == "staining") & (tests["q_primary"] < LEVEL)]
    for outcome in stained["outcome"].unique():
        yield notice("unequal_staining", outcome=outcome, between=between)
    if unstable := sorted(set(groups["group"][groups["stability"] < STABLE_GROUP])):
        yield notice("unstable_groups", groups=unstable, limit=STABLE_GROUP)
