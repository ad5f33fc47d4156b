"""Hold stains and clusters against the design, apart from the steps that found them.

So a new outcome never means new work on the cells, unless it changes the clustering markers.
"""

from cytotopics.cells.clustering.confined import confined_clusters
from cytotopics.cells.staining.failed_stains import judge_stains
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.errors import InputError
from cytotopics.notices import notice
from cytotopics.pipeline.inputs import Context
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.writer import Writer


def stains(context: Context) -> Stage | None:
    inputs, so_far, plan = context.inputs, context.so_far, context.inputs.plan
    if plan is None or not so_far.has("dead_stains"):
        return None
    design = inputs.cohort.design
    design = design.of(design.samples.index.intersection(so_far.detail("kept")["sample"]))
    found = so_far.detail("dead_stains").groupby("channel")
    channels = {plan.panel.label(channel): channel for channel in plan.clustered}
    stained = {plan.panel.label(channel): channel for channel, _ in found}
    all_dead = {plan.panel.label(channel): list(rows["sample"]) for channel, rows in found}
    dead = {marker: samples for marker, samples in all_dead.items() if marker in channels}
    lineage = [m for m, channel in channels.items() if is_lineage_marker(plan.panel, channel)]
    may_drop = not plan.projecting and inputs.study.cluster.markers is None

    def build(work: Work, out: Writer) -> None:
        left_out, out.notices = judge_stains(design, dead, lineage, may_drop)
        if len(left_out) == len(channels):
            raise InputError(
                "Every marker is without a signal in some batch. Exclude those batches' samples."
            )
        failed = {
            marker: list(design.samples.index[design.labels("batch").isin(each.facts["batches"])])
            for each in judge_stains(design, all_dead, lineage, True)[1]
            if each.kind == "dead_in_batch"
            for marker in each.facts["markers"]
        }
        out.notices += [
            notice("no_level", marker=marker, samples=samples)
            for marker, samples in failed.items()
            if marker not in channels
        ]
        out.summary["stains"] = {
            "left_out": {channels[marker]: marker for marker in left_out},
            "failed": {stained[marker]: samples for marker, samples in failed.items()},
        }

    version = fingerprints.of_source("cells/staining/failed_stains.py", "pipeline/review_stages.py")
    return Stage(
        "stains", (design, all_dead, channels, lineage, may_drop), build, "preprocess", version
    )


def clusters(context: Context) -> Stage | None:
    samples = context.inputs.cohort.samples[["patient", "batch"]]
    if not (notices := list(confined_clusters(context.so_far.clusters(), samples))):
        return None

    def build(work: Work, out: Writer) -> None:
        out.notices += notices

    return Stage("confined", (notices,), build, "cluster")
