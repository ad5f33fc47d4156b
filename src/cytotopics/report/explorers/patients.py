"""The patient explorer: any patient's θ in numbers and against the cohort, and their outcomes."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.legend import in_order
from cytotopics.report.run_data import RunData
from cytotopics.wording.words import series


def plan(run: RunData) -> Iterator[Explorer]:
    if not run.has("sample_topics"):
        return
    legend, samples = run.legend, run.samples[run.samples["patient"] != ""]
    places = samples["occasion"].map({name: i for i, name in enumerate(legend.occasions)})
    samples = samples.assign(place=places).sort_values("place", kind="stable")
    theta, outcomes = _theta(run), _outcomes(run)
    own: dict[str, list[dict[str, Any]]] = {}
    for name, row in zip(samples.index, samples.to_dict("records"), strict=True):
        remark = "The topics fit it poorly, or its cells are unusual." * row["flagged"]
        remark = remark if name in theta else f"Left out: {row['reason']}."
        line = row["condition"] if legend.visits[1:] else ""  # a course is one condition's
        about = {"id": name, "occasion": row["occasion"], "line": line, "remark": remark}
        own.setdefault(row["patient"], []).append(about | {"theta": theta.get(name)})
    quartiles = run.theta.groupby(level="occasion").quantile([0.25, 0.5, 0.75])
    occasions = [x for x in legend.occasions if x in quartiles.index]
    data = {
        "topics": [
            {
                "name": name,
                "colour": colour,
                "cohort": [_percent(quartiles[x][at]) for at in occasions],
            }
            for x, (name, colour) in zip(legend.topics, run.topic_key(described=True), strict=True)
        ],
        "occasions": occasions,
        "patients": [
            {"id": x, "samples": own[x], "outcomes": outcomes.get(x, [])} for x in in_order(own)
        ],
    }
    caption = (
        "θ is the share of a sample's cells that belongs to each topic. The grey boxes span the "
        "middle half of all patients, with a bar at the median."
    )
    if any(ends for topics in theta.values() for _, *ends in topics):
        caption += " Whiskers and brackets are 95% intervals."
    yield Explorer("patient", "patient", "patients", "One patient in the cohort", caption, data)


def _percent(fractions: Any) -> list[float]:
    return [round(100 * float(each), 3) for each in fractions if pd.notna(each)]


def _theta(run: RunData) -> dict[str, list[list[float]]]:
    """By sample, each topic's θ, followed by its interval if there is one."""
    theta, ends = run["sample_topics"].set_index("sample")[run.legend.topics], {}
    if run.has("sample_topic_intervals"):
        rows = run["sample_topic_intervals"][["sample", "topic", "low", "high"]].to_numpy()
        ends = {(sample, topic): both for sample, topic, *both in rows}
    return {
        sample: [_percent([x, *ends.get((sample, topic), [])]) for topic, x in row.items()]
        for sample, row in theta.to_dict("index").items()
    }


def _outcomes(run: RunData) -> dict[str, list[list[str]]]:
    """By patient, each outcome that is known, with its value in words."""
    found: dict[str, list[list[str]]] = {}
    for outcome in run.summary["cohort"]["outcomes"]:
        name = outcome["name"]
        said: dict[str, dict[str, None]] = {}
        for row in run.outcome(name).itertuples():
            text = row.level if outcome["kind"] == "group" else f"{row.value:g}"
            if outcome["kind"] == "survival":
                when = f"{text} ({run.outcome_settings(name)['duration']})"
                when = "an unknown time" if pd.isna(row.value) else when
                ended = run.endpoint(name) if row.event == 1 else "last seen"
                text = "not known" if pd.isna(row.event) else f"{ended} at {when}"
            if row.sample and (occasion := run.samples.at[row.sample, "occasion"]):
                text += f" at {occasion}"
            said.setdefault(row.Index, {})[text] = None
        for patient, texts in said.items():
            found.setdefault(patient, []).append([name, series(texts, len(texts))])
    return found
