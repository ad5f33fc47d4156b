"""The page's tables, other than that of all tests."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cytotopics.report.explorers import tubes
from cytotopics.report.explorers.spec import Link
from cytotopics.report.introduction import share_of
from cytotopics.report.legend import spelled
from cytotopics.report.paths import listed_settings, without_folders
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import flags_in_words
from cytotopics.wording.words import p_value, percent, series

_MOST_VISITS = 8
_METHODS = {"lda": "Topics", "kmeans": "k-means"}
_SCORE = "{:.2f}".format


@dataclass(frozen=True)
class Entry:
    """`value` is what a column of numbers sorts by; `colour` puts a swatch before the text."""

    text: str
    value: float | None = None
    colour: str = ""
    link: Link | None = None
    flagged: bool = False  # puts a warning sign before it


class PageTable:
    """Columns with nothing in them are dropped."""

    def __init__(self, columns: Mapping[str, list[Entry]], title: str = "", note: str = "") -> None:
        self.title, self.note = title, note
        self.columns = {name: each for name, each in columns.items() if any(x.text for x in each)}
        self.rows = list(zip(*self.columns.values(), strict=True))
        self.numeric = [any(x.value is not None for x in each) for each in self.columns.values()]


def _texts(values: Iterable[Any]) -> list[Entry]:
    return [Entry("" if pd.isna(value) else str(value)) for value in values]


def _numbers(values: Iterable[Any], spell: Callable[[Any], str] = "{:,.0f}".format) -> list[Entry]:
    return [Entry("") if pd.isna(x) else Entry(spell(x), float(x)) for x in values]


def _features(run: RunData, kind: str, features: Iterable[Any]) -> list[Entry]:
    legend = run.legend
    return [
        Entry(legend.feature_name(kind, x), colour=legend.feature_colour(kind, x))
        if isinstance(x, str) and x
        else Entry("")
        for x in features
    ]


def _flags(run: RunData, samples: pd.DataFrame, told: Mapping[Any, list[str]]) -> list[Entry]:
    cells = []
    for sample, row in samples.iterrows():
        notes = [*told.get(sample, ()), *["Poor fit."] * bool(row["poor_fit"])]
        if row["unusual_cells"]:
            markers = row["unusual_markers"]
            notes.append(f"Unusual cells ({markers})." if markers else "Unusual cells.")
        if isinstance(lost := row.get("tubes_left_out"), str) and lost:
            notes.append(f"Without its tube of {without_folders(lost, run.settings)}.")
        if not row["included"]:
            reason = without_folders(row["reason"], run.settings)
            notes.append(f"Left out: {reason.removesuffix('.')}.")
        cells.append(Entry(" ".join(notes)))
    return cells


def samples_table(run: RunData) -> PageTable:
    links, told = tubes.sample_links(run), flags_in_words(run)
    flagged = run.samples["flagged"] | run.samples.index.isin(told)
    samples = run.samples.loc[(run.samples["included"] & ~flagged).sort_values(kind="stable").index]
    names = [Entry(x, link=links.get(x), flagged=bool(flagged[x])) for x in samples.index]
    checked = any(panel.summary.get("preprocess", {}).get("qc") for panel in run.by_panel)
    columns = {
        "Sample": names,
        "Patient": _texts(samples["patient"]),
        "Visit": _texts(samples["time"]),
        "Condition": _texts(samples["condition"]),
        "Batch": _texts(samples["batch"]),
        "Panels": _texts(samples.get("panels", [""] * len(samples))),
        "Events": _numbers(samples["events"]),
        "After QC": _numbers(samples["events_after_qc"] if checked else []),
        "Cells": _numbers(samples["cells"]),
        "Largest topic": _features(run, "topic", samples.get("dominant_topic", [])),
        "Misfit": _numbers(samples.get("fit", []), _SCORE),
        "Note": _flags(run, samples, told),
    }
    note = "Samples that are flagged or left out come first."
    if links:
        note += " A sample's name leads to its plots."
    if "fit" in samples:
        note += (
            " Misfit is the distance, from 0 to 1, between a sample's clusters and what its topics "
            "predict."
        )
    return PageTable(columns, "Samples", note)


def flagged_table(run: RunData) -> PageTable | None:
    samples = run.samples[run.samples["flagged"]]
    columns = {
        "Sample": _texts(samples.index),
        "Patient": _texts(samples["patient"]),
        "Visit": _texts(samples["time"]),
        "Condition": _texts(samples["condition"]),
        "Flag": _flags(run, samples, {}),
    }
    return PageTable(columns) if len(samples) else None


def clusters_table(run: RunData) -> PageTable:
    clusters, weights = run["clusters"], run["topic_clusters"].dropna(subset="attribution")
    main = weights.loc[weights.groupby("cluster")["attribution"].idxmax()].set_index("cluster")
    main = main.reindex(clusters["cluster"])
    counts = run["counts"].set_index("sample")[clusters["cluster"]]
    note = "A cluster's main topic is the one that holds most of its cells"
    note += ", in the cohort that the model was fitted on." if run.projected else "."
    if main["topic"].isna().any():
        note += " A cluster without one is not in the topic model: it is too rare, or new to it."
    if "cluster" in run.summary and "annotations" not in run.summary:
        note += " The names are suggested by the software from marker levels; check them."
    columns = {
        "Cluster": _features(run, "cluster", clusters["cluster"]),
        "Cells": _numbers(clusters["cells"]),
        "Share": _numbers(clusters["cells"] / clusters["cells"].sum(), percent),
        "Samples with it": _numbers((counts > 0).sum()),
        "Main topic": _features(run, "topic", main["topic"]),
        "Cells in that topic": _numbers(main["attribution"], percent),
    }
    return PageTable(columns, "Clusters", note)


def topics_table(run: RunData) -> PageTable:
    topics, largest = run["topics"], run.samples["dominant_topic"].value_counts()
    note = ""
    if topics["stability"].notna().any():
        whose = "the model's own patients" if run.projected else "patients"
        note = f"Stability is 1 if a topic comes back unchanged when {whose} are resampled."
    columns = {
        "Topic": _features(run, "topic", topics["topic"]),
        "Marked by": _texts(topics["name"]),
        f"Share of {share_of(run)}": _numbers(topics["share"], percent),
        "Stability": _numbers(topics["stability"], _SCORE),
        "Samples where it is largest": _numbers(largest.reindex(topics["topic"]).fillna(0)),
    }
    return PageTable(columns, "Topics", note)


def visits_table(run: RunData) -> PageTable | None:
    """Each topic's median at each visit: a description, whether or not any test passes."""
    by_visit = run.theta.groupby(level="occasion")
    visits = [visit for visit in run.legend.occasions if visit in by_visit.groups]
    if not 1 < len(visits) <= _MOST_VISITS or len(run.legend.topics) == 1:
        return None
    medians, sizes = by_visit.median()[run.legend.topics], by_visit.size()
    columns = {f"{x} (n\xa0=\xa0{sizes[x]:,})": _numbers(medians.loc[x], percent) for x in visits}
    return PageTable({"Median share": _features(run, "topic", run.legend.topics), **columns})


