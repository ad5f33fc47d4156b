"""What the statistics test: values by sample. A new kind of feature is one more `FeatureSet`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

from cytotopics.populations import in_panel

# What is known of a population's feature, with the value for other features. `parent` is what a
# share is taken of, and "" for all cells. `lineage` is the broadest type of a marker's population.
# `spread` is how single cells differ on the scale of the test, and `breadth` the number of cells
# that the feature describes.
ABOUT = {
    **dict.fromkeys(["population", "parent", "marker", "lineage", "mirror_of"], ""),
    **dict.fromkeys(["spread", "breadth"], 1.0),
    "is_type": False,
}
POPULATION_KINDS = ("cell_type", "gate", "absolute", "marker_level")


@dataclass(frozen=True)
class FeatureSet:
    """Features of one `kind`, which are corrected together.

    `per` holds the divisors of features that are quotients, whose repeated tubes are averaged
    before dividing. `marked_by` has the clusters that each feature's findings are checked against.

    The primary test sees a "value" on its `scale`, and a "fraction" of `cells` as it is. A "count"
    is a fraction of counted cells, seen as a log. An "abundance" is a count whose features divide
    up all the cells, and is measured against the typical one. A "part" is a fraction of a parent
    population's `cells`, seen as log odds. A "median" is one of so many `cells`.

    A set that is `about` populations has primary tests alone. Its kind may have many sets, in each
    of which all features have the same `cells`, and lack the same samples.
    """

    kind: str
    values: pd.DataFrame  # samples x features; samples may be absent, and values NaN
    scale: Literal["logit", "log", "linear"]  # of the mixed model
    unit: Literal["tenth", "doubling", "unit"]  # the step that a hazard ratio is given for
    tested_as: Literal["value", "fraction", "count", "abundance", "part", "median"] = "value"
    cells: pd.Series | None = None  # by sample, unless the features are tested as values
    moderated: bool = False  # the features are many and alike, so their variances inform each other
    offset: float = 0.0  # added before a logarithm is taken
    per: pd.DataFrame | None = None
    decimals: int | None = None  # for averages, whose last bit a rank test would see as an order
    mirrored: bool = False  # there are two features, and the second is one minus the first
    listed: bool = False  # each patient's values are tabulated, for figures
    marked_by: Mapping[str, Sequence[str]] = field(default_factory=dict)
    about: pd.DataFrame | None = None  # features x ABOUT
    per_volume: pd.Series | None = None  # by sample: `cells` per µL, as a factor in the values

    def in_panel(self, panel: str) -> "FeatureSet":
        """Under the names that its features have among all panels'. A ratio's is the user's."""
        if not panel or self.kind == "ratio":
            return self
        mark, about = in_panel(panel, ""), self.about
        if about is not None:
            named = about[["population", "parent", "lineage", "mirror_of"]]
            about = about.assign(**named.mask(named != "", mark + named)).add_prefix(mark, axis=0)
        return replace(self, values=self.values.add_prefix(mark), about=about)


def topic_features(
    theta: pd.DataFrame,
    cells: pd.Series,
    top_clusters: Mapping[str, Sequence[str]] = {},
    neighbours: Mapping[str, pd.DataFrame] = {},
) -> list[FeatureSet]:
    """`neighbours` holds θ of the fits with one topic "fewer" and one "more", under the names of
    the topics that they match."""
    topics = FeatureSet(
        "topic", theta, "logit", "tenth", "fraction", cells, offset=_half_cell(cells), decimals=14
    )
    return [
        replace(topics, mirrored=theta.shape[1] == 2, listed=True, marked_by=top_clusters),
        *(replace(topics, kind=side, values=other) for side, other in neighbours.items()),
    ]


def count_features(
    counts: pd.DataFrame,
    ratios: Mapping[str, tuple[Sequence[str], Sequence[str]]] = {},
    types: pd.DataFrame | None = None,
) -> list[FeatureSet]:
    """One panel's clusters, ratios and cell yield.

    `ratios` gives the columns of `counts` or `types` above each line and those below it.
    """
    cells = counts.astype(float).sum(axis=1)
    fractions = counts[cells > 0].astype(float).div(cells[cells > 0], axis=0)
    above, below = (pd.DataFrame(index=fractions.index) for _ in range(2))
    terms = fractions if types is None else fractions.join(types.div(cells, axis=0))
    for name, sides in ratios.items():
        above[name], below[name] = (sum(terms[c] for c in dict.fromkeys(s)) for s in sides)
    half = _half_cell(cells)
    quotients = FeatureSet(
        "ratio", above, "log", "doubling", "count", cells, offset=half, per=below
    )
    return [
        FeatureSet("cluster", fractions, "logit", "tenth", "abundance", cells, True, half),
        replace(quotients, listed=True),
        FeatureSet("yield", cells.to_frame("cell_yield"), "log", "doubling", offset=0.5),
    ]


def study_features(
    theta: pd.DataFrame,
    counts: pd.DataFrame,
    ratios: Mapping[str, tuple[Sequence[str], Sequence[str]]] = {},
    top_clusters: Mapping[str, Sequence[str]] = {},
    neighbours: Mapping[str, pd.DataFrame] = {},
    types: pd.DataFrame | None = None,
) -> list[FeatureSet]:
    """Those of a study of one panel."""
    topics = topic_features(theta, counts.astype(float).sum(axis=1), top_clusters, neighbours)
    return topics + count_features(counts, ratios, types)


def _half_cell(cells: pd.Series) -> float:
    """One offset for all samples: an offset of each sample's own would turn yield into biology."""
    return 0.5 / cells[cells > 0].median() if cells.any() else 0.5
