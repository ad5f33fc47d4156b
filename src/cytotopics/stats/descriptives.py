"""The values behind the tests, as tidy tables for figures."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from cytotopics.features import FeatureSet
from cytotopics.notices import Notice
from cytotopics.stats.guards import Levels
from cytotopics.stats.patient_groups import PatientGroups
from cytotopics.stats.primary.scales import Measured
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.rank_anova import RankAnova
from cytotopics.stats.study_tests import StudyTests
from cytotopics.stats.survival import FollowUp, above_median, kaplan_meier, landmarks_of
from cytotopics.stats.visit_values import VisitValues, labels_of
from cytotopics.study.design import Design, Group, Survival

EFFECT_COLUMNS = ["feature", "outcome", "level", "time", "n", "effect", "condition"]
CURVE_COLUMNS = [
    *("outcome", "feature", "time", "stratum", "duration", "survival", "low", "high"),
    *("at_risk", "events", "censored", "landmark", "condition"),
]


def patient_values(design: Design, features: VisitValues) -> pd.DataFrame:
    """The value of each patient, visit, condition and feature, with repeated tubes averaged."""
    feature, patient, occasion = np.nonzero(~np.isnan(features.values))
    visit, condition = np.divmod(occasion, len(design.conditions))
    table = pd.DataFrame({"patient": design.patients[patient]})
    return table.assign(
        time=np.array(design.visits, dtype=object)[visit],
        feature=features.names[feature],
        value=features.values[feature, patient, occasion],
        condition=np.array(design.conditions, dtype=object)[condition],
    )


def of_findings(
    design: Design, sets: Sequence[FeatureSet], findings: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `patient_values` and `survival_curves` of these findings on populations."""
    specimens, values, curves = Specimens.of(design), [], []
    for given in sets:
        chosen = given.values.columns.isin(findings["feature"][findings["kind"] == given.kind])
        if chosen.any():
            occasions = len(design.visits) * len(design.conditions)
            grid = np.full((chosen.sum(), len(design.patients), occasions), np.nan)
            raw = Measured.pooled(specimens, given).raw
            grid[:, specimens.patient, specimens.occasion] = raw[chosen]
            part = VisitValues(labels_of(given)[chosen], grid, grid, grid)
            values.append(patient_values(design, part).assign(kind=given.kind))
            curves.append(survival_curves(design, part).assign(kind=given.kind))
    return (pd.concat(values), pd.concat(curves)) if values else (pd.DataFrame(), pd.DataFrame())


def relative_effects(study: StudyTests, features: VisitValues) -> pd.DataFrame:
    """The relative effects of the rank tests, by level and visit; time alone has no outcome."""
    design, rows = study.design, []
    groups = [each for each in design.outcomes if isinstance(each, Group) and not each.varies]
    splits = {"": None} | {each.name: Levels.of(each, design.patients) for each in groups}
    for condition, part in features.by_condition(design) if len(design.visits) > 1 else ():
        for outcome, levels in splits.items():
            (fit, used), names = study.over_visits(part).rank_fit(levels), part.names
            if isinstance(fit, RankAnova):
                rows += [
                    (names[f], outcome, used.names[a], design.visits[t], n, p, condition)
                    for (f, a, t), p in np.ndenumerate(fit.effects)
                    if (n := int(fit.sizes[a, t]))
                ]
    return pd.DataFrame(rows, columns=EFFECT_COLUMNS)


def survival_curves(
    design: Design, topics: VisitValues, groups: PatientGroups | Notice | None = None
) -> pd.DataFrame:
    """Kaplan-Meier curves of all patients, each topic's median split and the patient groups."""
    curves, by_condition = [], list(topics.by_condition(design))
    for outcome in (each for each in design.outcomes if isinstance(each, Survival)):
        whole, visits = FollowUp.of(outcome, design.patients), design.visits
        landmarks = landmarks_of(outcome, design)
        strata = [("", "", "all", "", whole.known)]
        for (visit, landmark), (condition, part) in product(landmarks.items(), by_condition):
            values = part.values[:, :, visits.index(visit)]
            known = whole.after(landmark).known & ~np.isnan(values).any(axis=0)
            if known.any():
                high = above_median(values, part.mirrored, whole.after(landmark))
                for name, above in zip(part.names, high, strict=True):
                    strata.append((name, visit, "low", condition, known & ~above))
                    strata.append((name, visit, "high", condition, above))
        if isinstance(groups, PatientGroups) and visits[-1] in landmarks:
            for code, name in enumerate(groups.names):
                strata.append(("patient_group", visits[-1], name, "", groups.levels.codes == code))
        for feature, visit, stratum, condition, members in strata:
            landmark = landmarks[visit] if feature else 0.0
            follow_up = whole.after(landmark)
            if (known := members & follow_up.known).any():
                labels = zip(CURVE_COLUMNS, (outcome.name, feature, visit, stratum), strict=False)
                curve = pd.DataFrame(dict(labels) | kaplan_meier(follow_up[known]))
                curves.append(curve.assign(landmark=landmark, condition=condition))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=CURVE_COLUMNS)
