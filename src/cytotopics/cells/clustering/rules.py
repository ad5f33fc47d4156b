"""From a pool of cells to a labeller, by the graph method, k-means or a self-organising map."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cytotopics.cells.arrays import Cells, Indices
from cytotopics.cells.clustering.centres import distinct_rows, nearest, subsample
from cytotopics.cells.clustering.graph import shared_neighbour_graph
from cytotopics.cells.clustering.labeller import Labeller, Layer, nearest_centre_layer
from cytotopics.cells.clustering.leiden import find_communities
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.marker_weights import MarkerWeights
from cytotopics.cells.clustering.neighbours import find_neighbours
from cytotopics.cells.clustering.pool import Pool, rows_by_label
from cytotopics.cells.clustering.refining import refine
from cytotopics.cells.clustering.sketch import draw_sketch
from cytotopics.cells.clustering.som import fit_som
from cytotopics.cells.clustering.suggested_names import suggest_names
from cytotopics.cells.clustering.training import train_network
from cytotopics.errors import InputError
from cytotopics.frozen import Columns, Frozen, columns_of
from cytotopics.notices import Notice, notice
from cytotopics.seeds import rng_for
from cytotopics.study.settings import ClusterSettings
from cytotopics.threads import map_threads

SKETCH_CELLS = 100_000
MOST_EDGES = 3_000_000  # bounds memory: with many neighbours the sketch is smaller
MAX_CLUSTERS = 1000
MOST_DEFAULT_CLUSTERS = 32
KMEANS_STARTS = 6
SILHOUETTE_CELLS = 5000

Rule = tuple[tuple[Layer, ...], Indices]  # a labeller's layers and output clusters


class ClusterFit(Frozen):
    """The `labeller`'s clusters are numbered by their size in the pool.

    Only the first `filled` hold cells there; the rest are kept for lineages that the pool lacks.
    Two `names` may be the same. `sweep` is given if `resolution` was the best of several.
    """

    labeller: Labeller
    filled: int
    unrefined: int  # how many clusters the method itself gave
    names: tuple[str, ...]
    resolution: float
    sweep: Columns | None
    notices: tuple[Notice, ...]


def fit_clusters(pool: Pool, settings: ClusterSettings, seed: int, workers: int) -> ClusterFit:
    """Find clusters in a pool of transformed cells, and the rule that labels any other cell."""
    cells, method, resolutions = pool.cells, settings.method, settings.resolution
    scaling = MarkerWeights.z_score(cells)
    if method != "kmeans":
        scaling = scaling.within_groups(cells, rng_for(seed, "scaling"))
    asked = settings.n_clusters or min(2 ** len(pool.markers), MOST_DEFAULT_CLUSTERS)
    if method == "graph":
        rules = _graph_rules(cells, scaling, settings, seed, workers)
    else:
        rule = _kmeans_rule if method == "kmeans" else _som_rule
        rng = rng_for(seed, method)
        rules = [rule(scaling.apply(subsample(cells, SKETCH_CELLS, rng)), asked, rng, workers)]
    labelled = [_labeller(rule, pool, scaling, workers) for rule in rules]
    sweep = _sweep([x for x, _ in labelled], resolutions, cells, seed) if len(rules) > 1 else None
    best = 0 if sweep is None else int(sweep["chosen"].argmax())
    labeller, labels = labelled[best][0], labelled[best][1].astype(np.intp)
    found = labeller.n_clusters
    levels = Levels.measure(pool, rows_by_label(labels, found))
    if settings.refines:
        labeller, labels = refine(labeller, labels, pool, levels)
    filled, notices = int(labels.max()) + 1, []
    names = suggest_names(pool, levels, rows_by_label(labels, filled))
    if constant := list(compress(pool.markers, scaling.constant)):
        notices.append(notice("constant_markers", markers=constant))
    if filled == 1:
        notices.append(notice("one_cluster"))
    elif method != "graph" and found < asked:
        notices.append(notice("fewer_clusters", found=found, asked=asked))
    return ClusterFit(
        labeller=labeller,
        filled=filled,
        unrefined=found,
        names=(*names, *map(labeller.lineage, range(filled, labeller.n_clusters))),
        resolution=resolutions[best],
        sweep=None if sweep is None else columns_of(sweep),
        notices=tuple(notices),
    )


def _graph_rules(
    cells: Cells, scaling: MarkerWeights, settings: ClusterSettings, seed: int, workers: int
) -> list[Rule]:
    """One rule for each resolution, the same as if that resolution were given alone."""
    rng, neighbors, resolutions = rng_for(seed, "graph"), settings.neighbors, settings.resolution
    size = min(SKETCH_CELLS, MOST_EDGES // neighbors)
    sketch, rarity = draw_sketch(cells, size, rng, workers, scaling.apply)
    if len(sketch) <= neighbors:
        one_centre = nearest_centre_layer(np.zeros((1, cells.shape[1]), np.float32))
        return [((one_centre,), np.arange(1))] * len(resolutions)
    graph = shared_neighbour_graph(find_neighbours(sketch, neighbors, rng, workers), rarity)
    partitions = []
    for resolution in resolutions:
        partitions.append(find_communities(graph, resolution, rng_for(seed, "leiden"), workers))
        if partitions[-1].max() >= MAX_CLUSTERS:
            raise InputError(
                f"[cluster] resolution {resolution:g} with {neighbors} neighbors gives "
                f"{partitions[-1].max() + 1:,} clusters, and the limit is {MAX_CLUSTERS:,}. Lower "
                "the resolution, raise neighbors, or cluster on more markers."
            )

    def learn(clusters: Indices) -> Rule:
        layers = train_network(sketch, clusters, rng_for(seed, "network"))
        return layers, np.arange(clusters.max() + 1)

    return map_threads(learn, partitions, workers)


def _kmeans_rule(cells: Cells, n_clusters: int, rng: np.random.Generator, workers: int) -> Rule:
    """By scikit-learn, which is slow to import, but as quick as ours at so many steps."""
    from sklearn.cluster import KMeans

    count, seeds = min(n_clusters, len(distinct_rows(cells))), rng.spawn(KMEANS_STARTS)
    models = (KMeans(count, n_init=1, max_iter=100, random_state=x.integers(2**31)) for x in seeds)
    with threadpool_limits(1):  # its sums depend on the number of threads
        starts = [model.fit(cells).cluster_centers_ for model in models]
    centres = min(starts, key=lambda start: nearest(cells, start, workers)[1].sum(dtype=float))
    return (_centre_layer(centres, cells, workers),), np.arange(len(centres))


def _som_rule(cells: Cells, n_clusters: int, rng: np.random.Generator, workers: int) -> Rule:
    nodes, metaclusters = fit_som(cells, n_clusters, rng, workers)
    return (_centre_layer(nodes, cells, workers),), metaclusters


def _centre_layer(centres: Cells, cells: Cells, workers: int) -> Layer:
    """A centre of one cell is that cell, so it is rounded before it goes into the model."""
    lone = np.bincount(nearest(cells, centres, workers)[0], minlength=len(centres)) == 1
    return nearest_centre_layer(np.where(lone[:, None], np.round(centres * 2) / 2, centres))


def _labeller(
    rule: Rule, pool: Pool, scaling: MarkerWeights, workers: int
) -> tuple[Labeller, NDArray[np.uint16]]:
    """A rule, deaf to constant markers and without clusters that win no cell; the pool's labels."""
    layers, clusters = list(rule[0]), rule[1]
    layers[0] = Layer(weights=layers[0].weights * ~scaling.constant[:, None], bias=layers[0].bias)
    whole = Labeller(
        markers=tuple(pool.markers),
        centre=scaling.centre,
        scale=scaling.scale,
        layers=tuple(layers),
        output_clusters=clusters,
    )
    labels = np.concatenate(map_threads(whole.label, np.array_split(pool.cells, workers), workers))
    sizes = np.bincount(labels, minlength=whole.n_clusters)
    kept = sizes[clusters] > 0
    layers[-1] = Layer(weights=layers[-1].weights[:, kept], bias=layers[-1].bias[kept])
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    pruned = {"layers": tuple(layers), "output_clusters": rank[clusters[kept]]}
    return whole.model_copy(update=pruned), rank.astype(np.uint16)[labels]


def _sweep(
    labellers: list[Labeller], resolutions: Sequence[float], pool: Cells, seed: int
) -> pd.DataFrame:
    """Score each resolution by the mean silhouette of the same uniformly drawn cells."""
    from sklearn.metrics import silhouette_score  # slow to import

    cells = subsample(pool, SILHOUETTE_CELLS, rng_for(seed, "silhouette"))
    silhouettes = np.full(len(labellers), np.nan)
    for row, labeller in enumerate(labellers):
        labels = labeller.label(cells)
        if 1 < len(np.unique(labels)) < len(cells):
            silhouettes[row] = silhouette_score(labeller.standardise(cells), labels)
    return pd.DataFrame(
        {
            "resolution": resolutions,
            "clusters": [labeller.n_clusters for labeller in labellers],
            "silhouette": silhouettes,
            "chosen": np.arange(len(labellers)) == np.nan_to_num(silhouettes, nan=-2).argmax(),
        }
    )
