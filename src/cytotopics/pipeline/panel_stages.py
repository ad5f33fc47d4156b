"""Bring the panels' own results together, by specimen."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from cytotopics.pipeline.inputs import Context
from cytotopics.pipeline.missing_tubes import about_missing_tubes
from cytotopics.pipeline.model import PanelNames
from cytotopics.populations import Populations, in_panel
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

_JOINED_APART = ("counts", "clusters", "samples", "annotations")
_ADDED_UP = ["events", "events_after_qc", "cells"]


def counts_stage(context: Context) -> Stage | None:
    """One table of counts for the topics, empty where a specimen lacks a tube."""
    if not (panels := {name: context.so_far.of_panel(name) for name in context.inputs.panels}):
        return None
    design = context.inputs.cohort.design

    def build(work: Work, out: Writer) -> None:
        joined = Populations.joined({name: each.clusters() for name, each in panels.items()})
        kept = design.of(design.samples.index.intersection(joined.counts.index, sort=False))
        out.clusters(joined.of(kept.samples.index))
        tubes = {name: each.table("counts")["sample"] for name, each in panels.items()}
        out.notices += about_missing_tubes(kept, tubes)

    earlier = {name: each.fingerprint("counts", "clusters") for name, each in panels.items()}
    return Stage("joined counts", (earlier, design), build, "cluster", fingerprints.of_code())


def tables_stage(so_far: Stored, names: list[str]) -> Stage:
    """Each table with the rows of all panels, and what the overview needs to know."""
    panels = {name: so_far.of_panel(name) for name in names}
    earlier = {
        name: (each.record["files"], each.record["summary"]) for name, each in panels.items()
    }
    build = partial(_join_tables, panels)
    return Stage("joined tables", (earlier,), build, "report", fingerprints.of_code())


def _join_tables(panels: Mapping[str, Stored], work: Work, out: Writer) -> None:
    for table in dict.fromkeys(name for each in panels.values() for name in each.own_tables):
        if table not in _JOINED_APART:
            out.table(table, _stacked(panels, table, ["population"]))
    if any(each.has("annotations") for each in panels.values()):
        listed = _stacked(panels, "annotations", ["cluster"])
        out.detail("unmerged_clusters", listed.drop(columns="panel"))
    out.detail("sample_preprocess", _specimens(_stacked(panels, "samples", [])))
    said = {name: each.record["summary"].get("annotations") for name, each in panels.items()}
    if named := {name: each for name, each in said.items() if each}:
        clustering = " ".join(each["clustering"] for each in named.values())
        out.summary["annotations"] = {"clustering": clustering, "panels": named}
    out.model("panels", PanelNames(names=tuple(panels)))


def _stacked(panels: Mapping[str, Stored], table: str, of_clusters: list[str]) -> pd.DataFrame:
    """With a first column `panel`, and with clusters under their IDs among all panels."""
    parts = {name: each.table(table) for name, each in panels.items() if each.has(table)}
    for name, rows in parts.items():
        for column in rows.columns.intersection(of_clusters):
            is_cluster = rows[column].isin(panels[name].table("annotations")["cluster"])
            rows[column] = rows[column].mask(is_cluster, in_panel(name, "") + rows[column])
    filled = {name: rows for name, rows in parts.items() if len(rows)} or parts
    return pd.concat(filled, names=["panel", None]).reset_index("panel").reset_index(drop=True)


def _specimens(tubes: pd.DataFrame) -> pd.DataFrame:
    """A specimen is analysed if any of its tubes is, and its cells are those of such tubes."""
    used = tubes[tubes["included"] | ~tubes.groupby("sample")["included"].transform("any")]
    found = used.groupby("sample")[_ADDED_UP].sum(min_count=1)

    def listed(rows: pd.DataFrame, texts: pd.Series, between: str) -> pd.Series:
        return texts.groupby(rows["sample"]).agg(lambda x: between.join(dict.fromkeys(x)))

    kept, lost = tubes[tubes["included"]], tubes[~tubes["included"]]
    found["panels"] = listed(kept, kept["panel"], ", ")
    found["tubes_left_out"] = listed(lost, lost["panel"] + ": " + lost["reason"], "; ")
    found["reason"] = listed(lost, lost["reason"], "; ").reindex(found.index)
    found.loc[found["panels"].notna(), "reason"] = ""
    found.loc[found["panels"].isna(), "tubes_left_out"] = ""
    if "unusual_cells" in tubes:
        odd = kept[kept["unusual_cells"].astype(bool)]
        found["unusual_cells"] = found.index.isin(odd["sample"])
        found["unusual_markers"] = listed(odd, odd["panel"] + ": " + odd["unusual_markers"], "; ")
    texts = found.columns.intersection(["panels", "tubes_left_out", "unusual_markers"])
    return found.astype(dict.fromkeys(texts, object)).fillna(dict.fromkeys(texts, "")).reset_index()
