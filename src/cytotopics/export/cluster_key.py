"""Each cluster's name and topic, for the exports of cells."""

import pandas as pd

from cytotopics.store.stored import Stored
from cytotopics.topics.summaries import ATTRIBUTED_FROM


def cluster_key(results: Stored) -> pd.DataFrame:
    """By cluster: its `name`, and the `topic` that its cells belong to, or ""."""
    columns = ["name", *["panel"] * bool(results.panels)]
    key = results.table("clusters").set_index("cluster")[columns].assign(topic="")
    if results.has("topic_clusters"):
        weights = results.table("topic_clusters")
        owned = weights[weights["attribution"] > ATTRIBUTED_FROM].set_index("cluster")
        key["topic"] = owned["topic"].reindex(key.index, fill_value="")
    return key
