import json
import shutil
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import cytotopics
from cytotopics import InputError
from cytotopics.export import export_results
from cytotopics.export.cluster_key import cluster_key
from cytotopics.store.folder import open_results


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Results from a count table whose names a spreadsheet would like to interpret."""
    folder = tmp_path_factory.mktemp("counted")
    (folder / "counts.csv").write_text(
        "id,=SUM(A1),<b>é</b>,a/b\n001,900,50,50\n=1+1,50,600,350\nNA,500,300,200\n",
        encoding="utf-8",
    )
    (folder / "study.toml").write_text('[samples]\ntable = "counts.csv"\n[counts]\n[topics]\nk = 2')
    return cytotopics.run(folder / "study.toml", folder / "out", until="stats", quiet=True)


def test_anndata_holds_the_clustered_cells_and_reads_back_as_counts(small_results, tmp_path):
    results = cytotopics.load(small_results)
    export_results(small_results, "h5ad", tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    clustered = cells[:, cells.var["clustered"]].to_df()
    means = clustered.groupby(cells.obs["cluster"].astype(str)).mean()
    expected = results.clusters.set_index("cluster").loc[means.index, means.columns]
    assert np.allclose(means, expected, rtol=1e-4)
    assert list(clustered) == results.run["summary"]["cluster"]["markers"]
    assert {"sample", "patient", "time", "event", "cluster_name", "topic"} <= set(cells.obs)
    drawn = open_results(small_results).detail("embedding").set_index(["sample", "event"])
    places = pd.DataFrame(
        cells.obsm["X_umap"], pd.MultiIndex.from_frame(cells.obs[drawn.index.names])
    )
    assert np.allclose(places.loc[drawn.index], drawn[["x", "y"]])
    assert len(places.dropna()) == len(drawn)

    results.samples[["sample"]].to_csv(tmp_path / "samples.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text('[samples]\ntable = "samples.csv"\n[counts]\ntable = "cells.h5ad"\n')
    again = cytotopics.run(study, tmp_path / "out", until="cluster", quiet=True)
    assert again.counts[results.counts.columns].equals(results.counts)


def test_anndata_has_every_marker_the_gates_and_the_tables_columns(lab, tmp_path):
    lab.samples = lab.samples.assign(cluster="ward 3", **{"cells/uL": range(8), "MRN": "007"})
    rows = ["T,+,root,CD3", "CD8,+,T,CD8"]
    (lab.folder / "gates.csv").write_text(
        "alias,pop,parent,dims,gating_method\n" + "".join(f"{x},mindensity\n" for x in rows)
    )
    lab.write(
        '[preprocess]\ngating = "gates.csv"\npopulation = "T"',
        'method = "kmeans"\nn_clusters = 3\nmarkers = ["CD4", "CD8"]',
    )
    results = lab.run("cluster")
    export_results(lab.out, "h5ad", tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert cells.var["clustered"].to_dict() == {
        "CD3": False,
        "CD38": False,
        "CD4": True,
        "CD8": True,
    }
    own = cells[cells.obs["sample"] == "002_post"]
    assert np.array_equal(own.X, results.events("002_post")[cells.var_names])
    columns = ["arm", "MRN", "cells|uL", "cluster (2)"]
    assert own.obs[columns].drop_duplicates().to_numpy().tolist() == [["a", "007", 3, "ward 3"]]
    counts = results.gates.query("sample == '002_post'")["count"]
    assert own.obs.filter(like="gate: ").sum().tolist() == counts.tolist()
    assert "file" not in cells.obs


def test_anndata_of_a_count_study_holds_samples_by_clusters(counted, tmp_path):
    export_results(counted.folder, "h5ad", tmp_path / "samples.h5ad")
    samples = anndata.read_h5ad(tmp_path / "samples.h5ad")
    assert samples.to_df().loc["001", "=SUM(A1)"] == 900
    assert np.array_equal(samples.obsm["topics"], counted.sample_topics.iloc[:, 1:])
    assert np.allclose(samples.varm["topics"].sum(), 1)


def test_the_workbook_keeps_text_as_text(counted, tmp_path):
    export_results(counted.folder, "xlsx", tmp_path / "all.xlsx")
    book = CalamineWorkbook.from_path(tmp_path / "all.xlsx")
    assert set(book.sheet_names) == {*counted.tables, "warnings"}
    assert book.sheet_names[0] == "populations"
    header, *rows = book.get_sheet_by_name("counts", load_merged_cells=False).to_python()
    assert header == ["sample", "=SUM(A1)", "<b>é</b>", "a/b"]
    assert rows == counted.counts.to_numpy().tolist()
    assert {row[0] for row in rows} == {"001", "=1+1", "NA"}


def test_nothing_is_overwritten_or_left_half_written(counted, tmp_path, monkeypatch):
    (tmp_path / "mine.xlsx").write_text("mine")
    with pytest.raises(InputError, match="nothing is overwritten"):
        export_results(counted.folder, "xlsx", tmp_path / "mine.xlsx")
    with pytest.raises(InputError, match="no labelled cells"):
        export_results(counted.folder, "fcs", tmp_path / "fcs")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match="extra"):
        export_results(counted.folder, "h5ad", tmp_path / "x.h5ad")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_file_changed_since_the_run_is_refused(small_results, tmp_path):
    folder = shutil.copytree(small_results, tmp_path / "results")
    record = json.loads((folder / "run.json").read_bytes())
    path = next(iter(record["sample_files"].values()))
    record["inputs"][path] = "another file's"
    (folder / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="moved or changed since the run"):
        export_results(folder, "fcs", tmp_path / "fcs")


def test_a_full_disk_is_bad_input(counted, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    export_results(counted.folder, "h5ad", tmp_path / "whole.h5ad")
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(InputError, match="free space"):
            export_results(counted.folder, "h5ad", tmp_path / "cut.h5ad")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["whole.h5ad"]


def test_names_in_the_key_stay_text_in_a_spreadsheet(small_results, tmp_path, monkeypatch):
    key = cluster_key(open_results(small_results)).assign(name="=naïve")
    monkeypatch.setattr("cytotopics.export.labelled_fcs.cluster_key", lambda _: key)
    monkeypatch.setattr("cytotopics.export.labelled_fcs.labelled_samples", lambda _: {})
    export_results(small_results, "fcs", tmp_path / "fcs")
    text = (tmp_path / "fcs" / "key.csv").read_text(encoding="utf-8")
    assert text.startswith("\ufeffcluster,name")
    assert "cluster_1,'=naïve," in text
