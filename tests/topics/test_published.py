"""The two papers' results, from their own tables. benchmarks/topic_truth.py runs more seeds."""

import numpy as np
import pandas as pd
import pytest

from cytotopics.topics import TopicModel, analyse_topics, stratify

PAPER_LIFTS = [{2, 6, 0, 11}, {12, 8, 16, 4, 9}, {14, 3, 5, 13}]  # naive, activation, exhaustion


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("method", "seed"), [*(("em", seed) for seed in range(5)), ("gibbs", 0)])
def test_melanoma_matches_the_published_fit(data, melanoma, method, seed):
    order = ["naive", "activation", "exhaustion"]
    beta = pd.read_csv(data / "melanoma" / "published_beta.csv", index_col=0).loc[order]
    theta = pd.read_csv(data / "melanoma" / "published_theta.csv", index_col=0)[order]
    counts = melanoma[0].loc[theta.index, beta.columns]
    model = TopicModel(3, method=method, alpha=16.67, random_state=seed)
    # The published fit is one state of a slowly mixing chain, itself about 0.01 from the mode.
    np.testing.assert_allclose(model.fit_transform(counts), theta, atol=0.02)
    np.testing.assert_allclose(model.components_, beta, atol=0.005)


def test_melanoma_has_the_papers_three_topics_and_a_rare_one(data, melanoma):
    analysis = analyse_topics(*melanoma, {}, max_k=4, bootstrap=0)
    assert analysis.diagnostics["k"] == 4 and not analysis.notices
    assert [x.clusters for x in analysis.programmes] == [("cluster17", "cluster18", "cluster19")]
    theta = analysis.sample_topics.set_index("sample").iloc[:, :3]
    published = pd.read_csv(data / "melanoma" / "published_theta.csv", index_col=0).loc[theta.index]
    np.testing.assert_allclose(theta, published[["naive", "activation", "exhaustion"]], atol=0.02)
    assert len(analysis.model.clusters) == 20
    for found, paper in zip(analysis.topics["top_clusters"][:3], PAPER_LIFTS, strict=True):
        assert set(found.split("; ")[: len(paper)]) == {f"cluster{number}" for number in paper}


def accuracy(theta, counts, levels):
    patients = counts.index.to_series()
    return stratify(theta, counts, patients, {"disease": levels}, 0)["accuracy"][0]


def test_genus_table_has_one_answer_for_every_seed(data):
    counts = pd.read_csv(data / "crohn" / "genus_counts.tsv", sep="\t", index_col=0)
    levels = pd.read_csv(data / "crohn" / "metadata.csv", index_col=0)["Health status"]
    thetas = [TopicModel(2, random_state=seed).fit_transform(counts) for seed in range(3)]
    assert np.ptp(thetas, axis=0).max() < 1e-4  # other optima differ by tenths
    assert accuracy(thetas[0], counts, levels) >= 0.81  # the authors' figure


@pytest.mark.parametrize(("tube", "published"), [(2, 0.743), (4, 0.937), (6, 0.889), (8, 0.705)])
def test_aml_accuracy_is_the_authors(data, tube, published):
    table = pd.read_csv(data / "aml" / f"tube{tube}.csv", index_col=0)
    counts = table.filter(like="cluster")
    theta = TopicModel(2).fit_transform(counts)
    assert accuracy(theta, counts, table["condition"]) >= published - 0.02  # under two patients
