"""A fit as tidy tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cytotopics.topics.count_matrix import Floats
from cytotopics.topics.em import Corpus, Fit
from cytotopics.topics.intervals import Intervals
from cytotopics.topics.panels import panel_sums
from cytotopics.topics.similarity import topic_names

ATTRIBUTED_FROM = 0.9  # a cell belongs to a topic where p(topic | cluster) passes this (LDA-DC)
TOP_CLUSTERS = 5
NAMING_CLUSTERS = 2
NAMING_WEIGHT = 0.01  # a cluster that is a sliver of the topic does not name it, whatever its lift


def cluster_table(
    fit: Fit, corpus: Corpus, intervals: Intervals, modelled: pd.Index, clusters: pd.Index
) -> pd.DataFrame:
    """One row for each topic and each of `clusters`; numbers only for the `modelled` ones."""
    names = topic_names(len(fit.beta))
    cells = fit.beta * (fit.theta.T @ panel_sums(corpus.counts, corpus.panel))[:, corpus.panel]
    columns = {
        "weight": fit.beta,
        "lift": np.log(fit.beta / corpus.abundance()),
        "weight_low": intervals.beta[0],
        "weight_high": intervals.beta[1],
        "lift_low": intervals.lift[0],
        "lift_high": intervals.lift[1],
        "attribution": cells / cells.sum(axis=0),
    }
    table = _long(columns, topic=pd.Index(names), cluster=modelled)
    table = table.reindex(pd.MultiIndex.from_product([names, clusters], names=table.index.names))
    return table.assign(in_model=table["weight"].notna()).reset_index()


def interval_table(
    fit: Fit, intervals: Intervals, modelled: pd.Index, samples: pd.Index
) -> pd.DataFrame:
    """θ and its intervals, whose rows are the `modelled` samples, in the order of `samples`."""
    rows = modelled.get_indexer(samples)
    columns = {
        "weight": fit.theta[rows],
        "low": intervals.theta[0, rows],
        "high": intervals.theta[1, rows],
    }
    return _long(columns, sample=samples, topic=pd.Index(topic_names(len(fit.beta)))).reset_index()


def topic_table(
    topic_clusters: pd.DataFrame,
    shares: Floats,
    stability: Floats,
    names: Mapping[str, str],
    panels: Mapping[str, str],
) -> pd.DataFrame:
    """Each topic's suggested name, share of cells, stability and highest-lift clusters."""
    topics = topic_names(len(shares))
    by_topic = topic_clusters[topic_clusters["in_model"]].groupby("topic")
    leaders = [naming_clusters(by_topic.get_group(topic)) for topic in topics]
    suggested = [_suggested_name(clusters, names, panels) for clusters in leaders]
    unique = [f"{x} ({n})" if suggested.count(x) > 1 else x for n, x in enumerate(suggested, 1)]
    top = ["; ".join(clusters[:TOP_CLUSTERS]) for clusters in leaders]
    table = pd.DataFrame({"topic": topics, "name": unique, "share": shares})
    return table.assign(stability=stability, top_clusters=top)


def _suggested_name(leaders: list[str], names: Mapping[str, str], panels: Mapping[str, str]) -> str:
    """The first two leaders; or, if they are from several panels, the first of each."""
    parts: dict[str, list[str]] = {}
    for cluster in leaders:
        parts.setdefault(panels.get(cluster, ""), []).append(names.get(cluster) or cluster)
    if len(parts) == 1:
        return " / ".join(list(dict.fromkeys(*parts.values()))[:NAMING_CLUSTERS])
    return " + ".join(x if x.startswith(f"{p}:") else f"{p}: {x}" for p, (x, *_) in parts.items())


def enriched_clusters(topic: pd.DataFrame, lift: float = 0, weight: float = 0) -> list[str]:
    """One topic's clusters over this `lift` and of this `weight`, highest lift first."""
    enriched = topic[(topic["lift"] > lift) & (topic["weight"] >= weight)]
    return list(enriched.sort_values(["lift", "cluster"], ascending=[False, True])["cluster"])


def naming_clusters(topic: pd.DataFrame) -> list[str]:
    """The clusters that a topic is clearly enriched in; failing any, its largest."""
    largest = topic.sort_values(["weight", "cluster"], ascending=[False, True])["cluster"]
    return enriched_clusters(topic, 0.01, min(NAMING_WEIGHT, 1 / len(topic))) or list(largest)


def _long(columns: dict[str, Floats], **axes: pd.Index) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
