"""The report: figures and one page, made from the results alone."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from cytotopics.errors import InputError, suggestion
from cytotopics.report.explorers import tubes
from cytotopics.report.figures import OF_PREPROCESSING, plan_figures
from cytotopics.report.figures.as_png import as_png
from cytotopics.report.figures.as_svg import as_svg
from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.fonts import FAMILIES
from cytotopics.report.page import Draft, draft_early_page, draft_page
from cytotopics.report.picture import Picture
from cytotopics.report.run_data import RunData
from cytotopics.runner import fingerprints
from cytotopics.runner.work import Work
from cytotopics.store import layout
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_report(results: Stored, out: Writer, work: Work) -> None:
    """Write each figure as SVG and PNG, and the page that holds them all."""
    _write(results, out, work, layout.REPORT, draft_page)


def write_early_page(results: Stored, out: Writer, work: Work) -> None:
    """The same for what preprocessing found, when a run stops there."""
    _write(results, out, work, layout.EARLY_PAGE, draft_early_page, sections=OF_PREPROCESSING)


def _write(
    results: Stored, out: Writer, work: Work, name: str, draft: Callable[[Stored], Draft], **of: Any
) -> None:
    """Every figure is laid out anew. Files are made only of a drawing that has none yet."""
    drafted, run, today = work.start(partial(draft, results)), RunData(results), date.today()
    with work.step("laying out figures"):
        drawn = [(spec, spec.draw()) for spec in plan_figures(run, **of)]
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
    out.page(name, drafted.result().page(pictures, explorers, today))
    for file, further in drafted.result().further_pages(explorers, today):
        out.page(f"figures/{file}", further)


def _files(drawing: Drawing) -> bytes:
    """The SVG and the PNG, parted by a byte that XML does not allow."""
    return as_svg(drawing) + b"\0" + as_png(drawing)


def figure_names(results: Stored) -> list[str]:
    return [spec.name for spec in plan_figures(results, patients=True)]


def draw_figure(results: Stored, name: str) -> "Figure":
    from cytotopics.report.figures.as_figure import as_figure  # a run has no need of it

    specs = {spec.name: spec for spec in plan_figures(results, patients=True)}
    if name not in specs:
        raise InputError(f"These results have no figure '{name}'. {suggestion(name, specs)}")
    return as_figure(specs[name].draw())
