"""Each method alone, against R (see make_reference.R), statsmodels and scipy.

Closed forms agree to rounding, tested at 1e-9. Looser tolerances give their reason.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score
from statsmodels.stats.proportion import confint_proportions_2indep

from cytotopics.effects import q_values
from cytotopics.stats import contingency as tables
from cytotopics.stats import mixed
from cytotopics.stats.cox import cox
from cytotopics.stats.patient_groups import _cut, _silhouette, group_patients
from cytotopics.stats.rank_anova import rank_anova
from cytotopics.stats.ranks import kruskal, rank_sum, signed_rank, spearman
from cytotopics.stats.survival import FollowUp, logrank
from cytotopics.wording.explanations import explain

R = json.loads(Path(__file__).with_name("more_r_reference.json").read_text())


def close(value, rel=1e-9):
    return approx(value, rel=rel, abs=0)


@pytest.mark.parametrize("name", ["dental", "panic", "panic2", "tree"])
def test_rank_anova_equals_nparld(data, reference, name):
    table, expected = pd.read_csv(data / "stats" / f"{name}.csv"), reference["rank_tests"][name]
    wide = table.assign(group=table.get("group", "")).pivot(
        index=["group", "subject"], columns="time", values="resp"
    )
    codes, levels = pd.factorize(wide.index.get_level_values("group"))
    fit = rank_anova(wide.to_numpy(dtype=float)[None], codes)
    for term, numbers in (expected["anova"] | expected.get("modified_box", {})).items():
        ours = fit.terms[{"Group": "group", "Time": "time", "Group:Time": "interaction"}[term]]
        assert ours.statistic[0] == close(numbers["Statistic"])
        assert ours.df[0] == close(numbers.get("df", numbers.get("df1")))
        assert ours.p[0] == close(numbers["p-value"])
    for (level, visit), effect in np.ndenumerate(fit.effects[0]):
        label = (f"Group{levels[level]}:" if len(levels) > 1 else "") + f"Time{wide.columns[visit]}"
        assert effect == close(expected["relative_effects"][label]["RTE"])


def test_rank_anova_refuses_ranks_without_variance():
    answer = rank_anova(np.tile([1.0, 2.0], (1, 8, 1)), np.zeros(8, dtype=int)).terms["time"]
    assert np.isnan(answer.p[0]) and "no variance" in explain(answer.notes(1)[0])


@pytest.mark.parametrize("case", R["rank_sum"])
def test_rank_sum_equals_r(case):
    values = np.array([case["x"] + case["y"]])
    ours = rank_sum(values, np.arange(values.size) < len(case["x"]), 6)
    assert ours.statistic[0] == len(case["x"]) * len(case["y"]) - case["statistic"]
    assert ours.p[0] == close(case["p"])
    # Without an exact test, R finds the limits by a root search.
    assert (ours.low[0], ours.high[0]) == approx((case["low"], case["high"]), abs=1e-6)
    assert ours.estimate[0] == np.median(np.subtract.outer(case["x"], case["y"]))
    assert not ours.exact[0] or ours.estimate[0] == close(case["estimate"])


@pytest.mark.parametrize("case", R["signed_rank"])
def test_signed_rank_equals_r(case):
    ours = signed_rank(np.array([case["x"]], dtype=float), 6)
    assert (ours.statistic[0], ours.p[0]) == (case["statistic"], close(case["p"]))
    if 0 not in case["x"]:  # R leaves patients who do not change out of its estimate
        assert (ours.low[0], ours.high[0]) == approx((case["low"], case["high"]), abs=1e-6)
        assert ours.estimate[0] == approx(case["estimate"], abs=1e-6)


def test_a_small_level_is_tested_exactly_against_a_large_one():
    ours = rank_sum(np.arange(63.0)[None], np.arange(63) < 3, 6)
    assert ours.p[0] == close(2 / (63 * 62 * 61 / 6))


def test_three_against_three_has_no_interval():
    ours = rank_sum(np.arange(6.0)[None], np.arange(6) > 2, 6)
    assert ours.p[0] == approx(0.1) and np.isnan(ours.low[0])
    assert "cannot fall below 0.05" in explain(ours.notes(1)[0])


@pytest.mark.parametrize("case", R["spearman"])
def test_spearman_equals_r(case):
    ours = spearman(np.array([case["x"]]), np.array(case["y"]), 6)
    assert (ours.estimate[0], ours.p[0]) == close((case["estimate"], case["p"]))
    assert ours.low[0] < ours.estimate[0] < ours.high[0]


def test_perfect_correlation_is_not_certain():
    assert spearman(np.arange(10.0)[None], np.arange(10.0), 6).p[0] == close(2 / 3628800)


@given(st.integers(0, 10_000), st.sampled_from([1, 8]))
def test_rank_tests_equal_scipy_feature_by_feature(seed, digits):
    values = np.random.default_rng(seed).normal(size=(3, 21)).round(digits)
    codes = np.arange(21) % 3
    three, two = kruskal(values, codes, 6), rank_sum(values, codes == 1, 6)
    for f, feature in enumerate(values):
        assert three.p[f] == close(stats.kruskal(*(feature[codes == c] for c in range(3))).pvalue)
        method = "exact" if len(set(feature)) == 21 else "asymptotic"
        expected = stats.mannwhitneyu(feature[codes == 1], feature[codes != 1], method=method)
        assert two.p[f] == close(expected.pvalue)


@pytest.mark.parametrize("case", R["tables"])
def test_tables_equal_r(case):
    table = np.array(case["table"])
    ours = tables.contingency(table, 6, np.random.default_rng(0))
    assert ours.exact == (stats.contingency.expected_freq(table).min() < 5)
    assert ours.p == close(case["fisher" if ours.exact else "chi_squared"])


def test_random_tables_approach_the_exact_test(monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLES", 10)
    ours = tables.contingency(np.array(R["tables"][1]["table"]), 6, np.random.default_rng(0))
    assert ours.p == approx(R["tables"][1]["fisher"], abs=0.003)  # four standard errors
    assert "random tables" in explain(ours.notes(1)[0])


def test_difference_of_shares_equals_statsmodels():
    ours = tables.contingency(np.array([[15, 9], [7, 19]]), 6, np.random.default_rng(0))
    expected = confint_proportions_2indep(19, 26, 9, 24, method="newcomb")
    assert (ours.low, ours.high) == close(expected)


@pytest.mark.parametrize("model", ["plain", "adjusted"])
def test_cox_with_ties_equals_r(model):
    table, expected = pd.DataFrame(R["survival"]["data"]), R["survival"][model]
    follow_up = FollowUp(table["time"].to_numpy(float), table["event"].to_numpy(bool))
    covariates = table[["age"] if model == "adjusted" else []].to_numpy(float)
    ours = cox(table["x"].to_numpy()[None], covariates, follow_up)
    found = np.log(ours.estimate[0]), ours.low[0], ours.p[0], ours.ph_p[0]
    # Both programs iterate.
    assert found == close(tuple(expected[key] for key in ("coef", "low", "p", "ph_p")), 1e-5)


def test_logrank_of_three_groups_equals_r():
    table = pd.DataFrame(R["survival"]["data"])
    follow_up = FollowUp(table["time"].to_numpy(float), table["event"].to_numpy(bool))
    ours = logrank(table["arm"].to_numpy()[None], 3, follow_up)
    assert (ours.statistic[0], ours.df[0]) == (close(R["survival"]["three_arms"]), 2)


def test_cox_gives_no_number_when_a_feature_orders_the_events():
    follow_up = FollowUp(np.arange(1.0, 13), np.ones(12, dtype=bool))
    doses = np.array([np.arange(12.0), np.random.default_rng(0).random(12)])
    ours = cox(doses, np.empty((12, 0)), follow_up)
    assert list(np.isnan(ours.p)) == list(np.isnan(ours.estimate)) == [True, False]
    assert "does not converge" in explain(ours.notes(2)[0])


def test_cox_notices_a_hazard_that_reverses():
    duration = np.concatenate([np.arange(1, 16), np.arange(100, 115), np.arange(40, 70)])
    follow_up = FollowUp(duration.astype(float), np.ones(60, dtype=bool))
    ours = cox(np.repeat([[1.0, 0.0]], 30, axis=1), np.empty((60, 0)), follow_up)
    assert ours.ph_p[0] < 0.001 and "seems to change over follow-up" in explain(ours.notes(1)[0])


@pytest.fixture(scope="module")
def repeated():
    """Twenty patients in two arms, with missed visits: long, wide, and the design's rows."""
    long = pd.DataFrame(R["mixed"]["data"])
    wide = long.pivot(index="patient", columns="visit", values="y").to_numpy()[None]
    patients = long.groupby("patient").first()
    rows = np.column_stack([np.eye(6)[3 * long["arm"] + long["visit"]], long["age"]])
    return long, (wide, np.eye(2)[patients["arm"]], patients[["age"]].to_numpy()), rows


