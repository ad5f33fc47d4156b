from types import SimpleNamespace

import pytest

from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.channels import find_channel, role
from cytotopics.cells.panel.matching import Panel, build_panel, match_panel
from cytotopics.errors import InputError


def labelled(*names):
    channels, _, markers = zip(*(name.partition("|") for name in names), strict=True)
    return SimpleNamespace(channels=channels, markers=markers, keywords={}, n_events=0)


def default_labels(panel):
    return {panel.label(channel) for channel in panel.with_role("marker")}


ROLES = {
    "scatter": ["FSC-A", "SSC-B-H", "FS Lin", "SS INT", "VSSC1-A", "FSCW", "P1|Forward Scatter"],
    "time": ["Time", "TIME|Time LSW", "Time MSW", "HDR-T"],
    "viability": ["V1-A|L/D", "V1-A|Live/ Dead", "V1-A|L_D", "Zombie NIR-A", "Pt195Di|Cisplatin"],
    "technical": [
        *["Event_length", "Original_ID", "SampleID", "Width", "AF-A", "Ir191Di", "Pd104Di", "DNA1"],
        *[
            "Ce140Di|140Ce_EQ4_beads",
            "Y89Di|89Y_CD45-BC1",
            "Residual",
            "UMAP_1",
            "193Ir_DNA2",
            "(column 6)",
        ],
    ],
    "unstained": ["PE-A", "PE-A|PE-A", "PE-A|EMPTY", "Dy161Di|161Dy", "CD4|empty"],
    "marker": [
        *["PE-A|PI3K", "PE-A|BCL2", "PE-A|BCMA", "PE-A|LDLR", "PE-A|Tim-3", "AF700-A|Ki67", "CD4"],
        *["Cd106Di|106Cd_Cd45", "Pd104Di|CD45", "141Pr_CD3", "Comp-PE-A|CD8", "Y780-A|CD8"],
    ],
}


@pytest.mark.parametrize("expected", ROLES)
def test_roles(expected):
    found = {name: role(*name.partition("|")[::2]) for name in ROLES[expected]}
    assert found == dict.fromkeys(found, expected)


FILE = labelled(
    *["FSC-A", "FSC-H", "450/50-A|BV421 - CD4", "PE-A|CD45RA", "PE-H|CD45RA", "APC-A|CD8a"],
    *["V5-A|Zombie Aqua", "B1-A|PD-1", "B2-A|CD14/19", "B3-A|ICOSL", "B4-A|HLADR"],
)


@pytest.mark.parametrize(
    ("name", "channel"),
    {
        "fsc-a": "FSC-A",
        "Comp-450_50-A": "450/50-A",
        "cd4": "450/50-A",
        "CD45RA": "PE-A",
        "CD8": "APC-A",
        "L_D": "V5-A",
        "PD1": "B1-A",
        "CD14 19": "B2-A",
        "HLA": "B4-A",
    }.items(),
)
def test_names_find_their_channel(name, channel):
    assert find_channel(name, FILE.channels, FILE.markers) == channel


@pytest.mark.parametrize("name", ["CD45", "CD1", "ICOS", "", "-"])
def test_a_name_never_finds_another_marker(name):
    with pytest.raises(InputError, match=f"no channel or marker is called '{name}'"):
        find_channel(name, FILE.channels, FILE.markers)


def test_an_ambiguous_name_lists_the_candidates():
    with pytest.raises(InputError, match="'FSC' could be any of 'FSC-A', 'FSC-H'"):
        find_channel("FSC", FILE.channels, FILE.markers)


@pytest.mark.parametrize(
    ("name", "count", "among", "mass"),
    [
        ("labelled/cytof_pbmc.fcs", 37, {"CD16", "HLA-DR", "PD-1"}, True),
        ("cohort_cytof_batches/ptlg021_1.fcs", 37, {"CD45", "CD235ab_CD61"}, True),
        ("cohort_bcrxl/patient1_ref.fcs", 24, {"CD3", "pS6"}, True),
        ("cohort_itn/sample01.fcs", 5, {"CD3", "HLADr"}, False),
        ("compensation/lsrii_phospho.fcs", 6, {"pStat3", "CD4"}, False),
        ("gating/human_tcell_13_colour.fcs", 12, {"CD3", "KI67"}, False),
        ("gating/mouse_lymphocytes.fcs", 9, {"NK1/1", "GFP"}, False),
        ("gating/omip021_donor1.fcs", 13, {"BV785 - CD3"}, False),
        ("qc/peacoqc_111.fcs", 18, {"B515-A"}, False),
        ("readers/accuri_c6plus_int32.fcs", 4, {"FITC-A"}, False),
        ("readers/aurora_unmixed_tcell.fcs", 28, {"CD3"}, False),
        ("readers/calibur_fcs2_log_gain.fcs", 4, {"CD8 B PE"}, False),
        ("readers/cyan_split_time.fcs", 4, {"FITC", "PE"}, False),
        ("readers/fc500_two_datasets.lmd", 3, {"FL1 Log"}, False),
    ],
)
def test_default_markers_of_real_files(data, name, count, among, mass):
    panel = build_panel({"s": open_events(data / "fcs" / name)})
    assert len(default_labels(panel)) == count
    assert among <= default_labels(panel)
    assert panel.mass_cytometry == mass
    assert all(panel.find(panel.label(channel)) == channel for channel in panel.default_markers())


