"""The one name and the one colour of each topic, cluster, outcome level, visit and group."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product, starmap

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from cytotopics.populations import PANEL_MARK
from cytotopics.store.stored import Stored

NEUTRAL = "#bbbbbb"

# Okabe and Ito's palette for topics, and Paul Tol's schemes for the rest: both were made for
# the common kinds of colour blindness. The _MORE palettes only serve when those run out.
_TOPICS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#f0e442")
_MORE_TOPICS = ("#882255", "#999933", "#000000", "#44aa99")
_CLUSTERS = (
    *("#332288", "#88ccee", "#44aa99", "#117733", "#999933", "#ddcc77", "#cc6677", "#882255"),
    *("#aa4499", "#ee8866", "#6699cc", "#664400"),
)
_MORE_CLUSTERS = tuple(
    to_hex(colormaps["tab20"](i)) for i in (2, 4, 6, 0, 13, 8, 5, 3, 18, 11, 9, 16)
)
# T cells are blues, other lymphocytes greens, and myeloid cells warm, in every report.
_LINEAGES = {
    **{"CD4 T": "#4477aa", "CD8 T": "#88ccee", "gd T": "#332288", "other T": "#9988dd"},
    **{"B": "#117733", "NK": "#44aa99", "monocyte": "#ee8866", "cDC": "#882255", "pDC": "#aa4499"},
    **{"neutrophil": "#ddcc77", "eosinophil": "#cc3311", "basophil": "#664400"},
}
_MORE_LINEAGES = ("#999933", "#ffaabb", "#000000", "#bbcc33", "#225555", "#ee3377")
_LEVELS = ("#6699cc", "#994455", "#ddaa33", "#225555", "#ee99aa", "#332288", "#999933", "#000000")
_GROUPS = ("#222255", "#bbcc33", "#aa4499", "#99ddff", "#664400", "#ee8866", "#117733", "#eedd88")


class Legend:
    """Names and colours, shared by the page and every figure. Colours are "#rrggbb".

    Past twelve clusters the colours are hard to tell apart, and in the end repeat, so a figure
    that colours clusters also labels them.

    Each list is in the order in which it is shown. `visits` is `[""]` in a study without any,
    and so is `conditions`. `occasions` are the pairs of the two that have samples.
    `levels` has those of each outcome that is a grouping, the reference first. `descriptions` has
    the clusters that mark each topic.
    """

    def __init__(self, results: Stored) -> None:
        cohort = results.record["summary"]["cohort"]
        self.descriptions = _pairs(results, "topics", "topic", "name")
        self._clusters = _pairs(results, "clusters", "cluster", "name")
        self.topics, self.clusters = list(self.descriptions), list(self._clusters)
        self.visits: list[str] = cohort["visits"]
        self.baseline: str = cohort.get("baseline", self.visits[0])
        self.conditions: list[str] = cohort.get("conditions", [""])
        groupings = [outcome for outcome in cohort["outcomes"] if "levels" in outcome]
        self.levels: dict[str, list[str]] = {each["name"]: each["levels"] for each in groupings}
        self.groups = in_order(_pairs(results, "patient_groups", "patient", "group").values())
        samples = results.table("samples").fillna({"batch": ""})
        kept = (
            samples[samples.get("populations_tested", samples["included"])]
            .reindex(columns=["time", "condition"], fill_value="")
            .fillna("")
        )
        taken = set(map(self.occasion, kept["time"], kept["condition"]))
        every = starmap(self.occasion, product(self.visits, self.conditions))
        self.occasions = [occasion for occasion in every if occasion in taken]
        self.batches = in_order(filter(None, samples["batch"]))
        summaries = (
            x["summary"] for x in (results.record, *results.record.get("panels", {}).values())
        )
        self._counted = not any("markers" in each.get("cluster", {}) for each in summaries)

    def occasion(self, visit: str, condition: str) -> str:
        """A visit and a condition under one name, such as "week 4, stimulated"."""
        return ", ".join(filter(None, [visit, condition]))

    def topic_colour(self, topic: str) -> str:
        return _pick(_TOPICS + _MORE_TOPICS, self.topics, topic)

    def cluster_tag(self, cluster: str) -> str:
        """The short label on maps, "C3". Clusters of a count table keep their column's name."""
        return cluster if self._counted else re.sub(r"(?<![^:])cluster_(?=\d+$)", "C", cluster)

    def cluster_name(self, cluster: str) -> str:
        """The tag and the description, "C3 CD8hi CD57hi"."""
        tag, name = self.cluster_tag(cluster), self._clusters.get(cluster, cluster)
        if name == cluster:
            return tag
        if self._counted:
            return name
        # The tag has the panel, and the number that ends a suggested name if another shares it.
        panel, _, number = tag.rpartition("C")
        return f"{tag} {name.removeprefix(panel).removesuffix(f' ({number})')}"

    def cluster_cells(self, cluster: str) -> str:
        """The description alone, "CD8hi CD57hi"."""
        name = self.cluster_name(cluster)
        return name if self._counted else name.removeprefix(f"{self.cluster_tag(cluster)} ")

    def cluster_colour(self, cluster: str) -> str:
        return _pick(_CLUSTERS + _MORE_CLUSTERS, self.clusters, cluster)

    def feature_name(self, kind: str, feature: str) -> str:
        """A user's cluster or ratio may be called anything, so it is the `kind` that decides."""
        if kind == "cluster" or (kind == "absolute" and feature in self._clusters):
            return self.cluster_name(feature)
        if kind == "marker_level":
            return re.sub(r"(?<= in )cluster_(?=\d+$)", "C", feature)
        return (
            spelled(feature) if kind in ("topic", "patient_group", "yield", "staining") else feature
        )

    def feature_colour(self, kind: str, feature: str) -> str:
        colours = {"topic": self.topic_colour, "cluster": self.cluster_colour}
        return colours[kind](feature) if kind in colours else "#666666"

    def level_colour(self, outcome: str, level: str) -> str:
        return _pick(_LEVELS, self.levels[outcome], level)

    def visit_colour(self, visit: str) -> str:
        """Visits are ordered, so they run from light to dark."""
        return self._visit_colours[self.visits.index(visit)]

    @cached_property
    def _visit_colours(self) -> list[str]:
        return list(map(to_hex, colormaps["Purples"](np.linspace(0.35, 0.95, len(self.visits)))))

    def condition_colour(self, condition: str) -> str:
        return _pick(_LEVELS, self.conditions, condition)

    def group_colour(self, group: str) -> str:
        return _pick(_GROUPS, self.groups, group)

    def batch_colour(self, batch: str) -> str:
        return _pick(_CLUSTERS, self.batches, batch)


def lineage_colour(lineage: str, lineages: Sequence[str]) -> str:
    others = [name for name in lineages if name not in _LINEAGES]
    return _LINEAGES.get(lineage) or _pick(_MORE_LINEAGES, others, lineage)


def subset_colour(subset: str, subsets: list[str], taken: Sequence[str]) -> str:
    return _pick([x for x in _MORE_CLUSTERS + _CLUSTERS if x not in taken], subsets, subset)


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names as a person sorts them: "P2" before "P10"."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name

    return sorted(set(names), key=key)


def _pairs(results: Stored, table: str, key: str, value: str) -> dict[str, str]:
    rows = results.table(table).to_dict("records") if results.has(table) else []
    return {row[key]: row[value] for row in rows}


def spelled(identifier: str) -> str:
    """One of our own identifiers as the page shows it: "Topic 1", "Group 2", "Cell yield"."""
    panel, mark, own = identifier.rpartition(PANEL_MARK)
    return panel + mark + own.replace("_", " ").capitalize()


def _pick(palette: Sequence[str], known: list[str], name: str) -> str:
    return palette[known.index(name) % len(palette)] if name in known else NEUTRAL
