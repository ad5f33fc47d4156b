"""What weakens one finding. Each caveat stands beside the finding that it concerns."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.populations import in_panel
from cytotopics.report.population_words import is_median
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import medians_disagree, visit_name
from cytotopics.topics.selection import STABLE_FROM
from cytotopics.topics.summaries import TOP_CLUSTERS, enriched_clusters
from cytotopics.wording.explanations import explain
from cytotopics.wording.words import quoted, stated

STAINING = ("staining_differs", "moves_everywhere")
SLIGHT = 0.1  # of the spread of single cells


def caveats(run: RunData, row: pd.Series) -> Iterator[str]:
    if failed := other_k(run, row):
        yield f"This test does not hold in a fit with {failed}."
    if row["kind"] == "topic" and row["feature"] in unstable_topics(run):
        yield "This topic is not stable when patients are resampled."
    yield from _confined(run, row)
    yield from staining_doubts(run, row)
    if is_median(row) and row["test"] == "linear" and row["size"] < SLIGHT:
        yield "The shift may be slight, against how much single cells differ."
    if medians_disagree(row):
        yield "The plain medians point the other way, so this rests on the model."
    if row["question"] == "change" and _differed_at_first(run, row):
        yield (
            f"By a supporting test it already differed with {row['outcome']} at "
            f"{visit_name(row['since'])}, and the size of a change can follow from where it starts."
        )
    if row["ph_p"] < LEVEL:
        yield (
            f"The hazard ratio is not constant over follow-up ({stated('p', row['ph_p'])}), "
            "so it is an average."
        )
    if row["yield_differs"]:
        between = "between visits" + " or conditions" * (len(run.legend.conditions) > 1)
        subject = f"with {row['outcome']}" if row["outcome"] else between
        yield f"The number of cells in a sample also differs {subject}."


def staining_doubts(run: RunData, row: pd.Series) -> Iterator[str]:
    yield from (explain([each]) for each in row["note"] if each.kind in STAINING)
    dead = (x for x in run.results.record["notices"] if x["kind"].startswith("dead_in_"))
    if any(row["marker"] in each["facts"]["markers"] for each in dead):
        yield f"Some samples have no signal for {row['marker']}; check that its stain did not fail."


def _confined(run: RunData, row: pd.Series) -> Iterator[str]:
    """The clusters of one sample, patient or batch that the feature rests on."""
    kind, feature, clusters = row["kind"], row["feature"], [row["population"] or row["feature"]]
    if kind == "topic":
        rows = run["topic_clusters"]
        clusters = enriched_clusters(rows[rows["topic"] == feature])[:TOP_CLUSTERS]
    elif kind == "ratio":
        ratios = run.summary["stats"].get("ratios", run.settings["stats"]["ratios"])
        clusters = list(chain(*ratios[feature]))
    notices = run.results.record["notices"]
    for given in (each for each in notices if each["kind"] == "confined_cluster"):
        facts, panel = given["facts"], given.get("panel", "")
        for cluster in filter(
            clusters.__contains__, (in_panel(panel, x) for x in facts["clusters"])
        ):
            name = run.legend.feature_name("cluster", cluster)
            yield f"It rests on {name}, which lives in {facts['unit']} {quoted(facts['place'])}."


def other_k(run: RunData, row: pd.Series) -> str:
    """Such as "2 or 4 topics": the neighbouring fits that do not show what this test shows."""
    k = len(run.legend.topics)
    holds = {k - 1: row["holds_with_fewer"], k + 1: row["holds_with_more"]}
    failed = [str(other) for other, held in holds.items() if pd.notna(held) and not held]
    return f"{' or '.join(failed)} topics" if failed else ""


def unstable_topics(run: RunData) -> list[str]:
    topics = run["topics"]
    return list(topics["topic"][topics["stability"] < STABLE_FROM])


def _differed_at_first(run: RunData, row: pd.Series) -> bool:
    return (row["kind"], row["feature"], row["outcome"], row["since"]) in run.once(_differences)


def _differences(run: RunData) -> set[tuple[str, ...]]:
    """The kind, feature, outcome and visit of each supporting test of a level that passes."""
    tests = run["tests"]
    passing = tests[(tests["term"] == "level") & (tests["q"] < LEVEL)]
    return set(map(tuple, passing[["kind", "feature", "outcome", "visit"]].to_numpy()))
