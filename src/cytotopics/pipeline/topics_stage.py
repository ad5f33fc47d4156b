"""The topics stage: fit topics to the counts, or score the counts on frozen topics."""

import json
from functools import partial
from io import BytesIO

import pandas as pd
from pydantic import ConfigDict

from cytotopics.errors import InputError
from cytotopics.frozen import Frozen, columns_of
from cytotopics.notices import Notice, notice
from cytotopics.pipeline.inputs import Context
from cytotopics.populations import Populations
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.layout import to_json
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.topics.projection import FrozenTopics, Topics
from cytotopics.topics.summaries import topic_table
from cytotopics.wording.explanations import explain

_TABLES = ("sample_topic_intervals", "k_selection", "topic_tree", "network")
_DESCRIBING = ("topics", "topic_clusters", "sample_topics", "sample_fit")


class _Unnamed(Frozen):
    """A fit, which outlasts the clusters' names. `tables` are Parquet, and the rest JSON."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    model: FrozenTopics
    tables: dict[str, bytes]
    summary: bytes
    notices: bytes


def stage(context: Context) -> Stage:
    so_far, inputs = context.so_far, context.inputs
    counts = so_far.fingerprint("counts")
    version = fingerprints.of_source("topics", "pipeline/topics_stage.py")
    if inputs.model is not None:
        frozen = inputs.model.topics
        return Stage("topics", (counts, frozen), partial(_project, so_far, frozen), version=version)
    clusters, patients = so_far.clusters(), inputs.cohort.samples["patient"]
    settings = inputs.study.topics.model_dump(exclude={"content"})
    fitted_on = (version, counts, clusters.panels, patients, settings, context.seed)
    build = partial(_name, context, clusters, fitted_on)
    return Stage("topics", (fitted_on, clusters.names), build, version=version)


def _name(
    context: Context, clusters: Populations, fitted_on: object, work: Work, out: Writer
) -> None:
    fit = work.once(_Unnamed, partial(_fit, context, clusters, work), fitted_on)
    tables = {name: pd.read_parquet(BytesIO(content)) for name, content in fit.tables.items()}
    topics, weights, theta, sample_fit = map(tables.pop, _DESCRIBING)
    for name, table in tables.items():
        (out.table if name in _TABLES else out.detail)(name, table)
    shares, stability = topics[["share", "stability"]].to_numpy().T
    frozen = Topics(
        model=fit.model,
        topics=columns_of(topic_table(weights, shares, stability, clusters.names, clusters.panels)),
        topic_clusters=columns_of(weights.assign(name=weights["cluster"].map(clusters.names))),
    )
    _write(out, frozen, theta, sample_fit)
    out.summary["topics"] = json.loads(fit.summary)
    out.notices += [Notice(**each) for each in json.loads(fit.notices)]


def _fit(context: Context, clusters: Populations, work: Work) -> _Unnamed:
    from cytotopics.topics.analysis import analyse_topics  # scikit-learn is slow to import

    analysis = analyse_topics(
        clusters.counts,
        context.inputs.cohort.samples.loc[clusters.counts.index, "patient"],
        {},
        panels=clusters.panels,
        **context.inputs.study.topics.model_dump(exclude={"content"}),
        seed=context.seed,
        workers=work.workers,
        progress=work.progress,
    )
    tables = {name: getattr(analysis, name) for name in (*_TABLES, *_DESCRIBING)}
    for side, theta in analysis.neighbours.items():
        tables[f"topics_{side}"] = theta.rename_axis("sample").reset_index()
    first = len(analysis.topics) - len(analysis.programmes) + 1
    rare = [
        notice("rare_topic", number=n, **vars(x)) for n, x in enumerate(analysis.programmes, first)
    ]
    return _Unnamed(
        model=analysis.model,
        tables={name: table.to_parquet() for name, table in tables.items()},
        summary=to_json(analysis.diagnostics | {"k_reason": explain([analysis.k_reason, *rare])}),
        notices=to_json([each.model_dump() for each in analysis.notices]),
    )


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
