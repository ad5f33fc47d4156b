import numpy as np
import pandas as pd
import pytest

from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.clustering.rules import fit_clusters
from cytotopics.cells.event_files import open_events, read_events
from cytotopics.cells.panel.channels import role
from cytotopics.cells.transforms.scales import Arcsinh
from cytotopics.cells.types.tree import CellType, TypeTree
from cytotopics.study.settings import ClusterSettings


@pytest.fixture(scope="session")
def fit():
    """`fit_clusters` with the study file's defaults."""

    def call(cells, markers=None, seed=0, workers=1, **settings):
        markers = markers or [f"m{column}" for column in range(cells.shape[1])]
        return fit_clusters(Pool.of(cells, markers), ClusterSettings(**settings), seed, workers)

    return call


def _type(name, parent="root", lineage=None, signs=""):
    signs = {sign[:-1]: sign[-1] for sign in signs.split()}
    return CellType(name=name, parent=parent, lineage=lineage or name, signs=signs)


TREE = TypeTree(
    types=(
        _type("unassigned"),
        _type("T", lineage="other T", signs="CD3+"),
        _type("NK", signs="CD3- CD56+"),
        _type("B", signs="CD3- CD19+"),
        _type("CD4 T", "T", signs="CD4+"),
        _type("CD8 T", "T", signs="CD4-"),
        _type("Treg", "CD4 T", "CD4 T"),
    )
)
MARKERS = ["CD3", "CD4", "CD19", "CD56", "CD57", "CD38"]


@pytest.fixture
def stained(rng):
    """A pool of populations, each `(type, cells, levels)` or with its sample after those.

    A level is the log of a marker's signal, whose noise is 1. Gives each cell's population too.
    """

    def make(*populations, spread=0.35, noise=1.0, typed=True):
        truth = np.repeat(range(len(populations)), [each[1] for each in populations])
        levels = np.array([[each[2].get(m, -np.inf) for m in MARKERS] for each in populations])
        signal = np.exp(rng.normal(levels[truth], spread)) / 2
        cells = np.arcsinh(signal + rng.normal(0, noise, signal.shape)).astype(np.float32)
        types = np.array([TREE.names.index(each[0]) * typed for each in populations])[truth]
        samples = np.array([(*each, 0)[3] for each in populations])[truth]
        scales = [Arcsinh(cofactor=1)] * len(MARKERS)
        return Pool(cells, MARKERS, scales, samples, TREE if typed else None, types), truth

    return make


@pytest.fixture(scope="session")
def blobs():
    """Draws cells of up to eight well-parted populations, on markers of very different scales."""
    centres = np.random.default_rng(0).normal(0, 3, (8, 12))

    def draw(sizes, seed=0):
        rng = np.random.default_rng(seed)
        truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        cells = (centres[truth] + rng.normal(size=(len(truth), 12))) * np.geomspace(0.1, 1000, 12)
        return cells.astype(np.float32), truth

    return draw


@pytest.fixture(scope="session")
def planted(blobs, fit):
    cells, truth = blobs([500, 450, 400, 350, 300, 250, 200, 25])
    return cells, truth, fit(cells)


@pytest.fixture(scope="session")
def pbmc(data):
    """Real mass cytometry cells on the arcsinh scale, and the gate their authors gave each."""

    path = data / "fcs" / "labelled" / "cytof_pbmc.fcs"
    file = open_events(path)
    pairs = zip(file.channels, file.markers, strict=True)
    labels = {channel: marker for channel, marker in pairs if role(channel, marker) == "marker"}
    cells = np.arcsinh(read_events(path)[list(labels)] / 5).astype(np.float32)
    gates = pd.read_csv(path.with_name("cytof_pbmc_labels.csv"))["population"]
    return cells.rename(columns=labels), gates


@pytest.fixture(scope="session")
def pbmc_labels(pbmc, fit):
    cells = pbmc[0].to_numpy()
    return fit(cells, workers=2).labeller.label(cells)