def test_mixed_model_equals_nlme_and_statsmodels(repeated):
    long, inputs, rows = repeated
    answers = mixed.mixed_model(*inputs, {str(i): np.eye(6)[[i]] for i in range(6)})
    means = [answer.estimate[0] for answer in answers.values()]
    # All three search for the ratio of variances, to about four digits.
    assert means == approx(R["mixed"]["cell_means"], abs=1e-4)
    fit = sm.MixedLM(long["y"].to_numpy(), rows, long["patient"]).fit()
    assert means == approx(fit.fe_params[:6], abs=1e-4)


def test_mixed_errors_equal_refits_without_each_patient(repeated):
    long, inputs, rows = repeated
    patient, y = long["patient"].to_numpy(), long["y"].to_numpy()
    covariance = np.eye(len(y)) + R["mixed"]["ratio"] * (patient == patient[:, None])
    contrasts = np.kron([[-1, 1]], [[-1, 1, 0], [-1, 0, 1]])

    def refit(kept):
        return contrasts @ sm.GLS(y[kept], rows[kept], covariance[kept][:, kept]).fit().params[:6]

    estimate = refit(patient >= 0)
    moves = np.array([refit(patient != left_out) - estimate for left_out in range(20)])
    wald = estimate @ np.linalg.solve(moves.T @ moves * 19 / 20, estimate)
    ours = mixed.mixed_model(*inputs, {"interaction": contrasts})["interaction"]
    hotelling = wald / 2 * ours.df2[0] / (ours.df2[0] + 1)
    assert ours.statistic[0] == close(hotelling, 1e-3)  # the ratio of variances is nlme's
    assert 10 < ours.df2[0] < 17


