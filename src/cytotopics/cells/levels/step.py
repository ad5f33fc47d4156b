"""The step that sets each marker's cut, and measures the markers in every population."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Cells, Indices
from cytotopics.cells.intake import Intake
from cytotopics.cells.levels.cuts import Pool, find_cut
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.sample import Sample, Samples
from cytotopics.cells.staining.lineage_markers import is_lineage_marker
from cytotopics.cells.staining.signal import signal_scales
from cytotopics.cells.step import Bench, Step, this_run
from cytotopics.cells.transforms.scales import Transform
from cytotopics.cells.types.tree import UNASSIGNED, TypeTree
from cytotopics.frozen import Frozen
from cytotopics.seeds import rng_for
from cytotopics.store.stored import Stored
from cytotopics.threads import map_threads
from cytotopics.wording.words import series

FIT_SAMPLES = 60
FIT_CELLS = 200_000
AUTOFLUORESCENT = ("monocyte", "macrophage", "neutrophil", "eosinophil", UNASSIGNED)


class Cut(Frozen):
    """Cells above `value` are positive. It says nothing of the lineages that are `blurred`."""

    value: float
    evidence: Literal["valley", "edge"]
    blurred: tuple[str, ...] = ()


class _Cuts(Frozen):
    by_channel: dict[str, Cut]


class MeasureLevels(Step):
    """`cuts` is by channel. `failed` has the samples in which a channel's stain failed."""

    name = "levels"
    stage = "levels"
    seed: int
    channels: tuple[str, ...]
    cuts: dict[str, Cut] = {}  # noqa: RUF012  (pydantic copies defaults)
    failed: dict[str, list[str]] = this_run({})

    @classmethod
    def choose(cls, intake: Intake) -> Self:
        panel = intake.panel
        wanted = {*panel.with_role("marker"), *intake.clustered} - {*panel.with_role("scatter")}
        return cls(seed=intake.study.seed, channels=tuple(c for c in panel.channels if c in wanted))

    def wants(self) -> Iterable[str]:
        return self.channels

    def fit(self, samples: Samples, bench: Bench) -> Self:
        names = sorted(name for name, each in samples.items() if each.n_cells)
        names.sort(key=lambda name: rng_for(self.seed, "cuts", name).random())
        some = {name: samples[name] for name in names[:FIT_SAMPLES]}
        args = some, self.failed, bench.panel
        return self.but(cuts=bench.once(_Cuts, _fit, *args).by_channel)

    def table(self, sample: Sample, bench: Bench) -> pd.DataFrame:
        """A row for each of the sample's channels."""
        rows = []
        for channel, scale in zip(sample.channels, sample.scales(), strict=True):
            row: dict[str, object] = {"marker": bench.panel.label(channel), "channel": channel}
            cut = self.cuts.get(channel)
            row["cut"] = cut.value if cut else np.nan
            row["cut_untransformed"] = _untransformed(cut.value, scale) if cut else np.nan
            row["evidence"] = cut.evidence if cut else "none"
            rows.append(row | {"not_for": ", ".join(cut.blurred if cut else ())})
        return pd.DataFrame(rows)

    def describe(self, results: Stored) -> Iterator[str]:
        if not results.has("marker_cuts"):
            return
        cuts, panel = results.table("marker_cuts"), results.table("panel")
        clustered = results.record["summary"]["cluster"]["markers"]
        states = panel["marker"][panel["marker_class"] == "state"]
        if apart := [marker for marker in states if marker not in clustered]:
            were = "were state markers" if len(apart) > 1 else "was a state marker"
            yield f"{series(apart, 1000)} {were}, which played no part in clustering."
        yield "Each marker's median was taken over all of a population's cells in each sample."
        places = {"valley": "in a valley of the density", "edge": "at the edge of the negatives"}
        found = {kind: list(rows["marker"]) for kind, rows in cuts.groupby("evidence")}
        if told := [f"{at} ({series(found[k], 1000)})" for k, at in places.items() if k in found]:
            whose = "the model's cut" if results.projected else "one cut for the cohort"
            yield f"Cells were positive above {whose}, which lay {' or '.join(told)}."


def _fit(bench: Bench, samples: Samples, failed: dict[str, list[str]], panel: Panel) -> _Cuts:
    counted = panel.mass_cytometry
    calls = {name: partial(_draw, s, FIT_CELLS // len(samples)) for name, s in samples.items()}
    drawn, first = dict(bench.work.map("drawing cells", calls)), next(iter(samples.values()))
    values, types = zip(*(drawn.pop(name) for name in samples), strict=True)
    cells, codes = np.concatenate(values), np.concatenate(types)
    of_code, lineages = pd.factorize(lineages_of(first.tree))
    tubes = np.repeat(np.arange(len(samples)), list(map(len, values)))
    glows = np.isin(lineages, AUTOFLUORESCENT) & bool(first.tree and not counted)
    pool = Pool(tubes, of_code[codes], glows[of_code[codes]])

    def cut_of(column: int) -> Cut | None:
        channel, scale, used = first.channels[column], scales[column], pool
        heights = scale.height(cells[:, column])
        if channel in failed:
            stained = ~np.isin(list(samples), failed[channel])[tubes]
            heights, used = heights[stained], pool.only(stained)
        if not (found := find_cut(heights, used, counted, is_lineage_marker(panel, channel))):
            return None
        value = float(f"{scale.value(found.height):.5g}")
        return Cut(value=value, evidence=found.evidence, blurred=tuple(lineages[found.blurred]))

    with bench.work.step("finding cuts"):
        scales = signal_scales(first.scales(), cells)
        cuts = map_threads(cut_of, range(len(scales)), bench.work.workers)
    return _Cuts(by_channel={c: cut for c, cut in zip(first.channels, cuts, strict=True) if cut})


def lineages_of(tree: TypeTree | None) -> np.ndarray:
    """The lineage of each code."""
    return np.array([each.lineage for each in tree.types] if tree else [UNASSIGNED], object)


def _draw(sample: Sample, most: int) -> tuple[Cells, Indices]:
    spaced = slice(0, None, -(-sample.n_cells // most))
    return sample.values(spaced), sample.cell_types()[spaced].astype(np.intp)


def _untransformed(value: float, scale: Transform) -> float:
    raw = np.sinh(np.linspace(-22, 22, 8801))
    return float(f"{np.interp(value, scale.apply(raw), raw):.4g}")
