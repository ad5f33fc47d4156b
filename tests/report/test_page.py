"""What the page holds, and what it must not."""

import re
from dataclasses import replace

import pytest

from cytotopics.notices import notice, remark
from cytotopics.report import all_tests, page, rendering
from cytotopics.report.figures import FigureSpec, plan_figures
from cytotopics.report.paths import without_folders
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData
from cytotopics.wording.warnings import warning


def sections(html):
    return re.findall(r'<section id="(\w+)">', html)


def shipped(page):
    return all_tests.all_tests(RunData(page.results)).data


def test_the_contents_list_the_sections_and_every_figure_is_shown(raw, small_results):
    html = (small_results / "report.html").read_text(encoding="utf-8")
    contents = re.search("<nav.*?</nav>", html, re.S)[0]
    assert re.findall(r'href="#(\w+)"', contents) == sections(html)
    assert {"findings", "qc", "gates", "batches", "survival", "methods"} <= set(sections(html))
    assert html.count("<img ") == len(plan_figures(raw.results))
    assert str(small_results.parent) not in html


def test_sections_that_do_not_apply_are_absent(projected, table):
    html = projected(table[:1]).html
    assert set(sections(html)) <= {
        "findings",
        "cautions",
        "explore",
        "patients",
        "samples",
        "clusters",
        "topics",
        "methods",
    }
    assert "this study has nothing to test" in html


def test_every_warning_is_shown_without_its_folders(trial, trial_folder):
    notices = [remark("odd.", samples=[f"S{n}"]) for n in range(30)]
    notices += [remark("Sample 'A' is only words."), notice("k_at_limit", k=3)] * 2
    located = remark("its header is odd.", file=f"{trial_folder}/fcs/a b.fcs")
    stored = [each.model_dump() for each in (*notices, located)]
    edited = trial.edit(lambda record: record.update(notices=stored))
    text = edited.section("cautions")
    assert all(text.count(warning(each)) == 1 for each in notices)
    whole, single = text.split("About single samples and files")
    assert "K = 3 is the largest" in whole and "Sample 'A' is only words." in whole
    assert "Sample 'S0'" in single and " a b.fcs: its header is odd." in single
    assert "secret" not in edited.html
    assert '"samples.csv"' in edited.section("methods")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See /home/ann/x.csv, row 3.", "See x.csv, row 3."),
        (r"File 'C:\Users\Ann Lee\trial\fcs\x.fcs' is odd.", "File 'x.fcs' is odd."),
        (r"\\server\share\x.fcs: odd.", "x.fcs: odd."),
        ("CD4/CD8 and a / b / c, 1/2/2020.", "CD4/CD8 and a / b / c, 1/2/2020."),
    ],
)
def test_folders_are_cut_from_text(text, shown):
    assert without_folders(text, {"samples": {"table": r"C:\Users\Ann Lee\trial\s.csv"}}) == shown


def test_markup_stays_text(trial, markup):
    assert "<img" not in trial.html
    assert markup in shipped(trial)["words"]["against"]["names"]


def test_a_projection_says_so_and_opens_with_its_flagged_samples(projected, table):
    table.loc[0, ["naive1", "naive2", "naive3"]] = [0, 0, 9000]
    scored = projected(table)
    (opening,) = scored.texts(r'<main>\s*<aside id="projection"(.*?)</aside>')
    assert "Flagged: 1 of the samples" in opening
    assert table.at[0, "sample"] in opening
    methods = scored.section("methods")
    assert "neither its clusters nor its topics were refitted" in methods
    assert not re.search("K was|bootstrap|expectation–max|topics.k", methods)


def test_the_methods_name_what_this_run_did_and_nothing_else(raw, trial):
    of_files = ("flowAI", "openCyto", "biexponential", "Leiden", "UMAP", "adjusted for age")
    assert all(word in raw.section("methods") for word in of_files)
    counted = trial.section("methods")
    assert not any(word in counted for word in (*of_files, "bootstrap resamples", "Gibbs"))
    assert "a table of counts of 9 clusters in 56 samples from 28 patients" in counted
    assert "K was set by the analyst" in counted
    assert "Spearman" in counted


def test_the_methods_follow_the_settings(raw):
    def change(record):
        done = record["summary"]
        done["cluster"]["method"] = "som"
        done["topics"] |= {"method": "gibbs", "converged": False}
        done["topics"] |= {"split_r_hat": 1.5, "half_chain_gap": 0.04}
        done["preprocess"] |= {"transform": "arcsinh", "cofactor": 150.0, "qc": False}
        done["preprocess"]["per_channel"] = {"APC-A": {"kind": "arcsinh", "cofactor": 500.0}}

    text = raw.edit(change).section("methods")
    assert "Van Gassen S, " in text
    assert "Gibbs sampling" in text
    assert "R-hat was 1.50, and the means of the half-chains differed by at most 0.04" in text
    assert "did not meet its criterion of convergence" in text
    assert "(cofactor 500); and any other marker on an arcsinh scale (cofactor 150)" in text
    assert not re.search("Leiden|flowAI|biexponential", text)


def test_too_many_tests_lose_only_the_weakest_rows_of_clusters(trial, monkeypatch):
    tests = trial.results.table("tests")
    monkeypatch.setattr(all_tests, "MOST_ROWS", len(tests) - 20)
    edited = trial.edit()
    data = shipped(edited)
    assert data["words"]["kind"]["codes"].count(0) == (tests["kind"] == "topic").sum()
    assert sum(p < 0.01 for p in data["numbers"]["p"] if p is not None) == (tests["p"] < 0.01).sum()
    assert "the 20 rows of single clusters" in edited.section("tests")


def test_figures_past_the_budget_are_named_and_later_pages_go_first(trial, monkeypatch):
    spec = FigureSpec("gate", "A gate", "", print, section="gates")
    specs = [
        spec,
        replace(spec, name="gate_page_2", page=2),
        replace(spec, name="km", section="survival"),
    ]
    pictures = [Picture(each, b"x" * 20_000, "image/png", (7, 5)) for each in specs]
    bare = len(page.build_page(trial.results, []).encode())
    monkeypatch.setattr(rendering, "MOST_BYTES", bare + 75_000)
    html = page.build_page(trial.results, pictures)
    assert html.count("<img ") == 2 and len(html.encode()) < bare + 75_000
    assert re.findall(r'only in the results folder: <span class="file">(.*?)<', html) == [
        "figures/gate_page_2.svg"
    ]


def test_patient_groups_go_by_the_pages_names(trial):
    unstable = notice("unstable_groups", groups=["group_1", "group_2"], limit=0.6).model_dump()
    edited = trial.edit(lambda record: record.update(notices=[unstable]))
    assert "Patients in Group 1, Group 2 do not hold together" in edited.section("cautions")
    effects = " ".join(shipped(edited)["words"]["effect"]["names"])
    assert "Group 2" in effects and "group_" not in effects


def test_the_page_reads_no_sentence_of_the_results(trial):
    def scramble(tests):
        return tests.assign(note="?", effect="?", family="?")

    assert trial.edit(lambda record: record.update(warnings=[]), tests=scramble).html == trial.html
