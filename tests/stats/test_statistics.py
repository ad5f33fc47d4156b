"""`run_tests` on planted cohorts: who is counted, how rows are corrected, and odd studies."""

import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests

from cytotopics.errors import InputError
from cytotopics.features import FeatureSet, study_features
from cytotopics.notices import Notice
from cytotopics.stats import run_tests
from cytotopics.stats.effect_table import packed_codes, with_codes
from cytotopics.stats.limits import require_testable
from cytotopics.study.design import Group, Measure
from cytotopics.wording.explanations import in_words
from cytotopics.wording.warnings import warning

NUMBERS = ["estimate", "low", "high", "statistic", "df", "p", "q"]
KEY = ["feature", "test", "outcome", "term", "time", "question", "comparison"]
RATIOS = {"r": (["c1", "c2"], ["c3"])}
TABLES = ["tests", "patient_groups", "patient_tree", "patient_values", "kaplan_meier"]

pytestmark = pytest.mark.filterwarnings("error")


def run(design, theta, counts, extra=(), **settings):
    """Run the tests, and hold the table to what is true of every study."""
    given = {key: settings.pop(key, {}) for key in ("ratios", "top_clusters", "neighbours")}
    sets = [*study_features(theta, counts, **given), *extra]
    found = run_tests(design, sets, **settings)
    tests = in_words(found.tests)
    assert_frame_equal(in_words(with_codes(tests, packed_codes(found.tests))), tests)
    missing = tests["p"].isna()
    assert (missing == tests["note"].str.startswith("Not computed: ")).all()
    assert tests.loc[missing, NUMBERS].isna().all(axis=None)
    assert tests.loc[~missing, "p"].between(0, 1).all()
    assert not np.isinf(tests[NUMBERS].to_numpy(dtype=float)).any()
    assert ((tests["effect"] != "") == tests["estimate"].notna()).all()
    assert not tests.duplicated(KEY).any()
    json.dumps([found.summary, [each.facts for each in found.notices]], allow_nan=False)
    return replace(found, tests=tests)


def warnings(found):
    return [warning(each) for each in found.notices]


def with_outcome(design, position, **changes):
    return replace(design, outcomes=(replace(design.outcomes[position], **changes),))


def by_sample(design, by_patient):
    return by_patient.loc[design.samples["patient"]].set_axis(design.samples.index)


def only(design, theta, counts, samples):
    kept = replace(design, samples=design.samples.loc[samples])
    return kept, theta.loc[samples], counts.loc[samples]


@pytest.fixture(scope="module")
def planted(cohort):
    return run(*cohort(), ratios=RATIOS, top_clusters={"topic_1": ["c1", "c2", "c3"]})


def test_planted_effects_are_found_the_right_way_round(planted, row):
    for wanted, effect in [
        ({"test": "wilcoxon", "outcome": "arm", "time": "pre"}, "median shift, B minus A"),
        ({"test": "rank_anova", "term": "group"}, "relative effect, B minus A"),
        (
            {"test": "mixed", "term": "group"},
            "difference in logit, B minus A, averaged over visits",
        ),
        ({"term": "paired", "time": "pre to end"}, "pseudomedian change, end minus pre"),
    ]:
        found = row(planted.tests, feature="topic_1", **wanted)
        assert found["q"] < 0.001 and (found["direction"], found["effect"]) == ("higher", effect)
    found = row(planted.tests, feature="topic_1", test="mixed", term="group")
    assert found["low"] < 1.5 < found["high"]
    assert planted.tests.query("outcome == 'OS'")["q_outcome"].min() > 0.05


def test_families_are_corrected_apart(planted):
    for _, family in planted.tests.dropna(subset="p").groupby("family"):
        assert family["kind"].nunique() == 1
        assert list(family["q"]) == approx(multipletests(family["p"], method="fdr_bh")[1])
    about_arm = planted.tests.query("kind == 'topic' and outcome == 'arm' and question != 'time'")
    about_arm = about_arm.query("test != 'linear'")
    assert list(about_arm["q_outcome"]) == approx(multipletests(about_arm["p"], method="fdr_bh")[1])


