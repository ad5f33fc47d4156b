"""The page in a real browser."""

import pytest

import cytotopics


def column(tab, place, table="#all-tests"):
    cells = tab.locator(f"{table} tbody td:nth-child({place})")
    return cells.evaluate_all("cells => cells.map(cell => cell.firstChild?.textContent ?? '')")


def numbers(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts]


def test_tests_are_sorted_filtered_and_paged(visit, small_results):
    tab, tests = visit(small_results / "report.html"), cytotopics.load(small_results).tests
    assert tab.inner_text("#count") == f"Rows 1 to 50 of {len(tests):,}"

    heading, p = tab.locator('#all-tests th[data-column="p"] button'), tests["p"].dropna()
    heading.click()
    tab.click("#next")
    # The page shows two significant figures at the least.
    assert numbers(column(tab, 7)) == pytest.approx(sorted(p)[50:100], rel=0.05)
    heading.click()
    assert numbers(column(tab, 7)) == pytest.approx(sorted(p)[::-1][:50], rel=0.05)

    tab.locator('#all-tests th[data-column="against"] button').dblclick()
    assert set(column(tab, 2)) == {"survival"}

    tab.click('a[data-against="survival"]')
    tab.select_option('select[data-column="kind"]', "Topics")
    tab.fill("#search", "COX")
    names = {"cox_per_sd": "Cox model per SD", "cox": "Cox model"}
    wanted = tests.query("outcome == 'survival' and kind == 'topic' and test in @names")
    assert sorted(column(tab, 3)) == sorted(wanted["test"].map(names)) != []
    tab.fill("#search", "no such thing")
    assert tab.inner_text("#count") == "No row matches"

    tab.locator("#samples th button", has_text="Cells").click()
    place = tab.locator("#samples th").all_inner_texts().index("Cells") + 1
    cells = sorted(cytotopics.load(small_results).samples["cells"])
    assert numbers(column(tab, place, "#samples")) == cells


def test_pictures_wait_until_they_are_near_or_printed(visit, small_results):
    tab = visit(small_results / "report.html")
    assert tab.evaluate("[...document.images].at(-1).naturalWidth") == 0
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_markup_in_a_name_stays_text(visit, trial, markup):
    tab = visit(trial)
    tab.get_by_text(f"See every test against {markup}").click()
    assert set(column(tab, 2)) == {markup}
    assert tab.locator("img").count() == 0
