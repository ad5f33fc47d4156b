import copy
import html
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import cytotopics
from cytotopics.report.page import build_page
from cytotopics.store.folder import Stored, open_results

MARKUP = "<img src=x onerror=alert(1)></script>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
SCREENS = {"desktop": {"width": 1280, "height": 900}, "phone": {"width": 360, "height": 700}}
NAIVE, TIRED, ACTIVE = np.kron(np.eye(3), [0.5, 0.3, 0.11]) + 0.01
CLUSTERS = [f"{kind}{n}" for kind in ("naive", "tired", "active") for n in (1, 2, 3)]
OUTCOMES = """
[[outcomes]]
name = "response"
column = "response"
reference = "{reference}"
[[outcomes]]
name = "OS"
duration = "months"
event = "died"
[[outcomes]]
name = "burden"
column = "burden"
[[outcomes]]
name = "{noise}"
column = "noise"
"""


def planted_trial():
    """Responders have more naive cells, live longer, carry less tumour and activate more.

    Neighbouring patients are twins that differ in `noise` alone, so nothing is tied to it.
    """
    rng, rows = np.random.default_rng(0), []
    for pair in range(14):
        responds = pair % 2
        naive = 0.2 + 0.5 * responds + rng.uniform(0, 0.15)
        clinical = {
            "response": ["no", "yes"][responds],
            "months": 40 * naive + rng.uniform(0, 20),
            "died": 1,
            "burden": 10 - 8 * naive + rng.normal(0, 0.3),
        }
        for time, active in (("pre", 0.03), ("post", 0.2 + 0.3 * responds)):
            active += rng.uniform(0, 0.05)
            mix = (1 - active) * (naive * NAIVE + (1 - naive) * TIRED) + active * ACTIVE
            counts = dict(zip(CLUSTERS, rng.multinomial(5000, mix), strict=True))
            for noise in ("a", MARKUP):
                patient = f"P{pair}{noise[0]}"
                names = {"sample": f"{patient}_{time}", "patient": patient, "time": time}
                rows.append(names | clinical | counts | {"noise": noise})
    return pd.DataFrame(rows)


class Page:
    """A study's page without its figures. `edit` gives the page of altered results."""

    def __init__(self, results):
        self.results, self.html = results, build_page(results, [])

    def texts(self, pattern):
        found = re.findall(pattern, self.html, re.S)
        return [" ".join(html.unescape(re.sub("<[^>]+>", "", part)).split()) for part in found]

    def section(self, key):
        return "".join(self.texts(rf'<section id="{key}">(.*?)</section>'))

    @property
    def headlines(self):
        return self.texts(r'<p class="headline">(.*?)</p>')

    def finding(self, start):
        """All the text of the one finding that starts so."""
        every = self.texts(r'<p class="headline">(.*?)</div>')
        (text,) = (each for each in every if each.startswith(start))
        return text

    def topic(self, cluster):
        """The name of the topic that holds most of a cluster."""
        rows = self.results.table("topic_clusters").query("cluster == @cluster")
        return rows.at[rows["weight"].idxmax(), "topic"].replace("topic_", "Topic ")

    def edit(self, record=lambda record: None, **changes):
        edited = Stored(copy.deepcopy(self.results.record), self.results.files)
        record(edited.record)
        edited.table = lambda name: changes.get(name, lambda x: x)(self.results.table(name))
        return Page(edited)


def write_study(folder, table, extra="", topics="k = 3", samples=""):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "samples.csv", index=False)
    order = 'time_order = ["pre", "post"]' if set(table["time"]) == {"pre", "post"} else ""
    (folder / "study.toml").write_text(
        f'[samples]\ntable = "samples.csv"\n{order}\n{samples}\n[counts]\ncolumns = {CLUSTERS}\n'
        f"[topics]\nbootstrap = 0\n{topics}\n{extra}",
        encoding="utf-8",
    )
    return folder / "study.toml"


def analyse(folder, table, model=None, **settings):
    study, out = write_study(folder, table, **settings), folder / "out"
    if model:
        cytotopics.project(model, study, out, until="stats", workers=1, quiet=True)
    else:
        cytotopics.run(study, out, until="stats", workers=1, quiet=True)
    return Page(open_results(out))


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture
def table():
    return planted_trial()


@pytest.fixture(scope="session")
def trial_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secret folder")


@pytest.fixture(scope="session")
def trial(trial_folder):
    extra = OUTCOMES.format(reference="no", noise=MARKUP)
    return analyse(trial_folder, planted_trial(), extra=extra)


@pytest.fixture
def page_of(tmp_path):
    return lambda table, **settings: analyse(tmp_path / "study", table, **settings)


@pytest.fixture
def projected(trial, trial_folder, page_of):
    """The page of a table that is scored on the trial's model."""
    return lambda table, **settings: page_of(table, model=trial_folder / "out", **settings)


