"""The samples whose gates or quality control are worth a look, and why."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cytotopics.cells.gating.outliers import ODD_CUT
from cytotopics.notices import Notice
from cytotopics.report.axis_ticks import in_short
from cytotopics.report.gate_plots import GatePlot, gate_plots
from cytotopics.report.paths import without_folders
from cytotopics.report.run_data import RunData
from cytotopics.wording.words import capitalised, quoted

_CUT_REASON = ODD_CUT.partition("{")[0]


class Flag(NamedTuple):
    plots: str  # "qc" or "gates"
    gate: str  # empty unless it is about one gate
    reason: str


def tube_flags(run: RunData) -> dict[str, list[Flag]]:
    """By sample, for one panel's `run`. Those with a gate that stands apart come first."""
    flags: dict[str, list[Flag]] = {}
    for sample, flag in (*_outliers(run), *_remarks(run)):
        flags.setdefault(sample, []).append(flag)
    return flags


def flags_in_words(run: RunData) -> dict[str, list[str]]:
    """By sample, over all panels."""
    told: dict[str, list[str]] = {}
    for panel in run.by_panel:
        for sample, flags in panel.once(tube_flags).items():
            for _, gate, reason in flags:
                places = {"panel": panel.panel, "gate": gate}
                where = ", ".join(f"{kind} {quoted(x)}" for kind, x in places.items() if x)
                told.setdefault(sample, []).append(f"At {where}: {reason}" if where else reason)
    return told


def _outliers(run: RunData) -> Iterator[tuple[str, Flag]]:
    if not run.has("gates"):
        return
    gates = run["gates"].assign(reason=run["gates"]["outlier"].fillna("").astype(str))
    odd = gates[gates["reason"] != ""]
    moved = odd["gate"][odd["reason"].str.contains(_CUT_REASON, regex=False)].unique()
    plots = run.once(gate_plots) if len(moved) else {}
    cuts = {gate: _cuts(plots, gate) for gate in moved}
    usual = {gate: float(np.median(list(each.values()))) for gate, each in cuts.items() if each}
    for sample, gate, reason in odd[["sample", "gate", "reason"]].to_numpy():
        if _CUT_REASON in reason and sample in cuts[gate]:  # gates.csv has the gate's own scale
            reason = reason.partition(_CUT_REASON)[0]
            reason += ODD_CUT.format(in_short(cuts[gate][sample]), in_short(usual[gate]))
        yield sample, Flag("gates", gate, reason)


def _cuts(plots: Mapping[tuple[str, str], GatePlot], gate: str) -> dict[str, float]:
    own = {sample: plot.sides for (sample, name), plot in plots.items() if name == gate}
    return {sample: x for sample, sides in own.items() if sides for x in sides[0] if np.isfinite(x)}


def _remarks(run: RunData) -> Iterator[tuple[str, Flag]]:
    for each in map(Notice.model_validate, run.results.record["notices"]):
        if each.kind == "remark" and "plots" in each.facts:
            gate = each.facts.get("gate", "")
            text = without_folders(each.facts["text"], run.settings)
            text = text.removeprefix(f"Gate '{gate}': ")
            flag = Flag(each.facts["plots"], gate, capitalised(text))
            yield from ((sample, flag) for sample in each.samples)
