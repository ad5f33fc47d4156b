import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import cytotopics
from cytotopics.report.figures import plan_figures
from cytotopics.report.figures.as_figure import as_figure, house_style
from cytotopics.store.folder import open_results


@pytest.fixture(scope="session")
def stored(small_results):
    return open_results(small_results)


@pytest.fixture(scope="session")
def draw(stored):
    """Draws a figure by name, of the small raw cohort unless other results are given."""
    planned = {}

    def draw(name, results=stored):
        if results not in planned:
            planned[results] = {spec.name: spec for spec in plan_figures(results)}
        return as_figure(planned[results][name].draw())

    return draw


@pytest.fixture(scope="session")
def layout_faults():
    """Lists the labels of a drawing that overlap another or run off the page."""

    def faults(drawing):
        figure = as_figure(drawing)
        with house_style():
            figure.set_dpi(200)
            renderer = FigureCanvasAgg(figure).get_renderer()
            texts = _drawn_texts(figure)
            boxes = np.array([Text.get_window_extent(text, renderer).extents for text in texts])
        # A text's box includes some air above and below its letters: allow 0.7 points of it.
        low, high = boxes[:, :2] + 2, boxes[:, 2:] - 2
        outside = ((low < 0) | (high > figure.bbox.size)).any(axis=1)
        touching = ((low[:, None] < high) & (high[:, None] > low)).all(axis=2)
        words = [text.get_text() for text in texts]
        pairs = [(words[a], words[b]) for a, b in np.argwhere(np.triu(touching, 1))]
        return pairs + [words[i] for i in np.flatnonzero(outside)]

    return faults


def _drawn_texts(figure):
    figure.draw_without_rendering()
    sheet, *panels = figure.axes
    texts = list(sheet.texts)
    for axis in (axis for panel in panels for axis in (panel.xaxis, panel.yaxis)):
        low, high = sorted(axis.get_view_interval())
        ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
        texts += [axis.label, *(label for at, label in ticks if low <= at <= high)]
    return [text for text in texts if text.get_text()]


@pytest.fixture(scope="session")
def count_results(tmp_path_factory):
    """Runs a study of made-up counts, with an outcome of each kind, up to its statistics."""

    def run(patients, visits, clusters, k):
        rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("counts")
        rows = pd.MultiIndex.from_product(
            [[f"P{i}" for i in range(patients)], [f"day {7 * i}" for i in range(visits)]],
            names=["patient", "time"],
        ).to_frame(index=False)
        beta = rng.dirichlet(np.full(clusters, 0.5), k)
        counts = rng.multinomial(5000, rng.dirichlet(np.ones(k), len(rows)) @ beta)
        clinical = {
            "arm": rng.choice(["placebo", "low dose", "high dose"], patients),
            "crp": rng.lognormal(2, 1, patients).round(1),
            "days": rng.integers(20, 2000, patients),
            "died": rng.integers(2, size=patients),
        }
        table = rows.assign(
            sample=rows["patient"] + " " + rows["time"],
            **{name: np.repeat(values, visits) for name, values in clinical.items()},
        ).join(pd.DataFrame(counts).add_prefix("kind"))
        table.to_csv(folder / "table.csv", index=False)
        topics = k if k > 1 else '"auto"'
        landmarks = f'landmarks = {{ "day {7 * (visits - 1)}" = {7 * (visits - 1)} }}'
        (folder / "study.toml").write_text(f"""
            samples = {{ table = "table.csv", id = "sample", patient = "patient", time = "time" }}
            counts = {{ columns = ["kind*"] }}
            topics = {{ k = {topics}, bootstrap = 0, min_abundance = 0 }}
            stats = {{ ratios = {{ first_to_second = [["kind0"], ["kind1"]] }} }}
            outcomes = [
                {{ name = "arm", column = "arm" }},
                {{ name = "crp", column = "crp" }},
                {{ name = "os", duration = "days", event = "died", {landmarks} }},
            ]""")
        cytotopics.run(folder / "study.toml", folder / "out", until="stats", quiet=True)
        return open_results(folder / "out")

    return run
