"""The section on cell types shows what the tables hold."""

import re

import numpy as np
import pandas as pd
import panels
import pytest
from playwright.sync_api import expect

import cytotopics
from cytotopics.cells.types.profiles import brightness
from cytotopics.report import draw_figure
from cytotopics.report.figures import plan_figures
from cytotopics.report.run_data import RunData
from cytotopics.report.type_tree import type_trees
from cytotopics.store.folder import open_results
from cytotopics.wording.words import percent


@pytest.fixture(scope="module")
def t_cells_of_blood(tmp_path_factory):
    """Whole blood, of which only T cells are clustered. Its figures are left to the tests."""
    folder = tmp_path_factory.mktemp("blood")
    study = panels.write_study("tbnk", folder, samples=3, events=3_000)
    study.write_text(
        study.read_text() + '[preprocess]\npopulation = "T"\n[topics]\nk = 2\nbootstrap = 0'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cytotopics.report.plan_figures", lambda *_, **__: [])
        cytotopics.run(study, folder / "out", workers=1, quiet=True)
    return open_results(folder / "out")


def branches(tree):
    return {x.name: x for branch in tree for x in [branch, *branches(branch.finer).values()]}


def test_the_tree_has_each_type_with_its_share_of_its_parent(t_cells_of_blood):
    (tree,) = type_trees(RunData(t_cells_of_blood))
    found = branches(tree.branches)
    rows = t_cells_of_blood.table("cell_types").groupby(["cell_type", "parent"])
    medians = rows["percent_of_parent"].median()[rows["count"].sum() > 0]
    assert {name: each.share for name, each in found.items()} == {
        name: f"{percent(share / 100)} of {parent.replace('root', 'all cells')}"
        for (name, parent), share in medians.items()
    }
    assert found["CD4 T"] in found["T"].finer and "CL:0000624" in found["CD4 T"].about
    assert list(found["CD4 T"].signs) == ["CD4+", "CD8−"]
    assert found["neutrophil"].inferred and not found["CD4 T"].inferred
    assert found["CD4 T"].link and not found["B"].link  # only T cells are on the map


def test_a_subset_lies_on_its_side_of_the_cut_and_its_siblings_on_the_other(t_cells_of_blood):
    found = branches(type_trees(RunData(t_cells_of_blood))[0].branches)
    cd4, cd8 = found["CD4 T"].signs.values()
    assert cd4.others[2] < cd4.cut < cd4.own[0] and cd8.own[4] < cd8.cut < cd8.others[2]
    assert "in the rest of T" in cd4.alt
    evidence = t_cells_of_blood.detail("type_evidence").query("cell_type == 'CD4 T'")
    levels = t_cells_of_blood.table("marker_levels").query("marker == 'CD4'")
    medians = levels.groupby("population")["median"].median()
    drawn = evidence.query("marker == 'CD4'").set_index("own")["p50"]
    span = medians["CD4 T"] - medians["CD8 T"]
    assert list(drawn.sort_index(ascending=False)) == pytest.approx(
        list(medians[["CD4 T", "CD8 T"]]), abs=span / 20
    )


def test_the_tree_prints_and_leads_to_a_types_cells(t_cells_of_blood, page_at, visit, explore):
    tab = visit(page_at(t_cells_of_blood.files["report.html"].parent))
    tab.locator(".types").get_by_role("link", name="CD8 T", exact=True).click()
    cells = (t_cells_of_blood.detail("embedding_types")["lineage"] == "CD8 T").sum()
    expect(explore(tab, "cells").locator(".plot")).to_contain_text(
        f"CD8 T, coloured by cell type{cells:,} of"
    )
    tab.emulate_media(media="print")
    expect(tab.locator(".types svg").first).to_be_visible()
    tab.emulate_media(media="screen")


def test_the_heat_map_covers_cells_that_were_not_clustered(t_cells_of_blood):
    levels = t_cells_of_blood.detail("type_profiles").set_index(["cell_type", "marker"])["level"]
    assert min(levels["CD4 T", "CD4"], levels["B", "CD19"], levels["neutrophil", "SSC"]) > 0.6
    assert max(levels["CD8 T", "CD4"], levels["T", "CD19"], levels["B", "SSC"]) < 0.3


def test_a_marker_is_dark_only_where_it_is_expressed():
    rng = np.random.default_rng(0)
    types = [rng.normal(means, 1, (500, 3)) for means in ([0.5, 20, 20], [0, 20, 0])]
    levels = brightness(types, np.zeros(3))
    assert levels == pytest.approx(np.array([[0.12, 1, 1], [0, 1, 0]]), abs=0.05)


def test_the_bars_are_each_samples_lineages(small_results):
    results = open_results(small_results)
    samples = results.table("cell_types")["sample"].unique()
    shares = pd.DataFrame(
        [results.cells(x)["lineage"].value_counts(normalize=True) for x in samples]
    )
    shares = shares[RunData(results).types.lineages.columns]
    (bars,) = draw_figure(results, "lineages").findobj(lambda each: each.get_gid() == "theta")
    heights = np.reshape([np.ptp(x.vertices[:, 1]) for x in bars.get_paths()], shares.shape)
    assert heights / heights.sum(axis=1, keepdims=True) == pytest.approx(shares.to_numpy())


def test_the_map_colours_each_cell_by_its_own_lineage(t_cells_of_blood):
    lineages = t_cells_of_blood.detail("embedding_types")["lineage"]
    cd4 = t_cells_of_blood.detail("embedding")["CD4"].groupby(lineages)
    assert cd4.min()["CD4 T"] > cd4.quantile(0.99)["CD8 T"]
    assert "umap_lineages" in [spec.name for spec in plan_figures(t_cells_of_blood)]


def test_types_come_before_clusters_and_counts_have_none(raw, trial):
    sections = re.findall('<section id="(.*?)"', raw.html)
    assert sections.index("types") == sections.index("clusters") - 1
    assert 'id="types"' not in trial.html


def test_each_cell_of_the_map_is_an_event_of_its_file(small_results):
    results, stored = cytotopics.load(small_results), open_results(small_results)
    drawn = stored.detail("embedding").join(stored.detail("embedding_types"))
    markers = list(stored.table("marker_cuts")["marker"])
    for sample, own in list(drawn.groupby("sample"))[:2]:
        events = results.events(sample).set_index("event").loc[own["event"]]
        np.testing.assert_allclose(own[markers], events[markers], rtol=1e-5, atol=1e-3)
        for label in ("cell_type", "lineage", "cluster"):
            assert list(own[label]) == list(events[label])
