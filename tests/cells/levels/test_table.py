"""`marker_levels.csv`, from whole runs."""

import numpy as np
import pandas as pd

import cytotopics

KMEANS = 'method = "kmeans"\nn_clusters = 4'


def test_levels_are_those_of_the_events_and_follow_merges_but_not_names(lab):
    lab.run("cluster")
    lab.write(cluster=f'{KMEANS}\nannotations = "names.csv"')
    (lab.folder / "names.csv").write_text("cluster,name\n1,one\n3,one\n")
    results = lab.run("cluster")
    levels = results.marker_levels.query("sample == '002_post'").set_index(["population", "marker"])
    events, cuts = results.events("002_post"), results.marker_cuts.set_index("marker")
    assert (
        set(cuts["evidence"]) == {"valley"} and cuts["cut_untransformed"].between(150, 4000).all()
    )
    assert "cluster_3" not in levels.index
    for cluster, cells in events.groupby("cluster", observed=True):
        own, cells = levels.loc[cluster], cells[cuts.index]
        assert set(own["cells"]) == {len(cells)}
        assert np.allclose(own["median"], cells.median(), atol=2)  # of a range of 4096
        assert np.allclose(own["percent_positive"], 100 * (cells > cuts["cut"]).mean())
    (lab.folder / "names.csv").write_text("cluster,name\n1,two\n3,two\n")
    assert "marker levels" not in lab.run("cluster").run["stages"]["cluster"].get("files", {})


def test_projection_keeps_the_cuts_and_does_without_an_unclustered_marker(lab, other_lab):
    labels = ["", "CD3", "CD4", "CD8", "pS6", ""]
    for each in (lab, other_lab):
        for seed, file in enumerate(each.samples["file"]):
            each.tube(file, seed, labels)
    fitted = lab.run("topics")

    def project():
        return cytotopics.project(
            lab.out, other_lab.study, other_lab.out, until="topics", quiet=True
        )

    new = project()
    pd.testing.assert_frame_equal(new.marker_cuts, fitted.marker_cuts)
    assert "pS6" in new.events("001_pre")
    other_lab.tube("001_pre.fcs", 0, [*labels[:4], "CD38", ""])
    new = project()
    assert set(new.marker_levels["marker"]) == {"CD3", "CD4", "CD8"}
    assert "Not every file has 'pS6'" in " ".join(new.warnings)