def test_one_visit_is_ordinary_regression():
    rng = np.random.default_rng(0)
    y, age, arm = rng.normal(size=30), rng.normal(size=(30, 1)), np.eye(2)[np.arange(30) % 2]
    ours = mixed.mixed_model(y[None, :, None], arm, age, {"arm": np.array([[-1, 1]])})["arm"]
    fit = sm.OLS(y, np.column_stack([np.ones(30), arm[:, 1], age])).fit(cov_type="HC3")
    assert ours.estimate[0] == close(fit.params[1])
    assert ours.statistic[0] == close(fit.tvalues[1] ** 2 * 30 / 29, 1e-8)


def test_mixed_errors_hold_when_variance_differs_by_visit_and_level():
    """Six noisy patients against thirty; 2,000 null features put 7.5% five errors above 5%."""
    rng = np.random.default_rng(0)
    arm = np.arange(36) < 6
    noise = rng.normal(size=(2000, 36, 3)) * [3, 0.3, 0.3] * (1 + arm[:, None])
    contrasts = {
        "group": np.kron([[-1, 1]], np.ones((1, 3))),
        "interaction": np.kron([[-1, 1]], [[-1, 1, 0], [-1, 0, 1]]),
    }
    values = noise + rng.normal(size=(2000, 36, 1))
    answers = mixed.mixed_model(values, np.eye(2)[1 * arm], np.empty((36, 0)), contrasts)
    assert all(0.02 < (answer.p < 0.05).mean() < 0.075 for answer in answers.values())


def test_planted_patient_groups_are_found_and_stable():
    rng = np.random.default_rng(0)
    planted = np.repeat([0, 1, 2], [12, 9, 6])
    theta = np.eye(3)[:, planted, None] * 0.7 + 0.1 + rng.normal(0, 0.02, (3, 27, 4))
    theta[:, 0, :2] = theta[:, 1, 2:] = np.nan  # two patients who share no visit
    groups = group_patients(theta, None)
    assert list(groups.codes) == list(planted)
    assert groups.stability(rng).min() > 0.95
    assert group_patients(rng.random((3, 40, 3)), 4).stability(rng).mean() < 0.6


def test_one_outlier_is_not_chosen_as_the_only_other_group():
    shares = np.r_[0.1 + np.arange(5) / 100, 0.2 + np.arange(5) / 100, 0.99]
    groups = group_patients(np.array([shares, 1 - shares])[..., None], None)
    assert np.bincount(groups.codes).tolist() == [5, 5, 1]


def test_tied_distances_still_give_as_many_groups_as_were_asked_for():
    corners = np.repeat(np.eye(4), 2, axis=1)[..., None]  # four pairs, all equally far apart
    sizes = [np.bincount(group_patients(corners, k).codes).tolist() for k in (2, 3, 4)]
    assert sizes == [[6, 2], [4, 2, 2], [2, 2, 2, 2]]


def test_levels_with_equal_mean_ranks_have_no_effect_at_all():
    for n in range(12, 120, 6):
        ours = kruskal(np.arange(float(n))[None], np.resize([0, 1, 2, 2, 1, 0], n), 2)
        assert (ours.estimate[0], ours.p[0]) == (0, 1)


@pytest.mark.parametrize(("others", "rank"), [(39, 0), (79, 1), (119, 2)])
def test_an_exact_p_of_five_percent_does_not_pass(others, rank):
    values = np.arange(others + 1.0)
    p = rank_sum(np.array([values, -values]), values == rank, 6).p
    assert list(p) == close([0.05] * 2) and not (p < 0.05).any()


def test_q_values_equal_scipy():
    p = np.random.default_rng(0).random(60).round(2) ** 3
    np.testing.assert_array_equal(q_values(p), stats.false_discovery_control(p))


@pytest.mark.parametrize("k", [2, 5, 19])
def test_cuts_and_silhouettes_equal_scipy_and_scikit_learn(k):
    points = np.random.default_rng(k).normal(size=(20, 3))
    tree, distances = linkage(points, "complete"), cdist(points, points)
    codes = _cut(tree, k)
    assert adjusted_rand_score(codes, fcluster(tree, k, "maxclust")) == 1
    assert _silhouette(distances, codes) == close(silhouette_score(points, codes))
