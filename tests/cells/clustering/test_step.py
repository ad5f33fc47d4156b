"""Clusters as a run gives them, with the cells' types."""

import pandas as pd
import pytest

import cytotopics


def all_cells(results):
    return pd.concat(map(results.cells, results.counts["sample"])).astype(str)


def run(files, out, **preprocess):
    table = pd.DataFrame({"sample": [file.stem for file in files], "file": files})
    study = cytotopics.Study(samples={"table": table}, preprocess=preprocess)
    return cytotopics.run(study, out, until="cluster", quiet=True)


@pytest.mark.parametrize("annotated", [False, True])
def test_a_lineage_that_the_cohort_lacked_gets_its_own_cluster_in_projection(
    lab, other_lab, monkeypatch, annotated
):
    whole = lab.events
    monkeypatch.setattr(lab, "events", lambda seed: (x := whole(seed))[x[:, 1] > 1000])  # T cells
    for seed, file in enumerate(lab.samples["file"]):
        lab.tube(file, seed)
    (lab.folder / "names.csv").write_text("cluster,name\n1,mine\n")
    lab.write(cluster='annotations = "names.csv"' * annotated)
    trained = lab.run("topics")
    assert (trained.clusters["cells"] > 0).all()
    assert "unassigned" not in set(all_cells(trained)["lineage"])

    new = cytotopics.project(lab.out, other_lab.study, other_lab.out, quiet=True)
    cells, added = all_cells(new), new.clusters.iloc[-1]
    assert list(new.clusters["name"]) == [*trained.clusters["name"], "unassigned (new)"]
    assert (cells["cluster"] == added["cluster"]).equals(cells["lineage"] == "unassigned")
    assert added["cells"] == (cells["lineage"] == "unassigned").sum() > 0.1 * len(cells)
    assert any(added["cluster"] in warning for warning in new.warnings)


def test_mouse_cd4_t_cells_are_not_split_on_noise(data, tmp_path):
    file = data / "fcs" / "gating" / "mouse_lymphocytes.fcs"
    cells = run([file], tmp_path).cells(file.stem)
    gates = pd.read_csv(file.with_name(f"{file.stem}_labels.csv"), header=None)[0]
    helpers = cells["cluster"][gates[cells["event"]].to_numpy() == "CD4 T cells"]
    assert helpers.value_counts(normalize=True).iloc[0] > 0.95
    assert cells.groupby("cluster", observed=True)["lineage"].nunique().max() == 1


def test_no_cluster_belongs_to_stimulated_or_resting_cells(data, tmp_path):
    counts = run(sorted((data / "fcs" / "cohort_bcrxl").glob("*.fcs")), tmp_path).counts
    shares = counts.set_index("sample").pipe(lambda x: x.div(x.sum(axis=1), axis=0))
    stimulated = shares.filter(like="bcrxl", axis=0).sum() / shares.sum()
    assert stimulated.between(0.15, 0.85).all()
