"""The heat map of marker levels shows the rows of tests.csv, one comparison at a time."""

import json
from io import StringIO

import pandas as pd
import pytest
from playwright.sync_api import expect

import cytotopics
from cytotopics.report.explorers import changes
from cytotopics.report.run_data import RunData


@pytest.fixture(scope="module")
def bcrxl(data, page_at, tmp_path_factory):
    out = tmp_path_factory.mktemp("bcrxl")
    cytotopics.run(data / "fcs/cohort_bcrxl/study.toml", out, until="stats", quiet=True)
    return page_at(out)


def squares_of(run):
    (explorer,) = changes.plan(run)
    return pd.concat(
        pd.DataFrame(view["squares"]).assign(
            view=view["comparison"], outcome=view["tests"]["outcome"], note=view["note"]
        )
        for view in explorer.data["views"]
    )


def test_ps6_in_b_cells_stands_out_and_leads_to_its_patients(bcrxl, visit, explore, saved):
    figure = explore(visit(bcrxl), "changes")
    assert "Largest: pS6 in B (red)" in figure.locator(".plot > svg").get_attribute("aria-label")
    expect(figure).to_contain_text("Red: the median is higher at BCRXL than at Ref.")
    tests = bcrxl.results.table("tests").query("kind == 'marker_level' and parent == ''")
    tested = tests.dropna(subset="p").set_index("feature")
    assert len(tested) < len(tests)
    links = figure.locator(".plot a").evaluate_all(
        "all => all.map(a => [a.dataset.show, !!a.querySelector('circle')])"
    )
    marked = {json.loads(show)["feature"]: dot for show, dot in links}
    assert marked == (tested["q_primary"] < 0.05).to_dict()
    table = pd.read_csv(StringIO(saved(figure.get_by_role("button", name="Save CSV"))))
    table = table.set_index(table["marker"] + " in " + table["population"])
    assert table.iloc[:, 3].to_dict() == pytest.approx(tested["estimate"].to_dict(), rel=1e-3)
    figure.locator('a[data-show*="pPlcg2 in B"]').click()
    expect(explore(figure.page, "features").locator(".plot").first).to_contain_text("pPlcg2 in B")
    figure.get_by_label("Measure").select_option("Share positive")
    expect(figure.locator(".plot")).to_contain_text("Odds ratio")


def test_a_view_holds_one_comparison_and_the_primary_tests_verdict(raw):
    run = RunData(raw.results)
    squares = squares_of(run)
    assert (squares["view"] == squares["comparison"]).all()
    assert (squares["comparison"] != squares["strongest"]).any()
    tests = run.tests.query("kind == 'marker_level'").dropna(subset="p")
    keys = ["feature", "outcome", "comparison"]
    both = squares.merge(tests.drop_duplicates(keys), on=keys, suffixes=("", " tested"))
    assert len(both) == len(squares) == len(tests.drop_duplicates(keys))
    is_log = (both["parent"] != "") & (both["test"] == "linear")
    expected = both["estimate tested"].mask(is_log, 2 ** both["estimate tested"].where(is_log))
    assert list(both["estimate"]) == pytest.approx(list(expected), rel=1e-3)
    clear = both[both["shade"] != 0.5]
    assert ((clear["shade"] > 0.5) == (clear["direction"] == "higher")).all()
    own = squares[squares["comparison"] == squares["strongest"]]
    assert own["passes"].sum() == (tests["q_primary"] < 0.05).sum() > 0


def test_squares_of_different_comparisons_are_said_to_be_so(raw, monkeypatch):
    monkeypatch.setattr(changes, "MOST_SQUARES", 0)
    views = squares_of(RunData(raw.results)).groupby(["outcome", "view", "note"])["comparison"]
    mixed = views.nunique()[lambda each: each > 1]
    assert len(mixed) and all("different comparisons" in note for *_, note in mixed.index)


def test_a_square_leads_to_the_test_of_its_own_question(raw, visit, explore):
    figure, primary = explore(tab := visit(raw), "changes"), RunData(raw.results).tests
    primary = primary[primary["primary"]].set_index(["feature", "outcome", "question"])
    questions = figure.get_by_label("Question")
    for place in range(questions.locator("option").count()):
        questions.select_option(index=place)
        square = figure.locator(".plot a").first
        wanted = json.loads(square.get_attribute("data-show"))
        assert (wanted["feature"], wanted["outcome"], wanted["question"]) in primary.index
        square.click()
        expect(tab.locator('#features [aria-label="Show"]')).to_have_value(wanted["question"])
