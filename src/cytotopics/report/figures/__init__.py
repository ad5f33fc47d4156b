"""The report's figures, drawn from the results alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cytotopics.report.figures import (
    batch_plots,
    cell_yield,
    channel_pairs,
    choice_of_k,
    cluster_plots,
    content_plots,
    gate_tiles,
    kaplan_meier,
    maps,
    outcome_plots,
    patient_heatmap,
    qc_tiles,
    sample_network,
    stacks,
    topic_bars,
    type_plots,
)
from cytotopics.report.figures.spec import FigureSpec, slug
from cytotopics.report.run_data import RunData
from cytotopics.store.stored import Stored

__all__ = ["FigureSpec", "plan_figures"]

# By section of the page, in its order.
_PLANS = {
    "samples": [cell_yield.plan],
    "qc": [qc_tiles.plan],
    "compensation": [channel_pairs.plan],
    "gates": [gate_tiles.plan],
    "batches": [batch_plots.plan_ridges, batch_plots.plan_shifts],
    "types": [type_plots.plan_markers, type_plots.plan_shares, maps.plan_lineages],
    "clusters": [maps.plan_clusters, cluster_plots.plan, cluster_plots.plan_correlations],
    "choice_of_k": [choice_of_k.plan],
    "topics": [topic_bars.plan, content_plots.plan, maps.plan_topics],
    "patients": [stacks.plan, patient_heatmap.plan, sample_network.plan, maps.plan_patients],
    "time_and_outcomes": [outcome_plots.plan],
    "survival": [kaplan_meier.plan],
}
_OF_PREPROCESSING = ("samples", "qc", "compensation", "gates", "batches")
_OF_CELLS = {  # with panels, these are drawn for each
    *(
        plan
        for section in list(_PLANS)[: list(_PLANS).index("choice_of_k")]
        for plan in _PLANS[section]
    ),
    maps.plan_topics,
}


def plan_figures(
    results: Stored | RunData, patients: bool = False, early: bool = False
) -> list[FigureSpec]:
    """The figures that apply to these results, in the order of the report. None is drawn yet.

    Single `patients` have figures too, which are drawn only on request. The `early` ones are
    those of preprocessing.
    """
    run = results if isinstance(results, RunData) else RunData(results)
    planned: dict[str, FigureSpec] = {}
    for section in _OF_PREPROCESSING if early else _PLANS:
        for spec in _planned(run, _PLANS[section]):
            name, copy = spec.name, 1
            while name in planned:
                copy += 1
                name = f"{spec.name}_{copy}"
            planned[name] = replace(spec, name=name, section=section)
    return [spec for spec in planned.values() if patients or spec.patient is None]


def _planned(
    run: RunData, plans: Sequence[Callable[[RunData], Iterator[FigureSpec]]]
) -> Iterator[FigureSpec]:
    """In a study of panels, the figures of all come first, and then each one's."""
    shared = [plan for plan in plans if plan not in _OF_CELLS or not run.results.panels]
    yield from (spec for plan in shared for spec in plan(run))
    for panel in run.by_panel:
        for spec in (spec for plan in plans if plan not in shared for spec in plan(panel)):
            name = f"{slug(panel.panel)}_{spec.name}"
            yield replace(spec, name=name, title=panel.titled(spec.title))
