"""Any sample's gates and quality control, from the stored views to the browser."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cytotopics
from cytotopics.cells.transforms.scales import Biexponential
from cytotopics.fcs.writer import write_fcs
from cytotopics.notices import Notice, notice
from cytotopics.report import draw_figure
from cytotopics.report.explorers import tubes
from cytotopics.report.run_data import RunData

ODD, CLOGGED, LAST = "<img src=x onerror=alert(1)>'\" odd", "tube 5", "tube 14"
EVENTS = 4000
TEMPLATE = """alias,pop,parent,dims,gating_method,gating_args
sized,+,root,"FSC-A,SSC-A",boundary,"min=c(60000, 0), max=c(140000, 1e9)"
T,+,sized,CD3,boundary,min={cut}
not CD4,-,T,CD4,gate_mindensity,
"""


def tube(name, rng):
    """The odd tube has few T cells, and the signal of the clogged one jumps after 6 of 10 s."""
    bright = rng.random((EVENTS, 3)) < [0.08 if name == ODD else 0.6, 0.5, 0.3]
    dyes = bright * rng.lognormal(9, 0.3, (EVENTS, 3)) + rng.normal(0, 40, (EVENTS, 3))
    scatter, time = rng.normal(9e4, 1.5e4, (EVENTS, 2)), np.linspace(0, 1000, EVENTS)
    dyes[time > 600, 2] += 5e4 * (name == CLOGGED)
    return np.column_stack([scatter, dyes, time])


@pytest.fixture(scope="module")
def page(tmp_path_factory, page_at):
    folder, rng = tmp_path_factory.mktemp("tubes"), np.random.default_rng(0)
    names = [ODD if n == 9 else f"tube {n}" for n in range(1, 15)]
    channels = ["FSC-A", "SSC-A", "FITC-A", "PE-A", "APC-A", "Time"]
    for n, name in enumerate(names):
        markers, keywords = ["", "", "CD3", "CD4", "CD38", ""], {"$TIMESTEP": "0.01"}
        write_fcs(folder / f"{n}.fcs", tube(name, rng), channels, markers, keywords)
    (folder / "gates.csv").write_text(TEMPLATE.format(cut=Biexponential().apply(1250)))
    table = pd.DataFrame({"sample": names, "file": [folder / f"{n}.fcs" for n in range(14)]})
    study = cytotopics.Study(
        samples={"table": table},
        preprocess={"gating": folder / "gates.csv", "population": "T"},
        types={"species": "none"},
        cluster={"method": "kmeans", "n_clusters": 4},
        topics={"k": 2, "bootstrap": 0},
    )
    cytotopics.run(study, folder / "out", until="stats", workers=1, quiet=True)
    return page_at(folder / "out")


def tiles(figure):
    """The lines of text of each plot, by its title."""
    found = figure.locator(".tile").evaluate_all(
        "(all) => all.map((one) => [...one.querySelectorAll('text')].map((x) => x.textContent))"
    )
    return {title: rest for title, *rest in found}


def choose(figure, **menus):
    for label, option in menus.items():
        figure.get_by_label(label, exact=True).select_option(label=option)


def test_a_flagged_sample_comes_first_with_its_reason(page, visit, explore):
    figure = explore(visit(page), "tube")
    names = figure.get_by_label("Sample", exact=True).locator("option").all_text_contents()
    assert names[:4] == [f"⚠ {ODD}", f"⚠ {CLOGGED}", "tube 1", "tube 2"]
    assert len(names) == 14
    shown = tiles(figure)
    assert list(shown) == ["sized", "⚠ T", "not CD4", "Flow rate", "Signal"]
    assert "in a typical sample." in " ".join(shown["⚠ T"])


def test_a_gate_gives_its_yield_ticks_and_cut_in_the_instruments_units(page, visit, explore):
    figure = explore(visit(page), "tube")
    choose(figure, Sample="tube 1")
    shown = tiles(figure)
    row = page.results.table("gates").set_index(["sample", "gate"]).loc["tube 1", "T"]
    assert shown["T"][0] == f"{row['count']:,} events, {row['percent_of_parent']:.3g}% of sized"
    assert shown["sized"][0].endswith("% of events after QC")
    assert {"0", "10³", "10⁴", "CD3", "Keeps CD3 ≥ 1,250."} <= set(shown["T"])
    assert {"100K", "FSC-A", "SSC-A"} <= set(shown["sized"])
    assert "Keeps FSC-A from 60K to 140K" in " ".join(shown["sized"])
    assert shown["not CD4"][-1].startswith("Keeps CD4 < ")
    plot = figure.locator(".tile").nth(1)
    cut = plot.locator('[aria-label="rule"] line').bounding_box()["x"]
    labels = [plot.get_by_text(x, exact=True).bounding_box() for x in ("10³", "10⁴")]
    start, end = (box["x"] + box["width"] / 2 for box in labels)
    assert (cut - start) / (end - start) == pytest.approx(np.log10(1.25), abs=0.05)


def test_quality_control_shows_the_channel_and_the_stretch_that_was_removed(page, visit, explore):
    figure = explore(visit(page), "tube")
    figure.get_by_role("button", name="Next").click()
    shown = tiles(figure)
    assert {"Time (seconds)", "Events per second", "400"} <= set(shown["⚠ Flow rate"])
    assert "most of them by the signal check." in " ".join(shown["⚠ Flow rate"])
    assert "Median CD38" in shown["Signal"]
    shading = figure.locator('.tile [fill="#0072b2"][fill-opacity] path').last
    shaded = shading.evaluate(
        """(path) => { const { x, y, width, height } = path.getBBox();
        return [0.1, 0.55, 0.65, 0.95].map((at) =>
          path.isPointInFill(new DOMPoint(x + at * width, y + height / 2))) }"""
    )
    assert shaded == [False, False, True, True]


def test_a_gate_is_seen_across_samples_a_page_at_a_time(page, visit, explore, saved):
    figure = explore(visit(page), "tube")
    choose(figure, Show="Gate “T” across samples")
    first = list(tiles(figure))
    assert (len(first), first[0][:6], first[1]) == (12, "⚠ <img", CLOGGED)
    rows = list(csv.DictReader(saved(figure.get_by_role("button", name="Save CSV")).splitlines()))
    counts = page.results.table("gates").query("gate == 'T'").set_index("sample")["count"]
    assert [int(row["count"]) for row in rows] == [counts[row["sample"]] for row in rows]
    assert [bool(row["flag"]) for row in rows] == [True] + [False] * 11
    svg = ElementTree.fromstring(saved(figure.get_by_role("button", name="Save SVG")))
    assert f"{counts[ODD]} events" in svg.get("aria-label")
    figure.get_by_role("button", name="Next").click()
    assert list(tiles(figure)) == ["tube 13", LAST]
    assert figure.get_by_role("button", name="Next").is_disabled()
    choose(figure, Show="Quality control across samples")
    assert next(iter(tiles(figure))) == f"⚠ {CLOGGED}"


def test_the_table_of_samples_marks_the_flagged_and_leads_to_any(page, visit, explore):
    tab = visit(page)
    rows = tab.locator("#samples tbody tr")
    marked = rows.filter(has=tab.get_by_label("Flagged")).locator("a").all_text_contents()
    assert marked == rows.locator("a").all_text_contents()[: len(marked)]
    assert {ODD, CLOGGED} <= set(marked)
    assert "At gate “T”: It keeps" in rows.filter(has_text=ODD).text_content()
    rows.get_by_role("link", name=LAST).click()
    explore(tab, "tube").get_by_text(f"Sample {LAST}").wait_for()


def test_an_unknown_share_is_not_taken_for_an_empty_gate(page, visit, explore):
    def unknown(gates):
        counts = gates["count"].mask(gates["gate"] == "not CD4")
        return gates.assign(count=counts, percent_of_parent=np.nan)

    shown = tiles(explore(visit(page.edit(gates=unknown)), "tube"))
    assert shown["sized"][0].endswith(" events, share unknown")
    assert shown["not CD4"][0] == "Count and share unknown"


def test_warnings_lead_to_their_plots(page, visit, explore):
    run = RunData(page.results)
    links = [tubes.link_for(run, Notice(**each)) for each in page.results.record["notices"]]
    wanted = [link.show for link in links if link]
    assert wanted == [{"sample": CLOGGED, "plots": "qc"}, {"sample": ODD, "gate": "T"}]
    several = notice("gate_outliers", gate="T", samples=[ODD, LAST])
    assert tubes.link_for(run, several).show == {"gate": "T"}
    tab = visit(page)
    link = tab.locator("#samples a[data-show]").first
    show = json.dumps({"sample": LAST, "gate": "T"})
    link.evaluate("(link, show) => { link.dataset.show = show; link.click(); }", show)
    figure = explore(tab, "tube")
    figure.get_by_text("13 to 14 of 14").wait_for()
    assert figure.locator("svg").first.get_attribute("aria-label").startswith("Gate “T”. tube 13")


def test_a_large_cohort_is_drawn_coarser_and_then_goes_on_to_further_pages(page, monkeypatch):
    def bins(explorer):
        samples = explorer.data["panels"][0]["samples"]
        return {x["name"]: len(x["gates"][0]["heights"]) for x in samples if "gates" in x}

    run = RunData(page.results)
    (whole,) = tubes.plan(run).values()
    assert set(bins(whole).values()) == {64 * 64}
    monkeypatch.setattr(tubes, "MOST_BYTES", 0.7 * len(whole.packed))
    (coarse,) = tubes.plan(run).values()
    assert len(coarse.packed) <= tubes.MOST_BYTES
    assert (len(bins(coarse)), bins(coarse)[ODD], bins(coarse)[LAST]) == (14, 64 * 64, 32 * 32)
    monkeypatch.setattr(tubes, "MOST_BYTES", 0.2 * len(whole.packed))
    further = tubes.plan(run)
    first = further.pop("")
    assert f"room for {len(bins(first))} files" in first.caption
    assert ODD in bins(first)
    for each in first.data["panels"][0]["samples"]:
        holder = further[each["file"].removeprefix("figures/")] if "file" in each else first
        assert each["name"] in bins(holder)


def test_a_count_study_has_no_such_plots(trial):
    run = RunData(trial.results)
    assert (list(tubes.plan(run)), tubes.sample_links(run)) == ([], {})


@pytest.mark.parametrize("count", [0, np.nan])
def test_an_empty_parent_or_a_missing_share_shows_no_cut(page, visit, explore, count):
    blank = page.edit(gates=lambda x: x.assign(count=count, percent_of_parent=np.nan))
    figure = explore(visit(blank), "tube")
    assert "Keeps" not in str(tiles(figure))
    assert figure.locator('.tile [aria-label="rule"] line').count() == 0
    for name in ("gate_sized", "gate_t"):
        assert "Keeps" not in str(list(draw_figure(blank.results, name).axes[0].texts))
