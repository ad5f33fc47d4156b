"""The simulated panels, and the scores by which cell types are judged."""

import immune_cells
import pandas as pd
import panels
import pytest
from cell_types import f1_table

from cytotopics.cells.event_files import open_events


@pytest.mark.parametrize("name", panels.PANELS)
def test_a_panel_stains_known_markers_and_holds_the_types_that_it_scores(name, tmp_path):
    panel = panels.PANELS[name]
    table = immune_cells.MOUSE if panel.mouse else immune_cells.HUMAN
    known = {marker for kind in table for marker in immune_cells.expression(table, kind)}
    assert {x for stain in panel.dyes for x in stain.split("+")} - known <= {"viability"}
    panels.write_study(name, tmp_path, samples=1, events=8_000)
    truth = pd.read_parquet(tmp_path / "truth.parquet")
    assert open_events(tmp_path / "donor1.fcs").n_events == len(truth) == 8_000
    scored = {each.strip() for types in panel.scored.values() for each in types.split(",")}
    assert scored <= set(truth["types"].str.split("/").explode())


def test_the_seed_decides_a_tube(tmp_path):
    def tube(folder, seed):
        panels.write_study("clinical", tmp_path / folder, samples=1, events=300, seed=seed)
        return (tmp_path / folder / "donor1.fcs").read_bytes()

    assert tube("a", 0) == tube("b", 0) != tube("c", 1)


def test_a_finer_type_counts_towards_its_parent_and_junk_is_scored_apart():
    rows = [
        ("T/CD4 T/Treg", "T/CD4 T/CD4 naive"),
        ("T/CD4 T", "T/CD4 T"),
        ("T/CD4 T", "T"),
        ("T/CD4 T", None),
        ("monocyte", "T/CD4 T"),
        ("T/NKT", "T/CD4 T"),
        ("doublet", "T/CD4 T"),
    ]
    table = f1_table(pd.DataFrame(rows, columns=["types", "called"]), ["CD4 T", "Treg"])
    found = table.loc["CD4 T", ["kept", "precision", "recall", "F1", "with junk"]]
    assert list(found) == pytest.approx([3 / 4, 2 / 3, 2 / 3, 2 / 3, 4 / 7])
    assert table.loc["Treg", ["F1", "lost to"]].tolist() == [0, "CD4 naive (1)"]
