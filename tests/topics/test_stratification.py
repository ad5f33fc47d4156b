import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from cytotopics.topics import stratify
from cytotopics.topics.stratification import _logistic
from cytotopics.wording.explanations import explain

pytestmark = pytest.mark.filterwarnings("error")


def run(first_topic, levels, copies=1):
    """Two topics, with counts that mirror them, and `copies` samples of each patient."""
    patients = pd.Series(np.repeat(np.arange(len(levels)), copies))
    theta = pd.DataFrame({"topic_1": first_topic, "topic_2": 1 - np.array(first_topic)})
    theta = theta.loc[patients].reset_index(drop=True)
    table = stratify(theta, (theta * 1000).round(), patients, {"y": pd.Series(list(levels))}, 0)
    return table.set_index("method")


def test_votes_worked_by_hand():
    # One group holds 12 a and 1 b, the other 3 a and 4 b.
    table = run([0.9] * 13 + [0.1] * 7, "a" * 12 + "b" + "aaa" + "bbbb")
    assert list(table["accuracy"]) == [16 / 20] * 2
    assert list(table["balanced_accuracy"]) == pytest.approx([(12 / 15 + 4 / 5) / 2] * 2)
    # By chance the smaller group holds four or five b with probability 0.031.
    assert table["chance"]["lda"] == pytest.approx(0.752, abs=0.002)
    assert table["auc"]["lda"] == pytest.approx(0.8, abs=0.02)


def test_auc_finds_what_the_dominant_topic_misses():
    row = run(np.linspace(0.6, 0.9, 20), "a" * 10 + "b" * 10).loc["lda"]
    assert (row["accuracy"], row["auc"]) == (0.5, 1)


def test_more_samples_of_the_same_patients_change_nothing():
    weights, levels = np.random.default_rng(0).random(30), "abc" * 10
    once = run(weights, levels)
    pd.testing.assert_frame_equal(run(weights, levels, copies=4), once)
    assert list(once["n"]) == [30, 30] and once["auc"].between(0.3, 0.7).all()


@pytest.mark.parametrize(
    ("levels", "words"),
    [
        ("a" * 12, "fewer than two levels"),
        ([None] * 12, "fewer than two levels"),
        ("a" * 10 + "bb", "Fewer than 5 patients have 'b'"),
    ],
)
def test_outcomes_that_cannot_be_scored_give_a_reason(levels, words):
    table = run(np.linspace(0, 1, 12), levels)
    assert table[["accuracy", "balanced_accuracy", "chance", "auc"]].isna().all().all()
    assert table["note"].map(explain).str.contains(words).all()


def test_one_sample_and_no_outcomes():
    one = pd.DataFrame({"topic_1": [1.0]})
    assert "only one topic" in explain(
        stratify(one, one, pd.Series(["p"]), {"y": pd.Series({"p": "a"})}, 0).note[0]
    )
    assert stratify(one, one, pd.Series(["p"]), {}, 0).empty


@pytest.mark.parametrize("levels", [2, 3])
def test_the_logistic_regression_is_that_of_scikit_learn(levels):
    rng = np.random.default_rng(levels)
    labels = np.arange(40) % levels
    features = rng.normal(size=(40, 3)) + labels[:, None] * [1, 0, -3]
    inputs = np.column_stack([np.ones(40), features])
    ours = softmax(inputs @ _logistic(inputs, labels[:, None] == np.arange(levels)), axis=1)
    theirs = LogisticRegression(tol=1e-10, max_iter=10_000).fit(features, labels)
    np.testing.assert_allclose(ours, theirs.predict_proba(features), atol=1e-6)
