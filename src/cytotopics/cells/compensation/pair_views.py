"""Compensated events for the report's plots of every pair of channels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.panel.channels import channel_key
from cytotopics.cells.panel.roles import STAINED
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench

MOST_VIEWS = 3
VIEW_EVENTS = 20_000
MOST_SHOWN, MOST_OF_ONE_MATRIX = 200, 20  # samples in one view
TRIMMED = 0.001
TOP = 255  # positions along an axis are stored as bytes


def write_pair_views(samples: Samples, bench: Bench) -> None:
    """A row for each channel of each view: where its events, and zero, lie along its axis."""
    panel, rows = bench.panel, []
    stained = panel.with_role(*STAINED)
    groups = _by_matrix(samples)
    for view, (kind, names) in enumerate(_views(groups, samples)):
        shown = [samples[name] for name in names]
        shown = shown[:: -(-len(shown) // (MOST_SHOWN if kind == "all" else MOST_OF_ONE_MATRIX))]
        compensated = set(stained).intersection(*(_compensated(each, stained) for each in shown))
        channels = [c for c in stained if c in compensated]
        if len(channels) < 2:
            continue
        share = VIEW_EVENTS // len(shown)
        runs = {each.name: _middle(each.on(channels), share) for each in shown}
        events = pd.concat(bench.draws("plotting compensation", runs, share, 0, "pairs").values())
        about = {"view": view, "kind": kind, "samples": names, "matrices": len(groups)}
        for channel, values in events.items():
            scale = shown[0].transforms.get(channel)
            zero = float(scale.apply(0)) if scale else 0.0
            low, high = np.quantile(values, [TRIMMED, 1 - TRIMMED])
            ends = np.array([min(low, zero), high]) + np.array([-0.05, 0.05]) * (high - low or 1)
            places = np.interp(np.append(zero, values), ends, (0, TOP)).astype(np.uint8)
            axis = {"marker": panel.label(channel), "zero": places[0] / TOP}
            rows.append(about | axis | {"places": places[1:].tobytes()})
    if rows:
        bench.out.detail("channel_pairs", pd.DataFrame(rows))


def _by_matrix(samples: Samples) -> list[list[str]]:
    groups: dict[tuple[tuple[str, ...], bytes], list[str]] = {}
    for name, each in samples.items():
        if each.spillover is not None and each.n_cells:
            keys = list(map(channel_key, each.spillover.channels))
            order = np.argsort(keys)
            matrix = each.spillover.matrix[np.ix_(order, order)]
            groups.setdefault((tuple(sorted(keys)), matrix.tobytes()), []).append(name)
    return list(groups.values())


def matrix_frame(spillover: Spillover) -> pd.DataFrame:
    """The matrix in a form that is the same whatever a file's order and spelling of channels."""
    keys = list(map(channel_key, spillover.channels))
    return pd.DataFrame(spillover.matrix, keys, keys).sort_index().sort_index(axis=1)


def _views(groups: list[list[str]], samples: Samples) -> Iterator[tuple[str, list[str]]]:
    """One for each matrix. Of many: all together, then those that lie furthest from the usual."""
    if len(groups) <= MOST_VIEWS:
        yield from (("matrix", names) for names in groups)
        return
    yield "all", [name for names in groups for name in names]
    matrices = [matrix for names in groups if (matrix := samples[names[0]].spillover)]
    entries = pd.concat([matrix_frame(each).stack() for each in matrices], axis=1).fillna(0)
    apart = entries.sub(entries.median(axis=1), axis=0).abs().max()
    for group in np.argsort(-apart.to_numpy(), kind="stable")[: MOST_VIEWS - 1]:
        yield "unusual", groups[group]


def _compensated(sample: Sample, channels: list[str]) -> list[str]:
    listed = set(map(channel_key, sample.spillover.channels if sample.spillover else ()))
    return [c for c in channels if channel_key(sample.renamed.get(c, c)) in listed]


def _middle(sample: Sample, count: int) -> Sample:
    """A run of cells from the middle of the tube, so that little of the file is read."""
    start = max(sample.n_cells - count, 0) // 2
    return sample.keeping(np.arange(start, min(start + count, sample.n_cells)))