def test_a_topic_is_checked_against_its_clusters(planted, row):
    found = row(planted.tests, feature="topic_1", test="wilcoxon", outcome="arm", time="pre")
    assert found["found_by_clusters"] and found["clusters_found"] == "c1; c2"  # c3 goes down
    assert not row(planted.tests, feature="topic_1", test="cox")["found_by_clusters"]


def test_a_topic_is_checked_against_neighbouring_fits(cohort, row):
    design, theta, counts = cohort()
    neighbours = {"fewer": 1 - theta[["topic_1"]], "more": theta * 0.9}
    tests = run(design, theta, counts, neighbours=neighbours).tests
    first, second = (
        row(tests, feature=topic, test="wilcoxon", outcome="arm", time="pre")
        for topic in ("topic_1", "topic_2")
    )
    assert (first["holds_with_fewer"], first["holds_with_more"]) == (False, True)
    assert first["p_more"] == first["p"] and pd.isna(second["holds_with_fewer"])
    assert_frame_equal(tests[KEY + NUMBERS], run(design, theta, counts).tests[KEY + NUMBERS])


def test_repeated_tubes_are_averaged(cohort, row):
    design, theta, counts = cohort()
    once = run(design, theta, counts)

    def twice(frame):
        return pd.concat([frame, frame.iloc[:20].rename(lambda sample: f"{sample} again")])

    design, theta, counts = (
        replace(design, samples=twice(design.samples)),
        *map(twice, (theta, counts)),
    )
    theta.iloc[0] += [0.01, -0.01, 0]
    theta.iloc[-20] -= [0.01, -0.01, 0]
    found = run(design, theta, counts)
    # A primary test also knows that twice the cells were counted.
    assert_frame_equal(*(x.tests.dropna(subset="q_outcome") for x in (found, once)))
    assert list(found.tests["estimate"]) == approx(once.tests["estimate"], abs=0.01, nan_ok=True)
    assert_frame_equal(found.patient_values, once.patient_values)
    assert found.summary["repeated_tubes"] == 20


def test_order_of_rows_and_columns_changes_nothing(cohort):
    design, theta, counts = cohort()
    found = run(design, theta, counts)
    shuffled = replace(design, samples=design.samples.sample(frac=1, random_state=0))
    again = run(shuffled, theta.iloc[::-1], counts.sample(frac=1, random_state=1).iloc[:, ::-1])
    assert_frame_equal(*(f.tests.set_index(KEY).sort_index() for f in (found, again)))
    for name in TABLES[1:]:
        assert_frame_equal(getattr(found, name), getattr(again, name))


def test_missing_values_drop_a_patient_from_their_own_tests_alone(cohort, row):
    design, theta, counts = cohort()
    arm, ldh, survival = design.outcomes
    ages = pd.DataFrame({"age": np.arange(24.0), "sex": ["f", "m", "m"] * 8}, design.patients)
    ages.loc["P05", "sex"] = np.nan
    ages = by_sample(design, ages)
    outcomes = (replace(arm, values=arm.values.iloc[2:]), ldh, survival)
    found = run(replace(design, outcomes=outcomes, covariates=ages), theta.drop("P09pre"), counts)
    for n, wanted in [
        (21, {"feature": "topic_1", "outcome": "arm", "time": "pre"}),
        (22, {"feature": "c1", "outcome": "arm", "time": "pre"}),
        (24, {"feature": "c1", "outcome": "ldh", "time": "pre"}),
        (21, {"feature": "c1", "test": "mixed", "term": "group"}),
        (24, {"feature": "c1", "term": "plain"}),
        (23, {"feature": "c1", "term": "adjusted"}),
    ]:
        assert row(found.tests, **wanted)["n"] == n
    assert any(
        "Covariate 'sex' is missing for samples of 'P05'" in text for text in warnings(found)
    )


