import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.fcs.writer import write_fcs

# Each kind's share, side scatter and markers, a dim one with its share of the bright level.
BLOOD = {
    "CD4 naive": (0.16, 1, "CD45 CD3 CD4 CD7 CCR7 CD45RA"),
    "CD4 central memory": (0.12, 1, "CD45 CD3 CD4 CD7 CCR7"),
    "CD8 naive": (0.08, 1, "CD45 CD3 CD8 CD7 CCR7 CD45RA"),
    "CD8 effector memory": (0.08, 1.1, "CD45 CD3 CD8 CD7 CD103"),
    "B": (0.06, 0.9, "CD45 CD19 HLA-DR CD45RA CCR7"),
    "NK": (0.06, 1.2, "CD45 CD56 CD16:0.4 CD7 CD45RA"),
    "monocyte": (0.12, 2.8, "CD45 CD14 HLA-DR CD4:0.15"),
    "neutrophil": (0.32, 6, "CD45:0.25 CD15 CD16"),
}
PANEL = "CD45 CD3 CD4 CD8 CD19 CD56 CD16 CD14 CD15 HLA-DR CCR7 CD45RA"


def draw(panel=PANEL, kinds=BLOOD, cells=3000, seed=0, scatter=1.0):
    """Linear values, and each cell's kind. `A+B` is a channel of two antibodies."""
    rng, shares = np.random.default_rng(seed), np.array([each[0] for each in kinds.values()])
    truth = rng.choice(list(kinds), cells, p=shares / shares.sum())
    frame = pd.DataFrame(rng.normal(30, 60, (cells, len(panel.split()))), columns=panel.split())
    for kind, (_, _, markers) in kinds.items():
        for marker, _, level in (each.partition(":") for each in markers.split()):
            for channel in (name for name in frame if marker in name.split("+")):
                signal = float(level or 1) * rng.lognormal(9, 0.35, cells)
                frame[channel] += signal * (truth == kind)
    if scatter:
        sizes = np.array([kinds[kind][1] for kind in truth])
        frame["SSC-A"] = 20_000 * scatter * sizes * rng.lognormal(0, 0.13, cells)
    return frame, truth


@pytest.fixture
def blood():
    return BLOOD


@pytest.fixture
def stained():
    """As `draw`, with the markers transformed."""

    def transformed(*args, **options):
        frame, truth = draw(*args, **options)
        markers = frame.columns.drop("SSC-A", errors="ignore")
        return frame.assign(**np.arcsinh(frame[markers] / 150)), truth

    return transformed


class Clinic:
    """Tubes of blood in a folder, and their study."""

    def __init__(self, folder):
        self.folder, self.truth, self.rows = folder, {}, {}

    def tube(self, name, batch="a", **options):
        frame, self.truth[name] = draw(seed=len(self.rows), **{"cells": 1500} | options)
        channels = [c if c == "SSC-A" else f"FL{n}-A" for n, c in enumerate(frame, 1)]
        write_fcs(self.folder / f"{name}.fcs", frame.to_numpy(), channels, list(frame), {})
        self.rows[name] = name, str(self.folder / f"{name}.fcs"), name, batch

    def study(self, names=None, preprocess=(), **sections):
        rows = [self.rows[name] for name in names or self.rows]
        return cytotopics.Study(
            samples={"table": pd.DataFrame(rows, columns=["sample", "file", "patient", "batch"])},
            preprocess={"cleanup": False, **dict(preprocess)},
            topics={"k": 2, "bootstrap": 0},
            **{"cluster": {"method": "kmeans", "n_clusters": 4}} | sections,
        )

    def run(self, until="cluster", **options):
        return cytotopics.run(self.study(**options), self.folder / "out", until=until, quiet=True)

    def crosstab(self, results, name, column="lineage"):
        cells = results.cells(name)
        return pd.crosstab(self.truth[name][cells["event"]], cells[column], normalize="index")


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)
