"""Changes within a topic are found where they were planted, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cytotopics.simulate.counts import planted_counts
from cytotopics.stats.content.table import topic_content
from cytotopics.study.design import Design, Group, Measure
from cytotopics.wording.warnings import warning

PLANTED = planted_counts(3, patients=40, visits=2, clusters=15, seed=4)
THETA, BETA = PLANTED.theta, PLANTED.beta
SAMPLES = pd.DataFrame({"patient": PLANTED.patients, "time": PLANTED.times})
PATIENT, NAMES = pd.factorize(PLANTED.patients)
LATER = (PLANTED.times == "V2").to_numpy()
BY_TIME = Design(SAMPLES, ("V1", "V2"))
PARTS = BETA.mul(THETA.mean(), axis=0) / (THETA.mean() @ BETA)
OWN = "topic_1", BETA.loc["topic_1"][PARTS.loc["topic_1"] > 0.7].idxmax()


def draw(folds=1, theta=THETA, beta=BETA, pair=OWN, shifts=1, cells=50_000, seed=0):
    """Counts in which the weight of `pair` is multiplied by each sample's `folds`."""
    rng, shares = np.random.default_rng(seed), theta @ beta
    shares[pair[1]] += (folds - 1) * theta[pair[0]] * beta.loc[pair]
    shares *= rng.lognormal(0, 0.2, (len(NAMES), beta.shape[1]))[PATIENT] * shifts
    shares *= rng.lognormal(0, 0.12, shares.shape)
    counts = rng.multinomial(cells, shares.div(shares.sum(axis=1), axis=0))
    return pd.DataFrame(counts, theta.index, beta.columns)


def table_of(counts, design=BY_TIME, factor="time", theta=THETA, beta=BETA, **more):
    found = topic_content(design, factor, counts, theta, beta, **more)
    return found.table.set_index(["topic", "cluster"]).sort_index()


def found(table):
    return list(table.index[table["q"] < 0.05])


def with_outcome(outcome, **more):
    return Design(SAMPLES.assign(**more.pop("columns", {})), ("V1", "V2"), (outcome,), **more)


def halves():
    return Group("arm", pd.Series(np.where(np.arange(40) < 20, "a", "b"), NAMES), ("a", "b"))


@pytest.mark.parametrize("fold", [2, 0.4])
def test_a_change_in_a_large_cluster_is_found_and_leaves_the_rest_of_its_topic_alone(fold):
    table = table_of(draw(np.where(LATER, fold, 1)))
    assert BETA.loc[OWN] > 0.15
    assert found(table) == [OWN]
    row = table.loc[OWN]
    assert row["low"] < np.log(fold) < row["high"] < row["low"] + 0.4
    assert (row["term"], row["n"], row["rivals"]) == ("V2 vs V1", 40, [])


def test_more_of_the_same_topic_is_no_change_even_if_the_plain_fit_is_bent():
    theta = THETA * np.where(LATER[:, None], [4, 1, 1], 1)
    theta = theta.div(theta.sum(axis=1), axis=0)
    bent = BETA * np.random.default_rng(0).lognormal(0, 0.2, BETA.shape)
    bent = bent.div(bent.sum(axis=1), axis=0)
    tables = [table_of(draw(theta=theta, seed=n), theta=theta, beta=bent) for n in range(6)]
    assert sum(bool(found(table)) for table in tables) <= 1
    assert 0.3 < pd.concat(tables)["p"].median() < 0.75


def test_with_one_topic_it_is_a_paired_t_test_of_log_ratios():
    theta, beta = pd.DataFrame({"topic_1": 1.0}, THETA.index), BETA[:1] * 0 + 1 / 15
    counts = draw(np.where(LATER, 1.3, 1), theta, beta)
    logs = np.log(counts)
    ratios = logs[OWN[1]] - logs.drop(columns=OWN[1]).mean(axis=1)
    paired = stats.ttest_rel(ratios[LATER], ratios[~LATER]).confidence_interval()
    row = table_of(counts, theta=theta, beta=beta).loc[OWN]
    # The variances are moderated, and the other clusters weighted.
    assert [row["low"], row["high"]] == pytest.approx(list(paired), abs=0.015)


def test_a_change_that_two_topics_would_explain_alike_names_the_other():
    """The two rise and fall nearly together, and share the cluster."""
    pair, theta, beta = ("topic_1", "cluster_2"), THETA.copy(), BETA.copy()
    ratio = np.random.default_rng(0).normal(0.5, 0.02, len(theta))
    theta["topic_1"], theta["topic_2"] = (1 - THETA["topic_3"]).to_numpy() * [ratio, 1 - ratio]
    beta["cluster_2"] = [0.1, 0.1, 0.0001]
    beta = beta.div(beta.sum(axis=1), axis=0)
    table = table_of(draw(np.where(LATER, 3, 1), theta, beta, pair), theta=theta, beta=beta)
    (first,) = found(table)
    assert {first, *table.loc[first, "rivals"]} >= {pair, ("topic_2", "cluster_2")}


