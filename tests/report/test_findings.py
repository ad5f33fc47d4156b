"""The sentences, against a trial whose truth is planted."""

import re

import numpy as np
import pandas as pd
import pytest

from cytotopics.wording.words import number, p_value, series

RESPONSE = '[[outcomes]]\nname = "response"\ncolumn = "response"\nreference = "{}"\n'
YES = "with response “yes” than with “no”"


def primary(tests, topic, outcome, question):
    asked = [topic.lower().replace(" ", "_"), outcome, question, True]
    return (tests[["feature", "outcome", "question", "primary"]] == asked).all(axis=1)


def with_row(page, *place, **values):
    """The page, with other values in one primary row."""

    def change(tests):
        tests.loc[primary(tests, *place), list(values)] = list(values.values())
        return tests

    return page.edit(tests=change)


def test_each_planted_direction_is_stated(trial):
    naive, tired, active = map(trial.topic, ("naive1", "tired1", "active1"))
    assert {
        f"{active} rose from pre to post.",
        f"{naive} fell from pre to post.",
        f"{naive} was higher {YES}.",
        f"{tired} was lower {YES}.",
        f"From pre to post, {active} rose more {YES}.",
        f"From pre to post, {naive} fell more {YES}.",
        f"From pre to post, {tired} fell less {YES}.",
        f"More of {naive} at pre went with a lower risk of death.",
        f"More of {tired} at pre went with a higher risk of death.",
        f"{naive} was lower with higher burden.",
        f"From pre to post, {active} rose less with higher burden.",
    } <= set(trial.headlines)


def test_another_reference_turns_the_sentence_round(projected, table):
    page, no = projected(table, extra=RESPONSE.format("yes")), "with response “no” than with “yes”"
    assert f"{page.topic('naive1')} was lower {no}." in page.headlines
    assert f"From pre to post, {page.topic('active1')} rose less {no}." in page.headlines


def test_the_quoted_numbers_are_those_of_the_table(trial):
    naive, tests = trial.topic("naive1"), trial.results.table("tests")
    row = tests[primary(tests, naive, "response", "level")].squeeze()
    estimate, low, high = (f"{100 * row[x]:+.1f}" for x in ("estimate", "low", "high"))
    text = trial.finding(f"{naive} was higher {YES}")
    assert f"Difference: {estimate} percentage points (95% CI {low} to {high})" in text
    assert f"{row['median_other']:.0%} with response “yes” (n = 14)" in text
    assert "Linear model, averaged over visits, 28 patients; p < 0.001, q < 0.001" in text

    row = tests[primary(tests, naive, "OS", "survival")].squeeze()
    ratio = "{} (95% CI {} to {})".format(*map(number, row[["estimate", "low", "high"]]))
    assert f"Hazard ratio per standard deviation: {ratio}" in trial.finding(f"More of {naive}")


def test_the_findings_are_the_primary_rows_that_pass_and_no_others(trial):
    assert len(trial.headlines) == (trial.results.table("tests")["q_primary"] < 0.05).sum()
    naive = trial.topic("naive1")
    page = with_row(trial, naive, "response", "level", p=0.01, q=0.02, q_primary=0.04)
    assert "p = 0.01, q = 0.04." in page.finding(f"{naive} was higher {YES}")

    page = trial.edit(tests=lambda x: x.assign(q=1e-9, q_outcome=1e-9, q_primary=x["p"] * 0 + 0.2))
    assert page.headlines == []
    assert (
        "nothing is shown to change between visits, or to be tied to response, OS, burden or"
        in page.section("findings")
    )


def test_it_says_when_nothing_passes_and_how_wide_the_search_was(trial, markup):
    text = trial.section("findings")
    assert f"After correction, nothing is shown to be tied to {markup}." in text
    assert "No topic passes (6 tests; the lowest q is 1)" in text.split(f"Outcome: {markup}")[1]
    assert "2 kinds of feature (topics and single clusters), for change between visits" in text
    assert "ties to 4 outcomes. That makes 10 sets of tests" in text


