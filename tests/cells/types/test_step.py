"""Cell types in a run."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError
from cytotopics.cells.types.step import TypeCells
from cytotopics.store.folder import open_results


def methods(results):
    stored = open_results(results.folder)
    return " ".join(stored.model("types", TypeCells).describe(stored))


def test_the_table_counts_every_node_as_the_cells_are_labelled(clinic):
    for name in "ab":
        clinic.tube(name)
    results = clinic.run()
    table = results.cell_types.query("sample == 'b'").set_index("cell_type")
    assert list(table) == ["sample", "parent", "count", "percent_of_parent", "percent_of_cells"]
    cells = results.events("b")
    lineages = cells["lineage"].astype(str).value_counts()
    assert table["count"][lineages.index].tolist() == lineages.tolist()
    assert table.query("parent == 'root'")["count"].sum() == len(cells)
    assert table.at["T", "count"] == lineages.filter(like=" T").sum()
    naive = (cells["cell_type"] == "CD8 naive").sum()
    assert naive == pytest.approx((clinic.truth["b"] == "CD8 naive").sum(), abs=2)
    assert table.loc["CD8 naive"].tolist()[1:] == [
        "CD8 T",
        naive,
        pytest.approx(100 * naive / lineages["CD8 T"]),
        pytest.approx(100 * naive / len(cells)),
    ]
    row = results.type_definitions.set_index("cell_type").loc["CD8 naive"]
    assert row[["markers", "ontology"]].tolist() == ["CCR7+ CD45RA+", "CL:0000900"]
    assert np.mean(cytotopics.CellTyper().fit_predict(cells) == cells["cell_type"]) > 0.97


def test_a_population_alone_goes_on_and_is_frozen_in_the_model(clinic, blood):
    for name in "abc":
        clinic.tube(name)
    clinic.tube("few", kinds={k: (v[0] / 20, *v[1:]) if "CD" in k else v for k, v in blood.items()})
    results = clinic.run("topics", preprocess={"population": "t cells"})
    t_cells = results.cell_types.query("cell_type == 'T'").set_index("sample")["count"]
    samples = results.samples.set_index("sample")
    assert samples["cells"].tolist() == t_cells.tolist()
    assert samples["included"].tolist() == [True, True, True, False]
    assert results.counts.set_index("sample").sum(axis=1).tolist() == t_cells[:3].tolist()
    assert set(results.events("a")["lineage"]) == {"CD4 T", "CD8 T"}
    assert "Only cells of the type “T” were clustered. We excluded 1 sample" in methods(results)
    with pytest.raises(InputError, match="fewer than min_cells"):
        results.events("few")
    new = clinic.folder / "new"
    again = cytotopics.project(results.folder, clinic.study(["b"]), new, until="topics", quiet=True)
    assert again.cells("b").equals(results.cells("b"))


def test_a_population_that_the_panel_or_the_cells_lack_is_refused(clinic, blood):
    clinic.tube("a", kinds={k: v for k, v in blood.items() if k != "B"})
    with pytest.raises(InputError, match="'Treg' is no cell type that this panel's markers can"):
        clinic.run(preprocess={"population": "Treg"})
    with pytest.raises(InputError, match=r"no cells of the type 'B' were found.*CD4 T"):
        clinic.run(preprocess={"population": "B"})


def test_a_gate_keeps_its_name_and_a_type_is_taken_from_the_last_gate(clinic):
    clinic.tube("a")
    columns = ["alias", "pop", "parent", "dims", "gating_method"]
    template = pd.DataFrame([("T", "+", "root", "CD8", "mindensity")], columns=columns)
    by_gate = clinic.run(preprocess={"gating": template, "population": "T"})
    assert by_gate.run["summary"]["cluster"]["types"] == {
        "species": "human",
        "population": None,
        "gated_on": "CD8 T",
    }
    assert "as after gating on it" in methods(by_gate)
    by_type = clinic.run(preprocess={"gating": template, "population": "CD8 naive", "min_cells": 9})
    assert set(clinic.truth["a"][by_type.cells("a")["event"]]) == {"CD8 naive"}


def test_another_setting_of_side_scatter_changes_no_type(clinic):
    for name, gain in zip("abcd", (1, 1, 0.5, 1.8), strict=True):
        clinic.tube(name, panel="CD45 CD3 CD4 CD8 CD19", scatter=gain)
    results = clinic.run()
    for name in "abcd":
        shares = clinic.crosstab(results, name)
        assert min(shares.at[kind, kind] for kind in ("B", "monocyte", "neutrophil")) > 0.97


def test_a_stain_that_failed_in_one_batch_divides_no_batch(clinic, blood):
    dead = {k: (*v[:2], v[2].replace("CCR7", "")) for k, v in blood.items()}
    for name in "abc":
        clinic.tube(name)
        clinic.tube(name * 2, batch="b", kinds=dead)
    for cluster in ({}, {"markers": ["CD4", "CD8"]}):
        results = clinic.run(cluster={"method": "kmeans", "n_clusters": 3} | cluster)
        assert not results.type_definitions["markers"].str.contains("CCR7").any()


def test_types_of_the_users_that_cannot_be_shown_are_named(clinic):
    clinic.tube("a", panel="CD3 CD4 CD8 CD69")
    rows = [("Trm", "CD8 T", "CD103+"), ("activated", "T", "CD69+")]
    table = pd.DataFrame(rows, columns=["cell_type", "parent", "markers"])
    said = " ".join(clinic.run(types={"table": table}).warnings)
    assert "not looked for: 'Trm'" in said
    assert "no positive cells: 'activated'" in said


@pytest.mark.parametrize("options", [{"types": {"species": "none"}}, {}])
def test_without_types_there_is_no_table_and_no_complaint(clinic, options):
    clinic.tube("a", panel="CD3 CD4 CD8" if options else "CCR7 CD103 CD45RA")
    results = clinic.run(**options)
    assert "cell_types" not in results.tables
    assert list(results.cells("a")) == ["event", "cluster"]
    assert not [text for text in results.warnings if "type" in text]


def test_markers_that_only_spread_about_a_raised_background_give_no_types(clinic, rng):
    markers = "CD3 CD4 CD8 CD19 HLA-DR"
    levels = np.exp(rng.normal(-3, 0.5, (300, 5)))
    stains = (" ".join(map("{}:{}".format, markers.split(), each)) for each in levels)
    kinds = {str(n): (1, 1, each) for n, each in enumerate(stains)}
    kinds["apart"] = 30, 1, "CD3:0.05 CD4:0.05 CD8:0.05 CD19:0.05 HLA-DR:0.05 CCR7"
    clinic.tube("a", panel=f"{markers} CCR7", kinds=kinds, cells=4000)
    assert "cell_types" not in clinic.run().tables


def test_a_depleted_population_is_a_finding_though_its_samples_are_not_clustered(clinic, blood):
    depleted = blood | {"B": (0.004, *blood["B"][1:])}
    for patient in "abcde":
        clinic.tube(f"{patient}_pre", panel="CD19 IgD CD27")
        clinic.tube(f"{patient}_post", panel="CD19 IgD CD27", kinds=depleted)
    table = pd.DataFrame(clinic.rows.values()).iloc[:, :2].set_axis(["sample", "file"], axis=1)
    table[["patient", "time"]] = table["sample"].str.split("_", expand=True)
    study = cytotopics.Study(
        samples={"table": table},
        preprocess={"cleanup": False, "population": "B", "min_cells": 50},
        cluster={"method": "kmeans", "n_clusters": 3},
        topics={"k": 2, "bootstrap": 0},
    )
    results = cytotopics.run(study, clinic.folder / "out", quiet=True)
    assert len(results.counts) == 5
    row = results.tests.query("primary and kind == 'cell_type' and feature == 'B'").iloc[0]
    shares = results.cell_types.query("cell_type == 'B'")["percent_of_parent"]
    assert (row["n"], row["direction"]) == (5, "lower") and row["q_primary"] < 0.01
    assert 100 * row["median_reference"] == pytest.approx(shares.nlargest(5).median())
    assert "share of B cells among all cells fell" in results.report.read_text(encoding="utf-8")
