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


def test_ps6_rises_in_stimulated_b_cells_and_not_in_cd4_t_cells(data, tmp_path):
    study = data / "fcs/cohort_bcrxl/study.toml"
    levels = cytotopics.run(study, tmp_path, until="cluster", quiet=True).marker_levels
    ps6 = levels[levels["marker"] == "pS6"].pivot(index="population", columns="sample")["median"]
    rises = ps6.filter(like="BCRXL") - ps6.filter(like="Ref").to_numpy()
    # The reference is from other gates, on a few dozen B cells: a donor's standard error is 0.5.
    errors = rises.loc["B"] - [2.39, 3.36, 2.50, 2.81]
    assert errors.abs().max() < 1 and abs(errors.mean()) < 0.3
    assert abs(rises.loc["CD4 T"].mean()) < 0.3
    assert levels["percent_positive"][levels["marker"] == "CD45"].isna().all()


def test_cd69_on_cd8_t_cells_rises_with_the_dose(data, tmp_path):
    study = data / "fcs/cohort_dose/study.toml"
    levels = cytotopics.run(study, tmp_path, until="cluster", quiet=True).marker_levels
    cd69 = levels.query("marker == 'CD69' and population == 'CD8 T'").sort_values("sample")
    by_dose = cd69["percent_positive"].to_numpy().reshape(4, 2)
    assert by_dose[0].max() < 7 and by_dose[0].mean() < by_dose[1:3].mean() < by_dose[3].min() / 2


def test_only_the_types_that_went_on_whole_have_levels(lab):
    lab.write('[preprocess]\npopulation = "CD8 T"', 'method = "kmeans"\nn_clusters = 2')
    results = lab.run("cluster")
    assert set(results.marker_levels["population"]) == {"CD8 T", *results.clusters["cluster"]}
