"""The table of all tests, as compact data that the page's script sorts, filters and shows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.effects import LEVEL
from cytotopics.notices import Notice
from cytotopics.report.explorers.spec import packed
from cytotopics.report.legend import spelled
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import remarks
from cytotopics.stats.effect_table import subject_of
from cytotopics.stats.study_tests import REST
from cytotopics.wording.explanations import estimand
from cytotopics.wording.words import rounded_p

MOST_ROWS = 40_000

_TESTS = {
    "linear": "Linear model",
    "cox_per_sd": "Cox model per SD",
    "rank_anova": "Rank ANOVA",
    "wilcoxon": "Wilcoxon",
    "kruskal": "Kruskal–Wallis",
    "spearman": "Spearman",
    "mixed": "Mixed model",
    "logrank": "Log-rank",
    "cox": "Cox model",
    "chi_squared": "χ² or Fisher",
}
_KINDS = {"yield": "Cell yield", "staining": "Staining", "absolute": "Absolute counts"}
_TERMS = {
    "time": "between visits",
    "paired": "paired change",
    "group": "level",
    "slope": "level",
    "interaction": "course",
    "median_split": "median split",
    "plain": "unadjusted",
    "overall": "all groups",
}


_QUESTIONS = {
    "time": "between visits",
    "condition": "between conditions",
    "condition_change": "course by condition",
    "change": "course",
    "by_condition": "effect of the condition",
}


@dataclass(frozen=True)
class AllTests:
    data: dict[str, Any]

    @property
    def packed(self) -> str:
        return packed(self.data)


def no_outcome(run: RunData) -> str:
    """What the tests without an outcome are against. An outcome may be called "time" too."""
    axes = {"time": run.legend.visits, "condition": run.legend.conditions}
    return f"({' and '.join(name for name, levels in axes.items() if levels[1:])})"


def all_tests(run: RunData) -> AllTests | None:
    """By column. A column of text is its distinct `names`, and each row's place among them.

    Of more than `MOST_ROWS` rows, those of clusters and populations with the largest p are left
    out, supporting rows first. Primary rows come first. `links` are the columns that lead to a
    row's plot, as tests.csv has them.
    """
    if not run.has("tests"):
        return None
    every = run.tests
    is_many = (every["kind"] == "cluster") | (every["population"] != "")
    priority = (every["p"].fillna(2) + 4 * ~every["primary"]).where(
        is_many, -1 * every["primary"] - 1
    )
    tests = every.loc[priority.sort_values(kind="stable").index[:MOST_ROWS].sort_values()]
    tests = tests.sort_values("primary", ascending=False, kind="stable")
    links = tests[["kind", "feature", "outcome", "question"]]
    links = links.assign(outcome=subject_of(tests))
    data = {
        "rows": len(tests),
        "level": LEVEL,
        "left_out": len(every) - len(tests),
        "words": {name: _coded(column) for name, column in _words(run, tests).items()},
        "links": {name: _coded(column) for name, column in links.items()},
        "numbers": {
            "n": tests["n"].tolist(),
            **{name: [_short(x) for x in tests[name]] for name in ("estimate", "low", "high")},
            **{
                name: [None if np.isnan(p) else rounded_p(p, 3) for p in tests[name]]
                for name in ("p", "q", "q_primary")
            },
        },
    }
    return AllTests(data)


def _coded(column: Any) -> dict[str, list]:
    codes, names = pd.factorize(pd.Series(column))
    return {"names": list(names), "codes": codes.tolist()}


def _words(run: RunData, tests: pd.DataFrame) -> dict[str, Any]:
    legend = run.legend
    terms = _TERMS | {group: f"{spelled(group)} against the rest" for group in legend.groups}
    # With one visit, the mixed model has nothing to mix.
    names = tests["test"].map(_TESTS | ({} if legend.visits[1:] else {"mixed": "Regression"}))
    names = names.mask(tests["prior_df"] > 0, "Moderated t-test")
    notes = map(partial(remarks, run), tests["note"], tests["kind"], tests["mirror_of"])
    effects = map(_measured, tests["effect"], tests["kind"], tests["scale"], tests["unit"])
    result = np.select(
        [tests["p"].isna(), ~tests["primary"], tests["q_primary"] < LEVEL],
        ["Not computed", "Supporting test", "Primary test, passes"],
        "Primary test, does not pass",
    )
    # A model's time term is about time, whichever outcome the model holds.
    about_time = tests["question"] == "time"
    beside = (", beside " + tests["outcome"]).where(about_time & (tests["outcome"] != ""), "")
    asks = tests["term"].map(lambda term: terms.get(term, term))
    is_primary = tests["term"].isin(["primary", "comparison"])
    asks = asks.mask(is_primary, asks + ": " + tests["question"].replace(_QUESTIONS))
    return {
        "feature": map(legend.feature_name, tests["kind"], tests["feature"]),
        "about": tests["feature"]
        .where(tests["kind"] == "topic")
        .map(legend.descriptions)
        .fillna(""),
        "kind": [_KINDS.get(kind, f"{spelled(kind)}s") for kind in tests["kind"]],
        "against": tests["outcome"].mask(about_time | (tests["outcome"] == ""), no_outcome(run)),
        "test": names,
        "term": asks + beside + (", " + tests["condition"]).where(tests["condition"] != "", ""),
        **{name: tests[name] for name in ("time", "since", "visit")},
        "effect": effects,
        "note": notes,
        "result": result,
    }


def _short(value: float) -> float | str | None:
    """JSON has no infinity, so that is text which JavaScript reads as a number."""
    if np.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return None if np.isnan(value) else float(f"{value:.3g}")


def _measured(effect: Notice | None, kind: str, scale: str, unit: str) -> str:
    """What an estimate measures, with patient groups under the page's names for them."""
    facts = effect.facts if effect and kind == "patient_group" else {}
    groups = {
        key: spelled(facts[key]) for key in ("other", "reference") if facts.get(key, REST) != REST
    }
    return estimand(effect, scale, unit, **groups)
