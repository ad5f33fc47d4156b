"""Several panels in one model. benchmarks/topic_truth.py measures it on more cohorts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from cytotopics.errors import InputError
from cytotopics.simulate.counts import planted_counts, planted_panels
from cytotopics.topics import FrozenTopics, TopicModel, analyse_topics, stratify

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def cohort():
    return planted_panels(3, patients=60, visits=1, clusters=15, stray=0.15, seed=1)


@pytest.fixture(scope="module")
def joint(cohort):
    counts, panels = cohort.counts, cohort.panels
    return analyse_topics(counts, cohort.patients, {}, panels=panels, max_k=4, bootstrap=40)


def theta_of(model, counts):
    return model.score(counts)[0].set_index("sample")


def lost(counts, *panels):
    return counts.assign(**{cluster: np.nan for cluster in counts if cluster[0] in panels})


def test_panels_that_each_miss_a_topic_find_all_together(cohort, joint, partners):
    assert joint.diagnostics["k"] == 3 and not joint.notices
    table = joint.topic_clusters
    order = partners(table["weight"].fillna(0).to_numpy().reshape(3, -1), cohort.beta)
    fitted, true = joint.sample_topics.iloc[:, 1:].to_numpy(), cohort.theta.to_numpy()[:, order]
    assert np.corrcoef(fitted.ravel(), true.ravel())[0, 1] > 0.95
    by_panel = table.groupby(["topic", table["cluster"].map(cohort.panels)])
    np.testing.assert_allclose(by_panel["weight"].sum(), 1)
    shares = (table["weight"] / np.exp(table["lift"])).groupby(by_panel.ngroup()).sum()
    np.testing.assert_allclose(shares, 1)
    assert all(f"{panel}:" in " ".join(joint.topics["name"]) for panel in "ABC")


def test_the_fit_is_a_fixed_point_of_plain_em_in_each_panel(cohort):
    counts = cohort.counts.dropna()
    tubes = counts.T.groupby(cohort.panels).transform("sum").T
    counts = (1e9 * counts / tubes).round().to_numpy()  # tubes of one size need no weights
    model = TopicModel(3, panels=dict(enumerate(cohort.panels.values())), alpha=1e6, eta=1e5)
    theta, beta = model.fit_transform(counts), model.components_
    ratio = counts / (theta @ beta)
    by_sample = theta * (ratio @ beta.T) + 1e6
    by_cluster = (beta * (theta.T @ ratio) + 1e5).reshape(3, 3, -1)
    for now, cells in (theta, by_sample), (beta.reshape(3, 3, -1), by_cluster):
        np.testing.assert_allclose(cells / cells.sum(axis=-1, keepdims=True), now, atol=1e-6)


@pytest.mark.parametrize("alpha", [None, 16.67])
def test_losing_tubes_does_not_move_the_average_theta(alpha):
    whole = planted_panels(3, missing=0, patients=300, visits=1, stray=0.15, cells=3000, seed=2)
    model = TopicModel(3, panels=whole.panels, alpha=alpha).fit(whole.counts)
    theta = model.transform(whole.counts)
    assert theta["topic_1"].mean() - theta["topic_3"].mean() > 0.2  # so an even split would show
    for panels in "A", "B", "C", "AB", "AC", "BC":
        shift = (model.transform(lost(whole.counts, *panels)) - theta).mean()
        assert shift.abs().max() < 0.03


def test_a_panel_does_not_gain_by_its_cells_and_a_tiny_tube_has_little_say(cohort, joint):
    counts, theta = cohort.counts, theta_of(joint.model, cohort.counts)
    first = [cluster for cluster in counts if cluster[0] == "A"]
    deep = counts.assign(**{cluster: 100 * counts[cluster] for cluster in first})
    assert (theta_of(joint.model, deep) - theta).abs().max().max() < 0.002
    refitted = TopicModel(3, panels=cohort.panels).fit_transform(deep)
    assert (refitted - theta).abs().max().max() < 0.02
    without = lost(counts.dropna(), "A")
    one_cell = without.fillna({first[0]: 1}).fillna(0)
    assert (theta_of(joint.model, one_cell) - theta_of(joint.model, without)).max().max() < 0.02


def test_intervals_widen_as_tubes_go_missing(cohort, joint):
    table = joint.sample_topic_intervals
    tubes = table["sample"].map(cohort.counts.notna().sum(axis=1) // 15)
    width = (table["high"] - table["low"]).groupby(tubes).mean()
    assert width[1] > 1.5 * width[2] and width[2] > width[3]


def test_a_stored_model_scores_a_specimen_alone_and_a_study_without_a_panel(cohort, joint):
    model = FrozenTopics.model_validate_json(joint.model.model_dump_json())
    fitted = joint.sample_topic_intervals["weight"].to_numpy().reshape(-1, 3)
    row = cohort.counts.isna().sum(axis=1).argmax()
    alone = theta_of(model, cohort.counts.iloc[[row], ::-1])
    np.testing.assert_allclose(alone.iloc[0], fitted[row], atol=1e-6)
    blank = lost(cohort.counts, "B")
    absent = blank.dropna(axis=1, how="all")
    for given, expected in zip(model.score(absent), model.score(blank), strict=True):
        pd.testing.assert_frame_equal(given, expected)
    assert model.score(absent)[1]["poor_fit"].mean() < 0.15
    swapped = {"A:cluster_1": "A:cluster_15", "A:cluster_15": "A:cluster_1"}
    assert model.score(cohort.counts.dropna().rename(columns=swapped))[1]["poor_fit"].mean() > 0.8
    with pytest.raises(InputError, match="lack 'A:cluster_2'"):
        model.score(absent.drop(columns="A:cluster_2"))


def test_gibbs_agrees_with_em(cohort, joint):
    model = TopicModel(3, panels=cohort.panels, method="gibbs", burn_in=20, sweeps=60)
    with pytest.warns(ConvergenceWarning):  # so short a chain
        model.fit(cohort.counts)
    gap = model.transform(cohort.counts) - theta_of(joint.model, cohort.counts)
    assert 0 < gap.abs().max().max() < 0.02


def test_one_named_panel_is_no_panel(planted):
    options = {"k": 2, "bootstrap": 20}
    plain = analyse_topics(planted.counts, planted.patients, {}, **options)
    panels = dict.fromkeys(planted.counts, "only")
    named = analyse_topics(planted.counts, planted.patients, {}, panels=panels, **options)
    assert named.model.model_dump_json() == plain.model.model_dump_json()
    pd.testing.assert_frame_equal(named.topics, plain.topics)


def test_min_abundance_is_within_the_panel_and_order_has_no_effect(cohort):
    counts = cohort.counts * [1 if cluster[0] == "A" else 1000 for cluster in cohort.counts]
    first, second = (
        analyse_topics(table, cohort.patients, {}, panels=cohort.panels, k=3, bootstrap=0).model
        for table in (counts, counts.iloc[::-1, ::-1])
    )
    assert sum(cluster[0] == "A" for cluster in first.clusters) > 10
    assert first.model_dump_json() == second.model_dump_json()


def test_panels_of_which_no_specimen_has_a_tube_are_left_out(cohort):
    counts, options = lost(cohort.counts, "A", "B"), {"k": 2, "bootstrap": 0}
    named = analyse_topics(counts, cohort.patients, {}, panels=cohort.panels, **options)
    alone = analyse_topics(counts.filter(like="C:").dropna(), cohort.patients, {}, **options)
    pd.testing.assert_frame_equal(named.sample_topics, alone.sample_topics)


def test_stratification_takes_missing_tubes(cohort, joint):
    levels = {"first": (cohort.theta["topic_1"] > 0.5).groupby(cohort.patients).first()}
    theta = theta_of(joint.model, cohort.counts)
    scores = stratify(theta, cohort.counts, cohort.patients, levels, 0, cohort.panels)
    assert (scores["auc"] > 0.75).all()


def test_refusals(cohort):
    counts, model = cohort.counts.dropna(), TopicModel(2, panels=cohort.panels)
    with pytest.raises(InputError, match=r"Missing values.*'A:cluster_3'"):
        model.fit(counts.assign(**{"A:cluster_3": np.nan}))
    with pytest.raises(InputError, match="'stray' are in no panel"):
        model.fit(counts.assign(stray=1))
    with pytest.raises(InputError, match="panels 'B' have no cells"):
        model.fit(lost(counts, "B"))
    with pytest.raises(InputError, match="No specimen has a tube of 'C' and also one of"):
        model.fit(pd.concat([lost(counts[:9], "C"), lost(counts[9:], "A", "B")]))


def test_cells_that_two_panels_both_see_make_no_further_topics():
    planted, rng = planted_counts(3, patients=30, stray=0.25, seed=1), np.random.default_rng(1)
    shares = planted.counts.div(planted.counts.sum(axis=1), axis=0)
    tubes = (
        pd.DataFrame(rng.multinomial(20_000, shares), shares.index, f"{panel}:" + shares.columns)
        for panel in "ab"
    )
    counts = pd.concat(tubes, axis=1)
    panels = {cluster: cluster[0] for cluster in counts}
    found = analyse_topics(counts, planted.patients, {}, panels=panels, bootstrap=0, max_k=5)
    assert found.diagnostics["k"] == 3
