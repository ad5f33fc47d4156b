import numpy as np
import pytest
from graspologic_native import leiden_csr
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from cytotopics.cells.clustering.centres import distinct_rows, kmeans, nearest
from cytotopics.cells.clustering.graph import shared_neighbour_graph
from cytotopics.cells.clustering.leiden import find_communities
from cytotopics.cells.clustering.neighbours import find_neighbours
from cytotopics.cells.clustering.sketch import POOL_CELLS, draw_sketch, pool_shares
from cytotopics.cells.clustering.umap import embed

pytestmark = pytest.mark.filterwarnings("error")


@given(st.lists(st.integers(0, 5_000_000), max_size=40))
def test_pool_is_full_and_fair(sizes):
    shares = pool_shares({str(sample): size for sample, size in enumerate(sizes)})
    assert 0 <= min(sum(sizes), POOL_CELLS) - sum(shares.values()) <= len(sizes)
    most = max(shares.values(), default=0)
    assert list(shares.values()) == [min(size, most) for size in sizes]


def test_sketch_favours_rare_cells():
    rng = np.random.default_rng(0)
    pool = rng.normal(size=(200_000, 10)).astype(np.float32)
    pool[:30] = pool[:30] * 3 + 12
    sketch, rarity = draw_sketch(pool, 20_000, rng, 1)
    rare = sketch.mean(axis=1) > 6
    assert len(sketch) == 20_000
    assert rare.sum() >= 9  # a uniform draw would keep three
    assert rarity[rare].min() > 2 * np.median(rarity)


@pytest.mark.parametrize(("n", "least"), [(16, 1), (3000, 0.999), (12_000, 0.98)])
def test_neighbours_agree_with_an_exact_search(n, least):
    """Up to 4,800 cells only float32 ties differ; beyond, some lists go unsearched."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(n, 8)).astype(np.float32)
    found = find_neighbours(cells, 15, rng, 1)
    exact = NearestNeighbors(n_neighbors=15, algorithm="brute").fit(cells).kneighbors()[1]
    assert (found[:, :, None] == exact[:, None, :]).any(axis=2).mean() >= least
    assert (found != np.arange(n)[:, None]).all()


def test_far_outliers_still_get_all_their_neighbours():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(7000, 20)).astype(np.float32)
    cells[:14] = 1000 * rng.normal(size=(14, 20)) + 5000
    found = np.sort(find_neighbours(cells, 15, rng, 1), axis=1)
    assert (np.diff(found, axis=1) > 0).all()


def test_edges_are_jaccard_indices_scaled_by_rarity():
    rng = np.random.default_rng(0)
    neighbours = find_neighbours(rng.normal(size=(40, 3)).astype(np.float32), 5, rng, 1)
    rarity = rng.uniform(0.1, 1, 40)
    around = [{cell, *others} for cell, others in enumerate(neighbours)]
    expected = np.zeros((40, 40))
    for a, others in enumerate(neighbours):
        for b in others:
            jaccard = len(around[a] & around[b]) / len(around[a] | around[b])
            expected[a, b] = jaccard * np.sqrt(rarity[a] * rarity[b])
    expected += expected.T
    graph = shared_neighbour_graph(neighbours, rarity).toarray()
    np.testing.assert_allclose(graph / graph.sum(), expected / expected.sum(), rtol=1e-5)


@pytest.mark.parametrize(("markers", "resolution"), [(2, 0.5), (6, 1.2), (12, 3)])
def test_communities_are_connected_and_as_good_as_a_reference_leidens(markers, resolution):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(3000, markers)) + 3 * (rng.random((3000, markers)) < 0.1)
    neighbours = find_neighbours(cells.astype(np.float32), 15, rng, 1)
    graph = shared_neighbour_graph(neighbours, rng.uniform(0.1, 1, 3000)).sorted_indices()

    def modularity(labels):
        edges, shares = graph.tocoo(), np.bincount(labels, graph.sum(axis=1)) / graph.sum()
        inside = edges.data[labels[edges.row] == labels[edges.col]].sum() / graph.sum()
        return inside - resolution * shares @ shares

    found = find_communities(graph, resolution, rng, 1)
    arrays = graph.indptr.astype(np.int64), graph.indices, graph.data.astype(float)
    for seed in range(2):
        theirs = leiden_csr(*arrays, 3000, resolution=resolution, seed=seed)[1]
        assert modularity(found) >= modularity(np.array([theirs[x] for x in range(3000)])) - 1e-3
    for rows in (found == each for each in range(found.max() + 1)):
        assert connected_components(graph[rows][:, rows])[0] == 1


def test_kmeans_fits_as_closely_as_scikit_learns(blobs):
    cells = blobs([800, 400, 200, 100, 50, 20, 10, 5])[0]
    cells = cells / cells.std(axis=0) + 1000
    ours = [kmeans(cells, 20, 100, np.random.default_rng(seed)) - 1000 for seed in range(5)]
    theirs = [KMeans(20, n_init=1, random_state=seed).fit(cells).inertia_ for seed in range(5)]
    assert np.mean([nearest(cells - 1000, x, 1)[1].sum() for x in ours]) < 1.02 * np.mean(theirs)


def test_distinct_rows_are_the_first_of_each_kind():
    cells = np.random.default_rng(0).choice(np.float32([-1, -0.0, 0, 1, 2]), (500, 4))
    first = np.sort(np.unique(cells + 0, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(distinct_rows(cells), first)


def test_layout_keeps_populations_apart_and_neighbours_near(planted):
    cells, truth, found = planted
    cells = found.labeller.standardise(cells)
    points = embed(cells, 0, 1)
    assert KNeighborsClassifier(15).fit(points, truth).score(points, truth) > 0.99
    assert trustworthiness(cells, points) > 0.95
    np.testing.assert_array_equal(points, embed(cells, 0, 2))


@pytest.mark.parametrize(("markers", "blank"), [(40, 0), (10, 300)])
def test_layout_keeps_a_neighbour_of_hundreds_on_the_map(markers, blank):
    """Wide panels have such cells, and so has a pile of events without any signal."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(3000, markers)) + 5 * rng.normal(size=(3, markers)).repeat(1000, 0)
    cells[:blank] = 0
    points = embed(cells, 0, 1)
    bulk = np.ptp(np.quantile(points, [0.01, 0.99], axis=0), axis=0)
    assert np.ptp(points, axis=0).max() < 1.5 * bulk.max()


@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (2, 3), (3, 3), (50, 1)])
@pytest.mark.parametrize("spread", [0, 1])
def test_layout_of_degenerate_cells_is_finite(shape, spread):
    points = embed(np.random.default_rng(0).normal(0, spread, shape).astype(np.float32), 0, 1)
    assert points.shape == (shape[0], 2)
    assert np.isfinite(points).all()
