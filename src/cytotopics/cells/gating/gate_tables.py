"""What gating found in each file, gathered into the cohort's tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from pydantic import ConfigDict

from cytotopics.cells.arrays import Cells, Flags
from cytotopics.cells.gating.flowjo.drawn import DrawnGates
from cytotopics.cells.gating.gate_tree import GateTree
from cytotopics.cells.gating.outliers import flag_outliers
from cytotopics.cells.gating.views import Columns, GateView, view_gates
from cytotopics.cells.panel.channels import locate_channels
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.step import Bench
from cytotopics.fcs.event_file import EventFile
from cytotopics.frozen import Frozen
from cytotopics.notices import Notice, by_sample, notice
from cytotopics.populations import Populations

HELD_VALUES = 1 << 22  # a tube with no more on the gates' channels is read once
LAYOUT = 3  # of `GatedSample`, in the keys of stored jobs


class GatedSample(Frozen):
    """`members` has each gate's events as `Sample.kept` does. Those of `population` go on.

    The counts of the gates in `uncounted`, and the shares of those in `unshared`, are unknown.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    population: str
    members: dict[str, bytes | None]
    tree: GateTree
    counts: dict[str, int]
    views: tuple[GateView, ...]
    warnings: tuple[str, ...]
    uncounted: tuple[str, ...] = ()
    unshared: tuple[str, ...] = ()


def draw_and_chunks(
    sample: Sample, most: int, seed: int, purpose: str
) -> tuple[Cells, Iterable[Cells]]:
    """The cells of `sample.draw`, and all its cells."""
    drawn, n_cells = sample.drawn(most, seed, purpose), sample.n_cells
    if n_cells > most and n_cells * len(sample.channels) > HELD_VALUES:
        return sample.values(drawn), sample.chunks()
    cells = np.empty((len(sample.channels), n_cells), np.float32)  # gates read channel by channel
    np.concatenate(list(sample.chunks()), out=cells.T)
    return cells.take(drawn, axis=1).T, [cells.T]


def gated_sample(
    sample: Sample,
    tree: GateTree,
    some: Columns,
    masks: Sequence[Mapping[str, Flags]],
    population: str,
) -> GatedSample:
    """From the gates' `masks` for each chunk of the sample, and `some` events to draw them on."""
    members = {gate: np.concatenate([each[gate] for each in masks]) for gate in masks[0]}
    counts = {gate: int(np.count_nonzero(mask)) for gate, mask in members.items()}
    uncounted, unshared = map(sorted, tree.unknown(population))
    return GatedSample(
        population=population,
        members={gate: sample.keeping(mask).kept for gate, mask in members.items()},
        tree=tree,
        counts=counts,
        views=view_gates(tree, some),
        warnings=tree.warnings,
        uncounted=tuple(uncounted),
        unshared=tuple(unshared),
    )


def gate_samples(
    bench: Bench,
    label: str,
    samples: Samples,
    calls: Mapping[str, "partial[GatedSample]"],
    drawn: Mapping[str, DrawnGates],
) -> tuple[Samples, pd.DataFrame]:
    """Run each sample's call, and write the tables. Give the cells that go on, and `gates.csv`."""
    rows, views, warnings, parents = [], [], {}, dict[str, str | None]()
    members, kept, unshared, uncounted = [], {}, [], []
    labelled = cache(partial(_label, bench.panel))
    for name, found in bench.work.each(label, GatedSample, calls, (bench.version, LAYOUT)).items():
        kept[name] = replace(samples[name], kept=found.members[found.population])
        members += [(name, gate, packed) for gate, packed in found.members.items()]
        unshared += [gate.name in found.unshared for gate in found.tree.gates]
        uncounted += [gate.name in found.uncounted for gate in found.tree.gates]
        parents |= found.tree.parents
        rows += [
            (name, g.name, found.counts[g.name], g.parent or "root", g.cut)
            for g in found.tree.gates
        ]
        views += [_view_row(view, samples[name], drawn.get(name), labelled) for view in found.views]
        odd = drawn[name].disagreements(found.counts, samples[name].n_cells) if drawn else ()
        warnings[name] = [*found.warnings, *odd]
    table = pd.DataFrame(rows, columns=["sample", "gate", "count", "parent", "cut"])
    gates = Populations(
        table.pivot(index="sample", columns="gate", values="count"), parents=parents
    )
    percent = gates.percent_of_parent(pd.Series({n: each.n_cells for n, each in samples.items()}))
    by_gate = percent.to_dict()
    table.insert(3, "percent_of_parent", [by_gate[gate][name] for name, gate, *_ in rows])
    table = table.astype({"cut": float})
    table.loc[unshared, ["percent_of_parent", "cut"]] = np.nan
    outliers = flag_outliers(table)
    if any(uncounted):
        table["count"] = table["count"].astype("Int64").mask(uncounted)
    reasons = outliers["reason"].reindex(table.index, fill_value="")
    bench.out.table("gates", table.assign(outlier=reasons))
    bench.out.detail("gated", pd.DataFrame(members, columns=["sample", "gate", "kept"]))
    if views:
        bench.out.detail("gate_views", pd.DataFrame(views))
    bench.out.notices += [_with_its_gate(each, parents) for each in by_sample(warnings)] + [
        notice("gate_outliers", gate=gate, samples=apart["sample"])
        for gate, apart in outliers.groupby("gate", sort=False)
    ]
    return kept, table


def _with_its_gate(remark: Notice, gates: Iterable[str]) -> Notice:
    named = (gate for gate in gates if remark.facts["text"].startswith(f"Gate '{gate}'"))
    return remark.seen_in("gates", next(named, None))


def _view_row(
    view: GateView, sample: Sample, drawn: DrawnGates | None, label: Callable[[str], str]
) -> dict:
    """A template's gates lie on the panel's channels, and FlowJo's on its own parameters."""
    label = partial(_parameter_label, sample.file, drawn) if drawn else label
    return {
        "sample": sample.name,
        "gate": view.gate,
        "axes": list(map(label, view.dims)),
        "ranges": np.ravel(view.ranges),
        "counts": view.counts.ravel(),
        "shape": np.array(view.interval or view.outline, dtype=float).ravel(),
        "inside": view.inside,
    } | ({"scales": [drawn.axes[x].scale.model_dump_json() for x in view.dims]} if drawn else {})


def _label(panel: Panel, dim: str) -> str:
    """The cleanup's axes, which need not be channels, are named already."""
    return panel.label(dim) if dim in panel.channels else dim


def _parameter_label(file: EventFile, drawn: DrawnGates, dim: str) -> str:
    marker = file.markers[locate_channels([drawn.axes[dim].channel], file.channels)[0]]
    return f"{marker} ({dim})" if marker and marker not in dim else dim
