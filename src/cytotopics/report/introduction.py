"""The cohort and its topics, in sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData
from cytotopics.study.controls import CONTROL_REASON
from cytotopics.topics.summaries import TOP_CLUSTERS, naming_clusters
from cytotopics.wording.words import counted, number, percent, quoted, series

_NAMED_CLUSTERS = 3


def cohort_size(run: RunData) -> str:
    cohort = run.summary["cohort"]
    return f"{counted(cohort['samples'], 'sample')} from {counted(cohort['patients'], 'patient')}"


def title(run: RunData) -> str:
    return run.settings.get("name") or f"A study of {cohort_size(run)}"


def cohort(run: RunData) -> Iterator[str]:
    visits, conditions, samples = run.legend.visits, run.legend.conditions, run.samples
    at = f" at {len(visits)} visits ({series(visits)})" if len(visits) > 1 else ""
    if conditions[1:]:
        at += f" in {len(conditions)} conditions ({series(conditions)})"
    yield f"The analysis covers {cohort_size(run)}{at}."
    if run.legend.baseline != visits[0]:
        yield f"The baseline is {quoted(run.legend.baseline)}."
    if controls := int((samples["reason"] == CONTROL_REASON).sum()):
        yield f"It sets aside {counted(controls, 'batch control')}."
    if left_out := int((~samples["included"]).sum()) - controls:
        yield f"It leaves out {counted(left_out, 'other sample')}."
    if "populations_tested" in samples:
        few = int((samples["populations_tested"] & ~samples["included"]).sum())
        yield f"The tests of cell types and gates keep {few:,} that had too few cells to cluster."
    yield from map(_clusters, run.by_panel)
    stats = run.summary["stats"]
    if stats["repeated_tubes"]:
        yield "Repeated tubes are pooled, so each patient counts once."
    if missed := stats["missed_visits"]:
        possible = stats["patients"] * len(visits)
        yield f"A sample is missing for {missed:,} of the {possible:,} possible visits."


def _clusters(run: RunData) -> str:
    cells = run.samples["cells"][run.samples["included"]]
    gate = run.summary.get("preprocess", {}).get("population")
    markers = run.summary.get("cluster", {}).get("markers")
    clusters = "the model's " * run.projected + counted(len(run.legend.clusters), "cluster")
    inside = f" in the gate {quoted(gate)}" if gate else ""
    if kind := run.summary.get("cluster", {}).get("types", {}).get("population"):
        inside = f" of the type {quoted(kind)}{inside}"
    basis = f"on {counted(len(markers), 'marker')}" if markers else "in a table of counts"
    whose = (
        f"Panel {quoted(run.panel)} has {counted(len(cells), 'tube')}, whose"
        if run.panel
        else "Its"
    )
    return (
        f"{whose} {counted(round(cells.sum()), 'cell')}{inside} (a median of {cells.median():,.0f} "
        f"a sample) fall into {clusters}, {'defined' if markers else 'given'} {basis}."
    )


def about_topics(run: RunData) -> str:
    text = "A topic is a set of clusters that rise and fall together. Each sample is a mixture of"
    if run.projected:
        return (
            f"{text} the model's {counted(len(run.legend.topics), 'topic')}. This list "
            "describes them in the cohort that the model was fitted on."
        )
    return f"{text} K topics. {run.summary['topics']['k_reason']}"


def share_of(run: RunData) -> str:
    """What a topic's `share` is a share of."""
    if run.projected:
        return "the model's own cohort"
    equal = run.settings["topics"]["weighting"] == "equal"
    return "the average sample" if equal else "all cells"


def topics(run: RunData) -> Iterator[dict[str, Any]]:
    """What findings.html says of each topic."""
    name, weights = run.legend.cluster_name, run["topic_clusters"].dropna(subset="weight")
    for topic in run["topics"].to_dict("records"):
        own = weights[weights["topic"] == topic["topic"]].set_index("cluster")
        marking = own.index.isin(naming_clusters(own.reset_index())[:TOP_CLUSTERS])
        largest = own["weight"].nlargest(_NAMED_CLUSTERS)
        enriched = np.exp(own["lift"][marking]).nlargest(_NAMED_CLUSTERS)
        yield {
            "name": spelled(topic["topic"]),
            "description": topic["name"],
            "colour": run.legend.topic_colour(topic["topic"]),
            "share": f"{percent(topic['share'])} of {share_of(run)}",
            "largest": [
                (percent(x) + " of its panel" * bool(run.results.panels), name(c))
                for c, x in largest.items()
            ],
            "enriched": [(f"{number(x, 2)}×", name(c)) for c, x in enriched.items() if x > 1.05],
        }
