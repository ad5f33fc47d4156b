"""One row for each sample: what is known of it, and each population as a share of its parent."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from cytotopics.cells.types.tree import ROOT
from cytotopics.pipeline.inputs import Inputs
from cytotopics.populations import in_panel
from cytotopics.runner import fingerprints
from cytotopics.runner.cache import Stage
from cytotopics.runner.work import Work
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.study.metadata import sample_metadata, side_by_side

_STATUS = ["included", "reason", "panels", "tubes_left_out", "cells"]


def stages(inputs: Inputs, results: Stored) -> Iterator[Stage]:
    """They come last, so that neither the cells nor the report see a column that is not used."""
    counts = (each.cohort.counts for each in inputs.by_panel.values())
    omitted = [name for each in counts if each is not None for name in each]
    if inputs.study.samples.panel:
        omitted.append(inputs.cohort.table.require(inputs.study.samples.panel))
    for panel, own in ({"": inputs} | inputs.panels).items():
        metadata = sample_metadata(inputs.study, own.cohort, omitted)
        build = partial(_write, results, metadata)
        depends_on = (metadata, results.fingerprint("samples"), _shares_depend_on(results))
        yield Stage("populations", depends_on, build, "report", fingerprints.of_code(), panel)


def _by_panel(results: Stored) -> dict[str, Stored]:
    return {name: results.of_panel(name) for name in results.panels} or {"": results}


def _shares_depend_on(results: Stored) -> list[object]:
    return [
        (name, each.fingerprint("gates", "cell_types", "counts", "clusters"), _parents(each))
        for name, each in _by_panel(results).items()
    ]


def _write(results: Stored, metadata: pd.DataFrame, work: Work, out: Writer) -> None:
    ids = metadata.index.to_frame(name="sample")
    out.detail("metadata", side_by_side({"": ids, "metadata": metadata}))
    if out.panel:
        return
    samples = results.table("samples").set_index("sample", drop=False)
    status = samples[[x for x in _STATUS if x in samples]].astype({"cells": "Int64"})
    shares = [x for name, each in _by_panel(results).items() for x in _shares(name, each)]
    ours = side_by_side({"": samples[["sample"]].join(status)} | dict(shares))
    table = side_by_side({"": ours, "metadata": metadata})
    first = ["sample", *table.columns[ours.shape[1] :]]
    out.table("populations", table[[*first, *ours.columns[1:]]])


def _shares(panel: str, results: Stored) -> Iterator[tuple[str, pd.DataFrame]]:
    """Samples × populations of each kind, in percent."""

    def header(kind: str, name: str, parent: str) -> str:
        return f"{kind}: {in_panel(panel, name)} (% of {parent})"

    parents = _parents(results)
    for kind, table, column in (("gate", "gates", "gate"), ("type", "cell_types", "cell_type")):
        if results.has(table):
            rows = results.table(table)
            above = rows["parent"].replace(ROOT, parents[kind])
            rows["header"] = list(map(partial(header, kind), rows[column], above))
            wide = rows.pivot(index="sample", columns="header", values="percent_of_parent")
            yield in_panel(panel, kind), wide[rows["header"].unique()]
    if results.has("counts"):
        clusters = results.clusters()
        names = pd.Series(clusters.names)
        names = names.mask(names.duplicated(keep=False), names + ", " + names.index)
        wide = clusters.percent_of_parent(clusters.counts.sum(axis=1))
        headers = {
            each: header("cluster", name, parents["cluster"]) for each, name in names.items()
        }
        yield in_panel(panel, "cluster"), wide.rename(columns=headers)


def _parents(results: Stored) -> dict[str, str]:
    """What the broadest populations of each kind are shares of."""
    summary = results.record["summary"]
    gated = "all cells"
    if results.has("gates"):  # the cleanup's gates are a chain
        gated = summary["preprocess"].get("population") or results.table("gates")["gate"].iloc[-1]
    clustered = summary.get("cluster", {}).get("types", {}).get("population") or gated
    less = " without dropped clusters" * bool(summary.get("annotations", {}).get("dropped"))
    return {"gate": "events after QC", "type": gated + less, "cluster": clustered + less}
