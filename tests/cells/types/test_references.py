"""Cell types against authors' gates, and against panels simulated apart from the table."""

import cell_types
import pandas as pd
import pytest

import cytotopics

QUICK = {"method": "kmeans", "n_clusters": 2}  # types do not depend on the clusters


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("cytof_pbmc", {"lineages": 0.90, "subsets": 0.82}),
        ("stimulated_pbmc", {"lineages": 0.94, "lineages, pma_ionomycin": 0.90}),
        ("mouse", {"lineages": 0.90}),
        ("clinical", {"lineages": 0.90}),
        ("spleen", {"lineages": 0.90, "subsets": 0.82}),
    ],
)
def test_mean_f1(data, tmp_path, name, least):
    study = cell_types.write_study(name, tmp_path)
    study.write_text(study.read_text() + '[cluster]\nmethod = "kmeans"\nn_clusters = 2\n')
    cytotopics.run(study, tmp_path / "results", until="cluster", quiet=True)
    scores = {
        title: table["F1"].mean() for title, table in cell_types.score(name, tmp_path).items()
    }
    assert not {title: f1 for title, f1 in scores.items() if f1 < least.get(title, 0.9)}


def shares(files, out):
    table = pd.DataFrame({"sample": [file.stem for file in files], "file": files})
    study = cytotopics.Study(samples={"table": table}, cluster=QUICK)
    results = cytotopics.run(study, out, until="cluster", quiet=True)
    return results.cell_types.groupby("cell_type")["percent_of_cells"].mean(), results.warnings


def test_whole_blood_whose_cd19_is_on_every_cell(data, tmp_path):
    found, warnings = shares(sorted(data.glob("fcs/cohort_cytof_batches/*.fcs")), tmp_path)
    assert 45 < found["neutrophil"] < 65 and 15 < found["T"] < 30 and found["unassigned"] < 12
    assert "CD4 Temra" not in found  # CCR7 and CD45RA resolve nothing there
    assert any("positive for 'CD19'" in text for text in warnings)


def test_a_file_whose_cd4_and_cd8_resolve_nothing_has_t_cells_and_no_more(data, tmp_path):
    found, _ = shares([data / "fcs" / "gating" / "human_tcell_13_colour.fcs"], tmp_path)
    assert list(found.filter(regex=r"\bT\b").index) == ["T"]
