"""Each way through the pipeline that the defaults do not take."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

import cytotopics
from cytotopics import InputError
from cytotopics.cells.compensation.spillover import Spillover, own_spillover
from cytotopics.cells.compensation.step import Compensate
from cytotopics.cells.event_files import open_events
from cytotopics.cells.gating import step as gating
from cytotopics.fcs.writer import write_fcs

TEMPLATE = "alias,pop,parent,dims,gating_method,gating_args,collapseDataForGating,groupBy\n"


def project(lab, out="projected"):
    return cytotopics.project(lab.out, lab.study, lab.folder / out, until="cluster", quiet=True)


def rewrite(lab, file, change=None, markers=None, spillover=True):
    """Save a tube again, after `change` has had its compensated dyes."""
    old = open_events(lab.folder / file)
    events = cytotopics.read_events(old.path).to_numpy(copy=True)
    matrix = own_spillover(old).matrix
    if change:
        events[:, 1:5] = change(events[:, 1:5] @ np.linalg.inv(matrix), matrix)
    keywords = {"$TIMESTEP": "0.01", "$SPILLOVER": old.keywords["$SPILLOVER"] if spillover else ""}
    write_fcs(old.path, events, old.channels, markers or old.markers, keywords)


def write_matrix(lab, share=0.1):
    channels = open_events(lab.folder / "002_pre.fcs").channels[1:5]
    matrix = pd.DataFrame(np.eye(4) + share * np.eye(4, k=1), columns=channels)
    matrix.to_csv(lab.folder / "matrix.csv", index=False)


def write_workspace(lab, spill):
    """A gate on CD3, with each file's share of spillover as `spill` gives it."""
    channels = open_events(lab.folder / "002_pre.fcs").channels[1:5]
    samples = ""
    for file in lab.samples["file"]:
        rows = "".join(
            f'<spillover parameter="{dye}">'
            + "".join(
                f'<coefficient parameter="{into}" value="{value}"/>'
                for into, value in zip(channels, row, strict=True)
            )
            + "</spillover>"
            for dye, row in zip(channels, np.eye(4) + spill(file) * np.eye(4, k=1), strict=True)
        )
        samples += f"""<Sample><DataSet uri="file:/{file}"/>
<spilloverMatrix>{rows}</spilloverMatrix><Transformations>
<linear minRange="0" maxRange="262144"><parameter name="Comp-FITC-A"/></linear></Transformations>
<SampleNode><Subpopulations><Population name="T"><Gate><RectangleGate>
<dimension min="2000"><fcs-dimension name="Comp-FITC-A"/></dimension>
</RectangleGate></Gate></Population></Subpopulations></SampleNode></Sample>"""
    (lab.folder / "gates.wsp").write_text(
        f"<Workspace><SampleList>{samples}</SampleList></Workspace>"
    )
    lab.write('[preprocess]\ngating = "gates.wsp"', 'method = "kmeans"\nn_clusters = 3')


def test_frozen_flowjo_gates_follow_their_marker_to_another_channel(lab):
    write_workspace(lab, lambda file: 0.1)
    trained = lab.run("topics")
    assert project(lab).counts.equals(trained.counts)
    assert ".fcs" not in (lab.out / "model" / "gates.json").read_text()
    lab.write()
    swapped = ["", "CD8", "CD4", "CD3", "CD38", ""]
    for file in lab.samples["file"][:4]:
        rewrite(lab, file, lambda dyes, matrix: dyes[:, [2, 1, 0, 3]] @ matrix, swapped)
    moved = project(lab)
    # Quality control sees other stored values, and may remove a few other events.
    assert np.allclose(moved.gates["percent_of_parent"], trained.gates["percent_of_parent"], atol=2)


