"""Medians from histograms, against numpy's."""

import numpy as np
import pytest

from cytotopics.cells.levels.histograms import measure
from cytotopics.cells.sample import Sample
from cytotopics.cells.types.tree import CellType, TypeTree
from cytotopics.fcs import event_file

TREE = TypeTree(
    types=(
        CellType(name="unassigned", lineage="unassigned"),
        CellType(name="T", lineage="T"),
        CellType(name="CD4 T", parent="T", lineage="CD4 T"),
    )
)


@pytest.mark.parametrize("seed", range(3))
def test_every_population_has_numpys_median_and_count_of_positives(tube, monkeypatch, seed):
    monkeypatch.setattr(event_file, "CHUNK_VALUES", 5000)
    rng, n = np.random.default_rng(seed), 6000
    clusters, types = rng.integers(0, 2, n), rng.integers(0, 3, n)
    clusters[-5:] = [2, 3, 3, 4, 4]  # tiny, and the last far from all that came before
    columns = {
        "wide": rng.normal(2000, 300, n) + 20_000 * (clusters == 4),
        "ions": np.arcsinh(rng.poisson(0.3 + 9 * clusters) * rng.random(n) / 5),
        "flat": np.full(n, 3.0),
    }
    sample = Sample("a", tube(columns)).on(columns).with_types(TREE, types)
    cuts = np.array([2100, 0, np.nan], np.float32)
    found, cells = measure(sample, clusters.astype("u2"), 6, cuts), sample.read().to_numpy()
    groups = [types == 0, types > 0, types == 2, *(clusters == each for each in range(5))]
    expected = np.array([np.median(cells[own], axis=0) for own in groups])
    assert (abs(found.medians[:-1] - expected) <= np.ptp(cells, axis=0) / 2000 + 1e-5).all()
    assert found.medians[3, 1] == 0 and np.isnan(found.medians[-1]).all()
    assert (found.positives[:-1] == [(cells[own] > cuts).sum(axis=0) for own in groups]).all()
    assert np.allclose(found.spreads[3], cells[groups[3]].std(axis=0), rtol=0.02)
    assert list(found.crossed.sum(axis=0)) == list(np.bincount(types))


def test_a_sample_may_have_no_cells(tube):
    sample = Sample("a", tube({"a": [1.0, 2, 3]})).on("a").keeping(np.zeros(3, bool))
    found = measure(sample, np.zeros(0, "u2"), 1, np.zeros(1, np.float32))
    assert np.isnan(found.medians).all() and not found.crossed.any()
