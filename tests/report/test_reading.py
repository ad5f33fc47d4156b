"""The whole page as a reader meets it, in a browser."""

import csv
import io
import re
from datetime import date, timedelta
from xml.etree import ElementTree

import pytest

import cytotopics
from cytotopics.notices import notice
from cytotopics.report.figures.style import SMALL
from cytotopics.wording.words import stated

IS_IN_VIEW = """part => {
  const { top } = part.getBoundingClientRect(), menu = document.querySelector("nav");
  const covered = getComputedStyle(menu).position === "sticky" ? menu.offsetHeight : 0;
  return top >= covered && top < innerHeight / 2;
}"""


@pytest.fixture
def tab(visit, small_results):
    return visit(small_results / "report.html")


def test_it_has_the_studys_name_and_a_date(tab):
    assert tab.title() == tab.inner_text("h1") == "A simulated immunotherapy trial"
    made = date.fromisoformat(tab.get_attribute("header time", "datetime"))
    assert timedelta(0) <= date.today() - made <= timedelta(1)
    assert str(made.year) in tab.inner_text("header")


def test_figures_are_numbered_in_order_and_every_link_leads_somewhere(tab):
    titles = tab.locator("figure > h3").all_text_contents()
    numbers = [int(re.match(r"Figure (\d+)\. ", title)[1]) for title in titles]
    assert numbers == sorted(numbers) and set(numbers) == set(range(1, numbers[-1] + 1))
    ids = tab.locator("[id]:not(svg *)").evaluate_all("all => all.map(each => each.id)")
    ends = tab.locator("a[href]").evaluate_all("all => all.map(each => each.hash.slice(1))")
    assert len(ids) == len(set(ids)) and set(ends) <= set(ids)


def test_each_claim_leads_to_a_figure_of_it_with_the_same_q(tab, explore):
    claims = tab.locator("#in-short .claim").all()
    assert claims
    for claim in claims:
        link = claim.locator("a").first
        link.click()
        figure = explore(tab, link.get_attribute("href")[1:])
        assert figure.evaluate(IS_IN_VIEW)
        assert figure.locator("h3").inner_text().startswith(f"{link.inner_text()}. ")
        q = re.search(r"q [=<] [\d.]*\d", " ".join(claim.inner_text().split()))[0]
        assert q in " ".join(" ".join(figure.locator("svg text").all_text_contents()).split())


def test_each_finding_leads_to_a_figure_of_it(tab, explore, small_results):
    findings = tab.locator(".finding")
    assert findings.count() == findings.filter(has=tab.locator("a.way")).count() > 0
    first = findings.first
    name = re.search(r"Topic \d", first.inner_text())[0]
    drawn, explorer = first.locator("a.way").all()
    drawn.click()
    figure = tab.locator(drawn.get_attribute("href"))
    assert figure.evaluate(IS_IN_VIEW)
    row = cytotopics.load(small_results).tests.query("primary and question == 'time'")
    q = row.set_index("feature").at[name.lower().replace(" ", "_"), "q_primary"]
    alt = figure.locator("img").get_attribute("alt")
    assert f"{name} ({' '.join(stated('q', q).split())})" in alt
    assert first.locator(".headline").inner_text() in alt
    explorer.click()
    explore(tab, "features").locator("svg", has_text=name).first.wait_for()


def test_a_caution_leads_to_the_gate_or_the_section_that_it_means(visit, raw, explore):
    sample = raw.results.table("samples")["sample"].iloc[-1]
    given = [notice("gate_outliers", gate="living", samples=[sample]), notice("k_at_limit", k=3)]
    given.append(notice("unstable_groups", groups=["group_1"], limit=0.6))
    tab = visit(raw.edit(lambda record: record.update(notices=[x.model_dump() for x in given])))
    tab.locator("#cautions li", has_text="At gate 'living'").get_by_role("link").click()
    explore(tab, "tube").locator("svg", has_text="living").filter(has_text=sample).first.wait_for()
    tab.locator("#cautions li", has_text="do not hold together").get_by_role("link").click()
    assert tab.locator("#patients").evaluate(IS_IN_VIEW)
    # Without its figures, the page has no section on the number of topics.
    assert tab.locator("#cautions li", has_text="K = 3 is").get_by_role("link").count() == 0


def test_alt_text_says_what_a_picture_holds(tab):
    for figure in tab.locator("figure:has(> .scroll > img)").all():
        alt, title = figure.locator("img").get_attribute("alt"), figure.locator("h3").text_content()
        assert re.search("(Panels|Rows|Columns|Axes|Colours): ", alt), title


def test_the_menu_stays_and_labels_can_be_read(tab):
    tab.locator("#methods").scroll_into_view_if_needed()
    menu = tab.locator("nav").bounding_box()
    assert 0 <= menu["y"] < 20
    tab.click('nav a[href="#gates"]')
    assert tab.locator("#gates").evaluate(IS_IN_VIEW)
    tab.locator('nav a[href="#gates"][aria-current="true"]').wait_for()
    picture = tab.locator("#topics img").first
    pixels_per_point = picture.bounding_box()["width"] / 7.2 / 72
    assert SMALL * pixels_per_point >= 10


def test_no_code_reaches_the_reader(tab):
    tab.evaluate("document.querySelectorAll('#findings details').forEach(x => x.open = true)")
    text = tab.inner_text("main")
    assert not re.findall(r"ph_p|q_primary|`|\bthe event\b|\b(?:topic|cluster)_\d", text)


def test_figures_tables_and_text_can_be_saved_or_copied(tab, saved, small_results):
    picture = tab.locator('figure:has(img[data-file$=".svg"])').first
    text = saved(picture.get_by_text("Save SVG"))
    file = picture.locator(".file").inner_text()
    assert text == (small_results / file).read_text(encoding="utf-8")
    assert ElementTree.fromstring(text).tag.endswith("svg")

    rows = csv.DictReader(io.StringIO(saved(tab.locator("#samples").get_by_text("Save CSV"))))
    cells = cytotopics.load(small_results).samples.set_index("sample")["cells"]
    assert {row["Sample"]: int(row["Cells"]) for row in rows} == cells.to_dict()

    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    for place, start in (("#methods-text p", "#methods"), ("#in-short strong", "#findings")):
        tab.locator(f"{start} > .saving").get_by_text("Copy").click()
        tab.locator(start).get_by_text("Copied").wait_for()
        copied = tab.evaluate("navigator.clipboard.readText()")
        assert tab.locator(place).first.inner_text() in copied


def test_a_saved_table_keeps_ids_and_formulas_as_text(visit, projected, table, saved):
    table.loc[:2, "sample"] = ["=1+1", "007", "'@x"]
    tab = visit(projected(table[:4]))
    rows = csv.DictReader(io.StringIO(saved(tab.locator("#samples").get_by_text("Save CSV"))))
    assert {"'=1+1", "007", "''@x"} < {row["Sample"] for row in rows}


def test_print_has_the_pictures_and_the_openings_figures_but_no_controls(tab, explore):
    leading = explore(tab, tab.locator(".leading figure").first.get_attribute("id"))
    tab.emulate_media(media="print")
    assert (
        leading.locator("svg").first.is_visible() and tab.locator("#topics img").first.is_visible()
    )
    assert tab.locator("nav, select, input, .saving, #explore").filter(visible=True).count() == 0
    tab.emulate_media(media="screen")
