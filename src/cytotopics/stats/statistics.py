"""Run a study's tests, and gather what they find."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import scipy

from cytotopics.effects import LEVEL
from cytotopics.features import FeatureSet
from cytotopics.notices import Notice, notice
from cytotopics.seeds import rng_for
from cytotopics.stats import cautions, descriptives
from cytotopics.stats.effect_table import NEIGHBOURS, Columns, effect_table
from cytotopics.stats.leading import leading
from cytotopics.stats.patient_groups import RESAMPLES, PatientGroups, group_patients
from cytotopics.stats.primary.answers import primary_tests
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.study_tests import StudyTests
from cytotopics.stats.tested_values import specimen_tables
from cytotopics.stats.visit_values import LABELS, VisitValues
from cytotopics.study.design import Design, varies
from cytotopics.threads import Begin, Spread

_GROUP_LABELS = pd.DataFrame([["patient_group"] * 2 + [""] * 3 + [False, 0]], columns=LABELS)


@dataclass(frozen=True)
class Statistics:
    """Tidy tables, whose columns docs/results.md and docs/statistics.md describe.

    `patient_tree` is a scipy linkage matrix. Its leaf i is row i of `patient_groups`, whose
    `position` is the patient's place along the dendrogram. `groups_reason` says why there are so
    many groups. `leading_values` and `leading_curves` are as `patient_values` and `kaplan_meier`,
    with a `kind`, for the leading findings on populations. `by_specimen` has `specimen_tables`.
    """

    tests: pd.DataFrame
    patient_groups: pd.DataFrame
    patient_tree: pd.DataFrame
    relative_effects: pd.DataFrame
    patient_values: pd.DataFrame
    kaplan_meier: pd.DataFrame
    leading_values: pd.DataFrame
    leading_curves: pd.DataFrame
    by_specimen: dict[str, pd.DataFrame]
    groups_reason: Notice
    notices: list[Notice]
    summary: dict[str, Any]


def run_tests(
    design: Design,
    sets: Sequence[FeatureSet],
    *,
    complete_patients_only: bool = False,
    min_group: int = 6,
    patient_groups: int | None = None,
    seed: int = 0,
    spread: Spread = map,
    begin: Begin = partial,
) -> Statistics:
    """Test every feature against time and every outcome. The options are those of `[stats]`.

    Patients are grouped, and their survival curves split, by the set of kind "topic".
    """
    features = VisitValues.of(design, [each for each in sets if each.about is None])
    topics = features[features.labels["kind"] == "topic"]
    groups = group_patients(topics.values, patient_groups)
    study = StudyTests(design, complete_patients_only, min_group, seed)
    given = dict.fromkeys(each.kind for each in sets)
    kinds = [each for each in given if each not in (*NEIGHBOURS, "yield")]
    by_ranks = begin(partial(_by_ranks, study, features, groups, kinds))
    primary = list(primary_tests(design, sets, features, spread))
    supporting, relative_effects = by_ranks()
    tests = effect_table(
        [*supporting, *primary],
        order := [*kinds, "patient_group", "yield"],
        next((each.marked_by for each in sets if each.kind == "topic"), {}),
    )
    members, tree = _group_tables(design, groups, seed)
    notices = [*cautions.about_design(design), *cautions.about_patients(design, min_group)]
    notices += cautions.about_results(features.labels, tests, members)
    reason = notice("groups_set" if patient_groups else "groups_by_silhouette")
    if isinstance(groups, Notice):
        reason = notice("no_groups", reason=groups.model_dump())
        notices += [reason] if patient_groups else []
    summary = _summarise_tests(design, tests, order)
    leading_values, leading_curves = descriptives.of_findings(design, sets, leading(tests))
    return Statistics(
        tests=tests,
        patient_groups=members,
        patient_tree=tree,
        relative_effects=relative_effects,
        patient_values=descriptives.patient_values(design, features[features.labels["listed"]]),
        kaplan_meier=descriptives.survival_curves(design, topics, groups),
        leading_values=leading_values,
        leading_curves=leading_curves,
        by_specimen=specimen_tables(design, sets, features),
        groups_reason=reason,
        notices=notices,
        summary=summary | {"patient_groups": _summarise_groups(design, groups, members)},
    )


def _by_ranks(
    study: StudyTests, features: VisitValues, groups: PatientGroups | Notice, kinds: list[str]
) -> tuple[list[Columns], pd.DataFrame]:
    """The supporting tests and the relative effects, which need nothing of the primary tests."""
    effects = descriptives.relative_effects(study, features[features.labels["kind"].isin(kinds)])
    return list(supporting_tests(study, features, groups)), effects


def supporting_tests(
    study: StudyTests, features: VisitValues, groups: PatientGroups | Notice
) -> Iterator[Columns]:
    """Each condition is tested by itself, against time and the outcomes that belong to patients."""
    subjects = [None, *(outcome for outcome in study.design.outcomes if not varies(outcome))]
    parts = list(features.by_condition(study.design))
    for outcome in subjects:
        name = outcome.name if outcome else ""
        for condition, part in parts:
            for each in study.of_features(part, outcome):
                yield each.columns(part.labels, name, condition)
        if outcome:
            yield from (x.columns(_GROUP_LABELS, name) for x in study.of_groups(groups, outcome))


def _group_tables(
    design: Design, groups: PatientGroups | Notice, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    members = pd.DataFrame(columns=["patient", "group", "stability", "position"])
    merges = ["left", "right", "height", "size"]
    if isinstance(groups, Notice):
        return members, pd.DataFrame(columns=merges)
    members = members.assign(
        patient=design.patients[groups.grouped],
        group=[groups.names[code] for code in groups.codes],
        stability=groups.stability(rng_for(seed, "patient groups"))[groups.codes],
        position=scipy.cluster.hierarchy.leaves_list(groups.tree).argsort(),
    )
    tree = pd.DataFrame(groups.tree, columns=merges)
    return members, tree.astype({"left": int, "right": int, "size": int})


def _summarise_tests(design: Design, tests: pd.DataFrame, kinds: list[str]) -> dict[str, Any]:
    specimens, visits_seen = (
        Specimens.of(design),
        design.samples.groupby(["patient", "time"]).ngroups,
    )
    primary = tests[tests["primary"].astype(bool) & (tests["mirror_of"] == "")]
    passing = primary["kind"][primary["q_primary"] < LEVEL]
    return {
        "patients": len(design.patients),
        "visits": list(design.visits),
        "repeated_tubes": len(design.samples) - len(specimens),
        "missed_visits": len(design.patients) * len(design.visits) - visits_seen,
        "covariates": [str(name) for name in design.covariates.columns],
        "level": LEVEL,
        "tests": int(tests["p"].notna().sum()),
        "not_computed": int(tests["p"].isna().sum()),
        "families": int(tests.loc[tests["p"].notna(), "family"].nunique()),
        "passing": {kind: int((passing == kind).sum()) for kind in kinds},
    }


def _summarise_groups(
    design: Design, groups: PatientGroups | Notice, members: pd.DataFrame
) -> dict[str, Any]:
    if isinstance(groups, Notice):
        return {"k": 0}
    by_group = members.groupby("group")["stability"]
    return {
        "k": len(groups.names),
        "sizes": by_group.size()[groups.names].to_dict(),
        "stability": by_group.first()[groups.names].to_dict(),
        "resamples": RESAMPLES,
        "left_out": list(design.patients[~groups.grouped]),
    }
