"""The feature explorer, and a finding's plot, in a real browser."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from cytotopics.report import explorers, findings
from cytotopics.report.explorers import features
from cytotopics.report.run_data import RunData

# Shows each of the tests, and gives what is drawn and what Save CSV would write.
SHOW = """async (wanted) => {
  const figure = document.getElementById("features"), show = await start(figure), found = [];
  let rows;
  saveCsv = (name, given) => (rows = given);
  for (const each of wanted) {
    show(each);
    rows = null;
    figure.querySelector(".saving button:last-child:not([hidden])")?.click();
    const heights = [...figure.querySelectorAll(".medians line")].map((line) =>
      line.ownerSVGElement.scale("y").invert(Number(line.getAttribute("y1"))));
    const texts = (query) => [...figure.querySelectorAll(query)].map((node) => node.textContent);
    const log = figure.querySelector("[aria-label=Axis]").value === "Log";
    found.push({ rows, heights, log, said: texts(".verdicts p")[0], texts: texts("svg text"),
      at_risk: texts(".at-risk text"), ticks: texts("[aria-label='x-axis tick label'] text") });
  }
  return found;
}"""


def shown(tab, tests):
    wanted = tests[["kind", "feature", "outcome", "question"]].to_dict("records")
    assert wanted
    for (_, row), drawn in zip(tests.iterrows(), tab.evaluate(SHOW, wanted), strict=True):
        rows = drawn["rows"]
        yield row, drawn | {"rows": rows and pd.DataFrame(rows[1:], columns=rows[0])}


def primary(page):
    tests = RunData(page.results).tests
    return tests[tests["primary"]]


def one_of_each(tests):
    return tests.drop_duplicates(["kind", "outcome", "question"])


def factor_name(contrast):
    return {"time": "Visit", "condition": "Condition"}.get(contrast["role"], contrast["name"])


@pytest.mark.parametrize("study", ["untidy", "varied", "crossed", "raw"])
def test_the_boxes_have_the_medians_of_the_table_of_tests(visit, request, study):
    page = request.getfixturevalue(study)
    tests = one_of_each(primary(page).dropna(subset=["p", "median_other"]))
    for row, drawn in shown(visit(page), tests):
        points = drawn["rows"][drawn["rows"]["counted"]]
        value, factors = points.columns[-3], list(points.columns[1:-3])
        contrasts = row["effect"].facts["contrasts"]
        if any(each["shape"] == "measure" for each in contrasts):
            assert points["patient"].nunique() == row["n"]
            continue
        medians = points.groupby(factors)[value].median()
        heights = np.array(drawn["heights"])
        assert sorted(10**heights if drawn["log"] else heights) == pytest.approx(
            sorted(medians), rel=1e-4
        )
        *inner, outer = contrasts
        medians = points.groupby([factor_name(each) for each in contrasts[::-1]])[value].median()
        for side in ("reference", "other"):
            found = medians[outer[side]]
            for each in inner:
                found = found[each["other"]] - found[each["reference"]]
            percent = 100 if "%" in value else 1
            assert found == pytest.approx(percent * row[f"median_{side}"], rel=1e-4, abs=2e-4)


def test_every_sample_and_a_numeric_outcome_are_the_tables_values(visit, untidy):
    tests = primary(untidy).query("kind == 'ratio' and outcome == 'burden'")[:1]
    ((_, drawn),) = shown(visit(untidy), tests.assign(question=""))
    values = untidy.results.table("patient_values").query("feature == 'fresh'")
    burden = untidy.results.detail("outcomes").query("outcome == 'burden'").set_index("patient")
    points = drawn["rows"].set_index(["patient", "Visit and condition"]).sort_index()
    values = values.set_index(["patient", values["time"] + ", " + values["condition"]]).sort_index()
    assert list(points.index) == list(values.index)
    np.testing.assert_allclose(points["fresh: Ratio"], values["value"], rtol=1e-5)
    assert list(points["burden"]) == [burden.at[x, "value"] for x, _ in values.index]
    assert "0" in drawn["texts"]  # zeros keep a place on the log axis


def test_curves_and_numbers_at_risk_are_those_of_the_table(visit, untidy):
    table = untidy.results.table("kaplan_meier")
    tests = primary(untidy).query("kind == 'topic' and outcome == 'OS'")
    assert set(tests["visit"]) == {"pre", "post"}
    for row, drawn in shown(visit(untidy), tests):
        place = table[["feature", "time", "condition"]] == [*row[["feature", "visit", "condition"]]]
        expected = table[place.all(axis=1)].sort_values(["stratum", "duration"])
        steps = drawn["rows"]
        assert list(steps.iloc[:, 0].str.lower()) == list(expected["stratum"])
        columns = ["duration", "survival", "low", "high", "at_risk", "events", "censored"]
        np.testing.assert_allclose(
            steps.iloc[:, 1:8].astype(float) / [1, 100, 100, 100, 1, 1, 1], expected[columns], 1e-6
        )
        assert ("Time since post (months)" in drawn["texts"]) == (row["visit"] == "post")
        assert drawn["at_risk"] == [
            str(curve["at_risk"][curve["duration"] >= float(tick)].to_numpy().max(initial=0))
            for _, curve in expected.groupby("stratum")
            for tick in drawn["ticks"]
        ]


def test_a_test_is_told_as_its_finding_is_or_said_not_to_pass(visit, untidy):
    told = {
        each.row.name: each
        for subject in findings.subjects(RunData(untidy.results))
        for each in subject.findings
    }
    tests = primary(untidy).query("kind == 'topic'")
    assert 0 < tests.index.isin(told).sum() < len(tests)
    for row, drawn in shown(visit(untidy), tests):
        if row.name in told:
            assert told[row.name].headline in drawn["said"]
            assert told[row.name].numbers.partition("q\xa0")[0] in drawn["said"]
        else:
            assert ("Not computed" if np.isnan(row["p"]) else "does not pass") in drawn["said"]
        if np.isfinite(row["p"]):
            q = "q\xa0" + drawn["said"].partition(", q\xa0")[2].partition(". ")[0].removesuffix(".")
            assert q in " ".join(drawn["texts"])
            assert float(q.split("\xa0")[-1]) == pytest.approx(max(row["q_primary"], 1e-3), 0.05)


def test_a_marker_is_chosen_pointed_at_and_saved(visit, explore, saved, raw):
    figure = explore(tab := visit(raw), "features")
    assert figure.get_by_label("Against").locator(":checked").inner_text().startswith("●")
    leading = re.search(r"Topic \d+", tab.inner_text("#in-short"))[0]
    assert figure.locator(".plot text").first.text_content().startswith(f"{leading}:")

    row = primary(raw).query("kind == 'marker_level' and parent == '' and p > 0").iloc[0]
    figure.get_by_label("Kind").select_option("marker_level")
    figure.get_by_label("Population").select_option(row["population"])
    figure.get_by_label("Marker").select_option(f"{row['marker']}, median")
    figure.get_by_label("Against").select_option("")
    points = pd.read_csv(io.StringIO(saved(figure.get_by_text("Save CSV"))))
    levels = raw.results.table("marker_levels").merge(row[["population", "marker"]].to_frame().T)
    levels = levels.query("cells >= 10").merge(raw.results.table("samples"), on="sample")
    both = points.merge(levels, left_on=["patient", "Visit"], right_on=["patient", "time"])
    assert len(both) == len(points) == len(levels)
    np.testing.assert_allclose(both.iloc[:, 2], both["median"], rtol=1e-5)

    texts = list(ElementTree.fromstring(saved(figure.get_by_text("Save SVG"))).itertext())
    assert any(text.startswith(f"Level of {row['marker']} in") for text in texts)
    figure.locator("[aria-label=dot] circle").first.hover(force=True)
    tip = figure.locator("[aria-label=tip] text")
    assert points["patient"][0] in tip.text_content()
    value = tip.text_content().rpartition(":")[2].strip(" \u200b").replace(",", "")
    assert float(value) == pytest.approx(points.iloc[0, 2], 0.01)
    assert tab.evaluate("document.querySelector('#features .plot > svg').ariaLabel.length") > 80


def test_a_study_without_tests_still_shows_its_patients(visit, explore, table, projected):
    figure = explore(visit(projected(table[table["time"] == "pre"])), "features")
    assert figure.locator("[aria-label=dot] circle").count() == 28
    assert figure.locator(".verdicts p").count() == 0


def test_a_finding_stands_by_itself(visit, explore, untidy, monkeypatch):
    rows = one_of_each(primary(untidy).query("kind == 'topic' and p > 0"))

    def plan(run):
        for place, row in rows.iterrows():
            yield replace(features.of_finding(run, row), name=f"f{place}", section="explore")

    monkeypatch.setattr(explorers, "_PLANS", [plan])
    tab = visit(untidy.edit())
    for place, row in rows.iterrows():
        figure = explore(tab, f"f{place}")
        assert figure.locator("select").count() == 0
        assert figure.locator("[aria-label=dot] circle, .at-risk text").count() > 3
        assert row["outcome"] in figure.locator(".plot > svg").get_attribute("aria-label")


def test_past_the_budget_the_weakest_features_go_and_no_finding(raw, monkeypatch):
    run = RunData(raw.results)
    monkeypatch.setattr(features, "MOST_BYTES", -1)
    (explorer,) = features.plan(run)
    kept = {(each["kind"], each["id"]) for each in explorer.data["features"]}
    found = [x.row for subject in findings.subjects(run) for x in subject.findings]
    assert {(row["kind"], row["feature"]) for row in found} < kept
    assert f"small, {len(run['specimen_values']) - len(kept)} features" in explorer.caption


def test_no_line_runs_through_visits_and_conditions_in_turn(visit, untidy):
    tab, counts = visit(untidy), []
    for question in ("change", ""):
        wanted = {"kind": "topic", "feature": "topic_1", "outcome": "response"}
        tab.evaluate(SHOW, [wanted | {"question": question}])
        counts.append(tab.locator('#features [aria-label="line"] path').count())
    assert counts[0] > counts[1] == 0


def test_a_name_that_is_wider_than_the_plot_is_broken_and_not_cut_off(visit, trial):
    tab, name = visit(trial), "CD45RA+CCR7+" * 8
    lines = tab.evaluate("name => wrapped(`Share of ${name} cells`, 300)", name)
    assert "".join(lines).replace(" ", "") == f"Shareof{name}cells"
    assert tab.evaluate("lines => lines.every((line) => textWidth(line) <= 300)", lines)
