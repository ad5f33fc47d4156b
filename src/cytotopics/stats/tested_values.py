"""What the primary tests saw of each specimen, for plots that show the very same numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cytotopics.features import FeatureSet
from cytotopics.stats.effect_table import NEIGHBOURS
from cytotopics.stats.primary.answers import measured_parts
from cytotopics.stats.primary.questions import of_outcome
from cytotopics.stats.primary.specimens import Specimens
from cytotopics.stats.survival import FollowUp, landmarks_of
from cytotopics.stats.visit_values import VisitValues
from cytotopics.study.design import Design, Group, Survival

_LABELS = ["kind", "feature", "population", "parent", "marker", "mirror_of"]
_HALVES = np.array(["lower half", "upper half", "median"], dtype=object)


def specimen_tables(
    design: Design, sets: Sequence[FeatureSet], features: VisitValues
) -> dict[str, pd.DataFrame]:
    """The `specimens`, and in their order each feature's `values` and each outcome's rows.

    An outcome has a `level`, which for a measure is its half, and a measure has a `value`. For
    survival that is the time from the `landmark` of the specimen's visit, with its `event`.
    """
    specimens = Specimens.of(design)
    places = {
        "patient": design.patients[specimens.patient],
        "time": np.array(design.visits, dtype=object)[specimens.visit],
        "condition": np.array(design.conditions, dtype=object)[specimens.condition],
    }
    values = [
        labels.reindex(columns=_LABELS, fill_value="").assign(values=list(measured.raw))
        for given in sets
        if given.kind not in NEIGHBOURS
        for labels, measured in measured_parts(specimens, given, features)
    ]
    outcomes = list(_outcomes(specimens))
    return {
        "specimens": pd.DataFrame(places),
        "specimen_values": pd.concat(values),
        "specimen_outcomes": pd.concat(outcomes) if outcomes else pd.DataFrame(),
    }


def _outcomes(specimens: Specimens) -> Iterator[pd.DataFrame]:
    design, size = specimens.design, len(specimens)
    blank = {"level": "", "value": np.nan, "event": False, "landmark": np.nan}
    for outcome in design.outcomes:
        rows = pd.DataFrame({"outcome": outcome.name, **blank}, range(size))
        if isinstance(outcome, Survival):
            whole = FollowUp.of(outcome, design.patients)[specimens.patient]
            for visit, landmark in landmarks_of(outcome, design).items():
                there = specimens.visit == design.visits.index(visit)
                left = whole[there].after(landmark)
                rows.loc[there, "value"], rows.loc[there, "event"] = left.duration, left.event
                rows.loc[there, "landmark"] = landmark
        elif isinstance(outcome, Group):
            places = np.nan_to_num(specimens.outcome(outcome), nan=-1).astype(int)
            rows["level"] = np.array([*outcome.levels, ""], dtype=object)[places]
        else:
            values = rows["value"] = specimens.outcome(outcome)
            (contrast,) = of_outcome(specimens, outcome, values)
            rows["level"] = np.where(np.isnan(values), "", _HALVES[contrast.sides])
        yield rows
