"""The stats stage: test topics, clusters, ratios and populations against time and the outcomes."""

from dataclasses import replace
from functools import partial

from cytotopics.features import FeatureSet, count_features, topic_features
from cytotopics.notices import notice
from cytotopics.pipeline.inputs import Context
from cytotopics.pipeline.ratios import Ratios, ratios_by_panel, resolve_ratios
from cytotopics.pipeline.tested_populations import (
    READS,
    cell_types,
    counted_samples,
    population_sets,
)
from cytotopics.populations import in_panel
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.stats import run_tests
from cytotopics.stats.effect_table import NEIGHBOURS, packed_codes
from cytotopics.stats.limits import require_testable
from cytotopics.store.writer import Writer
from cytotopics.study.design import Design, Group
from cytotopics.tables.values import fold
from cytotopics.topics.stratification import stratify
from cytotopics.topics.summaries import TOP_CLUSTERS, enriched_clusters
from cytotopics.wording.explanations import explain, in_words


def stage(context: Context) -> Stage:
    so_far, inputs = context.so_far, context.inputs
    design = inputs.cohort.design
    design = design.of(design.samples.index.intersection(counted_samples(so_far), sort=False))
    earlier = so_far.fingerprint(
        "clusters",
        "counts",
        "sample_topics",
        "topic_clusters",
        *(f"topics_{side}" for side in NEIGHBOURS),
    )
    tubes = [
        (context.of_panel(name).so_far.fingerprint(*READS), each.cohort.concentration)
        for name, each in inputs.by_panel.items()
    ]
    depends_on = (earlier, design, tubes, inputs.study.stats, context.seed)
    version = fingerprints.of_source(
        "stats",
        "study",
        "topics",
        "wording",
        "features.py",
        "effects.py",
        "pipeline/ratios.py",
        "pipeline/stats_stage.py",
        "pipeline/tested_populations.py",
    )
    return Stage("stats", depends_on, partial(_test, context, design), version=version)


def _test(context: Context, design: Design, work: Work, out: Writer) -> None:
    so_far, settings = context.so_far, context.inputs.study.stats
    clusters = so_far.clusters()
    counts, theta = clusters.counts, so_far.table("sample_topics").set_index("sample")
    require_testable(design, theta.shape[1] + counts.shape[1])
    by_topic = so_far.table("topic_clusters").groupby("topic")
    top_clusters = {topic: enriched_clusters(rows)[:TOP_CLUSTERS] for topic, rows in by_topic}
    neighbours = {
        side: so_far.detail(f"topics_{side}").set_index("sample")
        for side in NEIGHBOURS
        if so_far.has(f"topics_{side}")
    }
    features, ratios = topic_features(theta, counts.sum(axis=1), top_clusters, neighbours), {}
    for panel, asked in ratios_by_panel(settings.ratios, list(context.inputs.panels)).items():
        own, resolved = _of_tubes(context.of_panel(panel), asked, out)
        features += [each.in_panel(panel) for each in own]
        for name, sides in resolved.items():
            ratios[name] = [[in_panel(panel, each) for each in side] for side in sides]
    options = settings.model_dump(exclude={"covariates", "ratios", "interactions"})
    options |= {"spread": work.spread, "begin": work.begin}
    with work.step("testing"):
        found = run_tests(design, features, **options, seed=context.seed)
    out.table("tests", in_words(found.tests))
    out.detail("test_codes", packed_codes(found.tests))
    for name in ("patient_groups", "relative_effects", "patient_values", "kaplan_meier"):
        out.table(name, getattr(found, name))
    for name in ("patient_tree", "leading_values", "leading_curves"):
        out.detail(name, getattr(found, name))
    for name, frame in found.by_specimen.items():
        out.detail(name, frame)
    groups = {
        each.name: each.values
        for each in design.outcomes
        if isinstance(each, Group) and not each.varies
    }
    with work.step("stratification"):
        patients = design.samples["patient"]
        sorting = partial(stratify, theta, counts, patients, groups, context.seed, clusters.panels)
        scores = work.begin(sorting)()  # a helper has imported what it needs
    out.table("stratification", scores.assign(note=scores["note"].map(explain)))
    found.summary["patient_groups"]["reason"] = explain([found.groups_reason])
    out.summary["stats"] = found.summary | {"ratios": ratios}
    out.notices += found.notices


def _of_tubes(context: Context, asked: Ratios, out: Writer) -> tuple[list[FeatureSet], Ratios]:
    """One panel's features, and the populations that its ratios turn out to name."""
    clusters, types = context.so_far.clusters(), cell_types(context.so_far)
    ratios = resolve_ratios(asked, clusters.names, types.parents if types else {})
    named = context.inputs.annotations.names.values() if context.inputs.annotations else ()
    for name, (above, below) in ratios.items():
        terms = (x for x in above + below if x not in clusters.counts)
        if both := [x for x in terms if fold(x) in map(fold, named)]:
            out.notices.append(notice("ratio_of_types", name=name, types=both))
    features = count_features(clusters.counts, ratios, types and types.counts)
    known = context.inputs.cohort.design.samples.index  # a batch control may have been gated
    sets = population_sets(context.inputs, context.so_far)
    return [
        *features,
        *(replace(x, values=x.values[x.values.index.isin(known)]) for x in sets),
    ], ratios
