"""Specimens: a patient's tubes of one visit and condition, pooled, and what tests adjust for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from cytotopics.stats.covariates import covariate_columns
from cytotopics.study.design import Design, Group, Measure
from cytotopics.tables.values import fold


@dataclass(frozen=True)
class Nuisance:
    """Something to adjust for. `role` is time, condition, batch or covariate.

    `values` is specimens x columns, NaN where missing. `column` is its header, folded.
    """

    role: str
    name: str
    column: str
    values: np.ndarray

    @property
    def is_occasion(self) -> bool:
        return self.role in ("time", "condition")

    def varies(self, patient: np.ndarray) -> bool:
        return any(spans(column, patient).any() for column in self.values.T)


@dataclass(frozen=True)
class Specimens:
    """Each array has a place for each specimen, and counts in the design's own lists."""

    design: Design
    patient: np.ndarray
    visit: np.ndarray
    condition: np.ndarray
    of_sample: np.ndarray  # the specimen of each of the design's samples

    @classmethod
    def of(cls, design: Design) -> "Specimens":
        places, of_sample = np.unique(np.array(design.positions), axis=1, return_inverse=True)
        return cls(design, places[0], places[1], places[2], of_sample.ravel())

    def __len__(self) -> int:
        return len(self.patient)

    @property
    def occasion(self) -> np.ndarray:
        return self.visit * len(self.design.conditions) + self.condition

    def column_of(self, role: str) -> str:
        return fold(self.design.columns.get(role, role))

    def summed(self, table: pd.DataFrame) -> np.ndarray:
        """Samples x features to features x specimens. Sorting fixes the order of the sums."""
        order, values = table.index.argsort(), table.to_numpy(dtype=float)
        places = self.of_sample[self.design.samples.index.get_indexer(table.index)]
        sums = np.zeros((len(self), table.shape[1]))
        np.add.at(sums, places[order], np.where(np.isnan(values), 0, values)[order])
        return sums.T

    def outcome(self, outcome: Group | Measure) -> np.ndarray:
        """A measure's values, or the places of a group's levels; NaN where missing."""
        values = self.design.by_sample(outcome)
        if isinstance(outcome, Group):
            values = values.map({level: place for place, level in enumerate(outcome.levels)})
        return values.astype(float).groupby(self.of_sample).first().to_numpy()

    @cached_property
    def nuisances(self) -> list[Nuisance]:
        """Where repeated tubes differ in a batch or a covariate, they are averaged."""
        design = self.design
        given = [(role, role, design.labels(role)) for role in ("time", "condition", "batch")]
        given = [each for each in given if each[2].nunique() > 1]
        given += [
            ("covariate", str(name), values)
            for name, values in design.covariates.items()
            if fold(str(name)) not in map(fold, design.columns.values())
        ]
        found = []
        for role, name, values in given:
            columns = pd.DataFrame(covariate_columns(values.to_frame(), design.samples.index))
            pooled = columns.groupby(self.of_sample).mean().to_numpy()
            column = fold(name) if role == "covariate" else self.column_of(role)
            found.append(Nuisance(role, name, column, pooled))
        return found


def indicators(codes: np.ndarray, size: int) -> sparse.csr_array:
    """A row for each code, with 1 in that code's column."""
    starts = np.arange(len(codes) + 1)
    return sparse.csr_array((np.ones(len(codes)), np.array(codes), starts), (len(codes), size))


def spans(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether the values differ within each one's group. Missing values do not count."""
    size = groups.max(initial=0) + 1
    lowest, highest = np.full(size, np.inf), np.full(size, -np.inf)
    np.fmin.at(lowest, groups, values)
    np.fmax.at(highest, groups, values)
    return (highest > lowest)[groups]
