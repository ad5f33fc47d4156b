"""Studies whose specimens were stained with several panels."""

import anndata
import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError, Study
from cytotopics.export import export_results
from cytotopics.pipeline.inputs import read_inputs
from cytotopics.simulate.cohort import simulate_cohort
from cytotopics.study.draft import draft_study

MYELOID = ["", "CD45", "CD14", "CD19", "HLA-DR", ""]
QUICK = {"cluster": {"method": "kmeans", "n_clusters": 4}, "topics": {"k": 2, "bootstrap": 0}}


@pytest.fixture
def tubes(lab):
    """The lab's T panel, and a second tube of all specimens but 001_post."""
    second = lab.samples.drop(1).assign(file="m_" + lab.samples["file"], tube="M/DC")
    for seed, row in second.iterrows():
        share = 0.15 + 0.02 * seed + 0.5 * (row["time"] == "post")
        lab.tube(row["file"], 100 + seed, MYELOID, share=share, events=2000)
    rows = pd.concat([lab.samples.assign(tube="t"), second], ignore_index=True)
    return rows.assign(file=[str(lab.folder / name) for name in rows["file"]])


def study(tubes, samples=(), **sections):
    return Study(samples={"table": tubes, "panel": "tube", **dict(samples)}, **QUICK | sections)


def run(given, out, until="cluster"):
    return cytotopics.run(given, out, until=until, quiet=True)


def test_each_panel_is_analysed_as_it_would_be_alone(tubes, tmp_path):
    own = {"cluster": {"n_clusters": 3}}
    both = run(study(tubes, panels={"m/dc": own}), tmp_path / "both")
    settings = QUICK | {"cluster": QUICK["cluster"] | own["cluster"]}
    alone = run(Study(samples={"table": tubes.query("tube != 't'")}, **settings), tmp_path / "one")
    counts = both.counts.set_index("sample")
    assert list(counts) == [f"M/DC:cluster_{n}" for n in "123"] + [f"t:cluster_{n}" for n in "1234"]
    assert counts.loc["001_post"].isna().tolist() == [True] * 3 + [False] * 4
    assert np.array_equal(counts.iloc[:, :3].dropna(), alone.counts.iloc[:, 1:])
    assert both.events("002_pre", "M/DC").equals(alone.events("002_pre"))
    assert (tmp_path / "both" / "cells" / "M%2FDC" / "002_pre.parquet").is_file()
    own_types = both.cell_types.query("panel == 'M/DC'").drop(columns="panel")
    assert own_types.equals(alone.cell_types)
    assert set(both.marker_levels["population"]) >= set(counts)
    samples = both.samples.set_index("sample")
    assert samples.loc[["001_pre", "001_post"], "panels"].tolist() == ["M/DC, t", "t"]
    assert samples["cells"].tolist() == counts.sum(axis=1).reindex(samples.index).tolist()
    with pytest.raises(InputError, match=r"which panel.*'M/DC', 't'"):
        both.cells("002_pre")


def test_a_specimen_has_one_theta_through_tests_report_projection_and_exports(tubes, tmp_path):
    ratios = {"r": [["T:CD8 T"], ["t:cluster_1"]]}
    results = run(study(tubes, stats={"ratios": ratios}), tmp_path / "out", "report")
    theta = results.sample_topics.set_index("sample")["topic_1"]
    planted = 0.02 * np.arange(8) + 0.5 * (np.arange(8) % 2)
    assert abs(np.corrcoef(theta[tubes["sample"].unique()], planted)[0, 1]) > 0.98
    weights = results.topic_clusters.groupby(["topic", results.topic_clusters["cluster"].str[0]])
    assert np.allclose(weights["weight"].sum(), 1)
    primary = results.tests.query("primary and question == 'time'").set_index("feature")
    assert not primary.query("kind != 'absolute'").index.has_duplicates
    assert primary.loc[["t:cluster_1", "M/DC:cluster_1", "t:CD8 T", "r"], "p"].notna().all()
    assert {"t:cell_yield", "M/DC:cell_yield"} <= set(primary.index)
    page = results.report.read_text(encoding="utf-8")
    assert "Tree of cell types: panel M/DC" in page and str(tmp_path) not in page
    assert {"t_umap_clusters", "m_dc_umap_clusters", "topic_lift"} <= set(results.figures)

    for rows in (tubes, tubes.query("tube == 't'")):
        model, out = tmp_path / "out" / "model", tmp_path / f"new{len(rows)}"
        new = cytotopics.project(model, study(rows), out, until="stats", quiet=True)
        again = new.sample_topics.set_index("sample")["topic_1"]
        assert np.allclose(again, theta, atol=1e-6 if len(rows) == len(tubes) else 0.08)
    with pytest.raises(InputError, match="The model has the panels 'M/DC', 't'"):
        cytotopics.project(model, Study(samples={"table": rows}), tmp_path / "no", quiet=True)

    for kind in ("fcs", "h5ad", "xlsx"):
        export_results(results.folder, kind, tmp_path / kind)
    cells = anndata.read_h5ad(tmp_path / "h5ad" / "t.h5ad")
    assert len(cells) == results.counts.filter(like="t:").to_numpy().sum()
    assert set(cells.obs["topic"].dropna()) == {"topic_1", "topic_2"}
    assert len(list((tmp_path / "fcs" / "M%2FDC").glob("*.fcs"))) == 7
    assert "panel" in pd.read_excel(tmp_path / "xlsx", "cell_types", engine="calamine")


