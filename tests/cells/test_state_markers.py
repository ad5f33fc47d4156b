"""Signalling markers are measured, and not clustered."""

import numpy as np
import pytest

from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.matching import build_panel
from cytotopics.cells.panel.panel_table import read_panel
from cytotopics.cells.panel.signalling import signalling
from cytotopics.fcs.writer import write_fcs

PHOSPHO = ["", "CD3", "CD4", "CD8", "pS6", ""]
SIGNALS = (
    "pS6|p-ERK1/2|pErk 1/2 PE|pStat5|pp38|p-p38 MAPK|phospho-Akt|Phospho STAT6|STAT3 (pY705)|IkBa"
    "|IκBα|total IkB|cleaved caspase-3|cPARP|cCasp3|active caspase 3|pNFkB|pPlcg2|pPLCγ2|pSlp76"
    "|PSTAT1|pZAP70/Syk|S6 pS235/236|AF647 pLat|CD247 (pY142)|pCD3ζ|pTyr|p4E-BP1|pHH3|γH2AX|pRb"
)
BARE = "S6|ERK|STAT1|p38|NF-kB|CREB|MAPKAPK2|ZAP-70|ERK1/2 (T202/Y204)|pVEGFR2|Stat5 BV421"
OTHERS = (
    "PD-1|PD-L1|perforin|PSGL-1|PNA|PE|PerCP|pan-CK|panCK|pMHC|pDC|PDCA-1|PLZF|Pax5|P-selectin|p24"
    "|p16|p53|IL-12 p40|IL-12p70|IFNg|TNF|CD69|Ki-67|TIM-3|S100A9|PE-Cy7|pan-gd|P2X7|PS|Pt195|P1"
    "|phosphatidylserine|PDGFRa|CD3 Y780|PE-A|pHrodo|PTPRC|CD45 89Y|Y89Di|Annexin V|FoxP3|PU.1"
)


def among(*labels):
    return signalling({label: label for label in labels})


def test_labels_as_people_type_them():
    assert [label for label in SIGNALS.split("|") if not among(label, "CD3")] == []
    assert [label for label in BARE.split("|") if among(label, "CD3")] == []
    assert among(*BARE.split("|"), *OTHERS.split("|")) == BARE.split("|")


def test_a_real_panel_is_classed_as_its_authors_did(data):
    folder = data / "fcs/cohort_bcrxl"
    panel = build_panel({"a": open_events(folder / "patient1_ref.fcs")})
    classes = read_panel(folder / "panel.csv").classes
    assert {channel: panel.marker_class(channel) for channel in classes} == classes


@pytest.fixture
def phospho(lab):
    for seed, file in enumerate(lab.samples["file"]):
        lab.tube(file, seed, PHOSPHO)
    return lab


def clustered(results):
    return set(results.run["summary"]["cluster"]["markers"])


def test_a_state_marker_is_a_marker_but_for_clustering(phospho, command):
    file = open_events(phospho.folder / "001_pre.fcs")
    values = next(file.chunks()).copy()
    values[3, 4] = np.nan
    write_fcs(file.path, values, file.channels, file.markers, file.keywords)
    results = phospho.run("cluster")
    assert clustered(results) == {"CD3", "CD4", "CD8"}
    assert results.events("001_pre")["pS6"].notna().all()
    classes = results.panel.set_index("marker")["marker_class"]
    assert list(classes[["CD3", "pS6", "Time"]]) == ["type", "state", ""]
    assert "State markers, not clustered: pS6" in command("check", phospho.study)[1]


def test_the_table_overrules_the_label_and_the_settings_overrule_both(phospho):
    rows = "channel,marker,Role\nBV421-A,pS6,Type\nAPC-A,CD8,state marker\nPE-A,CD4,sate\n"
    (phospho.folder / "panel.csv").write_text(rows)
    phospho.write(panel := '[preprocess]\npanel = "panel.csv"')
    results = phospho.run("cluster")
    assert clustered(results) == {"CD3", "CD4", "pS6"}
    assert any("role 'sate' has no effect" in warning for warning in results.warnings)
    phospho.write(panel, 'markers = ["CD8", "CD3"]\nmethod = "kmeans"\nn_clusters = 3')
    assert clustered(phospho.run("cluster")) == {"CD3", "CD8"}


def test_a_panel_of_only_state_markers_is_clustered_on_them(lab):
    for seed, file in enumerate(lab.samples["file"]):
        lab.tube(file, seed, ["", "pS6", "pErk", "pAkt", "pStat5", ""])
    results = lab.run("cluster")
    assert len(clustered(results)) == 4 and "only state markers" in " ".join(results.warnings)
