"""A test's result, as data. `wording.explanations` turns its codes into sentences.

Every test takes values with features on the first axis, so that 400 genera cost little more
than one.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from cytotopics.notices import Notice, notice

LEVEL = 0.05
Z = float(ndtri(1 - LEVEL / 2))
NUMBERS = ("estimate", "low", "high", "statistic", "df", "df2", "p", "ph_p", "prior_df")

# One value for all features, or an array with one for each.
PerFeature = Any


def q_values(p: ArrayLike) -> np.ndarray:
    """Benjamini and Hochberg's (1995) adjustment of one family's p-values."""
    p = np.asarray(p, dtype=float)
    order, q = np.argsort(p)[::-1], np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * (len(p) / np.arange(len(p), 0, -1)))
    return q


@dataclass
class Effect:
    """What one test says of many features at once.

    `estimand` says what the estimate measures. `neutral` is the estimate that means no effect,
    or NaN if it has no direction. `reasons` say why features are `withheld`, and `remarks` what
    to beware of; each comes with the features that it concerns.
    """

    n: int
    estimate: PerFeature = np.nan
    low: PerFeature = np.nan
    high: PerFeature = np.nan
    statistic: PerFeature = np.nan
    df: PerFeature = np.nan
    df2: PerFeature = np.nan
    p: PerFeature = np.nan
    ph_p: PerFeature = np.nan
    prior_df: PerFeature = np.nan
    error: PerFeature = np.nan  # of the estimate, or of its log if it is a hazard ratio
    events: float = np.nan
    exact: PerFeature = False
    estimand: Notice | None = None
    neutral: float = np.nan
    withheld: PerFeature = False
    reasons: list[tuple[Notice, PerFeature]] = field(default_factory=list)
    remarks: list[tuple[Notice, PerFeature]] = field(default_factory=list)

    def estimates(self, kind: str, **facts: Any) -> Self:
        self.estimand = notice(kind, **facts)
        return self

    def remark(self, kind: str, where: PerFeature = True, **facts: Any) -> Self:
        if np.any(where):
            self.remarks.append((notice(kind, **facts), where))
        return self

    def withhold(self, kind: str, where: PerFeature = True, **facts: Any) -> Self:
        """Replace numbers by a reason. A feature keeps the first reason it is given."""
        fresh = np.logical_and(where, np.logical_not(self.withheld))
        if fresh.any():
            for name in NUMBERS:
                setattr(self, name, np.where(fresh, np.nan, getattr(self, name)))
            self.withheld = fresh | self.withheld
            self.reasons.append((notice(kind, **facts), fresh))
        return self

    def filled(self, chosen: np.ndarray, part: "Effect") -> Self:
        """Take over what `part` says of the `chosen` features, which are all that it has."""

        def spread(values: PerFeature, blank: PerFeature) -> np.ndarray:
            whole = np.full(len(chosen), blank)
            whole[chosen] = values
            return whole

        for name in (*NUMBERS, "error"):
            setattr(self, name, spread(getattr(part, name), np.nan))
        self.events, self.withheld = part.events, self.withheld | spread(part.withheld, False)
        self.reasons += [(each, spread(where, False)) for each, where in part.reasons]
        self.remarks += [(each, spread(where, False)) for each, where in part.remarks]
        return self

    def notes(self, features: int) -> list[list[Notice]]:
        """Each feature's reason and remarks. Those on its own numbers go when the numbers do."""
        kept = np.logical_not(self.withheld)
        remarks = [(each, of & kept if np.ndim(of) else of) for each, of in self.remarks]
        notes: list[list[Notice]] = [[] for _ in range(features)]
        for each, where in self.reasons + remarks:
            for feature in np.flatnonzero(np.full(features, where)):
                notes[feature].append(each)
        return notes
