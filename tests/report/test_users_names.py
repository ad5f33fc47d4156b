"""What a user calls things is never taken for one of our own words."""

import html
import json
import re

import cytotopics
from cytotopics.report.all_tests import all_tests
from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.marks import Label
from cytotopics.report.page import build_page
from cytotopics.report.paths import listed_settings
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData
from cytotopics.store.folder import open_results

# Each plain name, and one in its place that means something to us.
NAMES = {
    "naive1": "topic_1",
    "naive2": "cell_yield",
    "naive3": "patient_group",
    "tired1": "value",
    "tired2": "name; x",
    "tired3": "name",
    "active1": "x",
    "active2": "cluster",
    "active3": "topic",
    "Ratio1": "feature",
    "Outcome1": "time",
    "Outcome2": "time page 2",
    "Outcome3": "patient",
    "Level1": "0.1 of the fraction",
    "Level2": "group_1",
    "Visit1": "averaged",
    "Visit2": "level",
    "Batch1": "root",
    "Batch2": "marker",
}
STUDY = """
samples = {{ table = "table.csv", time_order = ["Visit1", "Visit2"] }}
counts.columns = {clusters}
topics = {{ k = 3, bootstrap = 0 }}
stats.ratios.Ratio1 = [["naive1"], ["tired1"]]
outcomes = [
    {{ name = "Outcome1", column = "response", reference = "Level1" }},
    {{ name = "Outcome2", column = "burden" }},
    {{ name = "Outcome3", duration = "months", event = "died" }},
]
"""


def renamed(text, names):
    return re.sub(rf"\b({'|'.join(names)})\b", lambda found: names[found[0]], text)


def report_of(table, folder, names):
    """The page's words, its table of tests, and the words in each figure."""
    folder.mkdir()
    batches = table["patient"].str.endswith("a").map({True: "Batch1", False: "Batch2"})
    table = table.assign(batch=batches, time=table["time"].map({"pre": "Visit1", "post": "Visit2"}))
    table["response"] = table["response"].map({"no": "Level1", "yes": "Level2"})
    study = STUDY.format(clusters=list(NAMES)[:9])
    (folder / "table.csv").write_text(renamed(table.to_csv(index=False), names))
    (folder / "study.toml").write_text(renamed(study, names))
    cytotopics.run(folder / "study.toml", folder / "out", until="stats", quiet=True)
    results = open_results(folder / "out")
    specs = plan_figures(results)
    page = build_page(results, [Picture(spec, b"", "", (1, 1)) for spec in specs])
    tests = all_tests(RunData(results)).data
    del tests["links"]  # these hold our own names
    page = re.sub(
        r'(?s)<(script|style).*?</\1>|figures/\S+svg| data-file="[^"]*"| class="short"', "", page
    )
    drawn = [[x.text for x in spec.draw().marks if isinstance(x, Label)] for spec in specs]
    return (
        html.unescape(page),
        tests,
        [[x for x in each if re.search(r"\bq [=<]", x)] for each in drawn],
    )


def test_the_report_is_the_same_under_any_names(table, tmp_path):
    plain = report_of(table, tmp_path / "plain", {name: name for name in NAMES})
    page, tests, printed_qs = report_of(table, tmp_path / "ours", NAMES)
    assert page.splitlines() == renamed(plain[0], NAMES).splitlines()
    assert tests == json.loads(renamed(json.dumps(plain[1]), NAMES))
    assert printed_qs == plain[2] and any(printed_qs)


def test_an_outcome_called_time_is_not_the_visits(projected, table):
    page = projected(table, extra='[[outcomes]]\nname = "time"\ncolumn = "response"')
    assert f"{page.topic('naive1')} was higher with time “yes” than with “no”." in page.headlines
    assert f"{page.topic('naive1')} fell from pre to post." in page.headlines


def test_only_our_own_settings_are_taken_for_files():
    settings = {"samples": {"table": "/data/s.csv", "where": {"panel": "T/B"}}}
    assert dict(listed_settings(settings)) == {
        "samples.table": "s.csv",
        "samples.where.panel": "T/B",
    }