def test_covariates_explain_away_a_confounded_effect(cohort, row):
    design, theta, counts = cohort(visits=("",), patients=60)
    cause = stats.logistic.ppf(theta["topic_1"]) + np.random.default_rng(1).normal(0, 0.05, 60)
    covariates = pd.DataFrame({"cause": cause, "site": ["a"] * 59 + ["b"]}, design.samples.index)
    tests = run(replace(design, covariates=covariates), theta, counts).tests
    assert abs(row(tests, feature="topic_1", test="mixed", term="group")["estimate"]) < 0.1
    copy = by_sample(design, design.outcomes[0].values.to_frame("arm"))
    tests = run(replace(design, covariates=copy), theta, counts).tests
    assert "cannot be told apart" in row(tests, feature="topic_1", term="group")["note"]


def test_a_slope_is_per_unit_of_the_measure(cohort, row):
    design, theta, counts = cohort()
    dose = Measure("dose", 10.0 * (design.outcomes[0].values == "B"))
    tests = run(replace(design, outcomes=(design.outcomes[0], dose)), theta, counts).tests
    slope, gap = (row(tests, feature="c1", test="mixed", term=t) for t in ("slope", "group"))
    assert (10 * slope["estimate"], slope["p"]) == approx((gap["estimate"], gap["p"]))


def test_small_levels_get_exact_tests_only(cohort, row):
    design, theta, counts = cohort(patients=8, effect=4)
    found = run(design, theta, counts)
    exact = row(found.tests, feature="topic_1", outcome="arm", time="pre")
    assert exact["exact"] and exact["p"] == approx(2 / 70)
    for test in ("rank_anova", "mixed"):
        note = row(found.tests, feature="topic_1", test=test, term="group")["note"]
        assert note.startswith("Not computed: fewer than two levels have 6 patients")


def test_three_small_levels_are_shuffled(cohort, row):
    design, theta, counts = cohort(patients=9, visits=("",))
    order = theta["topic_1"].sort_values().index
    thirds = with_outcome(design, 0, values=pd.Series([*"xxxyyyzzz"], order), levels=(*"xyz",))
    found = row(run(thirds, theta, counts).tests, feature="topic_1", test="kruskal")
    # Six of the 1,680 orderings part the levels as fully; the margin is four standard errors.
    assert found["n"] == 9 and found["p"] == approx(6 / 1680, abs=0.0024)


def test_later_visits_are_tested_only_from_a_landmark(cohort, planted, row):
    survival = planted.tests.query("outcome == 'OS'")
    assert set(survival.dropna(subset="p")["time"]) == {"pre"}
    assert "needs a landmark for 'end'" in row(survival, term="overall")["note"]

    design, theta, counts = cohort(patients=60)
    found = run(with_outcome(design, 2, landmarks={"end": 4.0}), theta, counts, patient_groups=2)
    duration, event = design.outcomes[2].duration, design.outcomes[2].event
    alive = duration.index[duration > 4]
    values = theta.loc[alive + "end", "topic_1"].to_numpy()
    sides = [
        stats.CensoredData.right_censored(duration[alive][side] - 4, event[alive][side] == 0)
        for side in (values > np.median(values), values <= np.median(values))
    ]
    ours = row(found.tests, feature="topic_1", test="logrank", time="end")
    assert (ours["n"], ours["p"]) == (len(alive), approx(stats.logrank(*sides).pvalue))
    assert row(found.tests, term="overall")["n"] == len(alive)
    assert "mid" not in set(found.tests.query("outcome == 'OS'")["time"])
    starts = found.kaplan_meier.query("time == 'end' and duration == 0")
    assert set(starts.groupby("feature")["at_risk"].sum()) == {len(alive)}


def test_unequal_yield_is_flagged(cohort, planted, row):
    design, theta, counts = cohort()
    in_b = design.samples["patient"].map(design.outcomes[0].values) == "B"
    counts[in_b] //= 10
    found = run(design, theta, counts)
    assert any("Cell yield differs with outcome 'arm'" in text for text in warnings(found))
    assert (
        "Cell yield differs too" in row(found.tests, feature="c1", outcome="arm", time="pre").note
    )
    assert not row(found.tests, feature="c1", test="cox")["yield_differs"]
    assert not planted.tests["yield_differs"].any()