def groups_table(run: RunData) -> PageTable | None:
    if not run.has("patient_groups"):
        return None
    legend, members = run.legend, run["patient_groups"].groupby("group")
    columns = {
        "Group": [Entry(spelled(x), colour=legend.group_colour(x)) for x in legend.groups],
        "Patients": _numbers(members.size()[legend.groups]),
        "Stability": _numbers(members["stability"].first()[legend.groups], _SCORE),
        "Members": _texts(members["patient"].agg(lambda x: series(x, 60))[legend.groups]),
    }
    return PageTable(
        columns,
        "Patient groups (exploratory)",
        "The groups are formed from these patients' topics, and a small shift in the data can "
        "regroup them. Stability is 1 if a group comes back whole when patients are resampled.",
    )


def stratification_table(run: RunData) -> PageTable | None:
    if not run.has("stratification"):
        return None
    rows = run["stratification"]
    columns = {
        "Outcome": _texts(rows["outcome"]),
        "Grouped by": _texts(rows["method"].map(_METHODS)),
        "Patients": _numbers(rows["n"]),
        "Accuracy": _numbers(rows["accuracy"], _SCORE),
        "By chance": _numbers(rows["chance"], _SCORE),
        "Balanced accuracy": _numbers(rows["balanced_accuracy"], _SCORE),
        "Balanced, by chance": _numbers(rows["balanced_chance"], _SCORE),
        "AUC": _numbers(rows["auc"], _SCORE),
        "Note": _texts(rows["note"]),
    }
    return PageTable(
        columns,
        "How well topics sort patients by outcome",
        "Patients are grouped by their largest topic or, for comparison, by k-means, and each "
        "group votes for its commonest level. Accuracy is not cross-validated, so read it beside "
        "chance. AUC is cross-validated: 0.5 is chance and 1 is perfect. Nothing here is "
        "adjusted for covariates or batch."
        + " A patient's samples are averaged, so this is not a prediction from the first visit."
        * (len(run.legend.occasions) > 1),
    )


def confounding_table(run: RunData) -> PageTable | None:
    if not run.has("batch_confounding"):
        return None
    rows = run["batch_confounding"]
    columns = {
        "Visit or outcome": _texts(rows["factor"]),
        "Association with batch": _numbers(rows["association"], _SCORE),
        "p": _numbers(rows["p"], p_value),
    }
    return PageTable(
        columns,
        "How far batch goes with visits and outcomes",
        "Association runs from 0, where batches are balanced, to 1, where the batch gives the "
        "value away.",
    )


def settings_table(run: RunData) -> PageTable:
    """Only the settings that took part in this run."""
    settings, idle, own_rows = run.settings, [], []
    if "preprocess" not in run.by_panel[0].summary:
        idle += ["preprocess.", "types.", "cluster.", "samples.file"]
    if run.projected:
        frozen = settings["preprocess"].keys() - {"panel", "compensation"}
        idle += ["types.", "cluster.", *(f"preprocess.{key}" for key in frozen)]
        idle += [f"topics.{key}" for key in settings["topics"] if key != "content"]
    if settings["topics"]["method"] == "em":
        idle += [f"topics.{key}" for key in ("chains", "burn_in", "sweeps", "thin")]
    if settings["topics"]["k"] != "auto":
        idle.append("topics.max_k")
    if settings["cluster"]["method"] != "graph":
        idle += ["cluster.neighbors", "cluster.resolution"]
    for panel in run.by_panel if run.results.panels else ():  # only what differs from the study's
        own = {key: panel.settings[key] for key in ("preprocess", "types", "cluster")}
        differing = {
            key: {k: v for k, v in keys.items() if v != settings[key][k]}
            for key, keys in own.items()
        }
        own_rows += [(f"panels.{panel.panel}.{k}", v) for k, v in listed_settings(differing)]
    used = [
        pair
        for pair in listed_settings(settings | {"panels": {}})
        if not pair[0].startswith(tuple(idle))
    ]
    used += own_rows
    columns = {
        "Setting": _texts(name for name, _ in used),
        "Value": _texts(json.dumps(value, ensure_ascii=False) for _, value in used),
    }
    return PageTable(columns)
