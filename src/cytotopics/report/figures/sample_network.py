"""Samples linked by how often refits put them in one topic (El Hachem et al. 2023)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.report.figures.sheet import Sheet, even_columns
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.style import GREY, INK
from cytotopics.report.legend import NEUTRAL
from cytotopics.report.run_data import RunData
from cytotopics.seeds import rng_for
from cytotopics.topics.network import WEAKEST_LINK

MOST_LINKS = 2500
MOST_OUTCOMES = 3
_ROUNDS = 80


def plan(run: RunData) -> Iterator[FigureSpec]:
    if not run.has("network") or len(run.legend.topics) < 2:
        return
    caption = (
        "Each dot is a sample. Two are linked if they share their largest topic in at least "
        f"{WEAKEST_LINK:.0%} of the refits on resampled patients, and a larger dot has more links. "
        "Tight knots are dependable groups, and samples between knots could go either way. Every "
        "panel is the same network, coloured differently."
    )
    if (links := len(run["network"])) > MOST_LINKS:
        caption += f" All {links:,} links place the dots; a random {MOST_LINKS:,} are drawn."
    if len(run.of_patients("group")) > MOST_OUTCOMES:
        caption += f" The first {MOST_OUTCOMES} outcomes that are groupings are shown."
    title = "Which samples are grouped together"
    yield FigureSpec("network", title, caption, partial(_draw, run))


def _lay_out(weights: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places in the unit square: links pull, all samples push, and the middle draws them in."""
    n, k = theta.shape
    corners = np.exp(2j * np.pi * (np.arange(k) / k + 1 / 8))
    z = (theta @ corners + 0.03 * rng.normal(size=(n, 2)) @ [1, 1j]).astype(np.complex64)
    pulls = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    for step in np.geomspace(0.3, 0.03, _ROUNDS):
        x, y = z.real[:, None] - z.real, z.imag[:, None] - z.imag
        push = 1 / (x * x + y * y + np.float32(0.02 / n))
        force = ((x * push).mean(axis=1) + 1j * (y * push).mean(axis=1)) - z
        force += 1.5 * (pulls @ z.real + 1j * (pulls @ z.imag) - pulls.sum(axis=1) * z)
        z = (z + step * force / np.maximum(np.abs(force), 1)).astype(np.complex64)
    places = np.column_stack([z.real, z.imag])
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    return 0.5 + 0.46 * places / np.abs(places).max()


def _colourings(run: RunData, theta: pd.DataFrame) -> Iterator[tuple[str, list[str], list]]:
    """Each panel's name, the colour of each sample, and the key."""
    legend, samples = run.legend, run.samples.loc[theta.index]
    yield "Largest topic", list(theta.idxmax(axis=1).map(legend.topic_colour)), run.topic_key()
    for outcome in run.of_patients("group")[:MOST_OUTCOMES]:
        levels = run.outcome(outcome)["level"].reindex(samples["patient"]).fillna("")
        key = run.level_key(outcome) + [("not known", NEUTRAL)] * bool((levels == "").any())
        yield outcome, [legend.level_colour(outcome, level) for level in levels], key
    if len(legend.visits) > 1:
        key = [(visit, legend.visit_colour(visit)) for visit in legend.visits]
        yield "Visit", list(samples["time"].map(legend.visit_colour)), key


def _draw(run: RunData, sheet: Sheet) -> None:
    theta, links = run["sample_topics"].set_index("sample"), run["network"]
    a, b = (theta.index.get_indexer(links[end]) for end in ("sample_a", "sample_b"))
    weights = np.zeros((len(theta), len(theta)), np.float32)
    weights[a, b] = weights[b, a] = links["weight"]
    rng = rng_for(0, "network layout")
    places = _lay_out(weights, theta.to_numpy(), rng)
    drawn = rng.permutation(len(links))[:MOST_LINKS]
    ends = np.column_stack([a[drawn], b[drawn]])
    degree = np.count_nonzero(weights, axis=1)
    colourings = list(_colourings(run, theta))
    columns = even_columns(len(colourings), 3)
    boxes = sheet.grid(len(colourings), columns, None, notes=0)
    sheet.frames(boxes)
    largest = min(45, 330 * boxes[0].width ** 2 / len(places) + 3)
    sizes = largest * (0.3 + 0.7 * degree / degree.max())
    lines = []
    for box, (name, colours, _) in zip(boxes, colourings, strict=True):
        sheet.heading(box, name)
        points = box.place(*places.T)
        lines += list(points[ends])
        (x, y), many = points.T, len(points) > 200
        sheet.dots(x, y, np.sqrt(sizes), colours, INK, 0.2, raster=many, z=1)
    faintness = float(np.clip(3 / np.sqrt(len(drawn)), 0.06, 0.5))
    sheet.lines(lines, GREY, 0.4, alpha=faintness, raster=True, z=0)
    sheet.y += 0.05
    for name, _, key in colourings:
        sheet.key(key, name, marker="o")
