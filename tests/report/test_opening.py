"""The opening says which way, how much and in which cells, of a trial whose truth is planted."""

import re

import pytest

from cytotopics import Study
from cytotopics.study.settings import read_study

CLAIM = r'<div class="claim".*?</div>'


def claim(page, words):
    (text,) = (each for each in page.texts(CLAIM) if words in each)
    return text


def test_a_claim_gives_the_way_the_size_and_the_cells(trial):
    active, tests = trial.topic("active1"), trial.results.table("tests")
    text = claim(trial, "rose from pre to post.")
    assert re.match(rf"{active}, rich in active\d and active\d, rose from pre to post\. Fig", text)
    feature = active.lower().replace(" ", "_")
    row = tests[tests["primary"] & (tests["feature"] == feature)].set_index("question").loc["time"]
    assert f"{row['median_other']:.0%} at post (n = 28)" in text
    assert f"Difference: {100 * row['estimate']:+.1f} percentage points (95% CI" in text
    assert re.search(r"most clearly is “active\d”, with medians of [\d.]+% and [\d.]+% of", text)
    reverse = text.split("The reverse holds for")[1]
    assert all(f"{trial.topic(x + '1')}, rich in {x}" in reverse for x in ("naive", "tired"))


def test_every_subject_is_named_and_each_question_told_once(trial, markup):
    passing = trial.results.table("tests").query("kind == 'topic' and q_primary < 0.05")
    assert len(trial.texts(CLAIM)) == len(passing.drop_duplicates(["outcome", "question"]))
    assert trial.texts(r'<p class="unshown">(.*?)</p>') == [
        f"After correction, nothing is shown to be tied to {markup}."
    ]


def test_a_claim_keeps_its_caveats(trial):
    page = trial.edit(tests=lambda x: x.assign(holds_with_more=x["question"] != "time"))
    assert "does not hold in a fit with 4 topics" in claim(page, "rose from pre to post.")
    assert "does not hold" not in claim(page, "risk of death")
    naive = trial.topic("naive1").lower().replace(" ", "_")
    page = trial.edit(tests=lambda x: x.assign(holds_with_more=x["feature"] != naive))
    assert re.search(r"naive\d \(with a caveat below\)", claim(page, "rose from pre to post."))


def test_a_cluster_with_a_caveat_of_its_own_does_not_speak_for_its_topic(trial):
    def turn(tests):
        return tests.assign(median_other=tests["median_other"].mask(tests["kind"] == "cluster", 0))

    assert "most clearly" not in claim(trial.edit(tests=turn), "rose from pre to post.")


@pytest.mark.parametrize(("q", "is_doubted"), [(0.02, False), (0.03, True)])
def test_a_cluster_is_told_where_no_topic_passes_and_doubted_if_the_search_could_give_it(
    trial, q, is_doubted
):
    def weaken(tests):
        kept = (tests["feature"] == "active1") & (tests["question"] == "time")
        return tests.assign(
            q_primary=(0 * tests["q_primary"] + 0.5).mask(kept & tests["primary"], q)
        )

    page = trial.edit(tests=weaken)
    (text,) = page.texts(CLAIM)
    assert text.startswith("The share of the cluster “active1” rose from pre to post.")
    assert ("would not pass if q also allowed for the 2 kinds" in text) == is_doubted
    assert "No topic is shown to change between visits." in page.section("findings")


@pytest.mark.parametrize(
    ("event", "values", "words"),
    [
        ("status", ["Dead"], "a lower risk of death."),
        ("cured", None, "a lower hazard for OS: a longer time to “cured”."),
        ("died", ["no"], "a lower hazard for OS: a longer time to “no”."),
        ("status", ["relapse", "dead"], "a longer time to “relapse” or “dead”."),
    ],
)
def test_an_event_goes_by_the_studys_name_for_it(trial, event, values, words):
    def rename(record):
        record["settings"]["outcomes"][1] |= {"event": event, "event_value": values}

    page = trial.edit(rename)
    assert page.finding(f"More of {trial.topic('naive1')} at pre").count(words) == 1


@pytest.mark.parametrize(
    ("file", "line", "name"),
    [("study", "", None), ("Trial 7", "", "Trial 7"), ("a", 'name = "<b>"\n', "<b>")],
)
def test_a_study_is_named_by_its_setting_or_its_file_and_never_its_folder(
    trial, tmp_path, file, line, name
):
    path = tmp_path / f"{file}.toml"
    path.write_text(f'{line}[samples]\ntable = "s.csv"\n')
    assert read_study(path).name == name == Study(name=name, samples={"table": "s.csv"}).name
    page = trial.edit(lambda record: record["settings"].update(name=name))
    title = name or "A study of 56 samples from 28 patients"
    assert page.texts("<h1>(.*?)</h1>") == page.texts("<title>(.*?)</title>") == [title]
