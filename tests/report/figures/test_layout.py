"""Labels stay apart, on the page, and what the user typed."""

import json
import re
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.as_png import as_png
from cytotopics.report.figures.as_svg import as_svg
from cytotopics.report.figures.sheet import Sheet
from cytotopics.report.figures.text import fit, number, q_text, width_of
from cytotopics.store.layout import file_stem
from cytotopics.store.stored import Stored

SECTIONS = [
    *(
        "samples",
        "qc",
        "compensation",
        "gates",
        "batches",
        "types",
        "clusters",
        "choice_of_k",
        "topics",
        "patients",
    ),
    *("time_and_outcomes", "survival"),
]
HOSTILE = {
    r"\bP0(\d)": r"=1+1/é<b>患者 with a very long code of the hospital \1",
    "baseline": "_$x^{$",
    "week 3": "three weeks after the first infusion of the second cycle",
    r"\bresponse\b": "../<script>réponse & $a_b$ as judged by the central review committee",
    r"\byes\b": "_yes, complete or partial, and confirmed at a second scan 完全",
    r"\bCD4(?!\d)": "$\\\\frac{$ anti-human CD4 (RPA-T4) Brilliant Violet 785",
    "run 1": "a/b\tfirst run on the old cytometer, before its service",
    "living": "<i>living</i> cells by the amine-reactive dye, lot 2",
}


class Renamed(Stored):
    """The same results, had the user chosen other names."""

    def __init__(self, stored):
        self.original = stored
        super().__init__(_renamed(stored.record), stored.files)

    def table(self, name):
        return self.original.table(name).map(_renamed).rename(columns=_renamed)

    def model(self, name, kind):
        part = self.original.model(name, kind)
        return kind.model_validate(_renamed(json.loads(part.model_dump_json())))

    def detail(self, name):
        frame = self.original.detail(name).rename(columns=_renamed)
        words = frame.columns.intersection(
            ["sample", "gate", "marker", "outcome", "patient", "level", "cell_type", "lineage"]
        )
        return frame.assign(**{column: frame[column].map(_renamed) for column in words})


def _renamed(value):
    if isinstance(value, dict):
        return {key: _renamed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each) for each in value]
    if isinstance(value, str):
        for pattern, name in HOSTILE.items():
            value = re.sub(pattern, name, value)
    return value


def files_of(results, name):
    (drawing,) = (spec.draw() for spec in plan_figures(results) if spec.name == name)
    return as_svg(drawing), as_png(drawing)


def one_of_each(results):
    specs = plan_figures(results, patients=True)
    first = next((spec.patient for spec in specs if spec.patient), None)
    return [spec for spec in specs if spec.patient in (None, first) and "_page_" not in spec.name]


def test_the_layout_check_sees_faults(layout_faults):
    sheet = Sheet()
    sheet.y = 1
    for x, text in ((1, "first"), (1.1, "second"), (3, "clear"), (7.1, "beyond")):
        sheet.text(x, 0.5, text)
    assert layout_faults(sheet.finish()) == [("first", "second"), "beyond"]


def test_a_raw_cohort_fills_every_section_in_order(stored):
    assert not any(spec.patient for spec in plan_figures(stored))
    specs = plan_figures(stored, patients=True)
    sections = [spec.section for spec in specs]
    assert sections == sorted(sections, key=SECTIONS.index)
    assert set(sections) == set(SECTIONS)
    samples = stored.table("samples").query("included")
    assert sorted(spec.patient for spec in specs if spec.patient) == sorted(set(samples["patient"]))


@pytest.mark.filterwarnings("error")
def test_long_and_hostile_names_neither_overlap_nor_run_off_the_page(stored, layout_faults):
    faults = {spec.name: layout_faults(spec.draw()) for spec in one_of_each(Renamed(stored))}
    assert len(faults) > 20
    assert {name: found for name, found in faults.items() if found} == {}


def test_hostile_names_stay_text(stored):
    results = Renamed(stored)
    with warnings.catch_warnings(action="error"):
        svg, png = files_of(results, "topic_fractions")
    page = ElementTree.fromstring(svg)
    texts = [text.text for text in page.findall(".//{*}text")]
    assert "_$x^{$" in texts
    assert any(text.startswith("=1+1/é<b>患者") for text in texts if text)
    assert not page.findall(".//{*}script")
    assert png.startswith(b"\x89PNG")


def test_figure_names_are_safe_and_distinct(stored):
    names = [spec.name for spec in plan_figures(Renamed(stored))]
    assert names == [file_stem(name) for name in names]
    assert len({name.casefold() for name in names}) == len(plan_figures(stored))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("patients", "visits", "clusters", "k", "absent"),
    [
        (1, 1, 2, 1, {"topic_lift", "network", "patient_heatmap", "cluster_correlations"}),
        (14, 6, 70, 8, set()),
    ],
)
def test_the_smallest_and_a_crowded_study(
    count_results, layout_faults, patients, visits, clusters, k, absent
):
    specs = one_of_each(count_results(patients, visits, clusters, k))
    faults = {spec.name: layout_faults(spec.draw()) for spec in specs}
    assert {"topic_weights", "topic_fractions"} <= set(faults)
    assert not (absent | {"umap_clusters", "marker_heatmap", "cells_kept"}) & set(faults)
    assert {name: found for name, found in faults.items() if found} == {}


@pytest.mark.filterwarnings("error")
def test_a_gate_that_no_event_reaches_is_drawn_as_empty(stored, draw):
    class Emptied(Stored):
        def table(self, name):
            table = stored.table(name)
            return table.assign(count=0, percent_of_parent=np.nan) if name == "gates" else table

        def detail(self, name):
            detail = stored.detail(name)
            return detail.assign(counts=detail["counts"] * 0) if name == "gate_views" else detail

    for name in ("gate_single", "gate_living"):
        figure = draw(name, Emptied(stored.record, stored.files))
        assert figure.axes[0].texts[1].get_text().startswith("empty")


def test_the_users_settings_are_neither_used_nor_changed(stored, draw):
    plain = files_of(stored, "cells_kept")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        before = json.dumps(dict(dict.items(matplotlib.rcParams)), default=str)
        assert files_of(stored, "cells_kept") == plain
        assert {text.get_fontsize() for text in draw("cells_kept").axes[0].texts} == {6, 7}
        assert json.dumps(dict(dict.items(matplotlib.rcParams)), default=str) == before


@given(st.text("aW i_\t\n\0é患$", max_size=80), st.floats(0.2, 3), st.integers(1, 2))
def test_fitted_text_fits(text, width, lines):
    fitted = fit(text, width, lines=lines)
    assert width_of(fitted) <= width
    assert fitted.count("\n") < lines
    assert fitted.replace("\n", "").isprintable()


def test_numbers_are_spelled_without_misleading():
    values = (-0.0, 0.1 + 0.2, -1500, 25_000, 3e6)
    assert [number(value) for value in values] == ["0", "0.3", "−1,500", "25k", "3M"]
    assert [q_text(q) for q in (0.04996, 0.0312, 1e-9, np.nan)] == [
        *("q = 0.0499", "q = 0.031", "q < 0.001", "not tested")
    ]
