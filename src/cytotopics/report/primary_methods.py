"""The methods' sentences on the primary tests."""

from collections.abc import Iterator

import pandas as pd

from cytotopics.report.findings import KINDS
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import visit_name
from cytotopics.stats.primary.counting import TIED_BELOW
from cytotopics.stats.primary.own_scatter import PRIOR_DF
from cytotopics.stats.primary.scales import FEWEST_IN_PARENT
from cytotopics.wording.words import quoted, series

_SCALES = {
    ("topic", "fraction"): "Topic weights were not transformed.",
    ("ratio", "fold"): "Ratios were tested as logs.",
    ("cluster", "typical"): (
        "Clusters were tested as log ratios to the weighted mean of the clusters that did not "
        "change (after Zhou et al. 2022)."
    ),
    ("cluster", "share"): (
        "Where no clear majority of common clusters was unchanged, they were tested as log shares."
    ),
    ("cell_type", "odds"): (
        "Cell types were tested as log odds within their parent type, the broadest within all "
        "cells."
    ),
    ("gate", "odds"): "Gates on stained markers were tested as log odds within their parent gate.",
    ("absolute", "number"): (
        "Absolute counts (each population's share times the sample's cells per µL) were tested "
        "as logs."
    ),
    ("marker_level", "level"): (
        "Marker levels were tested as each sample's median, on the transformed scale, within a "
        "population; lineage markers, and medians of markers that few of its cells had, were not."
    ),
    ("marker_level", "odds"): "The share of positive cells in a population was tested as log odds.",
}
_SHAPES = {
    "trend": "Ordered outcomes were tested for a linear trend over their levels.",
    "measure": "Numeric outcomes entered by rank.",
}


def primary_methods(run: RunData) -> Iterator[str]:
    tests = run.tests
    tests = tests[tests["primary"] & tests["effect"].notna() & tests["kind"].isin(KINDS)]
    if tests.empty:
        return
    yield "Each feature had one primary test for each question, fixed by the design."
    linear, timed = (tests[tests["test"] == name] for name in ("linear", "cox_per_sd"))
    if not linear.empty:
        yield from _linear(run, linear)
    if not timed.empty:
        landmarks = any(each["landmarks"] for each in run.settings["outcomes"])
        at = f", at {visit_name(run.legend.baseline)}" if run.legend.visits[1:] else ""
        yield (
            "Times to events were tested by Cox models (Efron ties) of each standardised feature"
            f"{at}{' and from each landmark' * landmarks}{_adjusted(timed)}"
            + _stratified(run, timed)
        )
    used = {(kind, x.facts["on"]) for kind, x in zip(tests["kind"], tests["effect"], strict=True)}
    yield from (text for scale, text in _SCALES.items() if scale in used)
    if {"odds", "level"} & {on for _, on in used}:
        yield f"A share of a population, or a level in it, needed {FEWEST_IN_PARENT} of its cells."
    if (linear["population"] != "").any():
        yield (
            "For populations, a patient's weight was one over the sum of the variance from "
            "sampling cells and the feature's own variance between patients (Paule–Mandel "
            "estimate, Knapp–Hartung test)."
        )
    if (linear["prior_df"][linear["population"] != ""] > 0).any():
        yield (
            "In small comparisons, the errors of a population's marker levels were drawn towards "
            f"their mean, with the weight of {PRIOR_DF} degrees of freedom."
        )
    shapes = {each["shape"] for effect in tests["effect"] for each in effect.facts["contrasts"]}
    yield from (text for shape, text in _SHAPES.items() if shape in shapes)
    for name, sides in run.summary["stats"].get("ratios", {}).items():
        above, below = (" + ".join(map(run.legend.cluster_tag, side)) for side in sides)
        yield f"The ratio {quoted(name)} was the cells of {above} over those of {below}."
    if pairs := series(tests["outcome"][tests["question"] == "interaction"].unique(), 100):
        yield f"Interactions ({pairs}) were tested as product terms, beside both main effects."
    if any(each.kind == "thinned" for notes in tests["note"] for each in notes):
        yield (
            f"Where cell yield might go with the comparison (p ≤ {TIED_BELOW}), log counts in the "
            "larger samples were replaced by their expectation at a common number of cells."
        )
    if (tests["comparisons"] > 1).any():
        yield (
            "Where a question held several comparisons, the strongest was reported, with Šidák's "
            "correction of its p-value and interval."
        )


def _linear(run: RunData, tests: pd.DataFrame) -> Iterator[str]:
    own = ""
    if run.legend.occasions[1:]:
        own = " of one value for each patient (their mean, or their own difference or slope)"
    yield (
        f"It was a t-test in a linear model{own}, weighted for the precision of the counts"
        f"{_adjusted(tests)}."
    )
    axes = {"visit": run.legend.visits, "condition": run.legend.conditions}
    occasions = series(name for name, levels in axes.items() if levels[1:])
    if occasions and (tests["outcome"] != "").any():
        yield f"Tests of outcomes also allowed for each sample's {occasions}."
    if "time" in set(tests["question"]):
        yield f"Visits were compared with {visit_name(run.legend.baseline)}."
    if "condition" in set(tests["question"]):
        yield f"Conditions were compared with {run.legend.conditions[0]}."
    if (moderated := tests[(tests["prior_df"] > 0) & (tests["population"] == "")]).size:
        capped = any(each.kind == "capped_df" for notes in moderated["note"] for each in notes)
        limit = ", adding at most one degree of freedom for each cluster in small comparisons"
        yield f"The clusters' variances were moderated (Smyth 2004){limit * capped}."


def _adjusted(tests: pd.DataFrame) -> str:
    """Not every test needs every term: age cancels from a patient's own difference."""
    lists = [each.facts["adjusted"] for each in tests["effect"]]
    names = dict.fromkeys(name for each in lists for name in each)
    where = " where that could bear on the comparison" * any(len(x) < len(names) for x in lists)
    return f", adjusted for {series(names, 100)}{where}" if names else ""


def _stratified(run: RunData, tests: pd.DataFrame) -> str:
    names = {name for each in tests["effect"] for name in each.facts["adjusted"]}
    strata = ["batch", *(name for each in run.settings["outcomes"] for name in each["strata"])]
    used = series(dict.fromkeys(name for name in strata if name in names))
    return f" ({used} as strata)." if used else "."
