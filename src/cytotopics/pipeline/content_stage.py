"""A part of the stats stage: whether the topics' content differs by `[topics] content`."""

from functools import partial

import pandas as pd

from cytotopics.pipeline.inputs import Context
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.stats.content.table import topic_content
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.study.design import Design
from cytotopics.wording.explanations import explain


def stage(context: Context) -> Stage | None:
    so_far, factor = context.so_far, context.inputs.study.topics.content
    if factor is None:
        return None
    design = context.inputs.cohort.design.of(so_far.table("sample_topics")["sample"])
    depends_on = (so_far.fingerprint("counts", "sample_topics", "topic_clusters"), design, factor)
    version = fingerprints.of_source("stats", "study", "wording", "pipeline/content_stage.py")
    return Stage("content", depends_on, partial(_test, so_far, design, factor), "stats", version)


def _test(so_far: Stored, design: Design, factor: str, work: Work, out: Writer) -> None:
    clusters, theta = so_far.clusters(), so_far.table("sample_topics").set_index("sample")
    weights = so_far.table("topic_clusters").query("in_model")
    beta = weights.pivot(index="topic", columns="cluster", values="weight")
    beta = beta.loc[theta.columns, weights["cluster"].unique()]
    with work.step("topic content"):
        found = topic_content(design, factor, clusters.counts, theta, beta, clusters.panels)
    table = found.table
    words = {
        "rivals": ["; ".join(f"{c} in {topic}" for topic, c in each) for each in table["rivals"]],
        "note": table["note"].map(explain),
    }
    out.table("topic_content", table.assign(**words))
    rivals = [(row, *pair) for row, pairs in enumerate(table["rivals"]) for pair in pairs]
    out.detail("content_rivals", pd.DataFrame(rivals, columns=["row", "topic", "cluster"]))
    out.detail("content_points", found.points)
    out.summary["content"] = {"factor": factor, "terms": found.terms}
    out.notices += found.notices
