"""What opens the page: what changed, which way, by how much, and in which cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.report import content, sentences
from cytotopics.report.findings import Finding, Subject, subjects
from cytotopics.report.run_data import RunData
from cytotopics.topics.summaries import NAMING_CLUSTERS, TOP_CLUSTERS, naming_clusters
from cytotopics.wording.warnings import asked
from cytotopics.wording.words import counted, percent, quoted, series

MOST_SEARCHED = 2  # claims on one subject from the kinds with many features; one beside a topic
_PLANNED = ("topic", "ratio")
_SAME_TEST = ["question", "comparison", "direction"]


@dataclass(frozen=True)
class Claim:
    """A `finding`, told so that it can be read by itself."""

    finding: Finding
    headline: str
    numbers: str
    beside: str
    caveats: list[str]


def all_claims(run: RunData) -> list[tuple[Subject, list[Claim]]]:
    """The subjects that have any."""
    return [(x, told) for x in run.once(subjects) if (told := claims(run, x))]


def claims(run: RunData, subject: Subject) -> list[Claim]:
    """For each question the topic that moves most, then the ratios, then the clearest others."""
    topics, questions = subject.of_kind("topic"), subject.tested["question"].unique()
    by_question = ([each for each in topics if each.row["question"] == x] for x in questions)
    return [
        *(_of_topics(run, subject, found) for found in by_question if found),
        *(_claim(run, each) for each in subject.of_kind("ratio")),
        *_of_search(run, subject),
    ]


def unshown(run: RunData, subjects: list[Subject]) -> Iterator[str]:
    """Where nothing passes, and what could not be asked. With the claims, all are named."""
    if not subjects:
        yield "With one visit and no outcomes, this study has nothing to test."
    tested = [each for each in subjects if not each.tested.empty]
    if bare := [each for each in tested if not each.findings]:
        yield f"After correction, nothing is shown {_to_differ(bare)}."
    asked_of = (each for each in tested if each.findings and "topic" in set(each.tested["kind"]))
    if without := [each for each in asked_of if not each.of_kind("topic")]:
        yield f"No topic is shown {_to_differ(without)}."
    if untested := [asked(each.outcome, x) for each in subjects for x in each.untested]:
        yield f"This study could not test {series(untested, len(untested), 'or')}."
    if "content" in run.summary and content.changed(run).empty:
        yield content.nothing(run)
    if len(run.legend.topics) == 1 and subjects:
        yield "There is only one topic, so the topics could not be tested."


def _to_differ(subjects: list[Subject]) -> str:
    ways = []
    for within in (each for each in subjects if not each.outcome):
        questions = set(within.tested["question"])
        steps = [x for q, x in (("time", "visits"), ("condition", "conditions")) if q in questions]
        ways.append(f"to change between {series(steps, last='or') or 'visits'}")
    if names := ["the interaction " * x.is_interaction + x.outcome for x in subjects if x.outcome]:
        ways.append(f"to be tied to {series(names, len(names), 'or')}")
    return ", or ".join(ways)


def _claim(
    run: RunData, found: Finding, name: str = "", beside: str = "", doubt: str = ""
) -> Claim:
    headline = sentences.headline(run, found.row, name)
    caveats = [*found.caveats, *filter(None, [doubt])]
    return Claim(found, headline, sentences.how_much(run, found.row), beside, caveats)


def _of_topics(run: RunData, subject: Subject, found: list[Finding]) -> Claim:
    """Topics sum to one, so those that answer one question are one shift, told by its largest."""
    lead = max(found, key=lambda each: _size(each.row))
    parts = [_clearest_cluster(run, subject, lead)]
    alike: dict[str, list[str]] = {"same": [], "reverse": []}
    if len(run.legend.topics) == 2:
        alike["reverse"] += [
            _described(run, x) for x in run.legend.topics if x != lead.row["feature"]
        ]
    for each in (each for each in found if each is not lead):
        row, name = each.row, _described(run, each.row["feature"])
        name += " (with a caveat below)" * _is_weaker(each, lead)
        if row["comparison"] != lead.row["comparison"]:
            parts.append(sentences.headline(run, row, f"{name},"))
        else:
            alike["same" if row["direction"] == lead.row["direction"] else "reverse"].append(name)
    parts += [f"The {way} holds for {', and for '.join(x)}." for way, x in alike.items() if x]
    name = f"{_described(run, lead.row['feature'])},"
    return _claim(run, lead, name, " ".join(filter(None, parts)))


def _size(row: pd.Series) -> float:
    return abs(np.log(row["estimate"]) if row["test"] == "cox_per_sd" else row["estimate"])


def _marking(run: RunData, topic: str) -> list[str]:
    return naming_clusters(run["topic_clusters"].query("topic == @topic and in_model"))


def _described(run: RunData, topic: str) -> str:
    names = dict.fromkeys(map(run.legend.cluster_cells, _marking(run, topic)))
    return (
        f"{run.legend.feature_name('topic', topic)}, rich in {series([*names][:NAMING_CLUSTERS])}"
    )


def _clearest_cluster(run: RunData, subject: Subject, topic: Finding) -> str:
    """A topic's weight is no count of cells, so one of its clusters gives the scale in cells."""
    marking = _marking(run, topic.row["feature"])[:TOP_CLUSTERS]
    for row in (each.row for each in subject.of_kind("cluster") if not _is_weaker(each, topic)):
        if row["feature"] in marking and row[_SAME_TEST].equals(topic.row[_SAME_TEST]):
            shares = row[["median_reference", "median_other"]]
            told = sentences.briefly(run, row, topic.row)
            if len(row["effect"].facts["contrasts"]) == 1 and shares.notna().all():
                name = quoted(run.legend.cluster_name(row["feature"]))
                told = f"{name}, with medians of {series(map(percent, shares))} of cells"
            return f"Its cluster that shows this most clearly is {told}."
    return ""


