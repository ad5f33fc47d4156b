"""The published studies, run as a user runs them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

import cytotopics
from cytotopics.simulate.score import score_against_truth


def run(study, out, until="stats"):
    return cytotopics.run(study, out, until=until, quiet=True)


def test_melanoma_gives_the_published_topics_and_findings(data, tmp_path):
    folder = data / "melanoma"
    study = (
        (folder / "study.toml")
        .read_text()
        .replace("[stats]", "[stats]\ncomplete_patients_only = true")
    )
    study = study.replace('"supplementary_s1.csv"', f"'{folder / 'supplementary_s1.csv'}'")
    (tmp_path / "study.toml").write_text(study)
    results = run(tmp_path / "study.toml", tmp_path / "out")

    published = pd.read_csv(folder / "published_theta.csv", index_col=0)
    theta = results.sample_topics.set_index("sample").loc[published.index]
    order = linear_sum_assignment(-np.corrcoef(published.T, theta.T)[:3, 3:])[1]
    topic = dict(zip(published, theta.columns[order], strict=True))
    assert np.abs(theta[list(topic.values())].to_numpy() - published).max(axis=None) < 0.02
    top = results.topic_clusters.sort_values("lift", ascending=False).groupby("topic")["cluster"]
    papers = {"activation": (12, 8, 16, 4, 9), "naive": (2, 6, 0, 11), "exhaustion": (14, 3, 5, 13)}
    for name, clusters in papers.items():
        assert set(top.get_group(topic[name])[: len(clusters)]) == {f"cluster{c}" for c in clusters}

    tests = results.tests
    time = tests.query("test == 'rank_anova' and outcome == ''").set_index("feature")["p"]
    assert time[topic["activation"]] < 1e-30
    assert time[topic["naive"]] < 1e-15
    assert time[topic["exhaustion"]] > 0.05
    baseline = tests.query("test == 'wilcoxon' and outcome == 'toxicity' and time == 'A'")
    naive = baseline.set_index("feature").loc[topic["naive"]]
    assert (naive["n"], naive["direction"]) == (49, "higher")
    assert 0.02 < naive["p"] < 0.05 < naive["q"]


def crohn_study(data, tmp_path, name, rows):
    folder = data / "crohn"
    rows.assign(file=[folder / file for file in rows["file"]]).to_csv(
        tmp_path / f"{name}.csv", index=False
    )
    study = (folder / "study.toml").read_text().replace("samples.csv", f"{name}.csv")
    (tmp_path / f"{name}.toml").write_text(study + "\n[topics]\nk = 8\nbootstrap = 0\n")
    return tmp_path / f"{name}.toml"


def test_crohn_topics_separate_disease_from_health(data, tmp_path):
    rows = pd.read_csv(data / "crohn" / "samples.csv")
    results = run(crohn_study(data, tmp_path, "all", rows), tmp_path / "out", "topics")
    left_out = results.samples[~results.samples["included"]]
    assert (len(results.samples), len(left_out), left_out["cells"].max() < 100) == (187, 5, True)
    theta = results.sample_topics.set_index("sample")
    rows = rows.set_index("sample").loc[theta.index]
    ill = rows["status"] == "CD"
    score = cross_val_predict(
        LogisticRegression(),
        np.sqrt(theta),
        ill,
        groups=rows["patient"],
        cv=StratifiedGroupKFold(5),
        method="decision_function",
    )
    assert roc_auc_score(ill, score) >= 0.90


def test_crohn_second_runs_score_like_the_first_on_a_frozen_model(data, tmp_path):
    rows = pd.read_csv(data / "crohn" / "samples.csv")
    first, second = (rows[rows["sample"].str.endswith(f"run{n}")] for n in (1, 2))
    trained = run(crohn_study(data, tmp_path, "first", first), tmp_path / "a", "topics")
    study = crohn_study(data, tmp_path, "second", second)
    new = cytotopics.project(tmp_path / "a", study, tmp_path / "b", until="topics", quiet=True)
    one, two = (
        r.sample_topics.set_index(r.sample_topics["sample"].str[:4]).iloc[:, 1:]
        for r in (trained, new)
    )
    one, two = one.align(two, join="inner")
    assert one.corrwith(two).min() >= 0.8
    scored = new.samples[new.samples["included"]]
    assert (scored["poor_fit"] | scored["unusual_cells"]).mean() <= 0.10


@pytest.mark.parametrize(
    ("workspace", "files", "population"),
    [
        ("mouse_lymphocytes", ["mouse_lymphocytes"], "T cells"),
        ("omip021", ["omip021_donor1", "omip021_donor2"], "CD4+"),
    ],
)
def test_a_workspace_gives_flowjos_counts(data, tmp_path, workspace, files, population):
    folder = data / "fcs" / "gating"
    rows = pd.DataFrame({"sample": files, "file": [folder / f"{file}.fcs" for file in files]})
    rows.to_csv(tmp_path / "samples.csv", index=False)
    (tmp_path / "study.toml").write_text(
        f"[samples]\ntable = 'samples.csv'\n[preprocess]\nqc = false\n"
        f"gating = '{folder / workspace}.wsp'\npopulation = '{population}'\n"
    )
    results = run(tmp_path / "study.toml", tmp_path / "out", "preprocess")
    counts = results.gates.set_index(["sample", "gate"])["count"]
    manual = json.loads((folder / "gating_reference.json").read_text())["manual"]
    for file in files:
        for gate, reference in manual[file].items():
            assert counts[file, gate] == pytest.approx(reference["flowjo"], rel=0.005, abs=3)
    assert results.samples["cells"].tolist() == [counts[file, population] for file in files]


def test_the_demo_finds_what_was_planted(tmp_path, command):
    status, printed = command("demo", "--out", tmp_path)
    results = cytotopics.load(tmp_path / "results")
    score = score_against_truth(tmp_path / "cohort" / "truth", results.sample_topics, results.tests)
    assert (status, str(results.report) in printed, str(score) in printed) == (0, True, True)
    assert score.found_topics == score.planted_topics
    assert score.correlation >= 0.95
    assert all(finding.right for finding in score.findings)
