"""Box plots that show every patient."""

from collections.abc import Sequence

import numpy as np

from cytotopics.report.figures.panel import Panel
from cytotopics.report.figures.style import GREY, INK, blend

FEWEST_FOR_A_BOX = 4
_HALF_WIDTH = 0.36


def spread(count: int) -> np.ndarray:
    """Offsets between -0.5 and 0.5 that keep dots apart, and are the same every time."""
    return (0.5 + np.arange(count) * 0.618034) % 1 - 0.5


def paired_boxes(axes: Panel, groups: Sequence[np.ndarray], colours: Sequence[str]) -> np.ndarray:
    """A box for each group at each visit, and a line through each patient's visits.

    Each group is (patients, visits), NaN where missed. Returns the x of each box, (groups, visits).
    """
    visits = groups[0].shape[1]
    pitch = visits + 0.5 * (visits > 1)
    places = np.arange(len(groups))[:, None] * pitch + np.arange(visits)
    many = sum(group.size for group in groups) > 200
    boxes, fills, strokes, medians, courses = [], [], [], [], []
    for group, colour, xs in zip(groups, colours, places, strict=True):
        x = xs + 0.4 * spread(len(group))[:, None]
        seen = np.isfinite(group)
        size, dark = 1.9 if many else 2.6, blend(colour, INK, 0.25)
        axes.dots(x[seen], group[seen], size, dark, raster=many, gid="patients")
        paths = np.stack([x, group], axis=2)
        courses += [path[kept] for path, kept in zip(paths, seen, strict=True) if kept.sum() > 1]
        for at, values, kept in zip(xs, group.T, seen.T, strict=True):
            if kept.sum() < FEWEST_FOR_A_BOX:
                continue
            lowest, q1, median, q3, highest = five_numbers(values[kept])
            left, right = at - _HALF_WIDTH, at + _HALF_WIDTH
            boxes.append([(left, q1), (right, q1), (right, q3), (left, q3)])
            fills.append((colour, 0.35))
            strokes += [[(at, lowest), (at, q1)], [(at, q3), (at, highest)]]
            medians.append([(left, median), (right, median)])
    faintness = float(np.clip(2.2 / np.sqrt(max(len(courses), 1)), 0.08, 0.5))
    axes.lines(courses, GREY, 0.4, faintness, raster=many, z=1)
    axes.shapes(boxes, fills, z=1.5)
    axes.shapes(boxes, edge=INK, width=0.5, z=3)
    axes.lines(strokes, INK, 0.5, z=3)
    axes.lines(medians, INK, 1.4, z=3, gid="medians")
    axes.x.limits, axes.x.ticks = (-0.7, places.max() + 0.7), []
    return places


def five_numbers(values: np.ndarray) -> tuple[float, ...]:
    """The quartiles, between the furthest values within 1.5 box lengths."""
    q1, median, q3 = np.percentile(values, [25, 50, 75])
    near = values[(values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))]
    return near.min(initial=q1), q1, median, q3, near.max(initial=q3)
