from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.merging import merge_alike
from cytotopics.cells.clustering.pool import rows_by_label
from cytotopics.cells.clustering.rules import fit_clusters
from cytotopics.study.settings import ClusterSettings

pytestmark = pytest.mark.filterwarnings("error")

HELPER, KILLER = {"CD3": 5, "CD4": 5}, {"CD3": 5}
BLOOD = [("CD4 T", 900, HELPER), ("CD8 T", 600, KILLER), ("NK", 400, {"CD56": 4})]


def clustered(pool, **settings):
    """The fit, and the pool's labels by the rule as it is stored."""
    found = fit_clusters(pool, ClusterSettings(**settings), 0, 1)
    rule = Labeller.model_validate_json(found.labeller.model_dump_json())
    return found, rule.label(pool.cells, rule.lineages_of(pool.tree, pool.types))


def merged(pool, labels):
    clusters = rows_by_label(labels.astype(int), int(labels.max()) + 1)
    return list(merge_alike(pool, Levels.measure(pool, clusters), clusters))


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("noise", [0.1, 1, 3])
def test_populations_are_not_cut_on_noise(stained, typed, noise):
    pool, truth = stained(*BLOOD, noise=noise, typed=typed)
    found, labels = clustered(pool)
    assert (found.unrefined > 6, found.filled) == (True, 3)
    assert adjusted_rand_score(truth, labels) > 0.98


def test_no_cluster_straddles_lineages_and_mistyped_cells_make_no_swarm(stained, rng):
    pool, _ = stained(*BLOOD)
    wrong = rng.choice([0, 2, 4, 5], len(pool.types))
    pool = replace(pool, types=np.where(rng.random(len(wrong)) < 0.05, wrong, pool.types))
    found, labels = clustered(pool)
    assert pd.Series(pool.types).groupby(labels).nunique().max() == 1
    assert sorted(found.names[: found.filled]) == ["CD4 T", "CD8 T", "NK", "unassigned"]


def test_lineages_that_the_clustered_markers_cannot_tell_apart_are_parted(stained):
    pool, truth = stained(("CD4 T", 600, KILLER), ("CD8 T", 400, KILLER), ("B", 5, KILLER))
    assert np.array_equal(clustered(pool)[1], truth)


def test_strays_do_not_swamp_a_rare_cluster(stained):
    rare = ("unassigned", 40, {"CD3": 5, "CD4": 5, "CD38": 6, "CD57": 6})
    pool, truth = stained(*BLOOD, rare, ("unassigned", 60, HELPER))
    assert adjusted_rand_score(truth, labels := clustered(pool)[1]) > 0.99
    assert set(truth[labels == labels[truth == 3][0]]) == {3}


def test_any_cell_of_any_lineage_gets_a_cluster_of_that_lineage(stained, rng):
    pool, _ = stained(*BLOOD)
    found = clustered(pool)[0]
    rule, types = found.labeller, rng.integers(len(pool.tree.types), size=2000)
    cells = rng.normal(2, 4, (2000, 6)).astype(np.float32)
    labels = rule.label(cells, rule.lineages_of(pool.tree, types))
    assert [found.names[x] for x in labels] == [pool.tree.types[x].lineage for x in types]


def test_a_valley_in_a_defining_marker_is_kept(stained):
    dim, bright = ("NK", 1500, {"CD56": 4}), ("NK", 150, {"CD56": 5.7})
    pool, truth = stained(dim, bright, spread=0.3)
    assert adjusted_rand_score(truth, clustered(pool)[1]) > 0.9


def test_a_valley_between_samples_is_none_and_one_in_a_single_sample_is(stained):
    dim, bright = {"CD3": 4, "CD4": 5}, {"CD3": 5.8, "CD4": 5}
    tubes = [("CD4 T", 300, dim if n < 4 else bright, n) for n in range(8)]
    pool, truth = stained(*tubes)
    assert merged(pool, truth >= 4) == [0, 0]
    pool, truth = stained(*tubes[:4], ("CD4 T", 100, bright, 0))
    assert merged(pool, truth >= 4) == [0, 1]


def test_cell_types_are_never_merged(stained):
    pool, truth = stained(("CD4 T", 500, HELPER), ("Treg", 500, HELPER))
    assert merged(pool, truth) == [0, 1]
    assert merged(replace(pool, tree=None), truth) == [0, 0]


def test_a_continuum_stays_cut_unless_its_marker_defines_the_lineage(stained):
    for marker, expected in [("CD57", [0, 1]), ("CD56", [0, 0])]:
        steps = [("NK", 100, {"CD56": 4, marker: x}) for x in np.linspace(3, 6, 20)]
        pool, truth = stained(*steps)
        assert merged(pool, truth >= 10) == expected


def test_slight_differences_in_many_markers_add_up(stained):
    usual = dict.fromkeys(["CD3", "CD4", "CD19", "CD56", "CD57", "CD38"], 4)
    for changed, expected in [(usual, [0, 1]), (["CD57"], [0, 0])]:
        other = usual | dict.fromkeys(changed, 4.4)
        pool, truth = stained(("T", 900, usual), ("T", 900, other), spread=0.7, typed=False)
        assert merged(pool, truth) == expected


def test_a_cloud_without_stains_keeps_its_tiles(stained):
    pool, _ = stained(("T", 2000, {"CD3": 6, "CD4": 4}), spread=0.5, typed=False)
    pool = replace(
        pool, cells=pool.cells[:, :2], markers=["FSC-H", "FL1-H"], transforms=pool.transforms[:2]
    )
    found = clustered(pool)[0]
    assert found.filled == found.unrefined > 10


@pytest.mark.parametrize("method", ["kmeans", "som"])
def test_other_methods_give_the_number_asked_for_unless_refined(stained, method):
    pool, _ = stained(*BLOOD)
    assert clustered(pool, method=method, n_clusters=12)[0].filled == 12
    assert clustered(pool, method=method, n_clusters=12, refine=True)[0].filled == 3


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_medians_are_those_of_the_heights(stained, count):
    pool = stained(("T", 300, {"CD3": 4, "CD57": 2}))[0]
    levels, rows = Levels.measure(pool, [np.arange(300)]), np.arange(count)
    heights = levels.heights(rows, np.ones(len(pool.markers), bool))
    np.testing.assert_allclose(levels.medians(rows), np.median(heights, axis=0), atol=1e-6)