def test_order_spelling_and_harmless_extras_do_not_matter():
    files = {
        "a": labelled("FSC-A", "530/30-A|PD-1", "PE-A|CD4", "APC-A", "Time"),
        "b": labelled("Time", "Comp-PE-A|CD4", "Comp-530_30-A|pd1", "FSC-A", "SampleID"),
        "c": labelled("PE-A", "530/30-A", "FSC-A", "Time"),
    }
    panel = build_panel(files)
    assert panel.channels == ("530/30-A", "FSC-A", "PE-A", "Time")
    assert default_labels(panel) == {"PD-1", "CD4"}
    assert panel.time_channel == "Time"
    assert build_panel(dict(reversed(files.items()))) == panel
    assert Panel.model_validate_json(panel.model_dump_json()) == panel


def test_every_mismatch_is_listed_and_a_panel_table_mends_them():
    files = {
        "a": labelled("FITC-A|CD3", "PE-A|CD4", "APC-A|CD8", "V1-A|CD19"),
        "b": labelled("FITC-A|CD3", "PE-A|CD25", "V1-A"),
    }
    with pytest.raises(InputError) as caught:
        build_panel(files)
    missing, swapped, blank = caught.value.problems
    assert "'APC-A' (CD8) is missing from sample 'b'" in missing
    assert "'PE-A' is labelled 'CD4' in 'a'; 'CD25' in 'b'" in swapped
    assert "'CD19' in 'a'; nothing in 'b'" in blank
    mended = build_panel(files, {"pe-a": "CD4", "APC-A": "", "V1-A": "CD19"})
    assert default_labels(mended) == {"CD3", "CD4", "CD19"}


def test_a_mistyped_channel_in_the_panel_table_is_refused():
    with pytest.raises(InputError, match=r"lists 'FTIC-A', which no file has.*mean 'FITC-A'"):
        build_panel({"a": labelled("FITC-A", "PE-A")}, {"FTIC-A": "CD3", "PE-A": "CD4"})


def test_a_named_time_channel_is_never_a_marker():
    files = {"a": labelled("FL1", "Clock")}
    panel = build_panel(files, time_channel="clock")
    assert (panel.time_channel, panel.default_markers()) == ("Clock", ["FL1"])
    with pytest.raises(InputError, match="sample 'a': time_channel: no channel or marker"):
        build_panel(files, time_channel="Uhr")


def test_a_marker_on_two_channels_gets_two_labels():
    panel = build_panel({"a": labelled("PE-A|CD3", "APC-A|CD3")})
    assert default_labels(panel) == {"CD3 (PE-A)", "CD3 (APC-A)"}


def test_a_frozen_panel_follows_its_markers_into_a_new_file():
    panel = build_panel({"a": labelled("FSC-A", "PE-A|CD4", "APC-A|CD8")})
    wanted = ["FSC-A", "PE-A", "APC-A"]

    def match(*names):
        return list(match_panel(panel, wanted, labelled("FSC-A", *names)).values())[1:]

    assert match("APC-A", "PE-A") == ["PE-A", "APC-A"]
    assert match("PE-A|CD8", "APC-A|CD4") == ["APC-A", "PE-A"]
    assert match("PE-A|CD4", "Comp-PE-A|CD4", "R670-A|cd8") == ["Comp-PE-A", "R670-A"]
    assert match("CD8", "CD4") == ["CD4", "CD8"]
    with pytest.raises(InputError, match="needs 'CD8', but its channel 'APC-A' is labelled 'CD19'"):
        match("PE-A|CD4", "APC-A|CD19")
