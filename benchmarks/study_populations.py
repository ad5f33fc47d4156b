"""Cell types, gates, cells per µL and marker levels for the studies of `study_designs`.

The three programmes are lineages, and their clusters subsets. A median is drawn as the middle one
of so many cells would be, so it has the bias and the ties of a real one.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from study_designs import CLUSTERS

from cytotopics.populations import Populations
from cytotopics.stats import population_features

MEMBERS = {"A": CLUSTERS[:5], "B": CLUSTERS[5:10], "C": CLUSTERS[10:15], "D": CLUSTERS[15:]}
SUBSETS = {"A1": CLUSTERS[:2], "A2": CLUSTERS[2:5], "B1": ["c06"], "B2": ["c07"], "B3": ["c08"]}
SUBSETS |= {"D1": ["c19"], "D2": ["c20"], "A11": ["c01"]}
MEASURED = ["A", "B", "A1", "B1", "D1"]
# The value at each quantile of a sample's cells, given the sample's own shift.
SHAPES = {
    "one peak": lambda u, shift: 2 + shift + 0.7 * ndtri(u),
    "half at zero": lambda u, shift: np.maximum(shift + ndtri(u), 0),
    "two peaks": lambda u, shift: shift + 0.5 * ndtri(u) + 3 * expit(40 * (u - 0.65)),
}
SCATTERS = (0.02, 0.1, 0.3)  # of a marker between patients, against about 0.7 between cells


def draw_populations(rng, layout, counts, changed=()):
    """The feature sets. If any cluster is `changed`, so is one marker in lineage A."""
    types = pd.DataFrame({k: counts[own].sum(axis=1) for k, own in (MEMBERS | SUBSETS).items()})
    parents, cells = {name: name[:-1] for name in SUBSETS}, counts.sum(axis=1)
    drawn = Populations(types, parents=parents)
    gates = Populations(types[["A", "A1", "A11"]], parents=parents)
    volume = 1500 * np.exp(_by_patient(rng, layout, 0.3) + 0.3 * layout.drift)
    if changed:  # the cells that were added
        added = (
            counts[list(changed)].sum(axis=1)
            / cells
            * (1 - layout.fold ** -(1.0 * layout.exposure))
        )
        volume = volume / (1 - added.to_numpy())
    shift = 0.5 * np.log2(layout.fold) * layout.exposure * bool(changed)
    return [
        *population_features.shares_of_parent("cell_type", drawn, cells),
        *population_features.shares_of_parent("gate", gates, cells),
        *population_features.absolute_counts(types, cells, pd.Series(volume, counts.index)),
        *population_features.marker_levels(_levels(rng, layout, types[MEASURED], shift)),
    ]


def _by_patient(rng, layout, scatter):
    patient = layout.design.positions[0]
    own = rng.normal(0, 1, patient.max() + 1)[patient]
    return scatter * (0.8 * own + 0.6 * rng.normal(0, 1, len(patient)))


def _levels(rng, layout, types, planted):
    """Half of a marker's scatter is shared by a sample's populations, as staining is."""
    rows = []
    for shape, quantile in SHAPES.items():
        for scatter in SCATTERS:
            shared = _by_patient(rng, layout, scatter) + 0.3 * layout.drift
            for name, cells in types.items():
                shift = 0.7 * (shared + _by_patient(rng, layout, scatter))
                shift += planted * ((shape, scatter) == ("one peak", 0.3) and name[0] == "A")
                half = (cells.to_numpy() + 1) / 2
                positive = rng.binomial(cells, expit(2 * shift - 2)) / np.maximum(cells, 1)
                rows.append(
                    {
                        "sample": types.index,
                        "population": np.full(len(types), name),
                        "marker": np.full(len(types), f"{shape} {scatter}"),
                        "cells": cells,
                        "median": quantile(rng.beta(half, half), shift),
                        "percent_positive": 100 * positive,
                        "spread": quantile(np.linspace(0.01, 0.99, 50)[:, None], shift).std(axis=0),
                    }
                )
    table = pd.DataFrame({key: np.concatenate([row[key] for row in rows]) for key in rows[0]})
    return table[table["cells"] > 0]
