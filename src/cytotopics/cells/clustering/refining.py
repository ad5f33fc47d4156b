"""From the clusters of a method to clusters that mean something."""

import numpy as np

from cytotopics.cells.arrays import Indices
from cytotopics.cells.clustering.labeller import Labeller
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.lineage_split import split_by_lineage
from cytotopics.cells.clustering.merging import merge_alike
from cytotopics.cells.clustering.pool import Pool, rows_by_label


def refine(
    labeller: Labeller, labels: Indices, pool: Pool, levels: Levels
) -> tuple[Labeller, Indices]:
    """Split by lineage and merge on noise. Gives the new rule, and the pool's new `labels`."""
    table, rows = np.arange(labeller.n_clusters)[None], np.zeros_like(labels)
    if pool.tree:
        lineages = tuple(dict.fromkeys(each.lineage for each in pool.tree.types))
        labeller = labeller.model_copy(update={"lineages": lineages})
        rows = labeller.lineages_of(pool.tree, pool.types)
        table = split_by_lineage(levels, labels, rows, len(lineages))
    table = merge_alike(pool, levels, rows_by_label(table[rows, labels], table.max() + 1))[table]
    sizes = np.bincount(table[rows, labels], minlength=table.max() + 1)
    table = np.argsort(np.argsort(-sizes, kind="stable"))[table]
    outputs = table[:, labeller.output_clusters].ravel()
    return labeller.model_copy(update={"output_clusters": outputs}), table[rows, labels]
