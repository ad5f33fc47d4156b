import pytest

from cytotopics.errors import InputError
from cytotopics.pipeline.ratios import check_ratios, resolve_ratios

CLUSTERS = {"cluster_1": "CD4 T", "cluster_2": "CD8 T (CD38 hi)", "cluster_3": "Tired"}
TYPES = {"T": None, "CD4 T": "T", "CD8 T": "T", "Treg": "CD4 T"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ((["cd4 t"], ["CD8+ T cells"]), (["CD4 T"], ["CD8 T"])),
        ((["CD4 T"], ["tired", "Cluster_3"]), (["cluster_1"], ["cluster_3"])),
        ((["cd8 t (cd38 hi)"], ["CD8 T"]), (["cluster_2"], ["CD8 T"])),
        ((["Treg"], ["Treg", "T"]), (["Treg"], ["T"])),
    ],
)
def test_names_and_types_are_resolved(written, meant):
    check_ratios({"r": written}, ["Tired"], TYPES)
    assert resolve_ratios({"r": written}, CLUSTERS, TYPES) == {"r": meant}


def test_clusters_are_not_added_to_types():
    with pytest.raises(InputError, match="could count a cell twice"):
        resolve_ratios({"r": (["tired", "Treg"], ["T"])}, CLUSTERS, TYPES)


def test_check_refuses_a_type_that_the_panel_cannot_show(lab, command):
    lab.write('[stats]\nratios = { r = [["CD4 T", "cluster_2"], ["Treg", "CD8 TT"]] }')
    status, printed = command("check", lab.study)
    printed = " ".join(printed.split())
    assert status and "'Treg', which is not a cluster or a cell type" in printed
    assert "Did you mean 'CD8 T'" in printed and "2 problems" in printed


def test_a_ratio_of_types_divides_cells_whichever_population_goes_on(lab):
    ratios = '[stats]\nratios = { r = [["cd4 t"], ["CD8 T"]] }'
    lab.write(f'[preprocess]\npopulation = "CD8 T"\nmin_cells = 20\n{ratios}')
    results = lab.run()
    counts = results.cell_types.query("sample == '001_pre'").set_index("cell_type")["count"]
    value = results.patient_values.query("feature == 'r'")["value"].iloc[0]
    assert value == pytest.approx(counts["CD4 T"] / counts["CD8 T"])