def test_repeated_tubes_and_the_order_of_rows_change_nothing():
    counts = draw(np.where(LATER, 2, 1))

    def twice(first, second):
        return pd.concat([first, second.rename(index="{} again".format)]).iloc[::-1]

    design = Design(twice(SAMPLES, SAMPLES), ("V1", "V2"))
    split = table_of(twice(counts // 3, counts - counts // 3), design, theta=twice(THETA, THETA))
    pd.testing.assert_frame_equal(split, table_of(counts), rtol=1e-5)


@pytest.mark.parametrize("role", ["batch", "age"])
def test_what_batch_or_a_covariate_explains_is_not_put_down_to_the_outcome(role):
    other = ((PATIENT >= 20) ^ (PATIENT % 5 == 0)).astype(float)
    counts = draw(shifts=np.where(BETA.columns == OWN[1], 3 ** other[:, None], 1))
    known = (
        {"columns": {"batch": other.astype(str)}}
        if role == "batch"
        else {"covariates": pd.DataFrame({"age": 40 + 20 * other}, SAMPLES.index)}
    )
    assert OWN[1] in dict(found(table_of(counts, with_outcome(halves()), "arm"))).values()
    adjusted = table_of(counts, with_outcome(halves(), **known), "arm")
    assert found(adjusted) == []
    assert set(adjusted["adjusted_for"]) == {role}


def test_an_ordered_outcome_gives_the_fold_per_level_and_a_number_that_between_quartiles():
    levels = pd.Series((np.arange(40) % 3).astype(str), NAMES)
    design = with_outcome(Group("dose", levels, ("0", "1", "2"), ordered=True))
    ordered = table_of(draw(1.6 ** (PATIENT % 3)), design, "dose")
    design = with_outcome(Measure("age", pd.Series(np.arange(40.0) ** 3, NAMES)))
    measured = table_of(draw(1.6 ** (PATIENT / 20)), design, "age")
    for table in (ordered, measured):
        assert table["q"].idxmin() == OWN in found(table)
        assert table.loc[OWN, "low"] < np.log(1.6) < table.loc[OWN, "high"]


def test_fewer_cells_at_one_visit_are_no_change():
    assert found(table_of(draw(cells=np.where(LATER, 300, 100_000)))) == []


def test_each_panel_is_tested_in_the_specimens_that_have_it():
    """The second panel cannot tell the first two topics apart."""
    blind = BETA.copy()
    blind.loc["topic_2"] = blind.loc["topic_1"]
    second = draw(beta=blind, seed=1).add_prefix("b:").astype(float)
    second[PATIENT < 8] = np.nan
    counts = draw(np.where(LATER, 2, 1)).join(second)
    panels = {cluster: "b" if cluster in second else "a" for cluster in counts}
    table = table_of(counts, beta=BETA.join(blind.add_prefix("b:")), panels=panels)
    assert found(table) == [OWN]
    assert (table.loc[OWN, "n"], table.loc[("topic_1", f"b:{OWN[1]}"), "n"]) == (40, 32)


def test_a_topic_that_is_remade_throughout_gets_a_warning():
    shifts = np.random.default_rng(1).lognormal(0, 1, 15) ** LATER[:, None]
    notices = topic_content(BY_TIME, "time", draw(shifts=shifts), THETA, BETA).notices
    assert "For 'V2 vs V1', too many clusters deviate" in warning(notices[0])


@pytest.mark.parametrize(
    ("patients", "clusters", "reason"),
    [(4, 15, "too few patients for so many terms"), (40, 5, "3 more clusters than topics")],
)
def test_too_small_a_study_gets_a_reason_and_no_numbers(patients, clusters, reason):
    theta = THETA[patients > PATIENT]
    given = draw(), theta, BETA.iloc[:, :clusters]
    content = topic_content(BY_TIME.of(theta.index), "time", *given)
    assert len(content.table) == 3 * clusters
    assert content.table[["log_fold", "p", "q"]].isna().all(axis=None)
    assert reason in warning(content.notices[0])


def test_a_large_change_in_few_patients_does_not_hide_in_the_fit():
    theta = THETA[PATIENT < 8]
    table = table_of(draw(np.where(LATER, 6, 1)), BY_TIME.of(theta.index), theta=theta)
    assert found(table) == [OWN]


def test_a_topic_that_is_scarce_at_baseline_is_not_remade_into_a_finding(data):
    """Melanoma's cluster 10 has the same share at every visit, whatever the topics."""
    folder = data / "melanoma"
    theta, beta = (
        pd.read_csv(folder / f"published_{x}.csv", index_col=0) for x in ("theta", "beta")
    )
    rows = pd.read_csv(folder / "supplementary_s1.csv", index_col=0).loc[theta.index]
    samples = pd.DataFrame({"patient": rows["PatientID"], "time": rows["Timepoint"]})
    design, theta = Design(samples, ("A", "B", "C")), theta.set_axis(beta.index, axis=1)
    table = table_of(rows, design, theta=theta, beta=beta)
    assert table.xs("cluster10", level="cluster")["q"].min() > 0.05
