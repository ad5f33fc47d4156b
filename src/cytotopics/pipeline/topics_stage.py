"""The topics stage: fit topics to the counts, or score the counts on frozen topics."""

from functools import partial

import pandas as pd

from cytotopics.errors import InputError
from cytotopics.frozen import columns_of
from cytotopics.notices import notice
from cytotopics.pipeline.inputs import Context
from cytotopics.populations import Populations
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.topics import analyse_topics
from cytotopics.topics.projection import Topics
from cytotopics.wording.explanations import explain

_TABLES = ("sample_topic_intervals", "k_selection", "topic_tree", "network")


def stage(context: Context) -> Stage:
    so_far, inputs = context.so_far, context.inputs
    counts = so_far.fingerprint("counts")
    version = fingerprints.of_source("topics", "pipeline/topics_stage.py")
    if inputs.model is not None:
        frozen = inputs.model.topics
        return Stage("topics", (counts, frozen), partial(_project, so_far, frozen), version=version)
    clusters, patients = so_far.clusters(), inputs.cohort.samples["patient"]
    settings = inputs.study.topics.model_dump(exclude={"content"})
    depends_on = (counts, clusters.names, clusters.panels, patients, settings, context.seed)
    return Stage("topics", depends_on, partial(_fit, context, clusters), version=version)


def _fit(context: Context, clusters: Populations, work: Work, out: Writer) -> None:
    counts, names = clusters.counts, clusters.names
    analysis = analyse_topics(
        counts,
        context.inputs.cohort.samples.loc[counts.index, "patient"],
        names,
        panels=clusters.panels,
        **context.inputs.study.topics.model_dump(exclude={"content"}),
        seed=context.seed,
        workers=work.workers,
        progress=work.progress,
    )
    for name in _TABLES:
        out.table(name, getattr(analysis, name))
    for side, theta in analysis.neighbours.items():
        out.detail(f"topics_{side}", theta.rename_axis("sample").reset_index())
    weights = analysis.topic_clusters.assign(name=analysis.topic_clusters["cluster"].map(names))
    frozen = Topics(
        model=analysis.model,
        topics=columns_of(analysis.topics),
        topic_clusters=columns_of(weights),
    )
    _write(out, frozen, analysis.sample_topics, analysis.sample_fit)
    first = len(analysis.topics) - len(analysis.programmes) + 1
    rare = [
        notice("rare_topic", number=n, **vars(x)) for n, x in enumerate(analysis.programmes, first)
    ]
    out.summary["topics"] = analysis.diagnostics | {"k_reason": explain([analysis.k_reason, *rare])}
    out.notices += analysis.notices


def _project(so_far: Stored, frozen: Topics, work: Work, out: Writer) -> None:
    clusters = so_far.clusters()
    counts = clusters.counts
    theta, fit = frozen.model.score(counts, clusters.panels)
    if theta.empty:
        raise InputError("No sample has a cell in any of the model's clusters. Check the counts.")
    _write(out, frozen, theta, fit)
    out.summary["topics"] = {"k": len(frozen.model.beta)}
    known = frozen.topic_clusters["cluster"]
    if unknown := [cluster for cluster in counts if cluster not in known]:
        out.notices.append(notice("unknown_clusters", clusters=unknown))
    if empty := tuple(counts.index.difference(theta["sample"])):
        out.notices.append(notice("unscored_samples", samples=empty))
    if poor := tuple(fit["sample"][fit["poor_fit"]]):
        out.notices.append(notice("poor_fits", samples=poor))


def _write(out: Writer, frozen: Topics, theta: pd.DataFrame, fit: pd.DataFrame) -> None:
    out.model("topics", frozen)
    out.table("topics", pd.DataFrame(frozen.topics))
    out.table("topic_clusters", pd.DataFrame(frozen.topic_clusters))
    out.table("sample_topics", theta)
    out.detail("sample_fit", fit)