def test_visits_without_a_landmark_are_named_under_their_outcome(trial):
    under = trial.section("findings").split("Outcome: ")
    told = [x.split()[0] for x in under if "not tested from post, for want of a landmark" in x]
    assert told == ["OS"]


def test_caveats_stand_beside_the_finding_and_among_the_cautions(trial):
    naive = trial.topic("naive1")
    doubts = {"holds_with_fewer": True, "holds_with_more": False, "yield_differs": True}
    page = with_row(trial, naive, "OS", "survival", ph_p=0.01, **doubts)
    text = page.finding(f"More of {naive} at pre went with a lower risk")
    assert "does not hold in a fit with 4 topics" in text
    assert "cells in a sample also differs with OS" in text
    assert "not constant over follow-up (p = 0.01)" in text
    assert f"{naive} and a tie to 'OS' (not with 4 topics)" in page.section("cautions")


def test_a_change_from_unequal_starts_is_marked(trial):
    caveat, naive = "already differed with response at pre", trial.topic("naive1")
    assert caveat in trial.finding(f"From pre to post, {naive} fell more {YES}")
    assert caveat not in trial.finding(f"{naive} was higher {YES}")


def test_medians_that_contradict_the_test_are_marked_and_do_not_word_it(trial):
    active, caveat = trial.topic("active1"), "medians point the other way"
    assert caveat not in trial.finding(f"From pre to post, {active} rose more {YES}")
    page = with_row(trial, active, "response", "change", median_reference=0.3, median_other=0.1)
    assert caveat in page.finding(f"From pre to post, {active} rose more or fell less {YES}")


def test_an_outcome_that_is_the_batch_is_not_tested(projected, table):
    page = projected(table.assign(batch=table["response"]), extra=RESPONSE.format("no"))
    text = page.section("findings")
    assert "This study could not test a difference with 'response'." in text
    assert "with 'response'. It cannot be told apart from 'batch'." in text
    assert f"{page.topic('naive1')} was higher {YES}." not in page.headlines
    change = page.finding(f"From pre to post, {page.topic('active1')}")
    assert "taken to shift all of a patient's samples alike" in change
    assert "Batch cannot be told apart from 'response'" in page.section("cautions")


def test_adjustment_is_claimed_only_where_it_was_made(projected, table):
    table["age"] = 50 + table["months"].rank(method="dense") % 5
    page = projected(table, extra=RESPONSE.format("no") + '[stats]\ncovariates = ["age"]')
    assert "adjusted for age" in page.finding(f"{page.topic('naive1')} was higher")
    assert "adjusted" not in page.finding(f"{page.topic('active1')} rose")
    assert "adjusted for age where that could bear on the comparison" in page.section("methods")


def test_two_topics_are_one_finding(page_of, table):
    page = page_of(table.query("time == 'pre'"), topics="k = 2", extra=RESPONSE.format("no"))
    side = "higher" if page.topic("naive1") == "Topic 1" else "lower"
    assert [x for x in page.headlines if "Topic" in x] == [f"Topic 1 was {side} {YES}."]
    assert "The reverse holds for Topic 2, rich in" in page.section("findings")
    assert "mixed model" not in page.section("methods")


def test_three_levels_quote_their_strongest_pair_or_their_trend(projected, table):
    table["site"] = np.select([table["response"] == "no", table["months"] < 40], ["x", "y"], "z")
    outcome = '[[outcomes]]\nname = "{}"\ncolumn = "site"\n'
    extra = (
        outcome.format("site")
        + outcome.format("grade")
        + 'ordered = true\nlevels = ["x", "y", "z"]'
    )
    page = projected(table, extra=extra)
    text = page.finding(f"{page.topic('naive1')} was higher with site")
    assert "than with “x”" in text and "the strongest of 3 comparisons" in text
    text = page.finding(f"{page.topic('naive1')} was higher with higher grade")
    assert re.search("per level of grade: [+].* with grade “x” .* with grade “z”", text)
    assert "Šidák" in page.section("methods") and "linear trend" in page.section("methods")


