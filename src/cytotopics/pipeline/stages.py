"""The stages of a run, in order."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from cytotopics.cells.cell_map import map_stage
from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.labelling import cells_stage, labels_stage, name_clusters
from cytotopics.cells.levels.stage import levels_stage
from cytotopics.cells.stages import cluster_stage, preprocess_stage
from cytotopics.cells.types.profiles import profile_stage
from cytotopics.errors import located
from cytotopics.notices import Notice
from cytotopics.pipeline import (
    content_stage,
    counts_stage,
    overview_stage,
    panel_stages,
    populations_stage,
    review_stages,
    stats_stage,
    topics_stage,
)
from cytotopics.pipeline.inputs import Context, Inputs
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Cache, Stage
from cytotopics.runner.work import Work
from cytotopics.store import layout
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.wording.warnings import warning

Make = Callable[[Context], Stage | None]


def _preprocess(context: Context) -> Stage:
    plan = context.inputs.plan
    return preprocess_stage(plan) if plan else counts_stage.stage(context)


def _cluster(context: Context) -> Stage | None:
    plan = context.inputs.plan
    return cluster_stage(plan, context.so_far) if plan else None


def _labels(context: Context) -> Stage | None:
    inputs, cluster = context.inputs, context.so_far.model("clusters", Cluster)
    if inputs.plan is None or cluster is None:
        return None
    table, names = inputs.annotations, inputs.model.names if inputs.model else None
    if table:
        source = inputs.study.cluster.annotations
        names = name_clusters(cluster.found, table, source, context.last_run)
    return labels_stage(inputs.plan, context.so_far, cluster, names, table)


def _cells(context: Context) -> Stage | None:
    plan = context.inputs.plan
    return cells_stage(plan, context.so_far) if plan else None


def _levels(context: Context) -> Stage | None:
    plan = context.inputs.plan
    return levels_stage(plan, context.so_far) if plan else None


def _type_profiles(context: Context) -> Stage | None:
    plan = context.inputs.plan
    return profile_stage(plan, context.so_far, context.seed) if plan else None


def _map(context: Context) -> Stage | None:
    plan = context.inputs.plan
    return map_stage(plan, context.so_far, context.seed) if plan else None


# What each stage consists of. A part that does not apply to the study gives None.
STAGES: dict[str, tuple[Make, ...]] = {
    "preprocess": (_preprocess, review_stages.stains),
    "cluster": (
        _cluster,
        _labels,
        _cells,
        _levels,
        review_stages.clusters,
        panel_stages.counts_stage,
    ),
    "topics": (topics_stage.stage,),
    "stats": (stats_stage.stage, content_stage.stage),
    "report": (_type_profiles, _map),
}
_OF_COHORT = (panel_stages.counts_stage, *STAGES["topics"], *STAGES["stats"])  # not of each panel


def _parts(inputs: Inputs) -> Iterator[tuple[str, Make, str]]:
    for name, parts in STAGES.items():
        for make in parts:
            yield from ((name, make, x) for x in ([""] if make in _OF_COHORT else inputs.by_panel))


def compute(context: Context, cache: Cache, until: str) -> Stored:
    """Compute the stages up to `until`. Later ones are kept for as long as they still hold."""
    results = _analysed(context, cache, until)
    for stage in populations_stage.stages(context.inputs, results):
        results |= cache.get(stage)
    return results


def _analysed(context: Context, cache: Cache, until: str) -> Stored:
    wanted = list(STAGES)[: list(STAGES).index(until) + 1]
    maps: dict[str, Stage | None] = {}
    for name, make, panel in _parts(context.inputs):
        if name == "topics" and until == "report":
            maps = {each: _begun(_map, context, each, cache) for each in context.inputs.by_panel}
        with _within(panel):
            if not (stage := maps[panel] if maps and make is _map else _made(make, context, panel)):
                continue
            found = (cache.get if name in wanted else cache.find)(stage)
        if found is None:
            return _with_overview(context, cache)
        context = replace(context, so_far=context.so_far | found)
    results = _with_overview(context, cache)
    page = (cache.get if "report" in wanted else cache.find)(_report(results))
    return results | page if page else results


def _within(panel: str) -> AbstractContextManager[None]:
    return located(f"Panel '{panel}'") if panel else nullcontext()


def _made(make: Make, context: Context, panel: str) -> Stage | None:
    stage = make(context.of_panel(panel))
    return stage and replace(stage, panel=panel)


def _begun(make: Make, context: Context, panel: str, cache: Cache) -> Stage | None:
    with _within(panel):
        if stage := _made(make, context, panel):
            cache.begin(stage)
    return stage


def with_early_page(results: Stored, cache: Cache) -> Stored:
    """With the pictures of preprocessing, unless the report has them. A later run drops them."""
    build = partial(_write_report, results, True)
    stage = Stage("early page", (results.record,), build, "report", fingerprints.of_code())
    return results if layout.REPORT in results.files else results | cache.get(stage)


def _with_overview(context: Context, cache: Cache) -> Stored:
    inputs = context.inputs
    about: dict[str, Any] = layout.stamp() | {
        "command": "project" if inputs.model else "run",
        "settings": inputs.study.model_dump(mode="json"),
        "versions": fingerprints.versions(),
        "notices": [notice.model_dump(mode="json") for notice in inputs.notices],
    }
    results = context.so_far
    for name, own in inputs.panels.items():
        about.setdefault("panels", {})[name] = {"settings": own.study.model_dump(mode="json")}
        results |= cache.get(replace(overview_stage.stage(context.of_panel(name)), panel=name))
    if inputs.panels:
        results |= cache.get(panel_stages.tables_stage(results, list(inputs.panels)))
    overview = overview_stage.stage(replace(context, so_far=results))
    results = Stored(about, {}) | results | cache.get(overview)
    notices = {warning(Notice(**each)): each for each in results.record["notices"]}
    results.record.update(warnings=list(notices), notices=list(notices.values()))
    return results


def _report(results: Stored) -> Stage:
    """It reads nothing but the results, and finds none, so any new code draws it again."""
    build = partial(_write_report, results, False)
    return Stage("report", (results.record,), build, version=fingerprints.of_code())


def _write_report(results: Stored, early: bool, work: Work, out: Writer) -> None:
    """A helper drafts the page while the report, which is slow to import, is imported here."""
    draft = work.start(partial(_draft, results, early))
    from cytotopics.report import write_report

    write_report(results, early, draft, work, out)


def _draft(results: Stored, early: bool) -> Any:
    from cytotopics.report import page

    return (page.draft_early_page if early else page.draft_page)(results)
