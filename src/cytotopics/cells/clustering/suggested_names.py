"""A suggested name for each cluster: its type, and the markers that set it apart."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Doubles, Indices
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.panel.labels import read_label

NAMING_SHARE = 2 / 3  # of a cluster's cells must be of a type, for it to take that name
BULK = 0.9  # a cluster with this share of its type's cells needs no more than that name
DISTINCT = 1.0  # how far from its peers a marker must be, in the units of `Levels`
SLIGHT = 0.25  # the same, for a marker that only tells two names apart
ABSENCE_WEIGHT = 0.5  # what a cell has says more than what it lacks
MARKERS_AFTER_TYPE = 2
MARKERS_ALONE = 3
NOTHING = "no distinctive marker"


def suggest_names(pool: Pool, levels: Levels, clusters: Sequence[Indices]) -> list[str]:
    """A name such as `CD8 Temra (CD57 hi)` or `CD19 hi, IgD hi` for each cluster's rows.

    A marker is `hi` or `lo` against the other clusters of that type, or against all if there is
    none. A slight difference that only tells namesakes apart reads `higher` or `lower`.
    Among such close peers, a marker that is still bright, or lies between them, is `mid`.
    """
    types = [pool.type_of(rows, NAMING_SHARE) for rows in clusters]
    paths = [{x.name for x in pool.tree.path(t)} if pool.tree and t else set() for t in types]
    medians, sizes = np.array(list(map(levels.medians, clusters))), np.array([*map(len, clusters)])
    labels, terms = antigen_names(pool.markers), [dict[int, str]() for _ in clusters]

    def describe(cluster: int, peers: list[int], least: float, most: int) -> None:
        """Add the markers that best set the cluster apart from the middle one of its peers."""
        if not (others := [peer for peer in peers if peer != cluster]):
            return
        own, usual = medians[cluster], _weighted_medians(medians[others], np.sqrt(sizes[others]))
        gaps = levels.gaps(own, usual)
        words = _words(gaps)
        if types[cluster] or terms[cluster]:
            each = levels.gaps(own, medians[others])[sizes[others] > (1 - BULK) * sizes[cluster]]
            words[(words == "lo") & (levels.gaps(own, levels.floor) > -gaps)] = "mid"
            words[(each * np.sign(gaps) <= -DISTINCT).any(axis=0)] = "mid"
        telling = np.where(gaps > 0, gaps, -ABSENCE_WEIGHT * gaps)
        best = [x for x in np.argsort(-telling, kind="stable") if abs(gaps[x]) >= least]
        terms[cluster] |= {column: words[column] for column in best[:most]}

    def name(cluster: int) -> str:
        markers = ", ".join(f"{labels[column]} {word}" for column, word in terms[cluster].items())
        both = f"{types[cluster]} ({markers})"
        return both if markers and types[cluster] else types[cluster] or markers or NOTHING

    everyone = range(len(clusters))
    for cluster, own in enumerate(types):
        peers = [other for other in everyone if not own or own in paths[other]]
        if own and sizes[cluster] >= BULK * sizes[peers].sum():
            continue
        describe(cluster, peers, DISTINCT, MARKERS_AFTER_TYPE if own else MARKERS_ALONE)
        if not terms[cluster]:
            describe(cluster, peers, SLIGHT, 1)
    for least in (DISTINCT, SLIGHT):  # one more marker, where a name would fit another cluster
        said = [{own, *each.items()} for own, each in zip(types, terms, strict=True)]
        for cluster in everyone:
            fitted = [other for other in everyone if said[cluster] <= said[other]]
            if terms[cluster] or sizes[cluster] < BULK * sizes[fitted].sum():
                describe(cluster, fitted, least, 1)
    return list(map(name, everyone))


def numbered(names: Sequence[str]) -> tuple[str, ...]:
    """With `#1` and `#2` after names that are the same, since annotations would merge those."""
    totals, seen, unique = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        unique.append(f"{name} #{seen[name]}" if totals[name] > 1 else name)
    return tuple(unique)


def antigen_names(markers: Sequence[str]) -> list[str]:
    """Each label without its dye, unless that alone tells it from another."""
    names = list(map(_without_dye, markers))
    return [x if names.count(x) == 1 else label for x, label in zip(names, markers, strict=True)]


def _without_dye(marker: str) -> str:
    label = read_label(marker)
    if label.antigens and not label.rest:
        return "/".join(label.antigens)
    words = re.split(r"[\s_]+", marker)
    runs = [(a, b) for a in range(len(words)) for b in range(a + 1, len(words) + 1)]
    shorter = (" ".join(words[a:b]) for a, b in runs)
    return min((x for x in shorter if read_label(x).stain == label.stain), key=len, default=marker)


def _weighted_medians(values: Doubles, weights: Doubles) -> Doubles:
    order, columns = np.argsort(values, axis=0), np.arange(values.shape[1])
    running = np.cumsum(weights[order], axis=0)
    return values[order[(running >= running[-1] / 2).argmax(axis=0), columns], columns]


def _words(gaps: Doubles) -> NDArray[np.str_]:
    return np.select(
        [gaps >= DISTINCT, gaps > 0, gaps > -DISTINCT], ["hi", "higher", "lower"], "lo"
    )
