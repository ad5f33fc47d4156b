"""The few sentences that open the page."""

from collections.abc import Iterator

import pandas as pd

from cytotopics.features import POPULATION_KINDS
from cytotopics.report.caveats import staining_doubts
from cytotopics.report.findings import Subject, borderline
from cytotopics.report.legend import Legend
from cytotopics.report.run_data import RunData
from cytotopics.wording.warnings import asked
from cytotopics.wording.words import counted, quoted, sentence, series

_MOST_NAMED = 3
_CLAIMS = {
    "time": "{names} changed between visits",
    "condition": "{names} differed between conditions",
    "condition_change": "the condition's effect on {names} changed between visits",
    "level": "{names} {verb} tied to {outcome}",
    "survival": "{names} {verb} tied to {outcome}",
    "change": "the course of {names} over the visits is tied to {outcome}",
    "by_condition": "the condition's effect on {names} is tied to {outcome}",
    "interaction": "{names} {verb} tied to the interaction {outcome}",
}


def in_short(run: RunData, subjects: list[Subject]) -> Iterator[str]:
    """What passes, what does not, and then the populations. Every subject is named."""
    if not subjects:
        yield "With one visit and no outcomes, this study has nothing to test."
    for subject in (each for each in subjects if each.findings):
        found = pd.DataFrame([each.row for each in subject.findings]).query("population == ''")
        for question in subject.tested["question"].unique():
            if not (rows := found[found["question"] == question]).empty:
                names, several = _names(run.legend, rows)
                verb = "are" if several else "is"
                yield sentence(
                    _CLAIMS[question].format(names=names, verb=verb, outcome=subject.outcome)
                )
    tested = [each for each in subjects if "topic" in set(each.tested["kind"])]
    without = [each for each in tested if not each.of_kind("topic")]
    for subject in (each for each in without if not each.outcome):
        questions = set(subject.tested["question"])
        steps = [x for q, x in (("time", "visits"), ("condition", "conditions")) if q in questions]
        between = series(steps, last="or") or "visits"
        yield f"After correction, no topic is shown to change between {between}."
    if outcomes := [
        "the interaction " * x.is_interaction + x.outcome for x in without if x.outcome
    ]:
        either = series(outcomes, len(outcomes), "or")
        yield f"After correction, no topic is shown to be tied to {either}."
    yield from filter(None, (_of_populations(run, subject) for subject in subjects))
    if untested := [
        asked(each.outcome, question) for each in subjects for question in each.untested
    ]:
        yield f"This study could not test {series(untested, len(untested), 'or')}."
    if len(run.legend.topics) == 1 and subjects:
        yield "There is only one topic, so the topics could not be tested."


def _of_populations(run: RunData, subject: Subject) -> str:
    """The largest finding of each kind. A borderline one is told only for want of any other."""
    weak = borderline(subject)
    found = [first for kind in POPULATION_KINDS for first in subject.of_kind(kind)[:1]]
    firm, told = [each for each in found if each.row["kind"] not in weak], []
    for each in firm or found[:1]:
        text = each.headline.removesuffix(".")
        text += f" ({subject.outcome})" * (each.row["test"] == "cox_per_sd")
        told.append(text + ", which may come from staining" * any(staining_doubts(run, each.row)))
    if found and not firm:
        kinds = subject.tested["kind"].nunique()
        told.append(
            f"That would not pass if q also allowed for the {kinds} kinds of feature searched"
        )
    return " ".join(map(sentence, told))


def _names(legend: Legend, rows: pd.DataFrame) -> tuple[str, bool]:
    """And whether they are several. Many clusters are passed over where a topic stands for them."""
    topics, ratios, clusters = (
        [legend.feature_name(kind, x) for x in rows["feature"][rows["kind"] == kind]]
        for kind in ("topic", "ratio", "cluster")
    )
    names, several = topics, len(topics) > 1
    if topics and len(legend.topics) == 2:
        names = ["the balance of the two topics"]
    elif len(topics) == len(legend.topics) > 2:
        names = [f"all {len(topics)} topics"]
    names = [*names, *(f"the ratio {quoted(ratio)}" for ratio in ratios)]
    if clusters and (not topics or len(clusters) <= _MOST_NAMED):
        several = len(clusters) > 1
        named = f"the cluster{'s' * several} {series(map(quoted, clusters))}"
        names.append(
            named if len(clusters) <= _MOST_NAMED else counted(len(clusters), "single cluster")
        )
    return series(names), several or len(names) > 1
