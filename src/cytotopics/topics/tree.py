"""How topics split as K grows."""

import numpy as np
import pandas as pd
import scipy

from cytotopics.topics.count_matrix import Floats
from cytotopics.topics.em import Corpus, Fit
from cytotopics.topics.similarity import counterparts, similarity, topic_names

THINNEST_EDGE = 0.001
COLUMNS = [
    *("k", "topic", "next_topic", "weight", "share", "next_share", "similarity", "persists"),
    *("final_topic", "next_final_topic"),
]


def topic_tree(fits: dict[int, Fit], chosen: int, corpus: Corpus) -> pd.DataFrame:
    """Edges from each topic at `k` to those at `k` + 1, for consecutive `fits`.

    `weight` is the share of all cells that flows along the edge. `persists` marks the edge
    between a topic and its match. `final_topic` follows such edges to the chosen K, and is empty
    for a topic that does not reach it.
    """
    abundance = corpus.abundance()
    steps = sorted(fits)[:-1]
    heirs = {k: counterparts(fits[k].beta, fits[k + 1].beta, abundance) for k in steps}
    finals = _lineages(heirs, chosen)
    edges = []
    for k in steps:
        coarse, fine = fits[k], fits[k + 1]
        shares, next_shares = corpus.shares(coarse.theta), corpus.shares(fine.theta)
        flows = _parentage(coarse.beta, fine.beta, abundance) * next_shares
        cosines = similarity(coarse.beta, fine.beta, abundance)
        names = topic_names(k + 1)
        for (a, b), flow in np.ndenumerate(flows):
            persists = heirs[k].get(a) == b
            if persists or flow >= THINNEST_EDGE:
                cosine = cosines[a, b] if k > 1 else np.nan
                sizes = (flow, shares[a], next_shares[b])
                ends = (finals[k].get(a, ""), finals[k + 1].get(b, ""))
                edges.append((k, names[a], names[b], *sizes, cosine, persists, *ends))
    return pd.DataFrame(edges, columns=COLUMNS)


def _parentage(coarse: Floats, fine: Floats, abundance: Floats) -> Floats:
    """Each fine topic as a mixture of the coarse ones, (coarse, fine). Columns sum to 1."""
    scale = np.sqrt(abundance)
    mixtures = np.array(
        [scipy.optimize.nnls((coarse / scale).T, topic / scale)[0] for topic in fine]
    ).T
    return mixtures / mixtures.sum(axis=0)


def _lineages(heirs: dict[int, dict[int, int]], chosen: int) -> dict[int, dict[int, str]]:
    """At each K, the final name of the topics that matches lead to from the chosen K."""
    finals = {chosen: dict(enumerate(topic_names(chosen)))}
    for k in sorted(k for k in heirs if k >= chosen):
        finals[k + 1] = {b: finals[k][a] for a, b in heirs[k].items() if a in finals[k]}
    for k in sorted((k for k in heirs if k < chosen), reverse=True):
        finals[k] = {a: finals[k + 1][b] for a, b in heirs[k].items() if b in finals[k + 1]}
    return finals
