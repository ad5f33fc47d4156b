"""Quick, seeded runs of the benchmarks of false findings."""

import null_rates
import pytest
import single_tests


@pytest.mark.parametrize("design", ["small", "large", "melanoma", "yield"])
def test_no_supporting_test_rejects_too_often(design, request):
    """Fifty cohorts cannot judge one term, so each test's terms and features are pooled."""
    if design == "melanoma":
        request.getfixturevalue("data")
    pooled = single_tests.rejections(design, 50).groupby("test").sum().query("tested >= 500")
    assert {"rank_anova", "wilcoxon", "mixed"} <= set(pooled.index)
    rates = pooled["rejected"] / pooled["tested"]
    assert rates.between(0.015, single_tests.LIMIT).all(), rates


@pytest.mark.parametrize("design", ["age", "batch", "three_a_group", "unequal_yield"])
def test_an_outcome_that_does_nothing_seldom_has_a_finding(design):
    """At a true rate of 5%, seven findings in 40 cohorts have a chance of 0.3%."""
    assert null_rates.rates(design, 40, supporting=False)["primary"].max() < 7 / 40


@pytest.mark.parametrize("design", ["three_a_group", "few_of_low_yield"])
def test_nor_has_it_among_the_populations(design):
    """At 5%, ten findings in 15 cohorts and four kinds have a chance of about 1%."""
    assert null_rates.rates(design, 15, populations=True)["primary"].sum() < 10 / 15
