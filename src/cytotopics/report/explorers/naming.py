"""Rename, merge or drop clusters beside their profiles, and save the table of annotations."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from cytotopics.cells.clustering.step import Cluster
from cytotopics.populations import in_panel
from cytotopics.report.axis_ticks import transform_of
from cytotopics.report.explorers.spec import Explorer
from cytotopics.report.run_data import RunData
from cytotopics.wording.words import percent

FILE = "cluster_names"


def plan(run: RunData) -> Iterator[Explorer]:
    """A model's names are fixed, and a count table's are its headers."""
    panels = [x for x in run.by_panel if x.has("unmerged_means") and x.has("embedding")]
    if panels and not run.projected:
        caption = (
            "Clusters that have one name are merged, and a dropped cluster's cells leave every "
            "count. The clusters are listed as they were found, before either. A square is a "
            "cluster's mean, from no signal (white) to the marker's 99th percentile among cells, "
            "or its brightest cluster (dark). To apply the names, save the file and run again."
        )
        data = {"file": FILE, "setting": _setting(run), "panels": list(map(_panel, panels))}
        yield Explorer("naming", "naming", "clusters", "Name the clusters", caption, data)


def _setting(run: RunData) -> str:
    """A panel that has a table of its own would pass over the study's."""
    own = [x for x, given in run.settings["panels"].items() if given["cluster"]["annotations"]]
    keys = [
        x if re.fullmatch(r"[\w-]+", x, re.A) else json.dumps(x, ensure_ascii=False) for x in own
    ]
    sections = ["cluster", *(f"panels.{key}.cluster" for key in keys)]
    return "\n\n".join(f'[{section}]\nannotations = "{FILE}.csv"' for section in sections)


def _panel(run: RunData) -> dict[str, Any]:
    step, listed = run.results.model("clusters", Cluster), run["unmerged_clusters"]
    assert step is not None
    means = run["unmerged_means"].set_index("cluster").loc[listed["cluster"]]
    cells = run["embedding"][means.columns].astype(float)
    zero = [transform_of(run, channel).apply([0.0])[0] for channel in step.channels]
    low, high = np.fmin(means.min(), zero), np.fmax(cells.quantile(0.99), means.max())
    levels = ((means - low) / (high - low)).clip(0, 1).fillna(0)
    alike = leaves_list(linkage(levels, "average")) if len(levels) > 1 else np.zeros(1, int)
    merged = run.summary.get("annotations", {}).get("merged", {})
    clusters = [
        {
            "id": in_panel(run.panel, row.cluster),
            "tag": run.legend.cluster_tag(row.cluster),
            "name": row.name,
            "suggested": step.found.names.get(row.cluster, row.name),
            "drop": row.drop,
            "cells": row.cells,
            "share": percent(row.cells / listed["cells"].sum()),
            "now": None if row.drop else in_panel(run.panel, merged.get(row.cluster, row.cluster)),
            "levels": (100 * levels.loc[row.cluster]).round().astype(int).tolist(),
        }
        for row in listed.itertuples()
    ]
    about = {"name": run.panel, "clustering": step.found.clustering, "markers": list(means)}
    return about | {"clusters": clusters, "alike": alike.tolist()}
