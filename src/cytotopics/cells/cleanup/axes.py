"""The axes that the cleanup's gates lie on, made from compensated values.

Its rules speak of folds, so it has scales of its own, whatever the study's transform.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from cytotopics.cells.curves import quantiles
from cytotopics.cells.gating.shapes import Values
from cytotopics.cells.transforms.stored_scale import PANEL_SPAN, TRANSFORMED_TOP
from cytotopics.frozen import Frozen

MASS_COFACTOR = 5.0
_TINY = 1e-6


class Axis(Frozen):
    """`channel` over `unit`, and over the channel `per` if there is one, put on `scale`.

    `logged` values were stored on a logarithmic scale, and are first made linear again.
    """

    name: str
    channel: str
    per: str | None = None
    scale: Literal["linear", "arcsinh"] = "linear"
    unit: float = 1.0
    logged: bool = False
    least: float = -np.inf  # what is lower counts as this
    per_over: float | None = None  # if given, `per` is in multiples of this, and at least one

    @property
    def channels(self) -> tuple[str, ...]:
        return (self.channel, self.per) if self.per else (self.channel,)

    def of(self, events: Mapping[str, Values]) -> Values:
        values = self._linear(events[self.channel])
        values = values if self.unit == 1 else values / np.float32(self.unit)
        if self.per and self.per_over:
            values = values / (events[self.per] / np.float32(self.per_over)).clip(1, np.inf)
        elif self.per:
            values = values / self._linear(events[self.per]).clip(_TINY, np.inf)
        return _arcsinh(values) if self.scale == "arcsinh" else values

    def _linear(self, values: Values) -> Values:
        values = values.clip(self.least, np.inf) if self.least > -np.inf else values
        return np.exp(np.minimum(values, TRANSFORMED_TOP)) if self.logged else values


def _arcsinh(values: Values) -> Values:
    """To six digits, up to 1e18. NumPy's own takes several times as long without AVX-512."""
    size = np.abs(values).clip(0, 1e18)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), values)


def logarithm(values: Values) -> Values:
    """The natural logarithm. What is not positive goes with the smallest of the rest."""
    return np.log(values.clip(_TINY, np.inf))


def scatter_axis(channel: str, values: Values) -> Axis:
    """Scatter is small both when logged and when rescaled, but only then far from zero too."""
    low, high = quantiles(values, 0.001, 0.999)
    logged = bool(high <= min(TRANSFORMED_TOP, 3 * low))
    return Axis(name=channel, channel=channel, logged=logged, least=0)


def compressed(axis: Axis, values: Values) -> Axis:
    """The axis made logarithmic for all but the smallest of its `values`."""
    unit = float(f"{quantiles(abs(values), 0.75)[0] / 100:.1g}") or 1.0
    name = f"arcsinh({axis.name} / {unit:g})"
    return axis.model_copy(update={"name": name, "scale": "arcsinh", "unit": unit})


def dye_axis(name: str, channel: str, values: Values, span: float | None, mass: bool) -> Axis:
    """An axis on which negatives make one peak, and one unit is e-fold above them.

    `span` is the range of the panel's stains, if the files hold them transformed.
    """
    if span:
        unit = 1.0 if mass else span / PANEL_SPAN
        return Axis(name=f"{name} (as stored, rescaled)", channel=channel, unit=unit)
    low, tenth = quantiles(values, 0.02, 0.1)
    noise = max(abs(low), 2.5 * (tenth - low))
    if noise == 0:  # the instrument records nothing below zero
        noise = np.median(values[values > 0]) / 4 if (values > 0).any() else 1
    unit = MASS_COFACTOR if mass else float(f"{noise:.2g}")
    return Axis(name=f"arcsinh({name} / {unit:g})", channel=channel, scale="arcsinh", unit=unit)


def for_its_size(dye: Axis, size: Axis, smallest: float) -> Axis:
    """A living cell holds more dye the larger it is than the `smallest` cells. Dead ones shrink."""
    if dye.scale == "linear" or size.logged:
        return dye
    name = f"{dye.name.rpartition(' / ')[0]} for size / {dye.unit:g})"
    return dye.model_copy(update={"name": name, "per": size.channel, "per_over": smallest})
