import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from cytotopics.errors import InputError
from cytotopics.simulate.counts import planted_counts
from cytotopics.topics import TopicModel

SHORT_CHAIN = {"method": "gibbs", "burn_in": 20, "sweeps": 60}
unmixed = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class RoundingModel(TopicModel):
    """scikit-learn's checks feed fractions, which are not counts."""

    def _validate(self, X, reset, **options):
        values = super()._validate(X, reset, **options)
        if sparse.issparse(values):
            return values.astype(float).ceil()
        return values if options else np.ceil(np.asarray(values, dtype=float))

    def _read(self, X, reset):
        return super()._read(np.ceil(X) if isinstance(X, pd.DataFrame) else X, reset)


@pytest.mark.filterwarnings("ignore:The samples .* have no cells")
@parametrize_with_checks(
    [RoundingModel(2)],
    expected_failed_checks=lambda _: {"check_fit2d_1feature": "our refusal says cluster"},
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@unmixed
@pytest.mark.parametrize("options", [{}, SHORT_CHAIN])
def test_planted_topics_are_recovered_largest_first(options, partners):
    truth = planted_counts(3, stray=0, seed=2)
    model = TopicModel(3, **options)
    theta = model.fit_transform(truth.counts)
    order = partners(model.components_, truth.beta)
    # Without scatter, what error remains is that no sample is purely one topic.
    assert np.abs(model.components_ - truth.beta.to_numpy()[order]).max() < 0.02
    assert np.abs(theta.to_numpy() - truth.theta.to_numpy()[:, order]).mean() < 0.02
    assert (truth.counts.sum(axis=1) @ theta).is_monotonic_decreasing


def test_the_fit_is_a_fixed_point_of_plain_em(planted):
    counts = planted.counts.to_numpy()
    model = TopicModel(3, alpha=2.0, eta=0.5)
    theta, beta = model.fit_transform(counts), model.components_
    ratio = counts / (theta @ beta)
    for now, cells in (theta, theta * (ratio @ beta.T) + 2), (beta, beta * (theta.T @ ratio) + 0.5):
        np.testing.assert_allclose(cells / cells.sum(axis=1, keepdims=True), now, atol=1e-7)


@unmixed
@settings(max_examples=15)
@given(arrays(int, (6, 5), elements=st.integers(0, 500)), st.sampled_from([{}, SHORT_CHAIN]))
def test_theta_and_beta_sum_to_one(counts, options):
    model = TopicModel(2, **options)
    theta = model.fit_transform(counts + 1000 * np.eye(6, 5, dtype=int) + 1)
    for weights in theta, model.components_:
        assert (weights > 0).all()
        np.testing.assert_allclose(weights.sum(axis=1), 1)


@unmixed
@pytest.mark.parametrize("options", [{}, SHORT_CHAIN])
def test_order_of_rows_and_columns_has_no_effect(planted, options):
    counts, rng = planted.counts.to_numpy(), np.random.default_rng(0)
    rows, columns = (rng.permutation(size) for size in counts.shape)
    # Too many topics, so that the result does depend on the random starts.
    first, second = TopicModel(7, **options), TopicModel(7, **options)
    theta = first.fit_transform(counts)
    shuffled = second.fit_transform(counts[rows][:, columns])
    np.testing.assert_array_equal(second.components_, first.components_[:, columns])
    np.testing.assert_allclose(shuffled, theta[rows], atol=1e-7)
    assert second.score(counts[rows][:, columns]) == pytest.approx(first.score(counts))


def test_labels_are_kept_and_columns_matched_by_name(planted):
    model = TopicModel(3)
    theta = model.fit_transform(planted.counts)
    assert list(theta.columns) == ["topic_1", "topic_2", "topic_3"]
    assert theta.index.equals(planted.counts.index)
    assert list(model.feature_names_in_) == list(planted.counts.columns)
    pd.testing.assert_frame_equal(model.transform(planted.counts.iloc[:, ::-1]), theta)
    with pytest.raises(InputError, match="lack 'cluster_2'"):
        model.transform(planted.counts.drop(columns="cluster_2"))


def test_cell_yield_does_not_move_theta_unless_alpha_is_fixed(planted):
    few = planted.counts.iloc[:5] // 200
    scaled, fixed = (TopicModel(3, alpha=alpha).fit(planted.counts) for alpha in (None, 16.67))
    np.testing.assert_allclose(scaled.transform(few), scaled.transform(few * 100), atol=1e-8)
    assert np.abs(fixed.transform(few) - fixed.transform(few * 100)).to_numpy().max() > 0.02


@unmixed
@pytest.mark.parametrize("options", [{}, SHORT_CHAIN])
def test_equal_weighting_disarms_a_huge_tube(planted, options):
    inflated = planted.counts.copy()
    inflated.iloc[0] *= 300

    def shift(weighting):
        model = TopicModel(3, weighting=weighting, **options)
        return np.abs(model.fit(planted.counts).components_ - model.fit(inflated).components_).max()

    assert shift("equal") < 0.003 < 0.03 < shift("cells")


def test_pipelines_and_searches(planted):
    counts, label = planted.counts, planted.theta["topic_1"] > planted.theta["topic_1"].median()
    folds = {"cv": GroupKFold(3)}
    pipeline = make_pipeline(TopicModel(3), LogisticRegression())
    assert cross_val_score(pipeline, counts, label, groups=planted.patients, **folds).mean() > 0.8
    search = GridSearchCV(TopicModel(), {"n_topics": [1, 2, 3]}, **folds)
    assert search.fit(counts, groups=planted.patients).best_params_ == {"n_topics": 3}


def test_score_of_one_topic_is_minus_the_entropy(planted):
    shares = planted.counts.sum() / planted.counts.sum().sum()
    score = TopicModel(1).fit(planted.counts).score(planted.counts)
    assert score == pytest.approx(shares @ np.log(shares), abs=0.002)  # half the cells are scored


def test_a_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    samples, clusters = 600, 20_000
    rows = np.repeat(np.arange(samples), 12)
    columns = rng.integers(30, size=len(rows)) + 10_000 * (rows % 2)
    counts = sparse.coo_array((np.full(len(rows), 50), (rows, columns)), (samples, clusters))
    TopicModel(2).fit(np.eye(10))  # compile outside the measurement
    tracemalloc.start()
    theta = TopicModel(2).fit_transform(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples * clusters * 8 / 5
    assert set(theta[::2].argmax(axis=1)) | set(1 - theta[1::2].argmax(axis=1)) in ({0}, {1})


def test_sparse_and_dense_loops_agree(planted):
    padded = np.hstack([planted.counts, np.zeros((len(planted.counts), 200))])
    theta = TopicModel(3, eta=1e-3).fit_transform(planted.counts.to_numpy())
    np.testing.assert_allclose(TopicModel(3, eta=1e-3).fit_transform(padded), theta, atol=1e-4)


def test_other_containers_give_the_same_fit(planted):
    counts = planted.counts // 500
    theta = TopicModel(2).fit_transform(counts)
    long = counts.rename_axis(index="tube", columns="leiden").stack()
    cells = SimpleNamespace(obs=long.index.repeat(long).to_frame(index=False).astype("category"))
    model = TopicModel(2, sample_column="tube", cluster_column="leiden")
    np.testing.assert_allclose(model.fit_transform(cells).loc[theta.index], theta, atol=1e-8)
    for same in counts.astype("Int64"), counts.astype(pd.SparseDtype(int, 0)):
        np.testing.assert_allclose(TopicModel(2).fit_transform(same), theta, atol=1e-8)
    with pytest.raises(InputError, match=r"no column 'sample' in \.obs"):
        TopicModel(2).fit(cells)


@pytest.mark.parametrize(
    ("value", "words"),
    [(-1, "Negative"), (np.nan, "Missing"), (np.inf, "infinite"), (2.5, "not percentages")],
)
def test_bad_counts_are_named(planted, value, words):
    counts = planted.counts.astype(float)
    counts.loc["P03_V1", "cluster_4"] = value
    with pytest.raises(InputError, match=words) as refusal:
        TopicModel(2).fit(counts)
    assert "'P03_V1'" in str(refusal.value) and "'cluster_4'" in str(refusal.value)
    with pytest.raises(InputError, match=words):
        TopicModel(2).fit(sparse.csr_matrix(counts.to_numpy()))


@pytest.mark.parametrize(
    ("counts", "options", "words"),
    [
        (np.eye(3), {"n_topics": 4}, "more than the data can hold.*at most 3"),
        ([[1, 2, 3], [2, 4, 6], [3, 6, 9]], {"n_topics": 2}, "at most 1"),
        (np.zeros((3, 3)), {}, "Every count is zero"),
        (pd.DataFrame({"id": ["a"], "x": [1]}), {}, "'id' do not hold numbers"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), {}, "repeat the columns 'x'"),
        (np.eye(3), {"n_topics": "auto"}, "n_topics must be a whole number"),
        (np.eye(3), {"alpha": 0}, "alpha must be a positive number"),
        (np.eye(3), {"method": "vb"}, "method must be one of 'em', 'gibbs'"),
        (np.eye(3), {"method": "gibbs", "sweeps": 500}, "at least 4 draws"),
    ],
)
def test_refusals(counts, options, words):
    with pytest.raises(InputError, match=words):
        TopicModel(**options).fit(counts)


def test_an_empty_sample_is_named_and_does_not_move_beta(planted):
    counts = planted.counts.copy()
    counts.loc["blank"] = 0
    model = TopicModel(3)
    with pytest.warns(UserWarning, match="'blank' have no cells"):
        model.fit_transform(counts)
    np.testing.assert_array_equal(model.components_, TopicModel(3).fit(planted.counts).components_)


@pytest.mark.parametrize(
    ("options", "words"), [({"max_iter": 30}, "after 30 EM steps"), (SHORT_CHAIN, "split R-hat")]
)
def test_a_fit_that_has_not_converged_says_so(planted, options, words):
    shallow = planted.counts // 50  # with many cells, even a short chain's halves all but agree
    with pytest.warns(ConvergenceWarning, match=words):
        assert not TopicModel(3, **options).fit(shallow).converged_