def test_two_topics_are_one_test(cohort):
    tests = run(*cohort(topics=2, patients=25)).tests
    first, second = (tests[tests["feature"] == topic] for topic in ("topic_1", "topic_2"))
    assert list(first["p"]) == approx(list(second["p"])) == list(second["q"])
    assert set(first["mirror_of"]) == {""} and set(second["mirror_of"]) == {"topic_1"}


def test_zero_counts_break_nothing(cohort, row):
    design, theta, counts = cohort()
    counts = counts.assign(
        never=0, once=[5] + [0] * 71, often=counts["c6"] * (np.arange(72) % 4 > 0)
    )
    counts.iloc[3] = 0
    ratios = {"by_zero": (["c1"], ["often"]), "void": (["never"], ["once"])}
    found = run(design, theta.drop(counts.index[3]), counts, ratios=ratios)
    assert found.tests.query("feature in ['never', 'once', 'void']")["p"].isna().all()
    assert found.tests.query("feature in ['often', 'by_zero'] and test == 'mixed'").p.notna().all()
    assert "every value is the same" in row(found.tests, feature="never", test="cox")["note"]
    assert any("Ratio 'void' has no cells on either side at 70" in w for w in warnings(found))


def test_a_ratio_is_of_counts(cohort, planted, row):
    tube = cohort()[2].loc["P03mid"]
    value = row(planted.patient_values, patient="P03", time="mid", feature="r")["value"]
    assert value == approx((tube["c1"] + tube["c2"]) / tube["c3"])
    assert row(planted.tests, feature="r", test="cox")["effect"] == "hazard ratio per doubling"


def test_outcomes_that_cannot_be_tested_say_why(cohort):
    design, theta, counts = cohort()
    everyone = pd.Series(0.0, design.patients)
    for study, reason in [
        (with_outcome(design, 0, values=everyone.map({0: "A"}), levels=("A",)), "level"),
        (with_outcome(design, 0, values=everyone.map({0: "A"})), "level"),
        (with_outcome(design, 0, values=everyone[:0], levels=()), "level"),
        (with_outcome(design, 1, values=everyone), "the same in every patient"),
        (with_outcome(design, 1, values=everyone[:0]), "fewer than"),
        (with_outcome(design, 2, event=everyone), "needs 5 events, and these patients have 0"),
    ]:
        tests = run(study, theta, counts).tests.query("outcome != ''")
        assert tests["p"].isna().all()
        assert (
            tests.query("kind == 'topic' and test != 'linear'")["note"].str.contains(reason).all()
        )


def test_one_visit_has_no_tests_of_time(cohort):
    found = run(*cohort(visits=("",)))
    assert set(found.tests["question"]) == {"level", "survival"}
    assert len(found.patient_groups) == 24


def test_one_topic_and_no_outcomes(cohort):
    design, theta, counts = cohort(visits=("",))
    found = run(replace(design, outcomes=()), theta[["topic_1"]] * 0 + 1, counts, patient_groups=2)
    assert found.tests.empty and found.patient_groups.empty
    assert warnings(found) == [
        "No patient groups were formed: too few patients differ in their topics."
    ]