def test_one_table_names_the_clusters_of_all_panels_and_nothing_is_clustered_again(tubes, tmp_path):
    names = run(study(tubes), tmp_path / "out").annotations
    names.loc[names["cluster"].isin(["t:cluster_3", "t:cluster_4", "M/DC:cluster_1"]), "name"] = "x"
    named = run(study(tubes, cluster=QUICK["cluster"] | {"annotations": names}), tmp_path / "out")
    assert named.run["stages"]["cluster"]["reused"]
    clusters = named.clusters.set_index("cluster")["name"]
    assert clusters[["t:cluster_3", "M/DC:cluster_1"]].tolist() == ["t:x", "M/DC:x"]
    assert len(clusters) == 7
    names["cluster"] = names["cluster"].str.replace("t:", "b:")
    with pytest.raises(InputError, match=r"'b:cluster_1'.*panel"):
        read_inputs(study(tubes, cluster={"annotations": names}))


def test_a_specimen_goes_on_without_a_tube_that_is_left_out(tubes, tmp_path):
    given = study(
        tubes, {"exclude": ["M/DC:002_pre"]}, panels={"t": {"preprocess": {"min_cells": 790}}}
    )
    results = run(given, tmp_path / "out")
    samples = results.samples.set_index("sample")
    assert "M/DC: listed in `exclude`" in samples.at["002_pre", "tubes_left_out"]
    has_counts = results.counts.set_index("sample").reindex(samples.index).notna().any(axis=1)
    assert samples["included"].tolist() == has_counts.tolist()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda t: t.assign(time=t["time"].mask(t.index == 8, "post")), "'001_pre' differ"),
        (lambda t: t.assign(sample=t["sample"] + t["tube"].str[0]), "no sample ID is in two"),
        (lambda t: t.assign(tube=t["tube"].mask(t.index == 8, "")), "the panel is missing"),
        (lambda t: t.assign(tube=t["tube"].mask(t.index == 8, "T")), "'001_pre' is repeated"),
        (lambda t: t.assign(tube=t["tube"] + ":1"), "has a ':'"),
        (lambda t: t.drop(columns="sample"), "one ID"),
    ],
)
def test_a_table_that_does_not_pair_the_tubes_is_refused(tubes, change, fault):
    with pytest.raises(InputError, match=fault):
        read_inputs(study(change(tubes)))


@pytest.mark.parametrize(
    ("sections", "fault"),
    [
        ({"panels": {"tt": {}}}, r"\[panels.tt\].*Did you mean 't'"),
        ({"panels": {"t": {"cluster": {"nighbors": 3}}}}, r"\[panels.t.cluster\] nighbors: unk"),
        ({"panels": {"t": {"cluster": {"markers": ["CD14"]}}}}, "Panel 't'.*CD14"),
        ({"stats": {"ratios": {"r": [["t:CD4 T"], ["M/DC:B"]]}}}, "from one panel"),
        ({"samples": {"panel": None}}, 'set panel = "tube"'),
    ],
)
def test_a_mistake_in_the_settings_names_its_panel(tubes, sections, fault):
    with pytest.raises(InputError, match=fault):
        read_inputs(study(tubes, **sections))


