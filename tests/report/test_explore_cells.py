"""The cell explorer shows the cells of the map, each where its values put it."""

from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from playwright.sync_api import expect

from cytotopics.report.axis_ticks import transform_of
from cytotopics.report.explorers import cells
from cytotopics.report.run_data import RunData


@pytest.fixture(scope="module")
def run(raw):
    return RunData(raw.results)


@pytest.fixture(scope="module")
def drawn(run):
    return (
        run["embedding"]
        .join(run["embedding_types"])
        .join(run.samples[["patient", "time"]], on="sample")
    )


def choose(figure, **choices):
    for label, choice in choices.items():
        figure.get_by_label(label.replace("_", " "), exact=True).select_option(label=choice)


def dots_of(figure, colour):
    """Where the plot of two markers has this colour, from 0 to 1 across and up."""
    address = figure.locator("image").nth(1).get_attribute("href")
    image = imread(BytesIO(b64decode(address.partition(",")[2])))
    rows, columns = np.nonzero(np.abs(image[..., :3] - to_rgb(colour)).max(axis=2) < 0.003)
    return columns / len(image), 1 - rows / len(image)


def test_a_cells_place_against_the_ticks_is_its_value_in_the_instruments_units(run, drawn):
    ((panel,),) = (each.data for each in cells.plan(run))
    for marker in (each for each in panel["markers"] if each["name"] in ("CD4", "CD45RA", "Ki67")):
        at = {label: place for place, label in marker["ticks"]}
        places = (np.frombuffer(b64decode(marker["values"]), np.uint8) + 0.5) / 256
        raw = transform_of(run, marker["name"]).invert(drawn[marker["name"]])
        assert np.mean(places > at["10³"]) == pytest.approx(np.mean(raw > 1000), abs=0.005)


def test_the_draw_stays_equal_and_shuffled_when_it_is_cut_to_size(run, monkeypatch):
    monkeypatch.setattr(cells, "MOST_BYTES", 60_000)
    (explorer,) = cells.plan(run)
    samples = explorer.data[0]["codes"]["sample"]
    (each,) = set(np.bincount(samples))
    assert explorer.data[0]["draw"] == f"an equal draw of {each} from each sample"
    assert abs(np.corrcoef(samples, range(len(samples)))[0, 1]) < 0.1
    assert len(explorer.packed) < 1.5 * 60_000


def test_cells_are_coloured_and_filtered(raw, run, drawn, visit, explore, saved):
    figure = explore(visit(raw), "cells")
    plot = figure.locator(".plot")
    expect(plot).to_contain_text(f"{len(drawn):,} cells")
    choose(figure, Colour_by="Lineage", Across="CD4", Up="CD8")
    (x4, y4), (x8, y8) = (dots_of(figure, run.types.colour(x)) for x in ("CD4 T", "CD8 T"))
    assert np.median(x4) > 0.6 > np.median(x8) and np.median(y8) > 0.6 > np.median(y4)

    first, *later = run.legend.visits
    choose(figure, Colour_by="Visit")
    assert all(len(dots_of(figure, run.legend.visit_colour(x))[0]) for x in (first, *later))
    choose(figure, Only=first, Patient=run.patients[0], Population="\u2003CD4 T")
    kept = drawn.query("time == @first and patient == @run.patients[0] and lineage == 'CD4 T'")
    expect(plot).to_contain_text(f"{len(kept):,} of {len(drawn):,} cells")
    assert not len(dots_of(figure, run.legend.visit_colour(later[0]))[0])

    for name in ("Cell type", "Cluster", "Topic", "Batch", "response", "Patient group", "Ki67"):
        choose(figure, Colour_by=name)
        assert (
            f"coloured by {name}".lower()
            in plot.get_by_role("img").first.get_attribute("aria-label").lower()
        )
        assert "_" not in plot.text_content().split("{")[0]
    svg = ElementTree.fromstring(saved(figure.get_by_role("button", name="Save SVG")))
    assert len(svg.findall(".//{*}image")) == 2 and "10³" in "".join(svg.itertext())


def test_links_show_a_patient_or_a_cluster(raw, run, drawn, visit, explore):
    tab, patient = visit(raw), run.patients[1]
    figure = explore(tab, "cells")
    for key, column, name in (
        ("population", "cluster", "cluster_3"),
        ("patient", "patient", patient),
    ):
        figure.evaluate("async (figure, wanted) => (await start(figure))(wanted)", {key: name})
        expect(figure).to_contain_text(f"{(drawn[column] == name).sum():,} of {len(drawn):,} cells")


def test_a_count_table_has_no_cells_to_explore_or_name(trial):
    assert not any(f'id="{name}"' in trial.html for name in ("cells", "changes", "naming"))


def test_conditions_and_outcomes_that_vary_colour_each_sample(other_lab, page_at, monkeypatch):
    monkeypatch.setattr("cytotopics.report.plan_figures", lambda *_, **__: [])
    other_lab.samples = other_lab.samples.rename(columns={"time": "stimulus"})
    other_lab.samples["state"] = ["calm", "flare", "", "calm"]
    outcome = '[[outcomes]]\nname = "state"\ncolumn = "state"\nvaries = true'
    other_lab.write(f'condition = "stimulus"\n{outcome}')
    other_lab.run("report", workers=1)
    run = RunData(page_at(other_lab.out).results)
    ((panel,),) = (each.data for each in cells.plan(run))
    named = {x["name"]: [x["key"][at][0] for at in x["of"]] for x in panel["colourings"]}
    expected = other_lab.samples.set_index("sample").loc[run.samples.index]
    assert named["Condition"] == list(expected["stimulus"])
    assert named["state"] == list(expected["state"].replace("", "Not known"))
