"""Lay out a draw of each sample's cells in two dimensions, for the report's maps."""

import numpy as np
import pandas as pd

from cytotopics.cells.clustering.step import Cluster, cluster_id
from cytotopics.cells.clustering.umap import embed
from cytotopics.cells.labelling import ClusterNames
from cytotopics.cells.plan import Plan
from cytotopics.cells.stages import resumed
from cytotopics.cells.step import Bench
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

MAP_CELLS = 40_000


def map_stage(plan: Plan, so_far: Stored, seed: int) -> Stage:
    cluster = so_far.model("clusters", Cluster)
    assert cluster is not None
    samples = resumed(plan.samples, so_far, cluster.channels)
    labeller, names = cluster.found.labeller, so_far.model("names", ClusterNames)
    into = names.merged_into if names else {}
    ids = [into.get(each, each) for each in map(cluster_id, range(labeller.n_clusters))]

    def build(work: Work, out: Writer) -> None:
        bench, share = Bench(plan.panel, work, out, cluster), max(1, MAP_CELLS // len(samples))
        draws = bench.draws("drawing cells", samples, share, seed, "map")
        cells = np.concatenate(list(draws.values()))
        aligned = np.concatenate([samples[n].aligned(x.to_numpy()) for n, x in draws.items()])
        types = [each.thinned(share, seed, "map").cell_types() for each in samples.values()]
        lineages = labeller.lineages_of(next(iter(samples.values())).tree, np.concatenate(types))
        with work.step("laying out cells"):
            x, y = embed(labeller.standardise(aligned), seed, work.workers).T
        places = {
            "sample": np.repeat(list(samples), list(map(len, draws.values()))),
            "cluster": np.array(ids)[labeller.label(aligned, lineages)],
            "x": x,
            "y": y,
        }
        laid_out = pd.DataFrame(places | dict(zip(labeller.markers, cells.T, strict=True)))
        # Rounding may put a cell on a border into a dropped cluster.
        shown = ~laid_out["cluster"].isin(names.dropped if names else ())
        out.detail("embedding", laid_out[shown])
        if tree := next(iter(samples.values())).tree:
            lineages = np.array([each.lineage for each in tree.types])[np.concatenate(types)]
            out.detail("embedding_types", pd.DataFrame({"lineage": lineages[shown]}))

    return Stage("embedding", (samples, labeller, ids, seed), build, "report")
