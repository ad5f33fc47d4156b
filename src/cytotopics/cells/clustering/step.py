"""The step that finds clusters in a pool of cells, and labels every cell of every file."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cytotopics.cells.arrays import Cells
from cytotopics.cells.clustering.cell_summary import CellSummary
from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.clustering.reference import CellReference, fit_reference
from cytotopics.cells.clustering.rules import MOST_EDGES, SKETCH_CELLS, ClusterFit, fit_clusters
from cytotopics.cells.clustering.sketch import POOL_CELLS, pool_shares
from cytotopics.cells.clustering.suggested_names import numbered
from cytotopics.cells.intake import Intake
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench, Labels, Step, learnt, this_run
from cytotopics.frozen import Codes, Frozen
from cytotopics.notices import notice
from cytotopics.populations import Populations
from cytotopics.store.layout import marker_column
from cytotopics.store.records import clustering_id
from cytotopics.store.stored import Stored
from cytotopics.study.settings import ClusterSettings
from cytotopics.wording.words import counted, series


class Summaries(Frozen, extra="ignore"):
    """`summary` is of the cells as they were labelled, and `measured` of them unaligned."""

    summary: CellSummary
    measured: CellSummary | None


class LabelledSample(Summaries):
    labels: Codes


class FoundClusters(Frozen):
    """How cells get their cluster. `clustering` ties a table of annotations to these clusters.

    The labeller's last clusters may be spare: each awaits a lineage that the cohort lacked.
    """

    clustering: str
    labeller: Labeller
    reference: CellReference
    suggested_names: tuple[str, ...]

    @property
    def names(self) -> dict[str, str]:
        """The suggested names, by the clusters' IDs."""
        return {cluster_id(number): name for number, name in enumerate(self.suggested_names)}


def cluster_id(number: int) -> str:
    return f"cluster_{number + 1}"


class Cluster(Step):
    """`channels` are those that the samples come with, and `options` the settings that count."""

    name = "clusters"
    stage = "cluster"
    version = 2
    channels: tuple[str, ...] = ()
    found: FoundClusters = learnt()
    options: dict[str, Any] = this_run({})
    seed: int = this_run(0)

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        given = intake.study.cluster
        keys = ("neighbors", "resolution") if given.method == "graph" else ("n_clusters",)
        options = {key: getattr(given, key) for key in ("method", *keys)}
        return cls(options=options | {"refine": given.refines}, seed=intake.study.seed)

    def needs(self, intake: Intake) -> Iterable[str]:
        return self.channels

    def fit(self, samples: Samples, bench: Bench) -> Self:
        channels = next(iter(samples.values())).channels
        markers = [marker_column(bench.panel.label(channel)) for channel in channels]
        fit = bench.once(ClusterFit, _fit, samples, markers, self.options, self.seed)
        summaries = list(_Labelling(fit.labeller, samples, bench).summaries().values())
        cells = np.sum([each.counts for each in summaries], axis=0)
        order = np.argsort(-cells, kind="stable")
        labeller, summaries = fit.labeller.reordered(order), [s.reordered(order) for s in summaries]
        bench.out.notices += fit.notices
        bench.summary["method"] = self.options["method"]
        if self.options["refine"]:
            bench.summary.update(unrefined=fit.unrefined, by_lineage=bool(labeller.lineages))
        if self.options["method"] == "graph":
            bench.summary.update(neighbors=self.options["neighbors"], resolution=fit.resolution)
        if fit.sweep:
            bench.out.table("resolution_sweep", pd.DataFrame(fit.sweep))
        found = FoundClusters(
            clustering=clustering_id(labeller.model_dump(mode="json", exclude_defaults=True)),
            labeller=labeller,
            reference=fit_reference(summaries),
            suggested_names=numbered([fit.names[n] for n in order if cells[n]]),
        )
        return self.but(channels=channels, found=found)

    def apply(self, samples: Samples, bench: Bench) -> Samples:
        found, reference = self.found, self.found.reference
        labelling = _Labelling(found.labeller, samples, bench)
        summaries = labelling.summaries()
        distances = {name: reference.distance(each) for name, each in summaries.items()}
        unusual = {
            name: ", ".join(reference.markers_responsible(summaries[name]))
            for name, distance in distances.items()
            if distance > reference.threshold
        }
        bench.columns.update(
            cell_distance=distances,
            unusual_cells={name: name in unusual for name in samples},
            unusual_markers=dict.fromkeys(samples, "") | unusual,
        )
        if unusual:
            bench.out.notices.append(
                notice("unusual_cells", samples=unusual, markers=[*unusual.values()])
            )
        bench.summary.update(
            markers=list(found.labeller.markers),
            clusters=len(labelling.names(found)),
            cells=sum(int(each.counts.sum()) for each in summaries.values()),
            clustering=found.clustering,
        )
        return samples

    def populations(self, samples: Samples, bench: Bench) -> Populations:
        labelling = _Labelling(self.found.labeller, samples, bench)
        summaries, names = labelling.summaries(measured=True).values(), labelling.names(self.found)
        counts = pd.DataFrame([each.counts for each in summaries], list(samples), labelling.ids)
        sums = np.sum([each.sums for each in summaries], axis=0)
        means = pd.DataFrame(sums, labelling.ids, self.found.labeller.markers).div(
            counts.sum(), axis=0
        )
        return Populations(counts[list(names)], names, means=means.loc[list(names)])

    def labels(self, samples: Samples, bench: Bench) -> Labels:
        labelling = _Labelling(self.found.labeller, samples, bench)
        ids = list(labelling.names(self.found))
        return lambda name: {"cluster": labelling.clusters(name, ids)}

    def describe(self, results: Stored) -> Iterator[str]:
        done = results.record["summary"]["cluster"]
        markers = f"{counted(len(done['markers']), 'marker')} ({series(done['markers'], 1000)})"
        clusters, cells = counted(done["clusters"], "cluster"), counted(done["cells"], "cell")
        if results.projected:
            yield (
                f"The model's stored classifier assigned all {cells} to its {clusters} on "
                f"{markers}."
            )
            return
        final, clusters = clusters, counted(done.get("unrefined", done["clusters"]), "cluster")
        yield f"Clusters were found on {markers}, centred and scaled, in {_pool_in_words(done)}."
        if done["method"] == "kmeans":
            yield f"k-means gave {clusters}, and all {cells} were assigned to the nearest centre."
        elif done["method"] == "som":
            yield (
                "The nodes of a self-organising map (as in FlowSOM; Van Gassen et al. 2015) were "
                f"joined by Ward's method into {clusters}, and all {cells} were assigned to the "
                "nearest node."
            )
        else:
            tried = results.has("resolution_sweep") and len(results.table("resolution_sweep"))
            best = f", the best of {tried} by mean silhouette" if tried else ""
            yield (
                f"Leiden community detection (Traag et al. 2019; resolution {done['resolution']:g}"
                f"{best}) on a shared-neighbour graph ({done['neighbors']} neighbours, with edges "
                f"weighted towards rare phenotypes) gave {clusters}, and a neural network trained "
                f"on them assigned all {cells}."
            )
        if "unrefined" in done:
            divided = "divided by their cells' lineages, and " * done["by_lineage"]
            yield (
                f"These were {divided}merged where they differed only in noise and no valley "
                f"parted them within samples, which left {final}."
            )


