"""The ways to lay out a study's specimens: one for each question of the primary tests."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.report.legend import NEUTRAL
from cytotopics.report.run_data import Row, RunData
from cytotopics.stats.survival import FollowUp, above_median
from cytotopics.study.settings import interaction_name
from cytotopics.wording.words import series

Json = dict[str, Any]

_CONDITIONS = ("#777777", "#ee7733", "#0077bb", "#009988", "#cc3311", "#33bbee", "#ee3377")
_HALVES = {"lower half": "#6699cc", "median": NEUTRAL, "upper half": "#994455"}


def subjects(run: RunData) -> list[Json]:
    """What a feature can be seen against, under its `id` in tests.csv, with its `views`.

    A view has a factor along `x`, or the `time` to an event, and may be coloured `by` a factor.
    No line runs along a factor that is `unjoined`, since its levels make no one course.
    """
    legend, tests = run.legend, run.tests if run.has("tests") else pd.DataFrame()
    asked = tests[tests["primary"]].groupby("outcome")["question"].unique() if len(tests) else {}
    axes = {"visits": legend.visits, "conditions": legend.conditions}
    pairs = _interactions(run)
    names = {"": series(name for name, each in axes.items() if each[1:]).capitalize() or "Nothing"}
    names |= {each["name"]: each["name"] for each in run.summary["cohort"]["outcomes"]}
    names |= {name: f"Interaction: {name}" for name in pairs if name in asked}
    found = [
        {"id": x, "name": name, "views": list(_views(run, x, asked.get(x, []), pairs.get(x, [])))}
        for x, name in names.items()
    ]
    return found[len(legend.occasions) == 1 and len(found) > 1 :]


def _interactions(run: RunData) -> dict[str, list[str]]:
    return {interaction_name(x): x for x in run.settings["stats"].get("interactions", [])}


def _views(run: RunData, outcome: str, questions: Iterable[str], pair: list[str]) -> Iterator[Json]:
    legend, rows = run.legend, run["specimens"]
    visit = _factor("Visit", rows["time"], {x: legend.visit_colour(x) for x in legend.visits})
    colours = dict(zip(legend.conditions, _CONDITIONS * len(legend.conditions), strict=False))
    condition: Json = _factor("Condition", rows["condition"], colours) | {"apart": True}
    own = _outcome(run, outcome) if outcome and not pair else {}
    layouts = {
        "time": ("By visit", [visit]),
        "condition": ("By condition", [condition]),
        "condition_change": ("By visit and condition", [visit, condition]),
        "level": ("Patients’ means" if legend.occasions[1:] else "Patients", [own]),
        "change": ("By visit", [visit, own]),
        "by_condition": ("By condition", [condition, own]),
        "survival": ("Kaplan–Meier curves", [own]),
        "interaction": ("Both", [_outcome(run, x) for x in sorted(pair, key=run.varies)[::-1]]),
    }
    shown = [(question, *layouts[question]) for question in questions]
    sizes = [len(each.get("levels", ())) for each in (visit, condition)]
    whole = {"change": sizes[1] == 1, "by_condition": sizes[0] == 1, "level": max(sizes) == 1}
    if not outcome and not shown:
        shown.append(("", "Every sample", [visit | {"name": "", "levels": ["All patients"]}]))
    elif "codes" in own and not any(whole.get(question) for question, *_ in shown):
        name = series(x["name"].lower() for x in (visit, condition) if x["levels"][1:]).capitalize()
        occasions = pd.Series(map(legend.occasion, rows["time"], rows["condition"]))
        colours = dict(zip(legend.occasions, _CONDITIONS * len(legend.occasions), strict=False))
        along = _factor(name, occasions, colours) | {"unjoined": min(sizes) > 1}
        shown.append(("", "Every sample", [along, own]))
    for question, name, factors in shown:
        first, *rest = sorted(
            factors, key=lambda each: ("events" not in each, "values" not in each)
        )
        view = {"question": question, "name": name, "time" if "events" in first else "x": first}
        yield view | {"by": rest[0] if rest else None}


def _factor(name: str, labels: pd.Series, colours: dict[str, str]) -> Json:
    """`codes` has each specimen's place among the levels, or -1."""
    codes = pd.Index(list(colours)).get_indexer(labels).tolist()
    return {"name": name, "levels": [*colours], "colours": [*colours.values()], "codes": codes}


def _rows(run: RunData, outcome: str) -> pd.DataFrame:
    return run["specimen_outcomes"][run["specimen_outcomes"]["outcome"] == outcome]


def _outcome(run: RunData, name: str) -> Json:
    rows = run.once(_rows, name)
    if name in run.legend.levels:
        return _factor(name, rows["level"], dict(run.level_key(name))) | {"own": True}
    values = [None if np.isnan(x) else x for x in rows["value"]]
    if not run.outcome_settings(name)["event"]:
        halves = {half: colour for half, colour in _HALVES.items() if half in set(rows["level"])}
        return _factor(name, rows["level"], halves) | {"values": values}
    return {
        "name": name,
        "values": values,
        "events": rows["event"].astype(int).tolist(),
        "about": f"Steps mark {run.endpoint(name)}, ticks last contact.",
    }


def median_split(run: RunData, row: Row, values: np.ndarray) -> Json:
    """For a test of survival, each specimen's side of the median at that test's visit, or "-"."""
    is_pair = row["question"] == "interaction"
    named = _interactions(run)[row["outcome"]] if is_pair else [row["outcome"]]
    outcome = next(name for name in named if run.outcome_settings(name)["event"])
    rows, specimens = run.once(_rows, outcome), run["specimens"]
    there = specimens["time"].to_numpy() == row["visit"]
    there &= specimens["condition"].to_numpy() == row["condition"]
    values = np.where(there, values, np.nan)
    follow_up = FollowUp(rows["value"].to_numpy(), rows["event"].to_numpy())
    sides, known = np.full(len(values), "-"), follow_up.known & ~np.isnan(values)
    if known.any():
        high = above_median(values[None], np.array([row["mirror_of"] != ""]), follow_up)[0]
        sides[known] = np.where(high, "1", "0")[known]
    since = f" since {row['visit']}" * bool((rows["landmark"].to_numpy()[there] > 0).any())
    return {
        "sides": "".join(sides),
        "at": run.legend.occasion(row["visit"], row["condition"]),
        "axis": f"Time{since} ({run.outcome_settings(outcome)['duration']})",
    }
