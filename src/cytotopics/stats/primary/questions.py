"""The questions that a design asks, each as comparisons of one degree of freedom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
import pandas as pd

from cytotopics.stats.primary.specimens import Specimens, spans
from cytotopics.study.design import Group, Measure, Survival
from cytotopics.study.settings import interaction_name

# With more levels than this, an outcome's levels are compared with the reference alone.
ALL_PAIRS_UP_TO = 6


@dataclass(frozen=True)
class Contrast:
    """One step along a factor: time, the condition or an outcome, which is its `role`.

    The `shape` is a pair of levels, a trend over ordered levels, or a measure. `steps` is each
    specimen's place along it, or NaN. `sides` is 0 or 1 at its two ends, and -1 elsewhere. `third`
    numbers from 1 the levels outside a pair, whose patients help to judge the scatter.
    """

    role: str
    name: str
    column: str
    shape: str
    reference: str
    other: str
    steps: np.ndarray
    sides: np.ndarray
    third: np.ndarray

    @property
    def facts(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in ("role", "name", "shape", "reference", "other")}


@dataclass(frozen=True)
class Question:
    """Each of `comparisons` is one contrast, or two: does the first depend on the second?

    In a question of survival the hazard stands in for the first, so there are none or one.
    """

    outcome: str
    name: str
    comparisons: list[tuple[Contrast, ...]] = field(default_factory=list)
    survival: Survival | None = None


def questions_of(specimens: Specimens) -> Iterator[Question]:
    design = specimens.design
    visits, conditions = _visits(specimens), _conditions(specimens)
    if visits:
        yield _question("", "time", visits)
    if conditions:
        yield _question("", "condition", conditions)
    if visits and conditions:
        yield _question("", "condition_change", conditions, visits)
    contrasts, times = {}, {}
    for outcome in design.outcomes:
        if isinstance(outcome, Survival):
            times[outcome.name] = outcome
            yield Question(outcome.name, "survival", [()], outcome)
            continue
        values = specimens.outcome(outcome)
        own = contrasts[outcome.name] = of_outcome(specimens, outcome, values)
        yield _question(outcome.name, "level", own)
        # A patient's course, or response, can be tied to an outcome that holds throughout it.
        for name, steps, role, fixed in (
            ("change", visits, "time", specimens.condition),
            ("by_condition", conditions, "condition", specimens.visit),
        ):
            moves = spans(values, specimens.patient * (fixed.max() + 1) + fixed).any()
            if steps and not moves and outcome.column != specimens.column_of(role):
                yield _question(outcome.name, name, steps, own)
    for pair in design.interactions:
        factors = [contrasts[name] for name in pair if name in contrasts]
        survival = next((times[name] for name in pair if name in times), None)
        yield Question(interaction_name(pair), "interaction", list(product(*factors)), survival)


def _question(outcome: str, name: str, *factors: list[Contrast]) -> Question:
    return Question(outcome, name, list(product(*factors)))


def _visits(specimens: Specimens) -> list[Contrast]:
    """Each visit against the baseline, the earlier of the two first."""
    visits = specimens.design.visits
    start = visits.index(specimens.design.baseline)
    pairs = [(min(start, each), max(start, each)) for each in range(len(visits)) if each != start]
    about = "time", "time", specimens.column_of("time")
    return _pairs(specimens, about, visits, specimens.visit, pairs)


def _conditions(specimens: Specimens) -> list[Contrast]:
    conditions = specimens.design.conditions
    pairs = [(0, each) for each in range(1, len(conditions))]
    about = "condition", "condition", specimens.column_of("condition")
    return _pairs(specimens, about, conditions, specimens.condition, pairs)


def of_outcome(
    specimens: Specimens, outcome: Group | Measure, values: np.ndarray
) -> list[Contrast]:
    about, nobody = ("outcome", outcome.name, outcome.column), np.zeros(len(values), int)
    if isinstance(outcome, Measure):
        # By rank, so that no one value has the last word. One step spans the middle half.
        units = np.arange(len(values)) if outcome.varies else specimens.patient
        ranks = pd.Series(values).groupby(units).first().rank()
        places = ((ranks - 0.5) / ranks.count()).to_numpy()[
            np.unique(units, return_inverse=True)[1]
        ]
        sides = np.select([places < 0.5, places > 0.5], [0, 1], -1)
        return [Contrast(*about, "measure", "", "", 2 * places, sides, nobody)]
    levels, last = outcome.levels, len(outcome.levels) - 1
    if outcome.ordered and last > 1:
        sides = np.select([values == 0, values == last], [0, 1], -1)
        return [Contrast(*about, "trend", levels[0], levels[last], values, sides, nobody)]
    pairs = combinations(range(len(levels)), 2)
    chosen = [pair for pair in pairs if pair[0] == 0 or len(levels) <= ALL_PAIRS_UP_TO]
    return _pairs(specimens, about, levels, values, chosen)


def _pairs(
    specimens: Specimens,
    about: tuple[str, str, str],
    levels: Sequence[str],
    places: np.ndarray,
    pairs: list[tuple[int, int]],
) -> list[Contrast]:
    found, fixed = [], not spans(places, specimens.patient).any()
    for first, second in pairs:
        sides = np.select([places == first, places == second], [0, 1], -1)
        third = np.where((sides < 0) & fixed, np.nan_to_num(places, nan=-1) + 1, 0).astype(int)
        steps = np.where((sides >= 0) | (third > 0), sides == 1, np.nan)
        found.append(Contrast(*about, "pair", levels[first], levels[second], steps, sides, third))
    return found
