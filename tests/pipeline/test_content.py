"""`[topics] content`, from the study to the report."""

import html

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics import InputError, Study
from cytotopics.pipeline.inputs import read_inputs
from cytotopics.report.content import findings
from cytotopics.report.figures import plan_figures
from cytotopics.report.run_data import RunData
from cytotopics.simulate.counts import planted_counts
from cytotopics.stats.content import search
from cytotopics.store.folder import open_results

OUTCOMES = [
    {"name": "arm", "column": "arm"},
    {"name": "site", "column": "site"},
    {"name": "OS", "duration": "months", "event": "died"},
]


@pytest.fixture(scope="module")
def table():
    """At the second visit, the cluster that most belongs to one topic doubles."""
    planted = planted_counts(2, patients=20, visits=2, clusters=10, seed=3)
    counts, number = planted.counts.copy(), pd.factorize(planted.patients)[0]
    counts.loc[planted.times == "V2", (planted.beta / planted.beta.sum()).max().idxmax()] *= 2
    counts = counts.rename(columns={(planted.beta / planted.beta.sum()).max().idxmax(): "c<b>"})
    clinical = {"arm": number % 2, "site": number < 2, "months": number + 1, "died": 1}
    return counts.join([planted.patients, planted.times]).assign(**clinical).reset_index()


def study(table, content, outcomes=()):
    topics = {"k": 2, "bootstrap": 0, "content": content}
    given = {"samples": {"table": table}, "counts": {"columns": ["c*"]}}
    return Study(**given, topics=topics, outcomes=list(outcomes))


def test_it_adds_a_table_and_a_finding_and_moves_nothing_else(table, tmp_path):
    out = tmp_path / "out"
    plain = cytotopics.run(study(table, None), out, until="stats", quiet=True)
    results = cytotopics.run(study(table, "time"), out, quiet=True)
    assert results.run["stages"]["topics"]["reused"]
    assert set(results.tables) - set(plain.tables) == {"topic_content"}
    assert all(results.tables[name].equals(each) for name, each in plain.tables.items())

    content = results.topic_content
    assert list(content)[:8] == ["topic", "cluster", "term", "log_fold", "low", "high", "p", "q"]
    assert set(content.query("q < 0.05")["cluster"]) == {"c<b>"}
    row = content.loc[content["p"].idxmin()]
    page = results.report.read_text(encoding="utf-8")
    assert "c<b>" not in page
    said = f"Topic {row['topic'][-1]} itself changed: within it, the cluster “c<b>” is commoner at"
    for text in (said, f"{np.exp(row['log_fold']):.1f} times as common", "Roberts ME"):
        assert text in html.unescape(page)
    (panel,) = results.figure("topic_content_samples").axes[1:]
    later = table[table["time"] == "V2"].filter(regex="^c")
    assert panel.lines[1].get_ydata() == pytest.approx(100 * later["c<b>"] / later.sum(axis=1))

    new = cytotopics.project(out, study(table, "time"), tmp_path / "new", until="stats", quiet=True)
    pd.testing.assert_frame_equal(new.topic_content, content, rtol=1e-4)
    assert not any("topics.content" in each for each in new.warnings)
    again = cytotopics.run(study(table, None), out, until="stats", quiet=True)
    assert "topic_content" not in again.tables


@pytest.mark.parametrize(
    ("content", "visits", "message"),
    [
        ("OS", 2, "'OS' is a time to event"),
        ("arms", 2, "'arms' is not time, condition or the name of an outcome.*'arm'"),
        ("condition", 2, "only one condition"),
        ("time", 1, "only one visit"),
        ("site", 2, "by 'site', as fewer than 3 patients are on one side"),
    ],
)
def test_a_factor_that_cannot_be_compared_is_refused_before_any_work(
    table, content, visits, message
):
    inputs = read_inputs(study(table[table["time"] <= f"V{visits}"], content, OUTCOMES))
    with pytest.raises(InputError, match=rf"\[topics\] content: .*{message}"):
        inputs.check_tests()


def stored(table, content, out):
    cytotopics.run(study(table, content, OUTCOMES[:1]), out, until="stats", quiet=True)
    return open_results(out)


def test_the_report_tells_nothing_found_from_nothing_tested(table, tmp_path):
    null = findings(RunData(stored(table, "arm", tmp_path / "a"))).verdict
    assert null == "After correction, no topic's own make-up is shown to differ with arm."
    few = stored(table.drop(columns=table.filter(regex="^c").columns[4:]), "time", tmp_path / "b")
    untested = findings(RunData(few)).verdict
    assert untested.startswith("This study could not test whether a topic's make-up differs")
    assert any("3 more clusters than topics" in each for each in few.record["warnings"])
    assert not [spec for spec in plan_figures(few) if "content" in spec.name]


def test_a_finding_with_rivals_is_not_put_down_to_one_topic(table, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_explains", lambda *given: True)
    results = stored(table, "time", tmp_path)
    change = findings(RunData(results)).changes[0]
    assert "its place is uncertain" in change.headline
    assert "would explain it too" in change.caveats[-1]
    assert " in topic_" in results.table("topic_content").query("q < 0.05")["rivals"].iloc[0]
