"""The words for what the statistics and the topics give as codes: estimands, notes and choices."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from cytotopics.errors import listing
from cytotopics.notices import Notice

_SCALES = {"logit": "logit", "log": "natural log", "linear": "value"}
_UNITS = {"tenth": "0.1 of the fraction", "doubling": "doubling", "unit": "unit"}
_ESTIMANDS = {
    "shift": "median shift, {other} minus {reference}",
    "paired_change": "pseudomedian change, {last} minus {first}",
    "epsilon_squared": "epsilon squared: share of the variance of ranks that lies between levels",
    "correlation": "Spearman's rank correlation",
    "relative_gap": "relative effect, {other} minus {reference}",
    "relative_levels": "relative effect, highest level minus lowest",
    "relative_visits": "relative effect, highest visit minus lowest",
    "relative_interaction": (
        "largest change between visits in the gap of two levels' relative effects"
    ),
    "level_gap": "difference in {scale}, {other} minus {reference}",
    "visit_gap": "change in {scale}, {last} minus {first}",
    "slope": "change in {scale} per unit of the outcome",
    "hazard_by_median": "hazard ratio, above the median against below",
    "hazard_by_level": "hazard ratio, {other} against {reference}",
    "hazard_by_dose": "hazard ratio per {unit}",
    "share_gap": "share with {level}, {other} minus {reference}",
    "cramers_v": "Cramér's V",
}
# What a primary test's estimate is, by the scale that it was made on.
_COMPARED = {
    "typical": "log2 fold change against the typical cluster",
    "share": "log2 fold change in share",
    "fold": "log2 fold change",
    "fraction": "difference in the fraction",
    "logit": "difference in logit",
    "linear": "difference",
    "odds": "log2 odds ratio",
    "number": "log2 fold change in cells per µL",
    "level": "difference in the median, on the transformed scale",
}
_SPREAD_OF = {
    "typical": " of the log against the typical cluster",
    "share": " of the log share",
    "fold": " of the log",
    "odds": " of the log odds",
    "number": " of the log",
}
_OVER_VISITS = {"average": ", averaged over visits", "change": ", at {last} less that at {first}"}

_MIN_GROUP = "{min_group} patients (min_group)"
_NOT_EXACT = ", and the exact test takes no ties and under {below} patients"
_SPARSE = "it is mostly zero, and expected in fewer than {expected} patients"
# Why a test has no number.
_REASONS = {
    "constant": "every value is the same",
    "rare": f"it is non-zero in fewer than {_MIN_GROUP}",
    "sparse_in_level": f"{_SPARSE} of the smallest level",
    "sparse_in_events": f"{_SPARSE} with an event",
    "outlier": "one patient holds over two thirds of its variance, and would decide the result",
    "constant_outcome": "the outcome is the same in every patient",
    "one_level": "the outcome has fewer than two levels",
    "empty_level": "one of the two levels has no patients",
    "few_levels": f"fewer than two levels have {_MIN_GROUP}",
    "few_patients": f"fewer than {_MIN_GROUP} have the values this test needs",
    "small_level": f"a level has fewer than {_MIN_GROUP}{_NOT_EXACT}",
    "few_changes": f"fewer than {_MIN_GROUP} change{_NOT_EXACT}",
    "no_changes": "no patient changes",
    "few_pairs": "fewer than two patients have both visits",
    "few_points": "fewer than four patients have both values",
    "few_visits": "too few visits are left",
    "small_visit": "a visit has too few patients",
    "small_visit_in_level": "a visit has too few patients in one of the levels",
    "constant_ranks": "the ranks have no variance between patients",
    "many_terms": "too few patients for so many terms",
    "collinear": "the covariates cannot be told apart from the outcome or the visits",
    "low_df": "too few patients carry this term",
    "no_error": "the values do not vary enough to give an error",
    "small_side": f"one side of the median has fewer than {_MIN_GROUP}",
    "few_events": "it needs {needed} events, and these patients have {events}",
    "one_at_risk": "only one group is at risk when the events happen",
    "cox_diverges": (
        "the Cox model does not converge, as when a value or category alone orders the events, "
        "or the covariates determine the feature"
    ),
    "no_landmark": "the groups use later visits, so the outcome needs a landmark for '{visit}'",
    "one_margin": "these patients are all in one group or of one level",
    "few_on_a_side": "fewer than {needed} patients are on one side of the comparison",
    "few_in_all": "there are too few patients to measure how they scatter",
    "confounded": "it cannot be told apart from {names}",
    "inseparable_factors": "its two factors cannot be told apart",
    "small_strata": (
        "it needs {needed} events with another patient of the same stratum and batch at risk, and "
        "there are {events}"
    ),
    "few_events_on_a_side": "fewer than {needed} events are on one side of the comparison",
    "few_cells": "the average sample holds less than one of its cells",
    "mostly_zero": f"{_SPARSE} of those who carry the test",
    "few_for_content": "it takes {spare} more clusters than topics",
    "small_part": "the topic holds under {part:.0%} of this cluster's cells",
    "few_counted": "the average sample holds under {fewest} of its cells",
    "no_topics": "there are no topics",
    "few_to_group": "it takes {needed} patients to form groups, and there are {n}",
    "few_courses": "it takes {needed} patients with two visits to form groups, and there are {n}",
    "too_alike": "too few patients differ in their topics",
}
_STABLE_K = (
    "K = {k} is the most topics that stand out from the scatter between patients and come back "
    "when patients are resampled (stability {stability:.2f})"
)
_SENTENCES = {
    **{kind: f"Not computed: {reason}." for kind, reason in _REASONS.items()},
    # What to beware of in a test.
    "small_levels": "Left out, with fewer than {min_group} patients: {levels}.",
    "sparse_visits": "Visits left out, with too few patients: {visits}.",
    "landmark": "From the landmark at {at:g}, among patients still at risk.",
    "undated": "Left out, with an event but no date: {patients} of the patients.",
    "cannot_pass": "With so few patients, p cannot fall below 0.05.",
    "shuffled": "p is from {shuffles:,} shuffles, as the levels are small.",
    "fisher": "Fisher's exact test, as counts are small.",
    "random_tables": "Fisher's test from {tables:,} random tables, as counts are small.",
    "unbounded_hazard": "The hazard ratio has no finite estimate.",
    "huge_hazard": "The values span so little that the hazard ratio is out of range.",
    "changing_hazard": (
        "The hazard ratio seems to change over follow-up (p < 0.05), so it is an average."
    ),
    "some_comparisons": "Some of its {asked} comparisons could not be made.",
    "capped_df": "Moderation adds no more degrees of freedom than there are features.",
    "batch_cancels": (
        "Batch cannot be told from the outcome here, so it is taken to shift all of a patient's "
        "samples alike."
    ),
    "thinned": "To allow for cell yield, no sample counted for more than about {depth:,} cells.",
    "understated": "Few of its cells were counted, so the change may be larger than it seems.",
    "no_majority": (
        "Shares were tested, because no clear majority of the clusters is unchanged, so none is "
        "typical. When some shares rise, others must fall."
    ),
    "few_clusters": (
        "Shares were tested, because too few clusters are common enough to define a typical one."
    ),
    "yield_differs": "Cell yield differs.",
    "yield_differs_too": "Cell yield differs too, which can shift rare fractions.",
    "mirror": "The same test as {topic}'s: two topics sum to 1.",
    "rest": "The same test as that of {topic}: the two make up their parent.",
    "small_parents": (
        "Left out, as it is missing or was measured in fewer than {fewest} cells: {specimens} of "
        "the samples."
    ),
    "staining_differs": (
        "The lineage markers' brightness differs too, so this may come from staining."
    ),
    "moves_everywhere": (
        "The marker moves this way in nearly every lineage, as it also would if the staining "
        "differed."
    ),
    "crowded": "So many clusters deviate that it is uncertain which of them stayed the same.",
    "moved_together": (
        "Other clusters of this topic moved the same way. The rest of it moving the other way, or "
        "a topic that the model lacks, would look alike."
    ),
    "unsettled": "The fit did not converge, so the numbers are approximate.",
    "exploratory": "Exploratory: groups come from the data.",
    # Why there are so many patient groups.
    "groups_set": "Set in the study file.",
    "groups_by_silhouette": "The best mean silhouette.",
    "no_groups": "No patient groups were formed: {reason}.",
    # Why there are so many topics.
    "k_set": "K = {k} was set in the study.",
    "k_one": "K = 1, because a second topic needs two clusters and two samples that differ.",
    "k_few_patients": "K = 2, the smallest, as choosing K needs {needed} patients.",
    "k_scatter": "K = 2, the smallest, as no topic stands out from the scatter between patients.",
    "k_unstable": "No K is stable; K = {k} is the least unstable (stability {stability:.2f}).",
    "k_last_tried": _STABLE_K + "; no more were tried.",
    "k_next_unstable": _STABLE_K + "; with {next_k} the stability is {next_stability:.2f}.",
    "k_next_scatter": _STABLE_K + "; one more could be scatter (p = {next_p:.2g}).",
    "rare_topic": (
        "Topic {number} follows a rare programme that plain LDA would lose: {clusters}, which "
        "move together (correlation {correlation:.2f}, p = {p:.2g})."
    ),
    # Why patients were not stratified.
    "one_stratum": "There is only one topic, so there are no groups to compare.",
    "one_label": "The patients with topics have fewer than two levels of this outcome.",
    "rare_labels": (
        "Fewer than {needed} patients have {levels}. Merge or drop rare values with the "
        "outcome's `levels`."
    ),
}


def in_words(tests: pd.DataFrame) -> pd.DataFrame:
    """The table of tests as it is published."""
    worded = tests.drop(columns=["scale", "unit", "told_under", "size", "used"])
    worded = worded.assign(note=tests["note"].map(explain))
    effects = map(estimand, tests["effect"], tests["scale"], tests["unit"])
    adjusted = ["; ".join(x.facts.get("adjusted", []) if x else []) for x in tests["effect"]]
    return worded.assign(effect=pd.Series(effects, dtype=object), adjusted_for=adjusted)


def estimand(given: Notice | None, scale: str, unit: str, **renamed: str) -> str:
    """What an estimate measures. `renamed` replaces facts, and `unit` may be given in words."""
    if given is None:
        return ""
    if "contrasts" in given.facts:
        return _of_primary(given)
    visits = given.facts.get("visits", [""])
    words = {"scale": _SCALES.get(scale), "unit": _UNITS.get(unit, unit)}
    text = _ESTIMANDS[given.kind] + _OVER_VISITS.get(given.facts.get("over", ""), "")
    return text.format(**given.facts | renamed, **words, first=visits[0], last=visits[-1])


def _of_primary(given: Notice) -> str:
    on, steps = given.facts["on"], [step_of(each) for each in given.facts["contrasts"]]
    if given.kind == "hazard_by_sd":
        ratio = "ratio of hazard ratios" if steps else "hazard ratio"
        return ", ".join([f"{ratio} per standard deviation{_SPREAD_OF.get(on, '')}", *steps])
    return f"{_COMPARED[on]}, {'; difference in that, '.join(steps)}"


def step_of(contrast: dict[str, str]) -> str:
    """What one unit of a comparison's estimate spans."""
    return {
        "pair": "{other} against {reference}",
        "trend": "per level of {name}",
        "measure": "from the lower to the upper quartile of {name}",
    }[contrast["shape"]].format(**contrast)


def explain(notices: Iterable[Notice], **renamed: str) -> str:
    """A sentence for each reason, remark or choice. `renamed` replaces facts."""
    return " ".join(filled(_SENTENCES[each.kind], each.facts | renamed) for each in notices)


def filled(text: str, facts: dict[str, Any]) -> str:
    """Lists are quoted, and a `reason` is a notice of its own."""
    lists = {key: listing(fact) for key, fact in facts.items() if isinstance(fact, list | tuple)}
    if reason := facts.get("reason"):
        lists["reason"] = filled(_REASONS[reason["kind"]], reason["facts"])
    return text.format(**facts | lists)
