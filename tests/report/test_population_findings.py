"""What the page says of cell types, gates, absolute counts and marker levels."""

import numpy as np
import pytest

import cytotopics
from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.marks import Dots
from cytotopics.report.run_data import RunData
from cytotopics.report.sentences import briefly


@pytest.fixture(scope="module")
def page_of_cohort(data, page_at, tmp_path_factory):
    def run(name):
        out = tmp_path_factory.mktemp(name)
        cytotopics.run(data / "fcs" / name / "study.toml", out, until="stats", quiet=True)
        return page_at(out)

    return run


def drawn(page, name):
    """The values of the dots and curves in each panel of a figure."""
    (spec,) = (each for each in plan_figures(page.results) if each.name == name)
    shown = (
        [x for x in own.marks if isinstance(x, Dots) or x.gid == "curve"]
        for own in spec.draw().panels
    )
    return [np.concatenate([x.points[:, 1] for x in marks]) for marks in shown]


def test_ps6_rises_in_b_cells_when_their_receptor_is_crosslinked(page_of_cohort):
    page = page_of_cohort("cohort_bcrxl")
    row = page.results.table("tests").set_index("feature").loc["pS6 in B"]
    assert row["q_primary"] < 0.05 and row["estimate"] == pytest.approx(2.8, abs=0.2)
    (opening,) = page.texts('id="in-short"(.*?)</div>')
    assert "level of pS6 in B cells rose from Ref to BCRXL." in opening
    assert "The same holds for pPlcg2 in B cells" in opening and "pNFkB" not in opening
    text = page.finding("The level of pS6 in B cells")
    assert "on the arcsinh scale" in text and "staining" not in text
    levels = page.results.table("marker_levels").query("population == 'B' and marker == 'pS6'")
    dots = drawn(page, "populations_over_visits")
    assert any(sorted(x) == pytest.approx(sorted(levels["median"])) for x in dots)


def test_cd69_on_cd8_t_cells_rises_with_dose_and_is_told_once(page_of_cohort):
    page = page_of_cohort("cohort_dose")
    tests = page.results.table("tests")
    row = tests.set_index("feature").loc["CD69+ in CD8 T"]
    assert row["q_primary"] < 0.05 and row["direction"] == "higher"
    assert row["median_reference"] < 0.07 and "gate" not in set(tests["kind"])
    assert sum("CD69" in each for each in page.headlines if "cluster" not in each) == 1
    assert "CD8 T cells" in page.finding("The share of CD69+ cells among")
    _, clearest = page.texts(r'<div class="claim".*?</div>')
    assert clearest.startswith("The share of CD69+ cells among T cells was higher with higher")


def test_only_gates_on_stains_are_tested_and_as_the_table_has_them(raw):
    tests = raw.results.table("tests").query("primary")
    assert set(tests["feature"][tests["kind"] == "gate"]) == {"not mono or B", "T cells"}
    assert "unassigned" not in set(tests["population"])
    assert not {"CD3", "CD4", "CD45RA"} & set(tests["marker"])
    row = tests.query("kind == 'gate' and feature == 'T cells' and question == 'time'").iloc[0]
    gates = raw.results.table("gates").merge(raw.results.table("samples")[["sample", "time"]])
    gates = gates[(gates["gate"] == "T cells") & (gates["time"] == row["visit"])]
    assert 100 * row["median_other"] == pytest.approx(gates["percent_of_parent"].median())


def test_absolute_counts_are_told_in_cells_per_microlitre(table, page_at, tmp_path):
    table["per uL"] = np.where(table["response"] == "yes", 3000, 1000) + table.index
    clusters = list(table.filter(regex=r"\d$"))
    table[clusters] = np.random.default_rng(0).poisson(500, (len(table), len(clusters)))
    study = cytotopics.Study(
        samples={"table": table.query("time == 'pre'"), "concentration": "per uL"},
        counts={"columns": clusters},
        topics={"k": 2, "bootstrap": 0},
        outcomes=[
            {"name": "response", "column": "response", "reference": "no"},
            {"name": "burden", "column": "burden"},
            {"name": "OS", "duration": "months", "event": "died"},
        ],
    )
    cytotopics.run(study, tmp_path / "out", until="stats", quiet=True)
    page = page_at(tmp_path / "out")
    text = page.finding("The absolute count of all cells was higher with response “yes” than")
    assert "Fold change: 2.9" in text and "per µL with response “no”" in text
    assert "The same holds for the cluster" in text and len(page.headlines) == 3
    assert (
        "A higher absolute count of all cells at pre went with a lower risk of death."
        in page.headlines
    )
    for name in ("populations_by_response", "populations_by_burden"):
        (dots,) = drawn(page, name)
        assert sorted(dots) == pytest.approx(sorted(table.query("time == 'pre'")["per uL"]))
    (curves,) = drawn(page, "kaplan_meier_os_populations")
    assert curves.max() == 100


def test_a_finding_told_beside_another_names_its_own_parent_and_unit(raw):
    run = RunData(raw.results)
    rows = run.primaries("", ["cell_type", "marker_level"]).dropna(subset="p")
    rows = rows.set_index("feature", drop=False)
    naive, sibling, cousin = (rows.loc[x] for x in ("CD8 naive", "CD8 Temra", "CD4 naive"))
    assert briefly(run, naive, sibling).startswith("CD8 naive cells (odds ratio")
    assert briefly(run, naive, cousin).startswith("CD8 naive cells among CD8 T cells (")
    level = rows.query("marker != '' and parent == ''").iloc[0]
    assert briefly(run, level, naive).endswith(" on the biexponential scale)")
    assert "scale" not in briefly(run, level, level)
