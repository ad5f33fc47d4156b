"""What the clusters are made of, how their number was chosen, and which rise together."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from cytotopics.report.figures.choice_of_k import plot_trials
from cytotopics.report.figures.heat import signed_table
from cytotopics.report.figures.sheet import X_AXIS, Y_AXIS, Sheet
from cytotopics.report.figures.spec import FigureSpec, paged
from cytotopics.report.figures.style import DIVERGING, GREY, SMALL
from cytotopics.report.run_data import RunData
from cytotopics.store.layout import marker_column

MOST_ROWS = 56
FEWEST_TO_CORRELATE = 5  # samples
_STRONGEST = 3.0  # standard deviations


def plan(run: RunData) -> Iterator[FigureSpec]:
    if run.has("marker_densities") and run.has("clusters"):
        caption = (
            "Each cluster's mean of each marker, set against all cells: red is above their mean "
            f"and blue below. Colours stop at {_STRONGEST:g} standard deviations. Markers that "
            "behave alike are side by side."
        )
        title, drawer = "Markers of each cluster", partial(_draw_markers, run)
        yield from paged("marker_heatmap", title, caption, drawer, run.legend.clusters, MOST_ROWS)
    if run.has("resolution_sweep"):
        title = "Choice of the clustering's resolution"
        caption = (
            "A higher resolution gives more clusters. The silhouette says how well they are "
            "separated, and the resolution with the highest was chosen (ringed)."
        )
        yield FigureSpec("resolution_sweep", title, caption, partial(_draw_sweep, run))


def _alike_together(rows: np.ndarray) -> np.ndarray:
    if len(rows) < 3:
        return np.arange(len(rows))
    return leaves_list(linkage(np.nan_to_num(rows), "average", optimal_ordering=True))


def _spreads(run: RunData) -> pd.Series:
    """Each marker's standard deviation over all cells, from the samples' histograms."""
    densities, spreads = run["marker_densities"], {}
    densities = densities[densities["corrected"] == densities["corrected"].any()]
    for marker, rows in densities.groupby("marker"):
        cells = run.samples.loc[rows["sample"], "cells"].to_numpy(float)
        pooled = cells @ np.stack(rows["shares"].to_numpy())
        step = (rows["high"].iloc[0] - rows["low"].iloc[0]) / len(pooled)
        spreads[marker] = step * np.sqrt(np.cov(np.arange(len(pooled)), aweights=pooled, ddof=0))
        spreads[marker] = max(spreads[marker], step / 2)  # a constant marker has none
    return pd.Series(spreads)


def _draw_markers(run: RunData, shown: Sequence[str], sheet: Sheet) -> None:
    clusters, markers = run["clusters"].set_index("cluster"), run.summary["cluster"]["markers"]
    overall = clusters["cells"] @ clusters[markers].fillna(0) / clusters["cells"].sum()
    spreads = _spreads(run).rename(lambda name: name if name in markers else marker_column(name))
    scores = (clusters[markers] - overall) / spreads[markers]
    scores = scores.iloc[:, _alike_together(scores.to_numpy().T)].loc[list(shown)]
    names = [run.legend.cluster_name(cluster) for cluster in shown]
    sheet.y += 0.14
    box = signed_table(sheet, scores.to_numpy(), names, list(scores), _STRONGEST, right=0.7)
    y = box.top + (np.arange(len(shown)) + 0.5) * box.height / len(shown)
    colours = [run.legend.cluster_colour(cluster) for cluster in shown]
    sheet.dots(box.right + 0.11, y, 5.48, colours)
    sheet.text(box.right + 0.62, box.top - 0.08, "% of cells", SMALL, ha="right", colour=GREY)
    for at, share in zip(y, clusters["cells"][list(shown)] / clusters["cells"].sum(), strict=True):
        sheet.text(box.right + 0.62, at, f"{100 * share:.2f}", SMALL, ha="right")
    label = "Cluster's mean (standard deviations from the mean of all cells)"
    sheet.colour_bar(DIVERGING, -_STRONGEST, _STRONGEST, label)


def _draw_sweep(run: RunData, sheet: Sheet) -> None:
    sweep = run["resolution_sweep"].sort_values("resolution")
    boxes = sheet.grid(2, 2, 1.5, left=Y_AXIS, right=0.3, above=0.08, below=X_AXIS)
    labels = {"silhouette": "Mean silhouette", "clusters": "Clusters"}
    for box, (column, label) in zip(boxes, labels.items(), strict=True):
        axes = sheet.axes(box, "Resolution", label)
        plot_trials(axes, sweep["resolution"], sweep[column], sweep["chosen"])
    axes.y.ticks = axes.y.round_numbers(integer=True, min_n_ticks=1)


def plan_correlations(run: RunData) -> Iterator[FigureSpec]:
    if len(run["counts"]) < FEWEST_TO_CORRELATE:
        return
    counts = run["counts"].set_index("sample")
    fractions = counts.div(counts.sum(axis=1), axis=0)
    varied = fractions.loc[:, fractions.nunique() > 1]
    shown = varied[varied.mean().nlargest(MOST_ROWS).index]
    if shown.shape[1] < 3:
        return
    caption = (
        "Rank correlation, over all samples, between the shares of each two clusters. Red blocks "
        "are clusters that rise and fall together, which is what a topic captures. Shares add up "
        "to one, so some blue is to be expected."
    )
    if shown.shape[1] < counts.shape[1]:
        caption += (
            f" Of {counts.shape[1]} clusters, the {shown.shape[1]} largest that vary are shown."
        )
    title = "Correlations between clusters"
    yield FigureSpec(
        "cluster_correlations", title, caption, partial(_draw_correlations, run, shown)
    )


def _draw_correlations(run: RunData, fractions: pd.DataFrame, sheet: Sheet) -> None:
    correlations = fractions.corr("spearman")
    order = _alike_together(correlations.to_numpy())
    correlations, legend = correlations.iloc[order, order], run.legend
    names = [legend.cluster_name(cluster) for cluster in correlations]
    tags = [legend.cluster_tag(cluster) for cluster in correlations]
    signed_table(sheet, correlations.to_numpy(), names, tags, 1, widest_cell=0.24, right=0.0)
    sheet.colour_bar(DIVERGING, -1, 1, "Spearman's correlation")
