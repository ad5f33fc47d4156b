import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError

SPILL = np.eye(4) + 0.1 * np.eye(4, k=1)
LABELS = ["event", "cluster", "lineage", "cell_type"]


def test_events_are_the_kept_cells_compensated_and_transformed(lab):
    lab.write('[preprocess]\ntransform = "arcsinh"', 'method = "som"\nmarkers = ["CD4", "CD8"]')
    results = lab.run("cluster")
    events = results.events("002_post")
    assert list(events) == ["CD8", "CD38", "CD3", "CD4", *LABELS]
    assert events[LABELS].equals(results.cells("002_post"))
    raw = cytotopics.read_events(lab.folder / "002_post.fcs").iloc[events["event"], 1:5]
    expected = np.arcsinh(raw.to_numpy(float) @ np.linalg.inv(SPILL) / 150)
    assert np.allclose(events[["CD3", "CD4", "CD8", "CD38"]], expected, atol=1e-3)


def test_events_of_gated_and_corrected_samples_give_the_clusters_means(small_results):
    results = cytotopics.load(small_results)
    cells = pd.concat(map(results.events, results.counts["sample"]))
    expected = results.clusters.set_index("cluster").iloc[:, 2:]
    assert np.allclose(
        cells.groupby("cluster", observed=True)[expected.columns].mean(), expected, rtol=1e-4
    )


def test_events_are_there_before_clustering(lab):
    early = lab.run("preprocess").events("001_pre")
    assert early.equals(lab.run("cluster").events("001_pre").drop(columns=LABELS[1:]))


def test_markers_named_like_our_columns_keep_columns_of_their_own(lab):
    for seed, file in enumerate(lab.samples["file"]):
        lab.tube(file, seed, markers=["", "y", "event", "cluster", "name", ""])
    results = lab.run("report")
    names = ["cluster (marker)", "name (marker)", "y (marker)", "event (marker)"]
    assert list(results.events("001_pre")) == [*names, "event", "cluster"]
    assert {"marker_heatmap", "umap_markers", "ridges"} <= set(results.figures)


def test_what_cannot_be_given_is_explained(lab):
    lab.tube("001_pre.fcs", 0, events=50)
    results = lab.run("cluster")
    lab.tube("002_pre.fcs", 99)
    for sample, message in [
        ("001_pre", "fewer than min_cells"),
        ("002_pre", "moved or changed since the run"),
        ("003_Pre", "Did you mean '003_pre'"),
    ]:
        with pytest.raises(InputError, match=message):
            results.events(sample)
    results.counts.to_csv(lab.folder / "counts.csv", index=False)
    lab.study.write_text('[samples]\ntable = "counts.csv"\n[counts]')
    with pytest.raises(InputError, match="need a study of files"):
        lab.run("preprocess").events("002_pre")
