"""Feature sets as one value for each patient and occasion, on the scales that the tests use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytotopics.features import FeatureSet
from cytotopics.study.design import Design

# What is known of each feature. `undefined` counts the visits at which a quotient is 0 / 0.
LABELS = ("feature", "kind", "scale", "unit", "mirror_of", "listed", "undefined")
_STEPS = {"tenth": 10.0, "unit": 1.0}


@dataclass(frozen=True)
class VisitValues:
    """`labels` has a row for each feature. The rest are features x patients x occasions.

    The occasions are each visit's conditions in turn, and so in most studies just the visits.
    `values` are NaN where missed. The mixed model sees `linear`, and Cox sees `dose`.
    """

    labels: pd.DataFrame
    values: np.ndarray
    linear: np.ndarray
    dose: np.ndarray

    @classmethod
    def of(cls, design: Design, sets: Sequence[FeatureSet]) -> "VisitValues":
        labels, *arrays = zip(*(_scaled(design, each) for each in sets), strict=True)
        rows = pd.DataFrame([row for part in labels for row in part], columns=LABELS)
        return cls(rows, *map(np.concatenate, arrays))

    def __getitem__(self, chosen: np.ndarray | pd.Series) -> "VisitValues":
        parts = (self.labels, self.values, self.linear, self.dose)
        return VisitValues(*(part[np.asarray(chosen)] for part in parts))

    def by_condition(self, design: Design) -> Iterator[tuple[str, "VisitValues"]]:
        """Each condition's values at the visits, split as by `alike`."""
        for place, condition in enumerate(design.conditions):
            step = len(design.conditions)
            parts = (part[:, :, place::step] for part in (self.values, self.linear, self.dose))
            yield from ((condition, each) for each in VisitValues(self.labels, *parts).alike())

    @property
    def names(self) -> np.ndarray:
        return self.labels["feature"].to_numpy()

    @property
    def mirrored(self) -> np.ndarray:
        return self.labels["mirror_of"].to_numpy() != ""

    @property
    def seen(self) -> np.ndarray:
        """Patients x visits: where the first feature has a value."""
        return ~np.isnan(self.values[0])

    def alike(self) -> Iterator["VisitValues"]:
        """Split into sets that miss the same visits, so that each can be tested as one array."""
        codes, _ = pd.factorize(pd.Series([each.tobytes() for each in np.isnan(self.values)]))
        return (self[codes == code] for code in np.unique(codes))


def labels_of(given: FeatureSet) -> pd.DataFrame:
    """Those of a set about populations."""
    assert given.about is not None
    known = {"kind": given.kind, "scale": given.scale, "unit": given.unit}
    about = {name: column.to_numpy() for name, column in given.about.items()}
    about |= {"feature": given.values.columns.to_numpy(), **known, "listed": False, "undefined": 0}
    return pd.DataFrame(about, given.about.index)


def _scaled(
    design: Design, given: FeatureSet
) -> tuple[list[tuple], np.ndarray, np.ndarray, np.ndarray]:
    values = above = _averaged(design, given.values)
    offset, divisor = given.offset, 1.0
    if given.decimals is not None:
        values = above = above.round(given.decimals)
    if given.per is not None:
        below = _averaged(design, given.per)
        below[above + below == 0] = np.nan
        values, divisor = above / np.where(below == 0, offset, below), below + offset
    linear = values
    if given.scale == "logit":
        linear = np.log((values + offset) / (np.maximum(1 - values, 0) + offset))
    elif given.scale == "log":
        linear = np.log((above + offset) / divisor)
    dose = linear / np.log(2) if given.unit == "doubling" else values * _STEPS[given.unit]
    names, undefined = given.values.columns, (np.isnan(values) & ~np.isnan(above)).sum(axis=(1, 2))
    mirrors = ["", names[0]] if given.mirrored else [""] * len(names)
    labels = [
        (name, given.kind, given.scale, given.unit, mirror, given.listed, count)
        for name, mirror, count in zip(names, mirrors, undefined, strict=True)
    ]
    return labels, values, linear, dose


def _averaged(design: Design, table: pd.DataFrame) -> np.ndarray:
    """Samples x features to features x patients x occasions. Sorting fixes the sums' order."""
    table = table.sort_index()
    rows, values = design.samples.index.get_indexer(table.index), table.to_numpy(dtype=float)
    places = tuple(positions[rows] for positions in design.positions)
    sums, tubes = np.zeros(
        (2, len(design.patients), len(design.visits), len(design.conditions), table.shape[1])
    )
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(tubes, places, ~np.isnan(values))
    means = np.moveaxis(sums / np.where(tubes > 0, tubes, np.nan), -1, 0)
    return means.reshape(*means.shape[:2], len(design.visits) * len(design.conditions))
