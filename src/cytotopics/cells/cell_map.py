"""Lay out a draw of each sample's cells in two dimensions, for the report's maps."""

from concurrent.futures import Future
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells, Singles
from cytotopics.cells.clustering.step import Cluster, cluster_id
from cytotopics.cells.clustering.umap import embed
from cytotopics.cells.labelling import ClusterNames
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample
from cytotopics.cells.stages import resumed
from cytotopics.cells.types.step import TypeCells
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.layout import marker_column
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

MAP_CELLS = 40_000


def map_stage(plan: Plan, so_far: Stored, seed: int) -> Stage:
    """`details/embedding` has `sample`, `event`, `cluster`, `x`, `y` and each marker, transformed.

    `details/embedding_types` has the `lineage` and `cell_type` of the same rows.
    """
    cluster = so_far.model("clusters", Cluster)
    assert cluster is not None
    samples = resumed(plan.samples, so_far, cluster.channels)
    labeller, names = cluster.found.labeller, so_far.model("names", ClusterNames)
    into = names.merged_into if names else {}
    ids = [into.get(each, each) for each in map(cluster_id, range(labeller.n_clusters))]
    markers = dict(zip(cluster.channels, labeller.markers, strict=True))
    markers |= {c: marker_column(plan.panel.label(c)) for c in _read(so_far) if c not in markers}
    share = max(1, MAP_CELLS // len(samples))

    drawn: dict[str, Sample] = {}
    begun: list[tuple[list[pd.DataFrame], Cells, Future[Singles]]] = []

    def begin(work: Work) -> None:
        drawn.update({name: each.thinned(share, seed, "map") for name, each in samples.items()})
        calls = {n: partial(each.on(markers).draw, share, seed, "") for n, each in drawn.items()}
        draws = dict(work.map("drawing cells", calls))
        aligned = np.concatenate(
            [x.aligned(draws[n][list(cluster.channels)].to_numpy()) for n, x in drawn.items()]
        )
        layout = work.start(partial(embed, labeller.standardise(aligned), seed, work.workers))
        begun.append(([draws[name] for name in drawn], aligned, layout))

    def build(work: Work, out: Writer) -> None:
        if not begun:
            begin(work)
        draws, aligned, layout = begun.pop()
        tree = next(iter(samples.values())).tree
        types = np.concatenate([each.cell_types() for each in drawn.values()])
        with work.step("laying out cells"):
            x, y = layout.result().T
        places = {
            "sample": np.repeat(list(samples), list(map(len, draws))),
            "event": np.concatenate([each.events() for each in drawn.values()]),
            "cluster": np.array(ids)[labeller.label(aligned, labeller.lineages_of(tree, types))],
            "x": x,
            "y": y,
        }
        values = np.concatenate(draws).T
        laid_out = pd.DataFrame(places | dict(zip(markers.values(), values, strict=True)))
        # Rounding may put a cell on a border into a dropped cluster.
        shown = ~laid_out["cluster"].isin(names.dropped if names else ())
        out.detail("embedding", laid_out[shown])
        if tree:
            out.detail("embedding_types", pd.DataFrame(tree.labels(types)).astype(str)[shown])

    cells = [each.on(markers) for each in samples.values()]
    depends_on = samples, cells, markers, labeller, ids, seed
    return Stage("embedding", depends_on, build, "report", 3, ahead=begin)


def _read(so_far: Stored) -> list[str]:
    """The channels whose levels were measured, and the side scatter that types were known by."""
    measured = so_far.table("marker_cuts")["channel"] if so_far.has("marker_cuts") else ()
    types = so_far.model("types", TypeCells)
    return [*measured, *filter(None, [types.side_scatter if types else None])]


def markers_of(embedding: pd.DataFrame) -> list[str]:
    return list(embedding.columns[embedding.columns.get_loc("y") + 1 :])
