"""Searching and saving the table of all tests, in a real browser."""

import io
import re

import pandas as pd
import pytest

from cytotopics.report.all_tests import all_tests
from cytotopics.report.run_data import RunData

# What is typed, rows that it finds, and rows that it does not. A bar parts a row's cells.
SEARCHES = [
    ("Topic 1 toxicity", ["Topic 1|toxicity"], ["Topic 2|toxicity|week 1", "Topic 10|toxicity"]),
    ("toxicity topic 1", ["Topic 1|toxicity"], ["Topic 1|response"]),
    ("topic_1", ["Topic 1", "topic_1"], ["Topic 11", "Topic 2|C1"]),
    ("Kruskal-Wallis", ["Kruskal–Wallis"], ["Wilcoxon"]),
    ("kruskal wallis", ["Kruskal–Wallis"], []),
    ("naive", ["Naïve CD4 T", "temra_to_naive"], ["CD4 Tem"]),
    ("NAÏVE", ["naive"], []),
    ("cluster1", ["cluster1", "cluster_1", "cluster1 / cluster7"], ["cluster10", "cluster21"]),
    ("CD4", ["CD4+", "CD4 T", "CD4hi"], ["CD45RA"]),
    ("CD4+", ["CD4+ in T", "CD3+CD4+CD8-"], ["CD4- T", "CD4 T", "CD4-CD8+"]),
    ("CD4-", ["CD4− T", "CD4-CD8+"], ["CD4+", "CD4 T"]),
    ("CD4-CD8-", ["CD4- CD8-"], ["CD4+CD8-", "CD4-CD8+"]),
    ("pd1", ["PD-1 in NK"], ["PD-L1"]),
    ("hla-dr", ["HLADR", "HLA_DR+"], []),
    ("s6 b", ["pS6 in B"], ["pS6 in NK|between visits"]),
    ("os", ["OS"], ["dose"]),
    ("dose 0.5", ["dose|0.5 against 0"], ["dose|0.05 against 0", "dose|0.55"]),
    ("患者 ( [ * \\ ^", ["患者"], ["other"]),
]
FIND = """([query, rows]) => {
  const texts = rows.map((row) => row.split("|").map(searchable));
  const terms = searchTerms(query, texts.flat());
  return rows.filter((_, at) => terms.every((x) => texts[at].some((y) => x.pattern.test(y))));
}"""


def test_what_a_search_finds(visit, trial):
    tab = visit(trial)
    found = {x: tab.evaluate(FIND, [x, [*hits, *misses]]) for x, hits, misses in SEARCHES}
    assert found == {query: hits for query, hits, _ in SEARCHES}


def test_matching_rows_are_saved_and_lead_to_their_plot(visit, saved, trial):
    tab, tests = visit(trial), trial.results.table("tests")
    topic = trial.topic("naive1")
    tab.fill("#search", f"burden {topic}")
    rows = pd.read_csv(io.StringIO(saved(tab.locator("#tests").get_by_text("Save CSV"))))
    feature = topic.replace("Topic ", "topic_")
    expected = tests[(tests["feature"] == feature) & (tests["outcome"] == "burden")]
    assert set(rows["Feature"]) == {topic}
    assert sorted(rows["p"].dropna()) == pytest.approx(sorted(expected["p"].dropna()), rel=0.01)

    tab.fill("#search", "naive topics burden primary")
    assert set(tab.locator("#all-tests tbody a").all_inner_texts()) == {topic.replace(" ", "\xa0")}
    tab.fill("#search", "tired2 clusters os primary")
    tab.locator("#all-tests tbody a").click()
    plot = tab.locator("#features .plot > svg[aria-label^='tired2. Kaplan–Meier curves of OS']")
    plot.wait_for()
    assert plot.is_visible()


@pytest.mark.parametrize("study", ["raw", "untidy"])
def test_no_code_reaches_the_reader(request, study):
    words = all_tests(RunData(request.getfixturevalue(study).results)).data["words"]
    assert [x for each in words.values() for x in each["names"] if re.search(r"\w_\w", x)] == []
