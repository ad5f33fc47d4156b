"""The end of the way: each cell's labels and the counts, with the user's names and merges."""

from typing import Any

import pandas as pd

from cytotopics.cells.clustering.annotations import Annotations
from cytotopics.cells.clustering.step import Cluster, FoundClusters
from cytotopics.cells.plan import Plan
from cytotopics.cells.stages import resumed
from cytotopics.cells.step import Bench
from cytotopics.cells.steps import frozen_steps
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
    """The user's names for clusters, and the cluster that each is merged into."""

    names: dict[str, str]
    merged_into: dict[str, str]


def labels_stage(
    plan: Plan, so_far: Stored, names: ClusterNames | None, table: Annotations | None
) -> Stage:
    """It is apart from the steps, so that new names never mean new clusters."""
    steps = frozen_steps(so_far)
    cluster = next(step for step in steps if isinstance(step, Cluster))
    samples = resumed(plan.samples, so_far, cluster.channels)

    def build(work: Work, out: Writer) -> None:
        benches = {step.name: Bench(plan.panel, work, out, step) for step in steps}
        clusters = cluster.populations(samples, benches[cluster.name])
        listed = clusters.profiles()[["name", "cells"]].assign(clustering=cluster.found.clustering)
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
        out.clusters(clusters)
        out.detail("unmerged_clusters", listed.rename_axis("cluster").reset_index())
        labels = [step.labels(samples, benches[step.name]) for step in steps]
        ids = clusters.counts.columns
        codes = ids.get_indexer(list(into.values())).astype("int16")

        def write(sample: str) -> None:
            columns = {name: values for of in labels for name, values in of(sample).items()}
            merged = pd.Categorical.from_codes(
                codes[columns.pop("cluster").codes], ids, validate=False
            )
            events = samples[sample].events()
            out.cells(sample, pd.DataFrame({"event": events, "cluster": merged, **columns}))

        with work.step("writing cells"):
            map_threads(write, samples, work.workers)

    cells = [each.on(plan.panel.channels) for each in samples.values()]
    return Stage("labels", (steps, cells, names, table), build, "cluster")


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
    merged_into = {cluster: first.setdefault(name, cluster) for cluster, name in names.items()}
    return ClusterNames(names=names, merged_into=merged_into)


def _fingerprint(table: Annotations) -> str:
    """`run.json` keeps it, so it must be the same in every release."""
    said = {"names": table.names, "clusters": table.clusters, "clustering": table.clustering}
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
