"""`CellTyper` on planted cells."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from cytotopics import CellTyper, InputError


def called(typer, truth, lineages=False):
    """For each kind, the type that 97% of its cells were given, if any."""
    labels = typer.lineages_ if lineages else typer.labels_
    shares = pd.crosstab(truth, labels, normalize="index")
    return shares.idxmax(axis=1).where(shares.max(axis=1) >= 0.97, "mixed").to_dict()


def inferred(typer):
    return set(typer.types_.query("inferred")["cell_type"])


@pytest.mark.parametrize(("slope", "offset"), [(1, 0), (450, 600), (0.2, -1)])
def test_a_full_panel_names_every_kind_on_any_scale(stained, blood, slope, offset):
    cells, truth = stained()
    cells.iloc[:, :-1] = cells.iloc[:, :-1] * slope + offset
    typer = CellTyper().fit(cells)
    assert called(typer, truth) == {kind: kind for kind in blood}
    assert not inferred(typer)
    assert np.array_equal(clone(typer).fit_predict(cells), typer.predict(cells.iloc[:, ::-1]))


def test_missing_markers_give_inferred_types(stained):
    cells, truth = stained("CD45 CD3 CD4 CD7 HLA-DR")
    typer = CellTyper().fit(cells)
    found = called(typer, truth, lineages=True)
    assert [found[kind] for kind in ("CD4 naive", "CD8 naive")] == ["CD4 T", "CD8 T"]
    assert all(found[kind] == kind for kind in ("B", "NK", "monocyte", "neutrophil"))
    assert inferred(typer) == {"CD8 T", "B", "NK", "monocyte", "neutrophil"}
    assert typer.types_.set_index("cell_type").at["neutrophil", "markers"] == "CD45+ SSChi"


def test_t_cells_are_inferred_without_cd3_and_dim_cd4_is_no_t_cell(stained):
    cells, truth = stained("CD4 CD8 CD19")
    typer = CellTyper().fit(cells)
    found = called(typer, truth)
    assert [found[x] for x in ("CD4 naive", "CD8 naive", "NK")] == ["CD4 T", "CD8 T", "unassigned"]
    assert np.mean(typer.labels_[truth == "monocyte"] == "monocyte") > 0.9
    assert {"T", "CD4 T", "CD8 T"} <= inferred(typer)


def test_cells_that_fit_nothing_are_unassigned_even_if_training_had_none(stained, blood):
    odd = {"doublet": (0.05, 1.5, "CD45 CD3 CD4 CD19 HLA-DR"), "stroma": (0.1, 2, "CD56")}
    cells, truth = stained(kinds=blood | odd)
    for typer in (CellTyper().fit(cells), CellTyper().fit(stained()[0])):
        assert np.mean(typer.predict(cells)[np.isin(truth, list(odd))] == "unassigned") > 0.95


def test_a_rare_lineage_is_found(stained, blood):
    cells, truth = stained(kinds=blood | {"B": (0.002, *blood["B"][1:])}, cells=20_000)
    assert np.mean((CellTyper().fit_predict(cells) == "B") == (truth == "B")) > 0.9998


def test_a_file_gated_on_one_lineage_is_that_lineage(stained, blood):
    cells, truth = stained(kinds={k: v for k, v in blood.items() if k.startswith("CD4")})
    typer = CellTyper().fit(cells)
    assert called(typer, truth) == {kind: kind for kind in set(truth)}
    assert set(typer.lineages_) == {"CD4 T"}


def test_a_dump_channel_names_only_what_the_other_markers_single_out(stained):
    cells, truth = stained("CD3+CD19+CD56 CD14 CD45")
    found = called(CellTyper().fit(cells), truth)
    assert [found[x] for x in ("B", "CD4 naive", "monocyte")] == [*["unassigned"] * 2, "monocyte"]
    cells, truth = stained("CD3 CD14+CD19 CD16+CD56")
    found = called(CellTyper().fit(cells), truth, lineages=True)
    assert all(found[kind] == kind for kind in ("B", "NK", "monocyte", "neutrophil"))


@pytest.mark.parametrize("level", [0, 4.5])
def test_a_stain_that_is_the_same_on_all_cells_divides_nothing(stained, rng, level):
    cells, truth = stained()
    cells["CCR7"] = rng.normal(level, 0.4, len(cells))
    found = called(CellTyper().fit(cells), truth)
    assert (found["CD8 naive"], found["CD4 central memory"]) == ("CD8 T", "CD4 memory")


def test_a_lineage_marker_that_is_positive_on_every_type_is_ignored(stained, rng):
    cells, truth = stained()
    typer = CellTyper().fit(cells.assign(CD19=rng.normal(4.5, 0.4, len(cells))))
    assert typer.model_.ignored == ("CD19",)
    assert called(typer, truth, lineages=True)["CD8 naive"] == "CD8 T"


def test_the_users_rows_add_and_replace(stained, blood):
    rows = [
        ("CD8 Trm", "CD8 T", "CD3+ CD8+ CD103+"),
        ("tumour", "", "Mesothelin+ CD45-"),
        ("CD4 naive", "CD4 T", "CD45RA-"),
    ]
    panel = "CD45 CD3 CD4 CD8 CCR7 CD45RA CD103 Mesothelin"
    cells, truth = stained(panel, blood | {"tumour": (0.1, 3, "Mesothelin")})
    table = pd.DataFrame(rows, columns=["cell_type", "parent", "markers"])
    typer = CellTyper(table=table).fit(cells)
    found = called(typer, truth)
    assert (found["CD8 effector memory"], found["tumour"]) == ("CD8 Trm", "tumour")
    assert found["CD4 central memory"] == "CD4 naive"
    assert called(typer, truth, lineages=True)["CD8 effector memory"] == "CD8 T"


def test_cells_that_are_not_immune_get_no_type(stained, rng):
    bacteria = pd.DataFrame(rng.normal(size=(500, 3)), columns=["FL1-H", "SYBR", "SSC-A"])
    assert set(CellTyper().fit_predict(bacteria)) == {"unassigned"}
    assert set(CellTyper("none").fit_predict(stained()[0])) == {"unassigned"}


def test_markers_that_show_only_noise_give_no_type(stained):
    cells, _ = stained(kinds={"nothing": (1, 1, "")})
    assert set(CellTyper().fit_predict(cells)) == {"unassigned"}


def test_bad_input_is_named(stained):
    cells = stained(cells=500)[0]
    with pytest.raises(InputError, match="as a DataFrame"):
        CellTyper().fit(cells.to_numpy())
    with pytest.raises(InputError, match="species"):
        CellTyper("rat").fit(cells)
    with pytest.raises(InputError, match="missing or infinite values of 'CD3'"):
        CellTyper().fit(cells.assign(CD3=np.nan))
    with pytest.raises(InputError, match="lack the markers 'CD4'"):
        CellTyper().fit(cells).predict(cells.drop(columns="CD4"))


MOUSE = {"T": (0.4, 1, "CD45 CD3 CD4"), "monocyte": (0.1, 2.2, "CD45 CD11b Ly6C")}


@pytest.mark.parametrize(
    ("panel", "scatter", "markers", "expected"),
    [
        ("CD45 CD3 CD4 CD8", 6, "", "unassigned"),  # tumour cells
        ("CD3 CD4 CD8", 2.2, "CD3:0.1 CD4", "CD4 T"),  # blasts that have turned CD3 down
        ("CD3 CD19 CD27 CD38 IgD", 1.3, "CD19:0.5 CD27:4 CD38:4", "plasmablast"),
        ("CD3 CD19 CD20 CD10", 0.9, "CD19 CD10", "B precursor"),
        ("CD45 CD3 CD11b Ly6C", 5, "CD45 CD11b Ly6C:0.1", "neutrophil"),
        ("CD45 CD3 CD11b Ly6C Ly6G", 1, "CD45 CD11b:0.3", "unassigned"),  # NK cells
        ("CD45 CD3 CD11b CD11c Siglec-F", 5, "CD45 CD11c Siglec-F", "macrophage"),
    ],
)
def test_a_look_alike_does_not_take_the_commoner_type(
    stained, blood, panel, scatter, markers, expected
):
    b_cells = {
        "B": (0.06, 0.9, "CD45 CD19 CD20 IgD CD38:0.1"),
        "memory": (0.03, 1, "CD45 CD19 CD20 CD27:0.3"),
    }
    others = MOUSE | {"granulocyte": (0.1, 5, "CD45 CD11b Ly6G")} if "CD11b" in panel else blood
    cells, truth = stained(panel, others | b_cells | {"odd": (0.03, scatter, markers)}, 5000)
    assert np.mean(CellTyper().fit_predict(cells)[truth == "odd"] == expected) > 0.8


def test_the_tail_of_the_monocytes_is_no_granulocyte(stained, blood):
    kinds = {k: v for k, v in blood.items() if k != "neutrophil"}
    cells, truth = stained("CD3 CD4 CD8", kinds | {"monocyte": (0.2, 3.7, "CD4:0.2")})
    labels = CellTyper().fit_predict(cells)
    assert "neutrophil" not in labels
    assert np.mean(labels[truth == "monocyte"] == "monocyte") > 0.9
