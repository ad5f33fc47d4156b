"""What a run that stops after preprocessing has to show."""

import pytest

import cytotopics
from cytotopics.pipeline import execute, stages
from cytotopics.report.explorers import tubes


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    monkeypatch.setattr(execute, "with_early_page", stages.with_early_page)


def test_the_page_is_named_kept_current_and_removed_by_a_longer_run(other_lab, command):
    lab, page = other_lab, other_lab.out / "preprocess.html"
    status, printed = command("run", lab.study, "--out", lab.out, "--until", "preprocess")
    results = cytotopics.load(lab.out)
    assert (status, str(page) in printed) == (0, True)
    assert (results.report, results.preprocess_page) == (None, page)
    assert list(results.run["stages"]) == ["preprocess"]
    assert (lab.out / "figures" / "qc_traces.svg").exists()
    lab.write("[preprocess]\nqc = false")
    lab.run("preprocess")
    assert '<section id="qc">' not in page.read_text(encoding="utf-8")
    assert not (lab.out / "figures" / "qc_traces.svg").exists()
    assert lab.run("cluster").preprocess_page is None
    assert not (page.exists() or (lab.out / "figures").exists())


def test_it_says_where_the_run_stopped_and_leads_to_any_sample(
    other_lab, visit, explore, monkeypatch
):
    monkeypatch.setattr(tubes, "MOST_BYTES", 1)  # so each sample needs a page of its own
    other_lab.tube("002_pre.fcs", 0, events=30)
    tab = visit(other_lab.run("preprocess").preprocess_page)
    assert "This run stopped after preprocessing" in tab.locator("#partial").text_content()
    menu = tab.locator("nav a").all_text_contents()
    assert menu[1:] == ["Samples", "Quality control", "Compensation", "Gates", "Markers"]
    caution = tab.locator("#cautions li", has_text="Left out for having fewer")
    caution.get_by_role("link").click()
    address = explore(tab, "tube").get_by_role("link", name="Open this").get_attribute("href")
    tab = visit(other_lab.out / address.partition("#")[0])
    assert "of 30 events removed" in explore(tab, "tube").text_content()


def test_a_count_study_has_nothing_to_draw(trial, trial_folder, tmp_path):
    results = cytotopics.run(trial_folder / "study.toml", tmp_path, until="preprocess", quiet=True)
    assert results.preprocess_page is None
