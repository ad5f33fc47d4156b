"""The files show what matplotlib itself would draw."""

import re
from base64 import b64encode
from copy import deepcopy
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.cbook import boxplot_stats
from PIL import Image
from scipy.ndimage import gaussian_filter

from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.as_figure import as_figure, house_style
from cytotopics.report.figures.as_png import PNG_DPI, as_png, encoded
from cytotopics.report.figures.as_svg import as_svg
from cytotopics.report.figures.boxes import five_numbers
from cytotopics.report.figures.marks import Ink, Label
from cytotopics.report.figures.sheet import Sheet

ALIKE = 40  # of 255, anywhere, once blurred over a hundredth of an inch


def gap(first, second):
    a, b = (np.asarray(Image.open(BytesIO(x)).convert("RGB"), np.float32) for x in (first, second))
    assert np.abs(np.subtract(a.shape, b.shape)).max() <= 1
    rows, columns, _ = np.minimum(a.shape, b.shape) // 4 * 4
    apart = (a[:rows, :columns] - b[:rows, :columns]).reshape(rows // 4, 4, -1, 4, 3).mean((1, 3))
    return np.abs(gaussian_filter(apart, (1.5, 1.5, 0))).max()


def by_matplotlib(drawing):
    with house_style():
        as_figure(drawing).savefig(png := BytesIO(), dpi=PNG_DPI, pil_kwargs={"compress_level": 0})
    return png.getvalue()


@pytest.fixture(scope="module")
def drawings(stored, count_results):
    """One of each kind of mark and axis."""
    of_cells = ("cells_per_sample", "gate_single", "ridges", "umap_clusters", "type_markers")
    of_counts = ("topics_by_arm", "topics_by_crp", "kaplan_meier_os", "network")
    wanted = ((stored, of_cells), (count_results(40, 2, 5, 2), of_counts))
    found = {x.name: x.draw() for of, names in wanted for x in plan_figures(of) if x.name in names}
    assert len(found) == len(of_cells + of_counts)
    return found


def test_a_png_is_what_matplotlib_draws(drawings):
    gaps = {name: gap(as_png(x), by_matplotlib(x)) for name, x in drawings.items()}
    assert max(gaps.values()) < ALIKE, gaps


def test_the_comparison_sees_one_label_that_is_out_of_place(drawings):
    drawing = drawings["kaplan_meier_os"]
    at = next(at for at, mark in enumerate(drawing.marks) if isinstance(mark, Label))
    marks = [*drawing.marks]
    marks[at] = marks[at]._replace(y=marks[at].y + 0.03)
    assert gap(as_png(drawing._replace(marks=marks)), by_matplotlib(drawing)) > ALIKE


def test_a_browser_draws_the_svg_like_the_png(drawings, browser):
    tab, gaps = browser.new_page(), {}
    for name, whole in drawings.items():
        # Its fonts are the machine's own.
        drawing = deepcopy(whole)._replace(
            marks=[x for x in whole.marks if not isinstance(x, Label)]
        )
        for panel in drawing.panels:
            panel.x.name = panel.y.name = ""
            for axis in (panel.x, panel.y):
                axis.ticks = axis.marked()[0]
                axis.labels = [""] * len(axis.ticks)
        address = f"data:image/svg+xml;base64,{b64encode(as_svg(drawing)).decode()}"
        tab.set_content(f'<img src="{address}" width="{round(drawing.inches[0] * PNG_DPI)}">')
        gaps[name] = gap(tab.locator("img").screenshot(), as_png(drawing))
    tab.close()
    assert max(gaps.values()) < ALIKE, gaps


def test_text_stands_in_the_svg_where_matplotlib_puts_it():
    sheet = Sheet()
    for ha, va in (("left", "top"), ("center", "center"), ("right", "bottom")):
        for text in ("one", "two\nlines"):
            sheet.text(1, 2, text, ha=ha, va=va, upright=va == "center")
    drawing = sheet.finish()
    with house_style(), rc_context({"svg.fonttype": "none"}):
        as_figure(drawing).savefig(theirs := BytesIO(), format="svg")

    def baselines(svg):
        for text in ElementTree.fromstring(svg).findall(".//{*}text"):
            turn = text.get("transform", "")
            x, y = (
                (text.get("x"), text.get("y")) if text.get("x") else re.findall(r"[\d.]+", turn)[:2]
            )
            yield float(x if "-90" in turn else y)

    ours = list(baselines(as_svg(drawing)))
    assert len(ours) == 9 and ours == pytest.approx(list(baselines(theirs.getvalue())), abs=1)


def test_pixels_come_back_from_a_png(rng):
    pixels, palette = rng.integers(256, size=(2, 256, 4), dtype=np.uint8)
    pixels = pixels.reshape(8, 32, 4)
    image = Image.open(BytesIO(encoded(pixels, 3, dpi=300)))
    assert np.array_equal(image, pixels) and image.info["dpi"] == pytest.approx((300, 300), 1e-3)
    image = Image.open(BytesIO(encoded(pixels[..., 0], 3, palette)))
    assert np.array_equal(image.convert("RGB"), palette[pixels[..., 0], :3])


def test_a_line_breaks_at_a_missing_point_and_keeps_its_colour():
    ink, gone = Ink(), (np.nan, 0)
    ink.lines([[gone, gone], [(0, 0), (1, 1), gone, (2, 2), (3, 3)]], ["red", "blue"], [1, 2])
    (lines,) = ink.marks
    assert [each.tolist() for each in lines.each()] == [[[0, 0], [1, 1]], [[2, 2], [3, 3]]]
    assert (lines.edges.tolist(), lines.widths.tolist()) == ([[0, 0, 1, 1]] * 2, [2, 2])


def test_boxes_are_matplotlibs(rng):
    for values in (*rng.standard_t(2, (50, 9)), np.array([1.0, 1, 1, 100]), np.ones(4)):
        (box,) = boxplot_stats(values)
        expected = [box[part] for part in ("whislo", "q1", "med", "q3", "whishi")]
        assert five_numbers(values) == pytest.approx(expected)