class _Labelling:
    """Every cell's label. They are stored in one order, so renumbering reads no file again."""

    def __init__(self, labeller: Labeller, samples: Samples, bench: Bench) -> None:
        self.ids = list(map(cluster_id, range(labeller.n_clusters)))
        self._order = pd.unique(labeller.output_clusters)
        stored = labeller.reordered(self._order)
        self._results = bench.each("labelling cells", LabelledSample, _label, samples, stored)

    def names(self, found: FoundClusters) -> dict[str, str]:
        """The model's clusters, and any spare one that holds cells of these samples."""
        cells = np.sum([each.summary.counts for each in self._summaries.values()], axis=0)
        spare = (n for n in np.sort(self._order[cells > 0]).tolist() if n >= len(found.names))
        return found.names | {self.ids[n]: f"{found.labeller.lineage(n)} (new)" for n in spare}

    def clusters(self, sample: str, ids: list[str]) -> pd.Categorical:
        codes = pd.Index(ids).get_indexer(self.ids).astype(np.int16)[self._order]
        return pd.Categorical.from_codes(codes[self._results[sample].labels], ids, validate=False)

    @cached_property
    def _summaries(self) -> dict[str, Summaries]:
        return dict(self._results.read_as(Summaries))

    def summaries(self, measured: bool = False) -> Mapping[str, CellSummary]:
        order = np.argsort(self._order)
        return {
            name: ((measured and each.measured) or each.summary).reordered(order)
            for name, each in self._summaries.items()
        }


def _fit(
    bench: Bench, samples: Samples, markers: list[str], options: dict[str, Any], seed: int
) -> ClusterFit:
    shares = pool_shares({name: each.n_cells for name, each in samples.items()})
    origins = np.repeat(range(len(shares)), list(shares.values()))
    cells, types = np.empty((len(origins), len(markers)), np.float32), np.empty_like(origins)
    ends = dict(zip(shares, accumulate(shares.values()), strict=True))
    calls = {name: partial(_pooled, each, shares[name], seed) for name, each in samples.items()}
    for name, drawn in bench.work.map("pooling cells", calls):
        rows = slice(ends[name] - shares[name], ends[name])
        cells[rows], types[rows] = drawn
    first = next(iter(samples.values()))
    pool = Pool(cells, markers, first.scales(), origins, first.tree, types)
    with (
        bench.work.step("finding clusters"),
        warnings.catch_warnings(action="ignore"),
        threadpool_limits(1),
    ):
        return fit_clusters(pool, ClusterSettings(**options), seed, bench.work.workers)


def _pooled(sample: Sample, most: int, seed: int) -> tuple[Cells, NDArray[np.uint8]]:
    drawn = sample.thinned(most, seed, "pool")
    return drawn.aligned(np.concatenate(list(drawn.chunks()))), drawn.cell_types()


def _label(sample: Sample, labeller: Labeller) -> LabelledSample:
    summary, labels, types = CellSummary.empty(labeller), [], sample.cell_types()
    measured, label = summary if sample.warp else None, labeller.labelling()
    for cells in sample.chunks():
        own, types = types[: len(cells)], types[len(cells) :]
        aligned = sample.aligned(cells)
        lineages = labeller.lineages_of(sample.tree, own) if labeller.lineages else None
        labels.append(label(aligned, lineages))
        summary = summary.add(aligned, labels[-1])
        measured = measured and measured.add(cells, labels[-1])
    return LabelledSample(labels=np.concatenate(labels), summary=summary, measured=measured)


def _pool_in_words(done: dict[str, Any]) -> str:
    """The cells that the clusters were learnt from."""
    pool = "the pooled cells of all samples"
    if done["cells"] > POOL_CELLS:
        pool = f"a pool of up to {POOL_CELLS:,} cells taken evenly from the samples"
    graph = done["method"] == "graph"
    most = min(SKETCH_CELLS, MOST_EDGES // done["neighbors"]) if graph else SKETCH_CELLS
    if done["cells"] <= most:
        return pool
    return f"up to {most:,} cells drawn{', favouring unusual ones,' * graph} from {pool}"