def _of_search(run: RunData, subject: Subject) -> Iterator[Claim]:
    """The first finding of the kinds with the lowest q.

    One that would not pass if q allowed for every kind is told only for want of any other.
    """
    lowest = subject.tested.groupby("kind")["q_primary"].min().sort_values(kind="stable")
    passed_over = {*_PLANNED, *["cluster"] * bool(subject.of_kind("topic"))}
    found = [
        x for kind in lowest.index if kind not in passed_over for x in subject.of_kind(kind)[:1]
    ]
    if any(each.row["kind"] != "cluster" and _is_firm(each, lowest) for each in found):
        found = [each for each in found if each.row["kind"] != "cluster"]
    firm = [each for each in found if _is_firm(each, lowest)]
    kinds = counted(len(lowest), "kind")
    doubt = (
        "" if firm else f"It would not pass if q also allowed for the {kinds} of feature searched."
    )
    for each in firm[: MOST_SEARCHED - bool(subject.of_kind("topic"))] or found[:1]:
        yield _claim(run, each, beside=_next_largest(run, subject, each), doubt=doubt)


def _next_largest(run: RunData, subject: Subject, lead: Finding) -> str:
    """Others of its kind in the same comparison, unless they have caveats of their own."""
    rows = [
        each.row
        for each in subject.of_kind(lead.row["kind"])[1:]
        if each.row[_SAME_TEST[:2]].equals(lead.row[_SAME_TEST[:2]]) and not _is_weaker(each, lead)
    ]
    return " ".join(sentences.alongside(run, lead.row, rows[:2]))


def _is_weaker(found: Finding, lead: Finding) -> bool:
    return not set(found.caveats) <= set(lead.caveats)


def _is_firm(found: Finding, lowest: pd.Series) -> bool:
    return bool(lowest[found.row["kind"]] * len(lowest) < LEVEL)
