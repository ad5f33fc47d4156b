"""Channels that are not biology stay out, and those that are stay in."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.channels import role
from cytotopics.cells.panel.matching import build_panel, match_panel
from cytotopics.cells.panel.panel_table import read_panel
from cytotopics.errors import InputError
from cytotopics.fcs.writer import write_fcs
from cytotopics.pipeline.inputs import read_inputs

N = 2000


@pytest.fixture
def stained(tube, stain):
    return lambda *names, keywords=None: tube({name: stain() for name in names}, keywords)


def markers(*files, **options):
    panel = build_panel(dict(zip("abcdef", files, strict=False)), **options)
    assert all(panel.reasons) and len(panel.reasons) == len(panel.channels)
    return {panel.label(channel) for channel in panel.with_role("marker")}


def test_viability_dyes_under_their_usual_names():
    dyes = "l/d|LD Aqua|L-D|LiveDead NIR|Near-IR|Aqua|FVS575V|FVD eFluor 780|eFluor 780|7 AAD|PI"
    dyes += "|Hoechst-405|Hoechst 33258|Viobility 405/520|ViaDye Red|Zombie UV|DRAQ7|CD14 + L/D"
    assert {dye: role("V1-A", dye) for dye in dyes.split("|")} == dict.fromkeys(
        dyes.split("|"), "viability"
    )
    others = ["PI 3K", "CD3 eFluor 780", "CD19 Spark NIR 685", "Hoechst 33342", "CD25 BC96", "AID"]
    assert {role("V1-A", label) for label in others} == {"marker"}


def test_empty_masses_and_barcodes(stained):
    empty = ["Cd111Di|111Cd", "Cd112Di|Cd112", "ArAr80Di|80ArAr", "Nd143Di|143", "Sm147Di|Sm"]
    empty += ["BCKG190Di|190BCKG", "Pr141Di|141Pr_EMPTY", "Cd106Di|106Cd_CD45", "Cd110Di|CD45"]
    real = ["Y89Di|89Y_CD45", "Cd114Di|114Cd_CD3", "Eu153Di|153Eu_CD4_EQ", "I127Di|IdU"]
    assert markers(stained(*empty, *real)) == {"CD45", "CD3", "CD4_EQ", "IdU"}
    columns = ["111Cd", "Cd112Di", "114Cd", "116Cd", "170Er_CD3", "145Nd_CD4", "172Yb_pS6"]
    assert markers(stained(*columns)) == {"CD3", "CD4", "pS6"}


def test_a_detector_that_kept_the_instruments_label_is_unstained(stained):
    file = stained("FL1-A|CD3 FITC-A", "FL2-A|CD4 PE-A", "FL3-A|PB450-A", "FL4-A|mCherry-A")
    assert markers(file) == {"CD3 FITC-A", "CD4 PE-A", "mCherry-A"}


@pytest.mark.parametrize("counted", [False, True])
def test_added_columns_are_known_by_their_values(tube, rng, counted):
    def file(number):
        def signal(share, level):
            counts = rng.poisson(0.3 + level * (rng.random(N) < share))
            return counts if counted else counts * rng.uniform(0.9, 1.1, N)

        real = {"CD3": signal(0.5, 90), "CD4": signal(0.3, 90), "rare": signal(0.001, 200)}
        real |= {"dim": signal(0.2, 2), "absent": np.zeros(N)}
        added = {"age": np.full(N, 40.5 + number), "k": np.arange(N), "som": rng.integers(1, 21, N)}
        return tube(real | added | {"tSNE_1": rng.normal(size=N), "PC6": rng.normal(size=N)})

    assert markers(file(0), file(1)) == {"CD3", "CD4", "rare", "dim", "absent"}


def test_a_column_that_only_some_files_gained_does_no_harm(tube, stain):
    plain = tube({"CD3": stain(), "CD4": stain()})
    assert markers(plain, tube({"CD3": stain(), "CD4": stain(), "k": range(N)})) == {"CD3", "CD4"}


def test_each_marker_counts_once(tube, stain, rng):
    a, b, c, d = stain(), stain(), stain(), stain()
    file = tube(
        {"CD3": a, "t_CD3": np.arcsinh(a / 150), "CD4": b, "CD4_asinh": np.arcsinh(b + c)}
        | {"CD8": c, "CD8_norm": c + d / 9, "Tet": d, "Tet01": np.clip(d / 9000, 0, 1)}
        | {"alike": d + rng.normal(0, 5, N)}
    )
    assert markers(file) == {"CD3", "CD4", "CD8_norm", "Tet", "alike"}
    assert markers(tube({"PE-A|CD3": a, "CD3_asinh": np.arcsinh(a - b / 9)})) == {"CD3"}


def test_names_and_labels_the_other_way_round(stained):
    file = stained("CD3|FITC-A", "Tet|PE-A", "L/D|BV510-A", "CD8-A|APC-A", "pS6|Yb172Di")
    assert markers(file) == {"CD3", "Tet", "CD8-A", "pS6"}
    assert build_panel({"a": file}).find("FITC-A") == "CD3"
    assert markers(stained("P1|FITC-A", "FL2-A|PE-A")) == {"FITC-A", "PE-A"}


def test_a_detectors_name_is_no_proof_of_a_viability_dye(stained, data):
    assert markers(stained("PE-A", "DAPI-A", "Zombie NIR-A")) == {"PE-A", "DAPI-A"}
    assert markers(stained("PE-A", "DAPI-A"), overrides={"DAPI-A": "viability"}) == {"PE-A"}
    assert build_panel({"a": stained("PE-A|CD3", "DAPI-A")}).roles == ("viability", "marker")
    assert build_panel({"a": stained("PE-A|CD3", "DAPI-A", "V1-A|L/D")}).roles[0] == "unstained"
    folder = data / "fcs/cohort_dose"
    file = open_events(folder / "activation_17.fcs")
    assert len(markers(file)) == 11
    named = markers(file, overrides=read_panel(folder / "panel.csv"))
    assert named == {"CD8", "Va2", "CD69", "CD44", "CD4", "CD11c"}


@pytest.mark.parametrize("heights", [("FITC-H|CD3", "PE-H|CD4"), ("FITC-H", "PE-H")])
def test_the_compensated_reading_is_the_marker(stained, heights):
    keywords = {"$SPILLOVER": "2,FITC-H,PE-H,1,0.3,0.1,1"}
    file = stained("FITC-A|CD3", "PE-A|CD4", *heights, keywords=keywords)
    panel, areas = build_panel({"a": file}), build_panel({"a": file}, compensated=())
    assert panel.default_markers() == ["FITC-H", "PE-H"] == [panel.find("cd3"), panel.find("CD4")]
    assert areas.default_markers() == ["FITC-A", "PE-A"]
    for frozen in (panel, areas):
        wanted = frozen.default_markers()
        assert list(match_panel(frozen, wanted, file).values()) == wanted


def test_a_matrix_file_decides_the_reading(stained, tmp_path):
    file = stained("FITC-A|CD3", "PE-A|CD4", "FITC-H|CD3", "PE-H|CD4")
    (tmp_path / "m.csv").write_text("FITC-H,PE-H\n1,0.001\n0.001,1\n")
    study = cytotopics.Study(
        samples={"table": pd.DataFrame({"file": [str(file.path)]})},
        preprocess={"compensation": tmp_path / "m.csv"},
    )
    assert read_inputs(study).plan.clustered == ("FITC-H", "PE-H")


def test_files_may_spell_a_stain_differently(stained):
    one, two = stained("PE-A|CCR7", "V1-A|CD3 BV421"), stained("PE-A|CD197", "V1-A|CD3e (UCHT1)")
    assert len(markers(one, two)) == 2
    assert markers(stained("CCR7", "CD3"), stained("CD197", "CD3")) == {"CCR7", "CD3"}
    panel = build_panel({"a": one})
    assert [panel.antigens(channel) for channel in panel.channels] == [("CCR7",), ("CD3",)]
    new = stained("B1-A|CD197 FITC", "V1-A|BV421 - CD3")
    assert match_panel(panel, panel.channels, new) == {"PE-A": "B1-A", "V1-A": "V1-A"}


def test_the_role_none_keeps_the_name_and_leaves_the_marker_out(stained, table):
    rows = read_panel(table("channel,marker,marker_class\nA,CD3,type\nB,CD45,none\nC,L/D,none\n"))
    panel = build_panel({"a": stained("A", "B", "C")}, rows, classes=rows.classes)
    assert (panel.roles, panel.find("CD45")) == (("marker", "technical", "viability"), "B")


def test_a_channel_that_was_renamed_halfway_is_one_marker(lab, command):
    before = lab.run("cluster", out=lab.folder / "before").events("004_post")
    for name in lab.samples["file"][5:]:
        file = open_events(lab.folder / name)
        channels = [channel.replace("FITC", "AF488") for channel in file.channels]
        keywords = {key: text.replace("FITC", "AF488") for key, text in file.keywords.items()}
        write_fcs(file.path, next(file.chunks()), channels, file.markers, keywords)
    with pytest.raises(InputError, match="with the same marker as the channel that carries it"):
        lab.run("cluster")
    (lab.folder / "panel.csv").write_text("channel,marker\nFITC-A,CD3\nAF488-A,CD3\n")
    lab.write('[preprocess]\npanel = "panel.csv"')
    after = lab.run("cluster")
    pd.testing.assert_frame_equal(after.events("004_post"), before, atol=0.01)
    status, said = command("check", lab.study)
    assert status == 0 and "recognised as CD3; on 'AF488-A' in some files" in said
    assert "named as light scatter" in said and "CD3 was read from channel 'AF488-A'" in said
