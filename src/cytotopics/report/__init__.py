"""The report: figures and one page, made from the results alone."""

from concurrent.futures import Future
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from cytotopics.errors import InputError, suggestion
from cytotopics.report.explorers import tubes
from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.fonts import FAMILIES
from cytotopics.report.page import Draft
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData
from cytotopics.runner import fingerprints
from cytotopics.runner.work import Work
from cytotopics.store import layout
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_report(
    results: Stored, early: bool, draft: "Future[Draft]", work: Work, out: Writer
) -> None:
    """Write each figure as SVG and PNG, and the page that holds them, once it has its `draft`.

    Every figure is laid out anew, but files are made only of a drawing that has none yet.
    The `early` page has what preprocessing found, for a run that stops there.
    """
    run, today = RunData(results), date.today()
    with work.step("laying out figures"):
        drawn = [(spec, spec.draw()) for spec in plan_figures(run, early=early)]
    jobs = sorted(drawn, key=lambda each: -each[1].effort)
    calls = [partial(tubes.to_keep, tubes.sources(run)), *(partial(_files, x) for _, x in jobs)]
    plots, *files = work.kept("drawing figures", calls, (fingerprints.of_code(), FAMILIES))
    by_name = {spec.name: both for (spec, _), both in zip(jobs, files, strict=True)}
    pictures = []
    for spec, drawing in drawn:
        svg, _, png = by_name[spec.name].partition(b"\0")
        out.figure(spec.name, "svg", svg)
        out.figure(spec.name, "png", png)
        # An SVG stays sharp in print, so it is worth somewhat more room.
        image = (svg, "image/svg+xml") if len(svg) < 2 * len(png) else (png, "image/png")
        pictures.append(Picture(spec, *image, drawing.inches, drawing.holds))
    explorers = tubes.as_kept(plots)
    name = layout.EARLY_PAGE if early else layout.REPORT
    out.page(name, draft.result().page(pictures, explorers, today))
    for file, further in draft.result().further_pages(explorers, today):
        out.page(f"figures/{file}", further)


def _files(drawing: Drawing) -> bytes:
    """The SVG and the PNG, parted by a byte that XML does not allow."""
    from cytotopics.report.figures.as_png import as_png  # slow to import, and not always needed
    from cytotopics.report.figures.as_svg import as_svg

    return as_svg(drawing) + b"\0" + as_png(drawing)


def figure_names(results: Stored) -> list[str]:
    return [spec.name for spec in plan_figures(results, patients=True)]


def draw_figure(results: Stored, name: str) -> "Figure":
    from cytotopics.report.figures.as_figure import as_figure  # a run has no need of it

    specs = {spec.name: spec for spec in plan_figures(results, patients=True)}
    if name not in specs:
        raise InputError(f"These results have no figure '{name}'. {suggestion(name, specs)}")
    return as_figure(specs[name].draw())
