"""A run's topics are those of the public `TopicModel`."""

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.topics import em

GIBBS = {"method": "gibbs", "chains": 2, "burn_in": 10, "sweeps": 40}


def run(planted, folder, settings):
    counts = planted.counts.assign(rare=1).iloc[::-1]
    counts.join(planted.patients).to_csv(folder / "table.csv")
    topics = "\n".join(f"{key} = {value!r}" for key, value in settings.items())
    (folder / "study.toml").write_text(
        'seed = 7\nsamples.table = "table.csv"\ncounts.columns = ["cluster*", "rare"]\n'
        f"[topics]\nbootstrap = 0\n{topics}"
    )
    return cytotopics.run(folder / "study.toml", folder / "out", until="topics", quiet=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("choice", "settings"),
    [({"max_k": 4}, {}), ({"k": 6}, {"alpha": 2.0, "weighting": "equal"}), ({"k": 2}, GIBBS)],
)
def test_a_user_gets_the_runs_beta_and_theta_from_its_counts(planted, tmp_path, choice, settings):
    results = run(planted, tmp_path, choice | settings)
    weights = results.topic_clusters.query("in_model")
    counts = results.counts.set_index("sample")[weights["cluster"].unique()]
    model = cytotopics.TopicModel(len(results.topics), random_state=7, **settings).fit(counts)
    assert "rare" not in counts
    np.testing.assert_array_equal(model.components_.ravel(), weights["weight"])
    theta = results.sample_topics.set_index("sample")
    pd.testing.assert_frame_equal(model.transform(counts), theta, rtol=0, atol=1e-9)


def test_no_number_of_topics_is_fitted_twice(planted, tmp_path, monkeypatch):
    fitted, mode = [], em.TrainingSet.mode
    monkeypatch.setattr(em.TrainingSet, "mode", lambda self, k: fitted.append(k) or mode(self, k))
    run(planted, tmp_path, {"k": 3} | GIBBS)
    assert sorted(fitted) == [1, 2, 3, 4]


def test_new_names_and_outcomes_do_not_fit_the_topics_again(lab, monkeypatch):
    before = lab.run("topics")
    theta, names = before.sample_topics, before.annotations
    monkeypatch.setattr(em.TrainingSet, "mode", lambda self, k: pytest.fail("fitted again"))
    names.assign(name="new " + names["cluster"]).to_csv(lab.folder / "names.csv", index=False)
    outcome = '[[outcomes]]\nname = "arm"\ncolumn = "arm"'
    lab.write(outcome, 'method = "kmeans"\nn_clusters = 4\nannotations = "names.csv"')
    after = lab.run("topics")
    assert after.sample_topics.equals(theta)
    assert after.topics["name"].str.startswith("new ").all()