@pytest.fixture
def flat(table):
    """The trial's patients, with nine clusters of one size that do nothing."""
    table[CLUSTERS] = np.random.default_rng(0).poisson(500, (len(table), len(CLUSTERS)))
    return table


@pytest.fixture(scope="session")
def varied(trial, trial_folder, tmp_path_factory):
    """Active cells rise in a flare. Most patients have one, at either visit."""
    table = planted_trial()
    table["state"] = np.where((table["time"] == "post") & (table.index >= 8), "flare", "calm")
    swapped = table["time"].map({"pre": "post", "post": "pre"})
    table["time"] = table["time"].where(table["noise"] == "a", swapped)
    extra = '[[outcomes]]\nname = "state"\ncolumn = "state"\nvaries = true\nreference = "calm"'
    return analyse(tmp_path_factory.mktemp("varied"), table, trial_folder / "out", extra=extra)


@pytest.fixture(scope="session")
def crossed(trial, trial_folder, tmp_path_factory):
    """Responders have more active cells only on the drug. Every sample is a patient."""
    table = planted_trial()
    table["drug"] = table["time"].map({"pre": "off", "post": "on"})
    extra = "".join(
        f'[[outcomes]]\nname = "{name}"\ncolumn = "{name}"\nreference = "{reference}"\n'
        for name, reference in (("response", "no"), ("drug", "off"))
    )
    extra += '[stats]\ninteractions = [["response", "drug"]]'
    table = table.assign(patient=table["sample"], time="pre")
    return analyse(tmp_path_factory.mktemp("crossed"), table, trial_folder / "out", extra=extra)


@pytest.fixture(scope="session")
def untidy(trial, trial_folder, tmp_path_factory):
    """Every kind of outcome, with conditions, missed and repeated tubes, and an unknown age."""
    rng, table = np.random.default_rng(1), planted_trial()
    number = table["patient"].factorize()[0]
    table["grade"], table["age"] = number % 3, np.where(number == 4, np.nan, 40 + number * 7 % 23)
    table["died"] = (number % 5 > 0).astype(int)
    table = pd.concat([table.assign(tube=x, run=1) for x in ("rest", "stim")], ignore_index=True)
    table = pd.concat([table.drop([2, 9, 11, 70]), table[:2].assign(run=2)], ignore_index=True)
    table["sample"] += table["tube"] + table["run"].astype(str)
    table[CLUSTERS] = rng.poisson(table[CLUSTERS] * rng.lognormal(0, 0.2, (len(table), 9)))
    table.loc[::7, "active3"] = 0
    extra = OUTCOMES.format(reference="no", noise=MARKUP).replace(
        '"died"', '"died"\nlandmarks = { post = 15 }'
    )
    extra += """[[outcomes]]\nname = "grade"\ncolumn = "grade"\nordered = true
[stats]
covariates = ["age"]
interactions = [["response", "grade"], ["OS", "response"], ["grade", "burden"]]
ratios.fresh = [["active3"], ["tired1"]]"""
    samples = 'condition = "tube"\nreplicate = "run"'
    folder = tmp_path_factory.mktemp("untidy")
    return analyse(folder, table, trial_folder / "out", extra=extra, samples=samples)


@pytest.fixture(scope="session")
def raw(small_results):
    return Page(open_results(small_results))


@pytest.fixture(scope="session")
def page_at():
    return lambda folder: Page(open_results(folder))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(params=SCREENS)
def visit(browser, request, tmp_path):
    """Opens a file or a `Page`, on each screen.

    Afterwards it must fit the screen's width, have asked for nothing else and raised no error.
    """
    screen = SCREENS[request.param]
    tab, faults, asked, opened = browser.new_page(offline=True, viewport=screen), [], [], []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error.message))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def open_file(path):
        if isinstance(path, Page):
            text, path = path.html, tmp_path / f"page{len(opened)}.html"
            path.write_text(text, encoding="utf-8")
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        tab.locator('#all-tests[aria-busy="true"]').wait_for(state="detached")
        return tab

    yield open_file
    width = tab.evaluate("document.documentElement.scrollWidth")
    tab.close()
    assert faults == []
    assert width <= screen["width"]
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == opened


@pytest.fixture
def explore():
    """The explorer with this id, once it is drawn."""

    def find(tab, name):
        figure = tab.locator(f"#{name}")
        figure.scroll_into_view_if_needed()
        figure.locator('.stage[aria-busy="false"]').wait_for()
        return figure

    return find


@pytest.fixture
def saved():
    """The text of the file that a click on a button saves."""

    def download(button):
        with button.page.expect_download() as waiting:
            button.click()
        return waiting.value.path().read_text(encoding="utf-8-sig")

    return download
