"""Which of a run's cell types, gates and marker levels are biology, and so are tested."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cytotopics.cells.min_cells import TOO_FEW
from cytotopics.cells.panel.channels import role
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.plan import Plan
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.cells.types.step import TypeCells
from cytotopics.cells.types.tree import ROOT, UNASSIGNED, TypeTree
from cytotopics.features import FeatureSet
from cytotopics.pipeline.inputs import Inputs
from cytotopics.populations import Populations
from cytotopics.stats import population_features
from cytotopics.store.stored import Stored

READS = (
    *("cell_types", "type_definitions", "gates", "gate_views", "sample_preprocess", "panel"),
    *("marker_levels", "marker_spreads", "brightness"),
)
# A gate that is named in these words alone only cleans up, even if it is drawn against a marker.
_CLEANUP = re.compile(
    "(non?|not)?(live|alive|living|viable|dead|debris|single|singlet|doublet|bead|time|boundary|"
    "intact|dump|cell|event)?s?"
)


def population_sets(inputs: Inputs, so_far: Stored) -> Iterator[FeatureSet]:
    clusters = so_far.clusters().counts
    types = cell_types(so_far)
    if types:
        every = so_far.table("cell_types").query("parent == @ROOT").groupby("sample")["count"].sum()
        yield from population_features.shares_of_parent("cell_type", types, every)
    if inputs.plan and so_far.record["summary"]["preprocess"].get("gating"):
        events = so_far.detail("sample_preprocess").set_index("sample")["events_after_qc"]
        gates, tested = _tree(so_far, "gates", "gate"), _stained_gates(so_far, inputs.plan.panel)
        shares = so_far.table("gates").pivot(index="sample", columns="gate")["percent_of_parent"]
        yield from population_features.shares_of_parent(
            "gate", gates, events, tested, shares.isna()
        )
    if (concentration := inputs.cohort.concentration) is not None:
        counts = clusters if types is None else _distinct(types.counts.join(clusters), "first")
        cells, named = clusters.sum(axis=1).reindex(counts.index), types.parents if types else ()
        if types and (going := so_far.record["summary"]["cluster"]["types"]["population"]):
            cells = cells.fillna(types.counts[going])
        yield from population_features.absolute_counts(counts, cells, concentration, named)
    if inputs.plan and so_far.has("marker_levels"):
        step = so_far.model("types", TypeCells)
        tree = step.typer.tree if step and step.typer else None
        levels = _levels(so_far, inputs.plan, tree)
        lineages = {name: tree.path(name)[0].name for name in tree.names} if tree else {}
        yield from population_features.marker_levels(levels, lineages)
        if len(levels) and so_far.has("brightness"):
            brightness = so_far.table("brightness")
            yield from population_features.staining(
                brightness[brightness["sample"].isin(clusters.index)]
            )


def counted_samples(so_far: Stored) -> list[str]:
    """Those whose populations are tested. To have too few cells of one may be the result."""
    if so_far.panels:
        return sorted({x for name in so_far.panels for x in counted_samples(so_far.of_panel(name))})
    found = {*so_far.table("counts")["sample"]} if so_far.has("counts") else set()
    if so_far.has("cell_types"):
        found.update(so_far.table("cell_types")["sample"])
    if found and so_far.record["summary"].get("preprocess", {}).get("gating"):
        tubes = so_far.detail("sample_preprocess")
        found.update(tubes["sample"][tubes["reason"].str.contains(TOO_FEW)])
    return sorted(found)


def cell_types(so_far: Stored) -> Populations | None:
    """Without the unassigned cells, which are as likely debris as a population."""
    if not so_far.has("cell_types"):
        return None
    found = _tree(so_far, "cell_types", "cell_type")
    parents = {name: parent for name, parent in found.parents.items() if name != UNASSIGNED}
    return Populations(found.counts[list(parents)], parents=parents) if parents else None


def _tree(so_far: Stored, table: str, name: str) -> Populations:
    rows = so_far.table(table)
    parents = {k: None if v == ROOT else v for k, v in zip(rows[name], rows["parent"], strict=True)}
    counts = rows.pivot(index="sample", columns=name, values="count")
    counts = counts.loc[counts.index.isin(counted_samples(so_far)), list(parents)]
    return Populations(counts.rename_axis(columns=None), parents=parents)


def _levels(so_far: Stored, plan: Plan, tree: TypeTree | None) -> pd.DataFrame:
    """The rows of marker_levels.csv that are tested, with NaN for a measure that is not.

    A marker says nothing of a population that was picked by it. That goes for every clustered
    marker in a cluster. Lineage markers have a steady level, so theirs is that of the staining.
    """
    levels, panel = so_far.table("marker_levels").merge(so_far.detail("marker_spreads")), plan.panel
    free = (each for each in panel.channels if tree or each not in plan.clustered)
    markers = [panel.label(x) for x in free if x in panel.states or not is_lineage_marker(panel, x)]
    paths = {name: tree.path(name) for name in tree.names[1:]} if tree else {}
    populations = list(paths or so_far.clusters().counts)
    levels = levels[levels["marker"].isin(markers) & levels["population"].isin(populations)]
    cells = levels.pivot_table("cells", "sample", "population", "max", sort=False)
    levels = levels[levels["population"].isin(_distinct(cells, "last").columns)]
    signs = {
        (name, marker): sign
        for name, path in paths.items()
        for each in path
        for marker, sign in each.signs.items()
    }
    sign = np.array(
        [signs.get(each, "") for each in zip(levels["population"], levels["marker"], strict=True)]
    )
    return levels.assign(
        median=levels["median"].mask(np.isin(sign, ["-", "lo"])),
        percent_positive=levels["percent_positive"].where(sign == ""),
    )


def _distinct(counts: pd.DataFrame, keep: str) -> pd.DataFrame:
    """Of populations that are the same cells, one."""
    return counts.loc[:, ~counts.T.duplicated(keep=keep)]


def _stained_gates(so_far: Stored, panel: Panel) -> pd.Index:
    """Not those on scatter, time, viability or DNA alone. A Boolean gate has no axes."""
    gates = pd.Index(so_far.table("gates")["gate"].unique())
    views = so_far.detail("gate_views").drop_duplicates("gate").set_index("gate")["axes"]
    roles = {
        name: kind
        for channel, kind in zip(panel.channels, panel.roles, strict=True)
        for name in (channel, panel.label(channel))
    }

    def is_stain(axis: str) -> bool:
        """FlowJo's axes read "marker (channel)", or "channel"."""
        marker, _, channel = axis.removesuffix(")").rpartition(" (")
        known = roles.get(axis) or roles.get(channel) or role(channel, marker)
        return known in ("marker", "unstained")

    drawn = [gate not in views or any(map(is_stain, views[gate])) for gate in gates]
    named = list(map(_is_named_as_cleanup, gates))
    return gates[drawn].difference(gates[named], sort=False)


def _is_named_as_cleanup(gate: str) -> bool:
    words = re.findall(r"[^\W_]+", gate.rpartition("/")[2].casefold())
    words = [word for word in words if not word.isdigit()]
    return bool(words) and all(map(_CLEANUP.fullmatch, words))
