"""The end of the way: each cell's labels and the counts, as the user's annotations have them."""

from typing import Any

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Indices
from cytotopics.cells.clustering.annotations import Annotations
from cytotopics.cells.clustering.step import Cluster, FoundClusters
from cytotopics.cells.plan import Plan
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.stages import resumed
from cytotopics.cells.step import Bench, Step
from cytotopics.cells.steps import frozen_steps
from cytotopics.cells.types.tables import type_counts
from cytotopics.cells.types.tree import NO_TYPES
from cytotopics.errors import InputError, listing
from cytotopics.frozen import Frozen
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.layout import ANNOTATIONS
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.threads import map_threads
from cytotopics.wording.warnings import warning


class ClusterNames(Frozen):
    """The user's names for clusters, the cluster that each is merged into, and those dropped."""

    names: dict[str, str]
    merged_into: dict[str, str]
    dropped: tuple[str, ...] = ()


def labels_stage(
    plan: Plan,
    so_far: Stored,
    cluster: Cluster,
    names: ClusterNames | None,
    table: Annotations | None,
) -> Stage:
    """It is apart from the steps, so that new names never mean new clusters."""
    _, samples, inputs = _clustered(plan, so_far)

    def build(work: Work, out: Writer) -> None:
        clusters = cluster.populations(samples, Bench(plan.panel, work, out, cluster))
        listed = clusters.profiles()[["name", "cells"]].assign(clustering=cluster.found.clustering)
        out.detail("unmerged_means", clusters.means.rename_axis("cluster").reset_index())
        listed["drop"] = listed.index.isin(names.dropped if names else ())
        into = {each: each for each in clusters.counts}
        if names:
            into, named = into | names.merged_into, {**clusters.names, **names.names}
            clusters, listed["name"] = clusters.merged(into, named), pd.Series(named)
            out.model("names", names)
            out.summary["annotations"] = {
                "table": table and _fingerprint(table),
                "clustering": cluster.found.clustering,
                "merged": {each: kept for each, kept in into.items() if each != kept},
            }
        dropped = list(listed.index[listed["drop"]])
        if dropped:
            lost, clusters = clusters.counts[dropped].sum(axis=1), clusters.without(dropped)
            cells = pd.DataFrame({"cells": clusters.counts.sum(axis=1), "dropped": lost})
            out.detail("sample_labels", cells.rename_axis("sample").reset_index())
            out.summary["annotations"]["dropped"] = listed["name"][dropped].to_dict()
        out.clusters(clusters)
        out.detail("unmerged_clusters", listed.rename_axis("cluster").reset_index())

    return Stage("labels", (inputs, names, table), build, "cluster", 4)


def cells_stage(plan: Plan, so_far: Stored) -> Stage:
    """Each cell's labels, which hold IDs and no names.

    The cells of dropped clusters leave here, as if by a last gate.
    """
    steps, samples, inputs = _clustered(plan, so_far)
    annotations = so_far.record["summary"].get("annotations", {})
    into, dropped = annotations.get("merged", {}), list(annotations.get("dropped", ()))
    ids = pd.Index(so_far.table("clusters")["cluster"].to_list())

    def build(work: Work, out: Writer) -> None:
        labels = [step.labels(samples, Bench(plan.panel, work, out, step)) for step in steps]

        def write(name: str) -> Sample:
            columns = {key: values for of in labels for key, values in of(name).items()}
            found, sample = columns.pop("cluster"), samples[name]
            codes = ids.get_indexer([into.get(each, each) for each in found.categories])
            merged = np.take(codes.astype(np.int16), found.codes)
            labelled = pd.Categorical.from_codes(merged, ids, validate=False)
            cells = {"event": sample.events(), "cluster": labelled, **columns}
            out.cells(name, {key: x[merged >= 0] for key, x in cells.items()} if dropped else cells)
            return sample.keeping(merged >= 0) if dropped else sample

        with work.step("writing cells"):
            left = dict(zip(samples, map_threads(write, samples, work.workers), strict=True))
        if dropped:
            kept = {"sample": list(left), "kept": [each.kept for each in left.values()]}
            out.detail("undropped", pd.DataFrame(kept))
        if tree := next(iter(samples.values())).tree:
            by_code = so_far.detail("type_codes").set_axis(["sample", *tree.names], axis=1)
            by_code = by_code.set_index("sample")
            for name in left if dropped else ():
                by_code.loc[name] -= _by_code(samples[name]) - _by_code(left[name])
            out.table("cell_types", type_counts(tree, by_code))

    return Stage("cells", (inputs, into, dropped, list(ids)), build, "cluster")


def _clustered(plan: Plan, so_far: Stored) -> tuple[tuple[Step, ...], Samples, Any]:
    """The steps, the samples as they left them, and all that their labels depend on."""
    steps = frozen_steps(so_far)
    cluster = next(step for step in steps if isinstance(step, Cluster))
    samples = resumed(plan.samples, so_far, cluster.channels)
    cells = [each.on(plan.panel.channels) for each in samples.values()]
    return steps, samples, (steps, cells, so_far.fingerprint("type_codes"))


def _by_code(sample: Sample) -> Indices:
    return np.bincount(sample.cell_types(), minlength=len((sample.tree or NO_TYPES).types))


def name_clusters(
    found: FoundClusters, table: Annotations, source: object, last_run: dict[str, Any]
) -> ClusterNames:
    """Merged clusters go by the ID of the largest, so the other IDs keep their meaning."""
    if sign := _sign_of_other_clusters(found, table, last_run):
        raise InputError(
            f"{source} was made for other clusters: {sign}. Run without [cluster] annotations, "
            f"then start again from the new {ANNOTATIONS}. What you typed is kept."
        )
    names, first = found.names | table.names, dict[str, str]()
    if set(names) <= set(table.dropped):
        raise InputError(f"{source} drops every cluster. Write no under `drop` for those to keep.")
    merged_into = {
        cluster: cluster if cluster in table.dropped else first.setdefault(name, cluster)
        for cluster, name in names.items()
    }
    dropped = tuple(cluster for cluster in names if cluster in table.dropped)
    return ClusterNames(names=names, merged_into=merged_into, dropped=dropped)


def _fingerprint(table: Annotations) -> str:
    """`run.json` keeps it, so it must be the same in every release."""
    said = {"names": table.names, "clusters": table.clusters, "clustering": table.clustering}
    said |= {"dropped": table.dropped} if table.dropped else {}
    return fingerprints.of(said | {"warnings": list(map(warning, table.warnings))})


def _sign_of_other_clusters(
    found: FoundClusters, table: Annotations, last_run: dict[str, Any]
) -> str:
    ids, made_for, listed = list(found.names), table.clustering, set(table.clusters)
    last = last_run.get("last_named") or {}
    if made_for is None and last.get("table") == _fingerprint(table):
        made_for = last["clustering"]
    if made_for not in (None, found.clustering):
        return f"it belongs to clustering {made_for}, and this is {found.clustering}"
    if unknown := sorted(listed - set(ids)):
        return f"it lists {listing(unknown)}, and this run has {len(ids)} clusters"
    is_shorter_list = len(ids) / 2 < len(listed) < len(ids) and listed == set(ids[: len(listed)])
    if made_for is None and is_shorter_list:
        return f"it lists {len(listed)} clusters, and this run has {len(ids)}"
    return ""