@pytest.mark.parametrize("seed", range(12))
def test_any_handful_of_samples_finishes(cohort, seed):
    rng = np.random.default_rng(seed)
    design, theta, counts = cohort(patients=14, seed=seed)
    grade = Group("grade", pd.Series(rng.choice([*"xyz"], 14), design.patients), (*"xyz",))
    survival = replace(design.outcomes[2], landmarks={"end": 5})
    covariates = pd.DataFrame({"site": rng.choice([*"abc"], 14)}, design.patients)
    design = replace(
        design, outcomes=(*design.outcomes[:2], survival, grade), covariates=covariates
    )
    samples = rng.permutation(counts.index)[: 1 + seed**2 // 3]
    design, theta, counts = only(design, theta, counts // 1000, samples)
    found = run(design, theta.iloc[seed % 2 :], counts, ratios=RATIOS, min_group=2 + seed % 3)
    assert found.tests["n"].max() <= len(design.patients)


def test_studies_past_a_limit_are_refused(cohort):
    design = cohort(patients=60, visits=("",))[0]
    names = design.patients
    by_name = with_outcome(design, 0, values=names.to_series(), levels=tuple(names))
    with pytest.raises(InputError, match="'arm' has 60 levels, and the tests take at most 50"):
        require_testable(by_name, 1)
    with pytest.raises(InputError, match="5,001 patients, and the tests take at most 5,000"):
        require_testable(cohort(patients=5001, visits=("",))[0], 1)
    with pytest.raises(InputError, match="101 visits, and the tests take at most 100"):
        require_testable(cohort(patients=2, visits=tuple(map(str, range(101))))[0], 1)


def test_the_supporting_tests_are_the_same_when_done_on_a_copy(cohort):
    study = cohort(patients=6)
    apart = run(*study, begin=lambda call: pickle.loads(pickle.dumps(call)))
    pd.testing.assert_frame_equal(apart.tests, run(*study).tests)


def test_the_manual_names_every_column_test_and_term(planted):
    pages = [
        Path(__file__).parents[2] / "docs" / x for x in ("statistics.md", "supporting-tests.md")
    ]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    values = planted.tests[["test", "term", "kind", "question"]].to_numpy().ravel()
    assert {*planted.tests.columns, *values} <= set(re.findall(r"`(\w+)`", manual))


def test_a_new_kind_of_feature_is_one_more_feature_set(cohort, planted, row):
    design, theta, counts = cohort()
    in_b = design.samples["patient"].map(design.outcomes[0].values) == "B"
    level = 3 + 2 * in_b + np.random.default_rng(0).normal(0, 0.1, len(in_b))
    levels = FeatureSet(
        "level", level.mask(level.index == "P00pre").to_frame("pS6"), "linear", "unit"
    )
    found = run(design, theta, counts, extra=[levels], ratios=RATIOS)
    gap = row(found.tests, kind="level", test="mixed", term="group")
    assert gap["estimate"] == approx(2, abs=0.1)
    assert gap["effect"] == "difference in value, B minus A, averaged over visits"
    assert row(found.tests, kind="level", outcome="arm", time="pre")["n"] == 23
    assert found.summary["passing"]["level"] > 0
    others = found.tests.query("kind != 'level'").reset_index(drop=True)
    assert_frame_equal(others[KEY + NUMBERS], planted.tests[KEY + NUMBERS])


def test_the_statistics_give_codes_and_facts(cohort, row):
    design, theta, counts = cohort(patients=8)
    found = run_tests(design, study_features(theta, counts))
    shift = row(found.tests, feature="c1", outcome="arm", time="pre")["effect"]
    assert shift == Notice(kind="shift", facts={"other": "B", "reference": "A"})
    refused = row(found.tests, feature="c1", test="mixed", term="group")["note"]
    assert refused == [Notice(kind="few_levels", facts={"min_group": 6})]
    facts = {"outcome": "arm", "levels": ["A", "B"], "min_group": 6}
    assert Notice(kind="small_groups", facts=facts) in found.notices


def test_a_users_words_are_never_taken_for_ours(cohort, row):
    design, theta, counts = cohort(patients=12, visits=("a", "b to c", "a to b", "c"))
    names = {"A": "<scale>", "B": "{unit}"}
    arms = design.outcomes[0].values.map(names)
    tests = run_tests(
        with_outcome(design, 0, values=arms, levels=tuple(names.values())),
        study_features(theta, counts),
    ).tests.pipe(in_words)
    shift = row(tests, feature="c1", outcome="arm", term="level", visit="a")["effect"]
    assert shift == "median shift, {unit} minus <scale>"
    # Two pairs of visits both read "a to b to c", and are two families all the same.
    pair = tests.query("kind == 'cluster' and term == 'paired' and since == 'a to b'")
    assert list(pair["q"]) == approx(multipletests(pair["p"], method="fdr_bh")[1])
