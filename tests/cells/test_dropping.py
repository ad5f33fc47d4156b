"""Clusters that the user drops."""

import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import cytotopics
from cytotopics import InputError
from cytotopics.cells.clustering.annotations import read_annotations
from cytotopics.cells.event_files import open_events
from cytotopics.export import export_results
from cytotopics.fcs.writer import write_fcs

KMEANS = 'method = "kmeans"\nn_clusters = 4\nannotations = "names.csv"'


def annotated(lab, table):
    table.to_csv(lab.folder / "names.csv", index=False)
    lab.write(cluster=KMEANS)


def test_dropped_cells_leave_every_table_and_export(lab, tmp_path):
    before = lab.run("cluster")
    old, table = before.cells("001_pre"), before.annotations
    table.loc[[0, 1], "name"], table.loc[0, "drop"] = "alike", True
    annotated(lab, table)
    after = lab.run("report")
    assert after.run["stages"]["cluster"]["reused"]
    pd.testing.assert_frame_equal(after.counts, before.counts.drop(columns="cluster_1"))
    assert list(after.annotations["drop"]) == list(table["drop"])
    named = {*after.tests["feature"], *after.topic_clusters["cluster"]}
    assert "cluster_1" not in {*named, *after.marker_levels["population"]}
    assert "That table dropped cluster_1 (alike)" in after.report.read_text("utf-8")

    left, events = old[old["cluster"] != "cluster_1"], after.events("001_pre")
    assert list(events["event"]) == list(left["event"]) and events.notna().all(axis=None)
    sample = after.samples.set_index("sample").loc["001_pre"]
    assert (sample["cells"], sample["dropped"]) == (len(left), len(old) - len(left))
    types = after.cell_types.query("sample == '001_pre'").set_index("cell_type")
    assert types["count"][types["parent"] == "root"].sum() == len(left)
    levels = after.marker_levels.query("sample == '001_pre' and marker == 'CD38'")
    levels = levels.set_index("population")
    assert list(levels["cells"][types.index]) == list(types["count"])
    for lineage, cells in events.groupby("lineage", observed=True):
        assert types.at[lineage, "count"] == len(cells)
        assert levels.at[lineage, "median"] == pytest.approx(cells["CD38"].median(), abs=2)

    for kind in ("fcs", "h5ad", "xlsx"):
        export_results(lab.out, kind, tmp_path / f"all.{kind}")
    exported = flowio.FlowData(tmp_path / "all.fcs/001_pre.fcs")
    numbers = exported.as_array(preprocess=False)[:, exported.pnn_labels.index("cluster")]
    assert list(np.flatnonzero(numbers)) == list(left["event"])
    cells = anndata.read_h5ad(tmp_path / "all.h5ad")
    cells = cells[cells.obs["sample"] == "001_pre"]
    assert np.array_equal(cells.X, events[cells.var_names])
    assert list(cells.obs["cell_type"]) == list(left["cell_type"])
    sheets = CalamineWorkbook.from_path(tmp_path / "all.xlsx").sheet_names
    assert {"cell_types", "marker_levels", "marker_cuts"} <= set(sheets)

    new = cytotopics.project(lab.out, lab.study, tmp_path / "new", until="topics", quiet=True)
    for name in ("counts", "cell_types", "marker_levels"):
        pd.testing.assert_frame_equal(new.tables[name], after.tables[name])


def test_a_sample_may_lose_every_cell_but_the_study_may_not(lab):
    file = open_events(lab.folder / "004_post.fcs")
    values = lab.events(99, events=3000)
    values = values[values[:, 2] > 3500]  # CD4 T cells alone
    write_fcs(
        file.path, values, file.channels, file.markers, {"SPILL": file.keywords["$SPILLOVER"]}
    )
    before = lab.run("cluster")
    own = before.counts.set_index("sample").loc["004_post"]
    annotated(lab, before.annotations.assign(drop=list(own > 0)))
    after = lab.run("report")
    assert not after.samples.set_index("sample").at["004_post", "included"]
    assert after.marker_levels.query("sample == '004_post'")["median"].isna().all()
    annotated(lab, before.annotations.assign(drop="yes"))
    with pytest.raises(InputError, match="drops every cluster"):
        lab.run()


def test_yes_and_no_as_people_type_them(table):
    rows = "Cluster,Drop\n1,Yes\n2,\n3,TRUE\n4,no\n5,x\n6,0\n7, 1\n8,keep\n"
    assert read_annotations(table(rows)).dropped == tuple(f"cluster_{n}" for n in (1, 3, 5, 7))
    with pytest.raises(InputError, match="'maybe' is neither yes nor no"):
        read_annotations(table(rows + "9,maybe\n"))
