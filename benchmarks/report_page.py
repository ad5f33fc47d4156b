"""The size of a large study's report, and how fast it opens and redraws.

The study is a simulated trial of raw tubes, with no template. It needs `chromium` on PATH.
"""

import argparse
import shutil
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import cytotopics
from cytotopics.simulate.cohort import simulate_cohort

WORK = Path(__file__).parent / "work"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
DRAWN = '.stage[aria-busy="false"]'
CHOICES_TRIED = 4  # of each menu
# Milliseconds from a choice in a menu until the frame that shows it has been painted.
REDRAW = """async (menu, share) => {
  const start = performance.now();
  menu.selectedIndex = Math.round(share * (menu.length - 1));
  menu.dispatchEvent(new Event("change", { bubbles: true }));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - start;
}"""


def make_report(patients: int, events: int) -> Path:
    folder = WORK / f"page-{patients}-{events}"
    if not (folder / "study.toml").exists():
        simulate_cohort(folder, patients=patients, events=events)
    study = cytotopics.Study(
        samples={"table": folder / "samples.csv", "clinical": folder / "clinical.csv"},
        outcomes=[
            {"name": "response", "column": "response"},
            {"name": "age", "column": "age"},
            {"name": "survival", "duration": "months", "event": "died"},
        ],
    )
    results = cytotopics.run(study, folder / "results")
    assert results.report
    print(f"{len(results.samples):,} samples, {len(results.tests):,} tests")
    return results.report


def time_opening(tab: Page, report: Path) -> float:
    """Until the figures under the opening are drawn."""
    start = time.perf_counter()
    tab.goto(report.absolute().as_uri())
    tab.wait_for_function("!document.querySelector('.leading [aria-busy=true]')")
    return time.perf_counter() - start


def time_explorers(tab: Page) -> None:
    for figure in tab.locator("figure.screen[data-explorer]").all():
        start = time.perf_counter()
        figure.scroll_into_view_if_needed()
        figure.locator(DRAWN).wait_for()
        first, redraws = time.perf_counter() - start, [0.0]
        for menu in reversed(figure.locator("select").element_handles()):
            for share in (n / (CHOICES_TRIED - 1) for n in reversed(range(CHOICES_TRIED))):
                if menu.is_visible():
                    redraws.append(menu.evaluate(REDRAW, share) / 1000)
        size = len(figure.locator("script").text_content() or "") / 1e6
        name = figure.get_attribute("id")
        print(
            f"{name}: {size:.1f} MB, starts in {first:.2f} s, slowest redraw {max(redraws):.2f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=350, help="each has up to three tubes")
    parser.add_argument("--events", type=int, default=5000)
    parser.add_argument("--report", type=Path, help="measure this report instead")
    options = parser.parse_args()
    report = options.report or make_report(options.patients, options.events)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        tab = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
        print(f"{report.stat().st_size / 1e6:.1f} MB, opens in {time_opening(tab, report):.2f} s")
        time_explorers(tab)


if __name__ == "__main__":
    main()
