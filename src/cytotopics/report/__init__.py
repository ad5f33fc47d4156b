"""The report: figures and one page, made from the results alone."""

from datetime import date

from matplotlib.figure import Figure

from cytotopics.errors import InputError, suggestion
from cytotopics.report.figures import OF_PREPROCESSING, FigureSpec, plan_figures, render
from cytotopics.report.page import build_early_page, build_further_pages, build_page
from cytotopics.report.picture import Picture
from cytotopics.store import layout
from cytotopics.store.stored import Stored
from cytotopics.store.writer import Writer
from cytotopics.threads import Progress


def write_report(results: Stored, out: Writer, progress: Progress) -> None:
    """Write each figure as SVG and PNG, then the page that holds them all."""
    pictures = _draw(plan_figures(results), out, progress)
    _write_page(results, out, layout.REPORT, build_page(results, pictures, date.today()))


def write_early_page(results: Stored, out: Writer, progress: Progress) -> None:
    """The same for what preprocessing found, when a run stops there."""
    pictures = _draw(plan_figures(results, sections=OF_PREPROCESSING), out, progress)
    _write_page(results, out, layout.EARLY_PAGE, build_early_page(results, pictures, date.today()))


def _write_page(results: Stored, out: Writer, name: str, page: str) -> None:
    out.page(name, page)
    for file, further in build_further_pages(results, date.today()):
        out.page(f"figures/{file}", further)


def _draw(specs: list[FigureSpec], out: Writer, progress: Progress) -> list[Picture]:
    pictures = []
    for done, spec in enumerate(specs):
        progress("drawing figures", done, len(specs))
        figure = spec.draw()
        svg, png = render(figure)
        out.figure(spec.name, "svg", svg)
        out.figure(spec.name, "png", png)
        # An SVG stays sharp in print, so it is worth somewhat more room.
        image = (svg, "image/svg+xml") if len(svg) < 2 * len(png) else (png, "image/png")
        inches = figure.get_figwidth(), figure.get_figheight()
        pictures.append(Picture(spec, *image, inches, str(figure.get_label())))
    return pictures


def figure_names(results: Stored) -> list[str]:
    return [spec.name for spec in plan_figures(results, patients=True)]


def draw_figure(results: Stored, name: str) -> Figure:
    specs = {spec.name: spec for spec in plan_figures(results, patients=True)}
    if name not in specs:
        raise InputError(f"These results have no figure '{name}'. {suggestion(name, specs)}")
    return specs[name].draw()