def test_too_few_patients_for_a_test_is_said(projected, table):
    page = projected(table.query("noise == 'a'")[:4])
    assert "Not tested: change between visits. Fewer than 3 patients" in page.section("findings")
    assert page.headlines == []


def test_one_growing_cluster_is_one_finding_with_its_share(page_of, flat):
    flat.loc[flat["time"] == "post", "naive1"] *= 4
    page = page_of(flat)
    assert sum("the cluster" in x.lower() for x in page.headlines) == 1
    text = page.finding("The cluster “naive1” rose from pre to post, relative to the typical")
    folds = re.search(
        r"Fold change: (\S+) .* share of all cells, the fold change is (\S+)\. ", text
    )
    assert list(map(float, folds.groups())) == pytest.approx([4, 3], rel=0.1)
    assert "Only absolute counts can show a change in the number" in page.section("findings")


def test_without_an_unchanged_majority_shares_are_tested_and_it_says_why(trial):
    assert "The share of the cluster “active1” rose from pre to post." in trial.headlines
    assert "because no clear majority of the clusters is unchanged" in trial.section("findings")


def test_a_hazard_is_for_the_cluster_against_the_typical_one(page_of, flat):
    flat["naive1"] = (flat["naive1"] * (1 + 3 * (flat["response"] == "no"))).astype(int)
    page = page_of(flat, extra='[[outcomes]]\nname = "OS"\nduration = "months"\nevent = "died"')
    start = (
        "More of the cluster “naive1” at pre, relative to the typical cluster, went with a higher"
    )
    assert "For its share of all cells, the hazard ratio is" in page.finding(start)


def test_a_condition_is_worded_apart_from_the_visits(projected, table):
    tubes = table.assign(condition=table["time"].map({"pre": "rest", "post": "stim"}))
    visits = [tubes.assign(time=x, sample=tubes["sample"] + x) for x in ("pre", "post")]
    visits[1]["naive1"] += np.where(tubes["noise"] == "a", 9, -9)
    page = projected(pd.concat(visits), extra=RESPONSE.format("no"))
    active = page.topic("active1")
    assert f"{active} was higher in “stim” than in “rest”." in page.headlines
    assert f"From “rest” to “stim”, {active} rose more {YES}." in page.headlines
    assert "No topic passes the test of change between visits" in page.section("findings")


def test_an_outcome_that_varies_is_compared_within_patients(varied):
    text = varied.finding(f"{varied.topic('active1')} was higher with state “flare” than")
    assert "within patients" in text and "(n = 24)" in text
    about = "Patients ever at each level: 28 “calm” and 24 “flare”. It changes within 24 patients."
    assert about in varied.section("findings")


def test_an_interaction_is_no_outcome_and_no_change_over_time(crossed):
    active, text = crossed.topic("active1"), crossed.section("findings")
    finding = crossed.finding(
        f"The tie between {active} and response depended on drug: the difference from response "
        "“no” to “yes” was more positive with drug “on” than with “off”."
    )
    assert "Difference of differences: +" in finding and not re.search("rose|moved", finding)
    assert "ties to 2 outcomes and 1 interaction." in text
    assert "Interaction: response × drug" in text.split("The cohort")[0]
    assert "Interactions (response × drug) were tested" in crossed.section("methods")


@pytest.mark.parametrize(
    ("p", "text"),
    [(0.04996, "0.0499"), (0.0496, "0.0496"), (0.05, "0.05"), (0.123, "0.12"), (1e-9, "< 0.001")],
)
def test_a_p_value_is_not_rounded_across_the_level(p, text):
    assert p_value(p) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.02346, "−0.0235"), (9.999, "10.0"), (12345.6, "12,346"), (0, "0"), (np.inf, "∞")],
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_list_that_is_cut_short_says_so():
    assert series("abcde", 2) == "a, b and 3 more"
    assert series("abc", 2) == "a, b and c"


def test_the_methods_name_a_workspace(raw):
    page = raw.edit(lambda record: record["summary"]["preprocess"].update(gating="workspace"))
    assert "with the gates of a FlowJo workspace (“" in page.section("methods")
    assert "openCyto" not in page.section("methods")