def test_gains_change_no_gate_and_an_early_model_reads_them_as_it_did(lab, amplified, monkeypatch):
    write_workspace(lab, lambda file: 0.1)
    path = lab.folder / "gates.wsp"
    path.write_text(path.read_text().replace("Comp-FITC-A", "Comp-PE-A"))
    plain = lab.run("preprocess").gates
    for file in lab.samples["file"]:
        amplified(lab.folder / file, {"PE-A": 8})
    with monkeypatch.context() as patch:  # the first version
        patch.setattr(Compensate, "version", 1)
        patch.setattr(Spillover, "for_chunks", lambda self, file: self)
        early = lab.run("topics")
    assert early.gates["count"].sum() < plain["count"].sum() - 100
    again = project(lab)
    assert again.counts.equals(early.counts) and again.gates["count"].equals(early.gates["count"])
    trained = lab.run("topics")
    assert np.allclose(trained.gates["count"], plain["count"], atol=1)
    lab.write()  # the frozen gates, with the files' own matrices
    assert project(lab, "frozen").counts.equals(trained.counts)


def test_an_identity_matrix_in_a_workspace_leaves_no_sample_uncompensated(lab):
    write_workspace(lab, lambda file: 0.1 * (file != "001_pre.fcs"))
    sources = lab.run("preprocess").run["summary"]["preprocess"]["compensation"]
    assert sources == {"the file's own matrix": 1, "the sample's matrix": 7}


def test_the_sample_table_gives_each_sample_its_compensation(lab):
    lab.write("[preprocess]\nqc = false")
    expected = lab.run("cluster").counts
    write_matrix(lab)
    rewrite(lab, "001_pre.fcs", lambda dyes, matrix: dyes)
    rewrite(lab, "001_post.fcs", spillover=False)
    lab.samples["compensation"] = ["matrix.csv", "matrix.csv", "auto", *[""] * 5]
    lab.write("[preprocess]\nqc = false")
    with pytest.raises(InputError, match="'001_pre' appears to be compensated already"):
        lab.run("cluster")
    lab.samples.loc[0, "compensation"] = "none"
    lab.write("[preprocess]\nqc = false")
    results = lab.run("cluster")
    assert results.counts.equals(expected)
    sources = results.run["summary"]["preprocess"]["compensation"]
    assert sources == {"the file's own matrix": 6, "the sample's matrix": 1, "turned off": 1}


def test_a_model_of_a_supplied_matrix_does_not_fall_back_on_the_files_own(lab):
    write_matrix(lab, 0.12)
    lab.write('[preprocess]\ncompensation = "matrix.csv"')
    trained = lab.run("topics")
    assert project(lab).counts.equals(trained.counts)
    lab.write()
    with pytest.raises(InputError, match="not with the files' own"):
        project(lab)
    lab.write('[preprocess]\ncompensation = "auto"')
    assert len(project(lab).counts) == 8


@pytest.mark.parametrize(("pooling", "rows"), [(",", 1), ("TRUE,", 1), ("TRUE,patient", 2)])
def test_a_sample_or_group_projected_alone_gets_its_own_gates(lab, monkeypatch, pooling, rows):
    monkeypatch.setattr(gating, "GATE_FIT_EVENTS", 500)
    monkeypatch.setattr(gating, "GUIDE_EVENTS", 4000)
    (lab.folder / "gates.csv").write_text(f"{TEMPLATE}T,+,root,CD3,mindensity,,{pooling}\n")
    lab.write('[preprocess]\ngating = "gates.csv"', 'method = "kmeans"\nn_clusters = 3')
    lab.study.write_text("seed = 5\n" + lab.study.read_text())
    trained = lab.run("topics")
    lab.samples = lab.samples.sort_values("sample")[:rows]
    lab.write()
    alone = project(lab)
    assert alone.gates["cut"].equals(trained.gates["cut"][:rows])
    assert alone.counts.equals(trained.counts[:rows])
    lab.samples = lab.samples.drop(columns="patient")
    lab.write()
    assert any("pools gates by 'patient'" in w for w in project(lab).warnings) == (rows == 2)


