"""The evidence on the number of topics, and how topics split as it grows."""

from collections.abc import Iterator
from functools import partial
from math import fsum
from typing import Any

import numpy as np
import pandas as pd

from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.panel import Panel
from cytotopics.report.figures.sheet import MARGIN, WIDTH, X_AXIS, Y_AXIS, Sheet
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.style import ALERT, GREY, INK, SMALL, ink_on
from cytotopics.report.figures.text import width_of
from cytotopics.report.legend import NEUTRAL, spelled
from cytotopics.report.run_data import RunData
from cytotopics.topics.selection import DISTINCT_BELOW, STABLE_FROM

_PANELS = {
    "scatter_p": ("Is it more than scatter?", "p of the last topic", DISTINCT_BELOW),
    "stability": ("Does it come back?", "Stability (cosine)", STABLE_FROM),
    "perplexity": ("Does it fit new patients?", "Held-out perplexity", None),
}
_BAR, _PITCH, _GAP = 0.17, 0.52, 0.07


def plan(run: RunData) -> Iterator[FigureSpec]:
    trials = run["k_selection"]
    if len(trials) > 1 and trials["stability"].notna().any():
        title = "Choice of the number of topics"
        caption = (
            "The chosen number, K, is ringed. Left: a topic stands out from the scatter between "
            f"patients if p is under the dashed line ({DISTINCT_BELOW}). Middle: the topics come "
            f"back when patients are resampled if stability is over the line ({STABLE_FROM}). "
            "Right: lower perplexity is a closer fit. It tends to fall with every added topic, so "
            "it does not decide."
        )
        yield FigureSpec("choice_of_k", title, caption, partial(_draw_trials, trials))
    if run.has("topic_tree"):
        title = "How topics split as more are allowed"
        caption = (
            "Each row is a separate fit with K topics, and the chosen K is in bold. A bar's width "
            "is the topic's share of cells, and bands show where those cells go in the next fit. "
            "A topic that keeps its colour down the rows does not depend on the choice of K. Grey "
            "topics have no match among the chosen ones."
        )
        yield FigureSpec("topic_tree", title, caption, partial(_draw_tree, run))


def _draw_trials(trials: pd.DataFrame, sheet: Sheet) -> None:
    boxes = sheet.grid(3, 3, 1.4, left=Y_AXIS, right=0.02, notes=0, below=X_AXIS)
    for box, (column, (question, label, bar)) in zip(boxes, _PANELS.items(), strict=True):
        axes = sheet.axes(box, "Number of topics, K", label)
        sheet.heading(box._replace(left=box.left - 0.3, width=box.width + 0.3), question)
        plot_trials(axes, trials["k"], trials[column], trials["chosen"])
        axes.x.ticks = list(trials["k"][:: -(-len(trials) // 10)])
        ends = axes.x.limits
        axes.x.limits = min(ends[0], *axes.x.ticks), max(ends[1], *axes.x.ticks)
        if bar is not None:
            axes.level(bar)
            axes.y.limits = min(0, trials[column].min()) - 0.08, 1.08


def _draw_tree(run: RunData, sheet: Sheet) -> None:
    legend, steps = run.legend, dict[int, list[Any]]()
    for edge in run["topic_tree"].fillna({"final_topic": "", "next_final_topic": ""}).itertuples():
        steps.setdefault(edge.k, []).append(edge)
    bars = _place_bars(steps, sheet.y)
    bands, colours = [], []
    for k, edges in sorted(steps.items()):
        edges.sort(key=lambda x: (bars[k, x.topic][0].left, bars[k + 1, x.next_topic][0].left))
        leaving, arriving = _shares(edges, "topic"), _shares(edges, "next_topic")
        for edge, out, into in zip(edges, leaving, arriving, strict=True):
            (top, _), (bottom, final) = bars[k, edge.topic], bars[k + 1, edge.next_topic]
            bands.append(_band(top.place(out, 0), bottom.place(into, 1)))
            colours.append(legend.topic_colour(final))
    sheet.shapes(bands, colours, alpha=0.35)
    fills = [legend.topic_colour(final) for _, final in bars.values()]
    sheet.shapes([box.corners() for box, _ in bars.values()], fills)
    for (box, final), fill in zip(bars.values(), fills, strict=True):
        if final and width_of(name := spelled(final), SMALL) < box.width - 0.02:
            sheet.text(
                box.centre, box.top + _BAR / 2, name, SMALL, ha="center", colour=ink_on(fill)
            )
    for k, bar in {k: box for (k, _), (box, _) in bars.items()}.items():
        chosen = k == len(legend.topics)
        sheet.text(
            MARGIN, bar.top + _BAR / 2, f"K = {k}", bold=chosen, colour=INK if chosen else GREY
        )
        sheet.y = bar.bottom + 0.08
    sheet.key(run.topic_key() + [("No match", NEUTRAL)] * (NEUTRAL in fills))


def _place_bars(steps: dict[int, list[Any]], top: float) -> dict[tuple[int, str], tuple[Box, str]]:
    """Each fit's topics, under their parents: the bar, and the chosen topic that it matches."""
    bars: dict[tuple[int, str], tuple[Box, str]] = {}
    first, last = min(steps), max(steps) + 1
    left = MARGIN + 0.55
    room = WIDTH - MARGIN - left - _GAP * (last - 1)
    for k in range(first, last + 1):
        if k == first:
            row = sorted({x.topic: (x.topic, x.share, x.final_topic) for x in steps[k]}.values())
        else:
            heirs: dict[str, list[Any]] = {}
            for edge in steps[k - 1]:
                heirs.setdefault(edge.next_topic, []).append(edge)
            middles = {
                topic: fsum(x.weight * bars[k - 1, x.topic][0].centre for x in own)
                / (fsum(x.weight for x in own) or np.nan)
                for topic, own in heirs.items()
            }
            order = sorted(heirs, key=lambda x: (np.nan_to_num(middles[x], nan=np.inf), x))
            row = [(x, heirs[x][0].next_share, heirs[x][0].next_final_topic) for x in order]
        x = left + _GAP * (last - k) / 2
        for topic, share, final in row:
            bars[k, topic] = Box(x, top + (k - first) * _PITCH, share * room, _BAR), final
            x += share * room + _GAP
    return bars


def _shares(edges: list[Any], end: str) -> np.ndarray:
    """The stretch of its bar, from 0 to 1, that each edge takes at one `end`."""
    weights, ends = np.array([x.weight for x in edges]), np.array([getattr(x, end) for x in edges])
    beside = (ends[:, None] == ends) * weights
    upto = np.tril(beside).sum(axis=1)
    return np.column_stack([upto - weights, upto]) / beside.sum(axis=1).clip(1e-12)[:, None]


def _band(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """An S-shaped ribbon between two level stretches, each given by its two ends."""
    t = np.linspace(0, 1, 12)
    ease = np.column_stack([t * t * (3 - 2 * t), t])
    left, right = (a + ease * (b - a) for a, b in zip(start, end, strict=True))
    return np.vstack([left, right[::-1]])


def plot_trials(axes: Panel, tried: pd.Series, scores: pd.Series, chosen: pd.Series) -> None:
    """A line through the scores, with a ring on the chosen one."""
    axes.lines([np.column_stack([tried, scores])], INK, 1)
    axes.dots(tried, scores, 4.5, INK)
    axes.dots(tried[chosen], scores[chosen], 9, edge=ALERT, width=1.3)
    axes.x.span(tried[scores.notna()], 0.1)
    axes.y.span(scores, 0.12)
