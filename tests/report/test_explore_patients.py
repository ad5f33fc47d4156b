"""The patient explorer in a real browser."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest


def table_of(figure):
    """Each cell's numbers, topics by samples."""
    rows = figure.locator("tbody tr").all()
    cells = [row.locator("td + td").all_inner_texts() for row in rows]
    return np.array([[re.findall(r"[\d.]+", text) for text in row] for row in cells], dtype=float)


def test_theta_is_given_with_its_interval_and_the_outcomes(visit, explore, saved, raw):
    figure, results = explore(tab := visit(raw), "patient"), raw.results
    figure.get_by_label("Patient", exact=True).select_option("P07")
    names = figure.locator("th small").all_inner_texts()
    assert set(names) == set(
        results.table("samples").query("patient == 'P07' and included")["sample"]
    )
    theta = results.table("sample_topic_intervals").set_index(["sample", "topic"])
    expected = 100 * np.array([theta.loc[name][["weight", "low", "high"]] for name in names])
    assert table_of(figure) == pytest.approx(expected.swapaxes(0, 1), abs=0.051)
    rows = pd.read_csv(io.StringIO(saved(figure.get_by_text("Save CSV"))))
    assert rows.iloc[:, -3:].to_numpy() == pytest.approx(expected.reshape(-1, 3), abs=0.001)
    assert figure.locator("[aria-label=dot] circle").count() == len(rows)

    known = results.detail("outcomes").query("patient == 'P07'").set_index("outcome")
    said = figure.locator(".whose").inner_text()
    assert f"response: {known.at['response', 'level']}" in said
    ended = "“died”" if known.at["survival", "event"] else "last seen"
    assert f"survival: {ended} at {known.at['survival', 'value']:g} (months)" in said
    links = [json.loads(x.get_attribute("data-show")) for x in figure.locator("a").all()]
    assert links == [{"patient": "P07"}] * tab.locator("#cells").count()


def test_any_patient_of_a_large_count_study_is_picked(visit, explore, table, projected):
    copies = [
        table.assign(**{x: table[x] + f"-{n}" for x in ("sample", "patient")}) for n in "abcd"
    ]
    page = projected(pd.concat(copies))
    figure = explore(visit(page), "patient")
    assert figure.locator("option").count() == 112
    figure.get_by_label("Patient", exact=True).select_option("P13<-d")
    theta = page.results.table("sample_topics").set_index("sample")
    expected = 100 * theta.loc[["P13<_pre-d", "P13<_post-d"]].T.to_numpy()
    assert table_of(figure)[..., 0] == pytest.approx(expected, abs=0.051)
    assert figure.locator("a").count() == 0


def test_repeats_have_a_column_each_and_an_outcome_may_vary(visit, explore, untidy, varied):
    figure = explore(visit(untidy), "patient")
    figure.get_by_label("Patient", exact=True).select_option("P0<")
    assert figure.locator("th", has_text="pre, rest").count() == 2
    figure = explore(visit(varied), "patient")
    figure.get_by_label("Patient", exact=True).select_option("P9a")
    assert re.search("state: .*flare at post", figure.locator(".whose").inner_text())


def test_a_line_follows_one_condition_through_the_visits(visit, explore, untidy):
    figure = explore(visit(untidy), "patient")
    figure.get_by_label("Patient", exact=True).select_option("P5a")
    lines = figure.locator(".course").first.locator("path").all()
    assert [line.get_attribute("d").count("L") for line in lines] == [1, 1]


def test_intervals_are_mentioned_only_if_there_are_some(raw):
    blank = raw.edit(sample_topic_intervals=lambda x: x.assign(low=np.nan, high=np.nan))
    assert ["Whiskers and brackets" in page.html for page in (raw, blank)] == [True, False]