def test_panel_and_parameter_tables_take_effect_and_an_edit_is_noticed(lab):
    (lab.folder / "panel.csv").write_text("channel,marker\nPE-A,CD19\nBV421-A,\n")
    lab.write('[preprocess]\npanel = "panel.csv"\nparameters = "p.csv"\ntransform = "logicle"')
    highest = []
    for cofactor in (150, 1500):
        (lab.folder / "p.csv").write_text(f"channel,cofactor\nFITC-A,{cofactor}\n")
        results = lab.run("cluster")
        highest.append(results.clusters["CD3"].max())
    assert set(results.clusters.columns[3:]) == {"CD3", "CD19", "CD8"}
    transforms = results.panel.set_index("marker")["transform"]
    assert (transforms["CD3"], transforms["CD19"]) == ("arcsinh", "logicle")
    assert highest[0] - highest[1] == pytest.approx(np.log(10), abs=0.05)


def test_a_map_a_sweep_and_gibbs_give_their_tables(lab):
    sampler = 'k = 2\nmethod = "gibbs"\nchains = 2\nburn_in = 20\nsweeps = 60'
    lab.write(cluster='method = "som"\nn_clusters = 4', topics=sampler)
    results = lab.run("topics")
    assert results.counts.shape == (8, 5)
    assert np.allclose(results.sample_topics[["topic_1", "topic_2"]].sum(axis=1), 1)
    lab.write(cluster="resolution = [0.1, 2]")
    results = lab.run("cluster")
    best = results.resolution_sweep.query("chosen").squeeze()
    assert best["silhouette"] == results.resolution_sweep["silhouette"].max()
    assert best["resolution"] == results.run["summary"]["cluster"]["resolution"]


@pytest.mark.parametrize(("batches", "done"), [("zaaabbbb", "quantile"), ("zaaaaaaa", "none")])
def test_batches_are_aligned_without_one_that_has_too_few_cells(lab, batches, done):
    lab.tube("001_pre.fcs", 0, events=50)
    lab.samples = lab.samples.drop(columns="time").assign(patient=range(8), batch=list(batches))
    lab.write('[preprocess]\nbatch_correction = "quantile"')
    results = lab.run("cluster")
    assert len(results.counts) == 7
    assert results.run["summary"]["preprocess"]["batch_correction"] == done


def test_real_batches_are_aligned_in_a_run(data, tmp_path):
    table = data / "fcs" / "cohort_cytof_batches" / "samples.csv"
    (tmp_path / "study.toml").write_text(
        f"[samples]\ntable = '{table}'\nid = 'file_name'\nfile = 'file_name'\ntime = 'control'\n"
        "[preprocess]\nbatch_correction = 'quantile'\n"
    )
    cytotopics.run(tmp_path / "study.toml", tmp_path / "out", until="preprocess", quiet=True)
    distances = {False: 0, True: 0}
    densities = pd.read_parquet(tmp_path / "out" / "details" / "marker_densities.parquet")
    ones = densities[densities["sample"].str.contains("_1")]
    for (_, corrected), rows in ones.groupby(["marker", "corrected"]):
        bins = np.linspace(*rows[["low", "high"]].iloc[0], len(rows["shares"].iloc[0]))
        for pair in zip(rows["shares"], np.roll(rows["shares"], 1), strict=True):
            distances[corrected] += wasserstein_distance(bins, bins, *pair)
    assert distances[True] < distances[False] / 2


def test_only_the_stages_that_users_know_are_printed(lab, command):
    _, printed = command("run", lab.study, "--out", lab.out, "--until", "cluster")
    assert re.findall(r"^(\w+): [\d.]+ s$", printed, re.M) == ["preprocess", "cluster"]


def test_the_report_stage_counts_the_layout_of_cells(small_results):
    report = json.loads((small_results / "run.json").read_bytes())["stages"]["report"]
    assert report["seconds"] > report["steps"]["laying out cells"]


def test_check_refuses_more_topics_than_samples(lab, command):
    lab.write(topics="k = 9")
    status, printed = command("check", lab.study)
    assert (status, "[topics] k: 9 topics are more than" in printed) == (2, True)
