"""A table of annotations that is saved in the page does, in a new run, what the page showed."""

import re
import tomllib

import pandas as pd
import pytest
from playwright.sync_api import expect

import cytotopics

NAMES = ["=1+1", "001", 'a, "b"', "'x", "'=y", "<b>é</b>; NA"]
QUICK = {"cluster": {"method": "kmeans", "n_clusters": 9}, "topics": {"k": 2, "bootstrap": 0}}
LEAVING = "!dispatchEvent(new Event('beforeunload', { cancelable: true }))"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("cytotopics.report.plan_figures", lambda *_, **__: [])


@pytest.fixture
def tubes(other_lab):
    return other_lab.samples.assign(
        file=[str(other_lab.folder / x) for x in other_lab.samples["file"]]
    )


def run(out, samples, **sections):
    study = cytotopics.Study(samples=samples, **QUICK | sections)
    return cytotopics.run(study, out, workers=1, quiet=True)


def save(figure, folder):
    """The file goes where the page's lines for study.toml say, which are returned."""
    with figure.page.expect_download() as waiting:
        figure.get_by_role("button", name="Save cluster_names.csv").click()
    waiting.value.save_as(folder / waiting.value.suggested_filename)
    return tomllib.loads(
        figure.locator("pre").inner_text().replace('= "', f'= "{folder.as_posix()}/')
    )


def test_names_merges_and_drops_come_back(tubes, tmp_path, visit, explore):
    out = tmp_path / "out"
    cells = run(out, {"table": tubes}).clusters.set_index("cluster")["cells"]
    tab = visit(out / "report.html")
    figure = explore(tab, "naming")
    assert not tab.evaluate(LEAVING)
    for number, name in enumerate(NAMES, 1):
        figure.get_by_label(f"Name of C{number}").fill(name)
    figure.get_by_label("Merge C7 with").focus()
    figure.get_by_label("Merge C7 with").select_option(label="C2 001")
    figure.get_by_label("Name of C8").fill(' A,  "B"')
    figure.get_by_label("Drop C9").check()
    figure.get_by_label("Order").select_option("Alike together")
    expect(figure.get_by_role("status")).to_contain_text("9 found, 6 after merging and dropping.")
    assert tab.evaluate(LEAVING)
    setting = save(figure, tmp_path)
    assert not tab.evaluate(LEAVING)

    results = run(out, {"table": tubes}, cluster=QUICK["cluster"] | setting["cluster"])
    kept = cells[:6].add([0, cells["cluster_7"], cells["cluster_8"], 0, 0, 0])
    assert list(results.clusters["name"]) == NAMES
    assert results.clusters.set_index("cluster")["cells"].to_dict() == kept.to_dict()

    figure = explore(visit(out / "report.html"), "naming")
    for number, name in enumerate([*NAMES, NAMES[1], NAMES[2]], 1):
        expect(figure.get_by_label(f"Name of C{number}")).to_have_value(name)
    expect(figure.get_by_label("Drop C9")).to_be_checked()
    expect(figure.locator(".cluster").nth(1)).to_contain_text("Merged with C7")
    for box in figure.get_by_role("checkbox").all():
        box.check()
    expect(figure.get_by_role("button", name="Save cluster_names.csv")).to_be_disabled()


def test_one_file_names_every_panel_and_a_projection_offers_none(
    other_lab, tubes, tmp_path, visit, explore
):
    second = tubes.assign(file=tubes["file"] + ".m.fcs", tube="M/DC")
    for seed, file in enumerate(second["file"], 100):
        other_lab.tube(file, seed, ["", "CD45", "CD14", "CD19", "HLA-DR", ""])
    (tmp_path / "own.csv").write_text("cluster,name\ncluster_2,kept\n")
    both = {"table": pd.concat([tubes.assign(tube="t"), second]), "panel": "tube"}
    out, own = tmp_path / "out", {"M/DC": {"cluster": {"annotations": str(tmp_path / "own.csv")}}}
    run(out, both, panels=own)
    tab = visit(out / "report.html")
    figure = explore(tab, "naming")
    for panel in ("t", "M/DC"):
        figure.get_by_label("Panel").select_option(label=panel)
        figure.get_by_label("Name of C1").fill("one name")
    setting = save(figure, tmp_path)
    for panel in ("t", "M/DC"):
        figure.get_by_label("Panel").select_option(label=panel)
        figure.get_by_role("link", name="C2").click()
        expect(explore(tab, "cells").locator(".plot > svg")).to_have_attribute(
            "aria-label", re.compile(f"C2 .*panel {panel},")
        )

    results = run(
        out, both, cluster=QUICK["cluster"] | setting["cluster"], panels=setting["panels"]
    )
    names = results.clusters.set_index("cluster")["name"]
    assert list(names[["t:cluster_1", "M/DC:cluster_1", "M/DC:cluster_2"]]) == [
        "t:one name",
        "M/DC:one name",
        "M/DC:kept",
    ]
    cytotopics.project(out, cytotopics.Study(samples=both), tmp_path / "new", workers=1, quiet=True)
    page = (tmp_path / "new/report.html").read_text(encoding="utf-8")
    assert 'id="cells"' in page and 'id="naming"' not in page


def test_one_sample_on_one_marker_without_types(tubes, tmp_path, visit, explore):
    cluster = {"method": "kmeans", "n_clusters": 2, "markers": ["CD4"]}
    run(
        tmp_path / "out",
        {"table": tubes[:1]},
        cluster=cluster,
        types={"species": "none"},
        topics={},
    )
    tab = visit(tmp_path / "out/report.html")
    expect(explore(tab, "naming").locator(".cluster")).to_have_count(2)
    figure = explore(tab, "cells")
    figure.get_by_label("Up", exact=True).select_option(label="CD38")
    expect(figure).to_contain_text("cells: all that were counted.")
