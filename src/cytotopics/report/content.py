"""Topics whose content changes, in words: the findings, and the methods."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData, Shown
from cytotopics.report.sentences import between_sides
from cytotopics.stats.content.search import MOST_FOLD
from cytotopics.wording.words import counted, number, quoted, series, stated

_MOST_NAMED = 3
_SPANS = {
    "pair": "",
    "trend": " for each level",
    "measure": " from the lower to the upper quartile",
}


@dataclass(frozen=True)
class Change:
    """As the page shows any finding."""

    colour: str
    headline: str
    numbers: str
    caveats: list[str]
    shown: Shown
    beside: str = ""


@dataclass(frozen=True)
class ContentFindings:
    title: str
    about: str
    verdict: str
    changes: list[Change]


def changed(run: RunData) -> pd.DataFrame:
    """The rows that are findings, strongest first."""
    table = run["topic_content"]
    return table[table["q"] < LEVEL].sort_values("p", kind="stable") if len(table) else table


def place_of(row: Hashable) -> Shown:
    """A row of the table, as a figure says that it shows it."""
    return "content", str(row), ""


def by_factor(run: RunData) -> str:
    factor, terms = run.summary["content"]["factor"], run.summary["content"]["terms"]
    role = next((each["role"] for each in terms.values()), "outcome")
    return {"time": "between visits", "condition": "between conditions"}.get(role, f"with {factor}")


def findings(run: RunData) -> ContentFindings | None:
    if "content" not in run.summary:
        return None
    changes = [_change(run, row) for _, row in changed(run).iterrows()]
    about = (
        "The findings above ask whether there is more or less of a topic. Here the question is "
        "whether the topic itself changed: whether a cluster is commoner or rarer than the "
        "sample's mix of topics explains. The topics and their shares elsewhere in this report "
        "do not allow for such changes."
    )
    title = f"What the topics consist of, {by_factor(run)}"
    return ContentFindings(title, about, "" if changes else nothing(run), changes)


def nothing(run: RunData) -> str:
    if not run.has("topic_content") or run["topic_content"]["p"].isna().all():
        return f"This study could not test whether a topic's make-up differs {by_factor(run)}."
    return f"After correction, no topic's own make-up is shown to differ {by_factor(run)}."


def _change(run: RunData, row: pd.Series) -> Change:
    legend, contrast = run.legend, run.summary["content"]["terms"][row["term"]]
    rivals = run["content_rivals"][run["content_rivals"]["row"] == row.name]
    alike = rivals["cluster"] == row["cluster"]
    topic, cluster = spelled(row["topic"]), quoted(legend.cluster_name(row["cluster"]))
    how = f"{'commoner' if row['log_fold'] > 0 else 'rarer'} {between_sides(contrast)}"
    if rivals.empty:
        headline = f"{topic} itself changed: within it, the cluster {cluster} is {how}."
    else:
        headline = (
            f"The cluster {cluster} {'is' if alike.all() else 'seems'} {how}, beyond what the mix "
            f"of topics explains. The change fits {topic} best, but its place is uncertain."
        )
    caveats = []
    if alike.any():
        others = series(map(spelled, rivals["topic"][alike]), last="or")
        caveats.append(f"It could lie in {others} instead, and would then be of another size.")
    if not alike.all():
        names = (quoted(legend.cluster_name(x)) for x in rivals["cluster"][~alike].unique())
        caveats.append(f"A change in {series(names, _MOST_NAMED, 'or')} would explain it too.")
    adjusted = row["adjusted_for"].split("; ") if isinstance(row["adjusted_for"], str) else []
    numbers = (
        f"Against the topic's unchanged clusters it is {_size(row, _SPANS[contrast['shape']])}. "
        f"{stated('q', row['q'])}; {counted(int(row['n']), 'patient')}"
        + f"; adjusted for {series(adjusted)}" * any(adjusted)
        + "."
    )
    notes = [row["note"]] if isinstance(row["note"], str) and row["note"] else []
    return Change(
        legend.topic_colour(row["topic"]), headline, numbers, caveats + notes, place_of(row.name)
    )


def _size(row: pd.Series, span: str) -> str:
    """An interval that reaches the cap has no far end, and its estimate is not worth quoting."""
    fold, low, high = (number(np.exp(row[name]), 2) for name in ("log_fold", "low", "high"))
    capped = np.log(MOST_FOLD) - 1e-6
    if row["high"] < capped and row["low"] > -capped:
        return f"{fold} times as common{span} (95% CI {low} to {high})"
    bound = f"at least {low}" if row["log_fold"] > 0 else f"at most {high}"
    return f"{bound} times as common{span} (95% CI); it may be absent from the topic on one side"


def methods(run: RunData) -> Iterator[str]:
    if "content" not in run.summary or run["topic_content"]["p"].isna().all():
        return
    table = run["topic_content"]
    adjusted = sorted({x for each in table["adjusted_for"].dropna() for x in each.split("; ") if x})
    yield (
        f"Each cluster's weight in each topic was allowed to differ {by_factor(run)}, as in the "
        "structural topic model (Roberts et al. 2016), without changing the θ and β reported above."
    )
    yield (
        "For each comparison, the topics were refitted to the clusters' log shares as a mixed "
        "model, with free topic weights for each specimen, a random effect of the patient on each "
        "cluster, and variances moderated across clusters"
        + f"; {series(adjusted)} had an effect on each cluster" * bool(adjusted)
        + "."
    )
    yield (
        "Deviating clusters were selected stepwise. Each deviation had a t-test, with the larger "
        "of the model's standard error and a sandwich estimate over patients, and a Fieller "
        f"interval. The {counted(int(table['p'].count()), 'p-value')} were corrected together "
        "(Benjamini and Hochberg 1995)."
    )
