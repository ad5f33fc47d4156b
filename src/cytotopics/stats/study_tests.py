"""Which supporting tests are run: every feature against time, and against each kind of outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytotopics.effects import Effect
from cytotopics.notices import Notice
from cytotopics.seeds import rng_for
from cytotopics.stats import comparisons
from cytotopics.stats.contingency import contingency
from cytotopics.stats.covariates import covariate_columns
from cytotopics.stats.effect_table import Columns, as_columns, effect_columns
from cytotopics.stats.guards import Levels
from cytotopics.stats.over_visits import OverVisits
from cytotopics.stats.patient_groups import PatientGroups
from cytotopics.stats.ranks import signed_rank, spearman
from cytotopics.stats.survival import FollowUp, landmarks_of
from cytotopics.stats.visit_values import VisitValues
from cytotopics.study.design import Design, Group, Measure, Outcome, Survival

# With more visits than this, each is paired only with the first and with the one before it.
ALL_PAIRS_UP_TO = 6
REST = "the rest"  # the name of the level that one patient group is compared with
_QUESTIONS = {"time": "time", "paired": "time", "change": "change", "interaction": "change"}


class PlacedEffect(NamedTuple):
    """An effect, and its place among the tests of its outcome. A change starts at `since`."""

    test: str
    effect: Effect
    term: str
    visit: str = ""
    since: str = ""

    def columns(self, labels: pd.DataFrame, outcome: str, condition: str = "") -> Columns:
        test, effect, term, visit, since = self
        question = "survival" if test in ("logrank", "cox") else _QUESTIONS.get(term, "level")
        place = {"test": test, "term": term, "visit": visit, "since": since, "condition": condition}
        return effect_columns(
            as_columns(labels), effect, outcome=outcome, question=question, **place
        )


@dataclass(frozen=True)
class StudyTests:
    """The tests of one study."""

    design: Design
    complete_patients_only: bool
    min_group: int
    seed: int

    @cached_property
    def covariates(self) -> np.ndarray:
        return covariate_columns(self.design.first_covariates, self.design.patients)

    def over_visits(self, features: VisitValues) -> OverVisits:
        settings = self.complete_patients_only, self.min_group
        return OverVisits(features, self.design.visits, self.covariates, *settings)

    def of_features(self, features: VisitValues, outcome: Outcome | None) -> Iterator[PlacedEffect]:
        """Test features that miss the same visits against an outcome, or against time alone."""
        if outcome is None:
            return self._time(features)
        if isinstance(outcome, Group):
            return self._group(features, Levels.of(outcome, self.design.patients))
        if isinstance(outcome, Measure):
            return self._measure(features, self._numbers(outcome))
        return self._survival(features, outcome)

    def of_groups(self, groups: PatientGroups | Notice, outcome: Outcome) -> Iterator[PlacedEffect]:
        """Test the patient groups all together, then each against the rest."""
        visit = self.design.visits[-1] if isinstance(outcome, Survival) else ""
        if isinstance(groups, Notice):
            test = {Group: "chi_squared", Measure: "kruskal", Survival: "logrank"}[type(outcome)]
            refusal = Effect(0).withhold(groups.kind, **groups.facts)
            yield PlacedEffect(test, refusal, "overall", visit)
            return
        overall = groups.levels
        yield PlacedEffect(*self._split_against(overall, outcome), "overall", visit)
        for code, name in enumerate(overall.names if len(overall.names) > 2 else []):
            split = Levels(np.where(overall.known, overall.codes == code, -1), [REST, name])
            yield PlacedEffect(*self._split_against(split, outcome), name, visit)

    def _time(self, features: VisitValues) -> Iterator[PlacedEffect]:
        visits, over_visits = self.design.visits, self.over_visits(features)
        if len(visits) < 2:
            return
        yield from _by_term("rank_anova", over_visits.rank_tests(None))
        yield from _by_term("mixed", over_visits.mixed_tests(None))
        for first, later in combinations(range(len(visits)), 2):
            if len(visits) <= ALL_PAIRS_UP_TO or first in (0, later - 1):
                changes = features.values[:, :, later] - features.values[:, :, first]
                effect = signed_rank(changes[:, ~np.isnan(changes[0])], self.min_group)
                effect.estimates("paired_change", visits=[visits[first], visits[later]])
                yield PlacedEffect("wilcoxon", effect, "paired", visits[later], visits[first])

    def _group(self, features: VisitValues, levels: Levels) -> Iterator[PlacedEffect]:
        over_visits = self.over_visits(features)
        if len(self.design.visits) > 1:
            yield from _by_term("rank_anova", over_visits.rank_tests(levels))
        for values, place in self._snapshots(features):
            test, effect = comparisons.between_levels(values, levels, self.min_group, self.seed)
            yield PlacedEffect(test, effect, *place)
        yield from _by_term("mixed", over_visits.mixed_tests(levels))

    def _measure(self, features: VisitValues, measure: np.ndarray) -> Iterator[PlacedEffect]:
        for values, place in self._snapshots(features):
            known = ~np.isnan(values[0] + measure)
            effect = spearman(values[:, known], measure[known], self.min_group)
            yield PlacedEffect("spearman", effect, *place)
        yield from _by_term("mixed", self.over_visits(features).mixed_slopes(measure))

    def _survival(self, features: VisitValues, outcome: Survival) -> Iterator[PlacedEffect]:
        whole = FollowUp.of(outcome, self.design.patients)
        models = {"plain": self.covariates[:, :0]}
        if self.covariates.size:
            models["adjusted"] = self.covariates
        for visit, landmark in landmarks_of(outcome, self.design).items():
            position, follow_up = self.design.visits.index(visit), whole.after(landmark)
            values, doses = features.values[:, :, position], features.dose[:, :, position]
            seen, common = whole[features.seen[:, position]], (follow_up, self.min_group)
            effect = comparisons.survival_by_median(values, features.mirrored, *common)
            yield PlacedEffect("logrank", seen.noted(effect, landmark), "median_split", visit)
            for term, covariates in models.items():
                effect = comparisons.survival_by_dose(values, doses, covariates, *common)
                yield PlacedEffect("cox", seen.noted(effect, landmark), term, visit)

    def _snapshots(self, features: VisitValues) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
        """The level at each visit, then each change from the first: values, term and visits."""
        visits, values = self.design.visits, features.values
        for position, visit in enumerate(visits):
            yield values[:, :, position], ("level", visit)
        for position, visit in enumerate(visits[1:], 1):
            yield values[:, :, position] - values[:, :, 0], ("change", visit, visits[0])

    def _numbers(self, outcome: Measure) -> np.ndarray:
        return outcome.values.reindex(self.design.patients).to_numpy(dtype=float, na_value=np.nan)

    def _split_against(self, split: Levels, outcome: Outcome) -> tuple[str, Effect]:
        if isinstance(outcome, Measure):
            measure = self._numbers(outcome)[None]
            return comparisons.between_levels(measure, split, self.min_group, self.seed)
        if isinstance(outcome, Survival):
            return "logrank", self._split_survival(split, outcome)
        levels = Levels.of(outcome, self.design.patients)
        known = split.known & levels.known
        table = np.zeros((len(split.names), len(levels.names)), dtype=int)
        np.add.at(table, (split.codes[known], levels.codes[known]), 1)
        effect = contingency(table, self.min_group, rng_for(self.seed, "tables", outcome.name))
        if table.shape == (2, 2):
            effect.estimates("share_gap", level=levels.names[1], **split.contrast)
        return "chi_squared", effect

    def _split_survival(self, split: Levels, outcome: Survival) -> Effect:
        """Groups rest on every visit, so the clock starts at the last."""
        whole, last = FollowUp.of(outcome, self.design.patients), self.design.visits[-1]
        landmark = landmarks_of(outcome, self.design).get(last)
        if landmark is None:
            return Effect((whole.known & split.known).sum()).withhold("no_landmark", visit=last)
        effect = comparisons.survival_by_level(split, whole.after(landmark), self.min_group)
        return whole[split.known].noted(effect, landmark)


def _by_term(test: str, effects: dict[str, Effect]) -> Iterator[PlacedEffect]:
    return (PlacedEffect(test, effect, term) for term, effect in effects.items())