def test_a_fact_may_stand_on_one_tube_and_each_tube_has_its_own_batch(tubes):
    tubes["arm"] = tubes["arm"].where(tubes["tube"] == "t", "")
    tubes["batch"] = np.where(tubes["tube"] == "t", "1", tubes["patient"].str[-1])
    cohort = read_inputs(study(tubes[::-1], outcomes=[{"name": "arm", "column": "arm"}])).cohort
    assert len(cohort.design.outcomes[0].values) == 4
    assert cohort.samples.loc[["001_pre", "002_pre"], "batch"].tolist() == ["1", "M/DC 2, t 1"]
    assert cohort.panels["M/DC"].samples.at["002_pre", "batch"] == "2"


def test_tubes_that_are_missing_by_diagnosis_are_named(data, tmp_path):
    tables = {f"tube{n}": pd.read_csv(data / "aml" / f"tube{n}.csv") for n in (2, 4, 6, 8)}
    subjects = pd.concat(tables)[["subject", "condition"]].drop_duplicates()
    given = Study(
        samples={"table": subjects, "id": "subject"},
        counts={"tables": tables, "columns": ["cluster*"]},
        topics={"k": 2, "bootstrap": 0},
        outcomes=[{"name": "disease", "column": "condition"}],
    )
    results = run(given, tmp_path, "topics")
    assert any("Which tubes a specimen has goes with 'disease'" in x for x in results.warnings)
    assert len(results.sample_topics) == len(subjects)
    expected = tables["tube4"].set_index("subject")["cluster7"].sort_index()
    assert results.counts.set_index("sample")["tube4:cluster7"].dropna().tolist() == list(expected)


def test_count_tables_may_lack_a_specimen_but_not_misspell_it():
    samples = pd.DataFrame({"sample": ["01", "02", "03"]})
    full = samples.assign(x=[500, 600, 700], y=[300, 200, 100])

    def counts(other):
        given = Study(samples={"table": samples}, counts={"tables": {"a": full[:2], "b": other}})
        return read_inputs(given).cohort.panels["b"].counts

    blank = full.assign(x=[np.nan, 600, 700], y=[np.nan, 200, 100])
    assert list(counts(blank).index) == list(counts(full[1:]).index) == ["02", "03"]
    with pytest.raises(InputError, match="Leading zeros"):
        counts(full.assign(sample=["01", "02", "3"]))
    with pytest.raises(InputError, match="No table has counts for '03'"):
        counts(full[:2])


def test_init_finds_the_panels_of_a_simulated_folder(tmp_path):
    simulate_cohort(tmp_path, design="panels", patients=3, events=100)
    planted = pd.read_csv(tmp_path / "samples.csv")
    cohort = read_inputs(draft_study(tmp_path / "fcs").study).cohort
    found = {name: list(each.samples.index) for name, each in cohort.panels.items()}
    assert found == {
        name: sorted(x, key=found[name].index) for name, x in planted.groupby("tube")["sample"]
    }
    assert cohort.design.visits == ("baseline", "week3", "week12")
    (tmp_path / "study.toml").unlink()
    assert read_inputs(draft_study(tmp_path).study).study.samples.panel == "tube"


def test_init_does_not_take_a_panel_that_changed_between_visits_for_two_tubes(lab):
    for seed, file in enumerate(lab.samples["file"][1::2]):
        lab.tube(file, seed, MYELOID)
    for name in ("samples.csv", "study.toml"):
        (lab.folder / name).unlink()
    draft = draft_study(lab.folder)
    assert "\npanel =" not in draft.study.read_text(encoding="utf-8")
    assert any("2 different sets of antibodies" in note for note in draft.notes)


def test_what_stands_on_one_tube_does_not_cost_the_other(tubes):
    is_t = tubes["tube"] == "t"
    tubes = tubes.assign(site=np.where(is_t, "x", ""), cells=np.where(is_t, "900", ""))
    given = study(tubes, {"where": {"site": ["x"]}, "concentration": "cells"})
    panels = read_inputs(given).cohort.panels
    assert [each.concentration is None for each in panels.values()] == [True, False]
    names = pd.DataFrame({"cluster": ["t:cluster_1", "M/DC:cluster_1"], "name": ["a", "b"]})
    one = study(tubes, {"where": {"tube": ["t"]}}, cluster={"annotations": names})
    assert read_inputs(one).panels["t"].annotations.names == {"cluster_1": "a"}
