"""The axes of the stored gate views, by the bench's names and in the instrument's units."""

from dataclasses import dataclass
from functools import cache

from cytotopics.cells.cleanup.axes import Axis
from cytotopics.cells.cleanup.step import CleanUp
from cytotopics.cells.gating.flowjo.drawn import AxisScale
from cytotopics.cells.transforms.scales import Arcsinh, Linear, Transform
from cytotopics.report.axis_ticks import transform_of
from cytotopics.report.run_data import RunData


@dataclass(frozen=True)
class Units:
    """A view's numbers, times `factor` plus `offset`, are on `scale`."""

    name: str
    scale: Transform
    factor: float = 1.0
    offset: float = 0.0


class GateAxes:
    """Finds the units of a view's axis from its label, and a workspace's from its `scale`."""

    def __init__(self, run: RunData) -> None:
        self._run, self.units = run, cache(self._units)
        self._labels = dict(zip(run["panel"]["channel"], run["panel"]["marker"], strict=True))
        cleanup = run.results.model(CleanUp.name, CleanUp)
        axes = [axis for rule in cleanup.rules for axis in rule.axes] if cleanup else []
        self._of_cleanup = {self._labels.get(axis.name, axis.name): axis for axis in axes}

    def _units(self, label: str, scale: str | None) -> Units:
        if scale:
            drawn = AxisScale.model_validate_json(scale)
            return Units(label, drawn.transform, drawn.high - drawn.low, drawn.low)
        source = self._run.summary["preprocess"]["gating"]
        if source == "workspace":  # formats 1 to 3 did not keep its scales
            return Units(f"{label} (share of FlowJo's axis)", Linear())
        if source == "template":
            return Units(label, transform_of(self._run, label))
        return self._cleanups(self._of_cleanup[label])

    def _cleanups(self, axis: Axis) -> Units:
        name = self._labels.get(axis.channel, axis.channel)
        if axis.per_over:
            name += " (adjusted for size)"
        elif axis.per:
            name += f" / {self._labels.get(axis.per, axis.per)}"
        name += " (made linear)" * axis.logged
        if axis.scale == "linear":
            return Units(name, Linear(), axis.unit)
        return Units(name, Arcsinh(cofactor=abs(axis.unit)), 1.0 if axis.unit > 0 else -1.0)
