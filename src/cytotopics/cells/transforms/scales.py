"""The scales on which fluorescence and ion counts are gated and clustered.

Each transform's `apply` takes compensated values, in an array of any shape, to float64 on its
scale, and `invert` takes them back. Nothing is clamped at the top of a scale.
"""

from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from flowutils import transforms as gating_ml
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from cytotopics.cells.arrays import Doubles
from cytotopics.frozen import Frozen

DEFAULT_TOP = 262144.0
BIEXPONENTIAL_CHANNELS = 4096


class Biexponential(Frozen):
    """FlowJo's biexponential, on its scale of 0 to 4096.

    Beyond the ends of FlowJo's table the same curve continues.

    Parameters
    ----------
    width_basis
        Negative; the larger its size, the wider the near-linear region around zero.
    negative_decades, positive_decades
        Extra decades below the linear region, and decades up to `top`.
    top
        The value that lands at the end of the scale.
    """

    kind: Literal["biexponential"] = "biexponential"
    width_basis: float = Field(default=-30.0, ge=-1e6, le=-1)
    negative_decades: float = Field(default=0.5, ge=0, le=10)
    positive_decades: float = Field(default=4.5, ge=2, le=12)
    top: float = Field(default=DEFAULT_TOP, ge=1e-3, le=1e12)

    @property
    def unit(self) -> float:
        """A value below which the scale is close to linear."""
        return self.top * 10**-self.positive_decades

    def apply(self, values: ArrayLike) -> Doubles:
        values = np.asarray(values, dtype=np.float64)
        curve = _curve_of(self)
        return curve.zero + np.sign(values) * curve.distance(np.abs(values))

    def invert(self, values: ArrayLike) -> Doubles:
        curve = _curve_of(self)
        offset = np.asarray(values, dtype=np.float64) - curve.zero
        return np.sign(offset) * curve.value(np.abs(offset))


class _Curve(NamedTuple):
    """value = a·(exp(p·d) − 1) − b·(exp(−q·d) − 1), at d channels above the zero channel."""

    zero: int
    a: float
    p: float
    b: float
    q: float

    def value(self, distance: Doubles) -> Doubles:
        return self.a * np.expm1(self.p * distance) - self.b * np.expm1(-self.q * distance)

    def distance(self, value: Doubles) -> Doubles:
        # The curve is convex, so Newton's steps fall steadily from this upper bound.
        distance = np.log1p(value / self.a) / self.p
        for _ in range(50):
            slope = self.a * self.p * np.exp(self.p * distance)
            slope += self.b * self.q * np.exp(-self.q * distance)
            step = (self.value(distance) - value) / slope
            distance = distance - step
            if not (np.abs(step) > 1e-7).any():
                break
        return distance


@lru_cache(maxsize=1024)
def _curve_of(settings: Biexponential) -> _Curve:
    channels = BIEXPONENTIAL_CHANNELS
    width = np.log10(-settings.width_basis)
    if not 0.5 <= width <= 3:
        width = 0.5  # as cytolib does
    below = settings.negative_decades + width / 2
    above = settings.positive_decades - width / 2
    zero = min(int(channels * below / (below + above)), channels // 2)
    decades = below * channels / zero
    w = width / (2 * decades)
    p = decades * np.log(10)
    q = p
    for _ in range(30):  # Newton's steps in log q fall steadily to 2 log(q / p) + w (p + q) = 0
        q *= np.exp(-(2 * np.log(q / p) + w * (p + q)) / (2 + w * q))
    scale = settings.top * np.exp(-p)
    at_zero = zero / (channels + 1)
    a = scale * np.exp(p * at_zero)
    b = scale * np.exp((p + q) * (w + below / decades) - q * at_zero)
    return _Curve(zero, a, p / (channels + 1), b, q / (channels + 1))


class Logicle(Frozen):
    """The logicle of Moore and Parks (Cytometry A 2012, 81A:273), from 0 to `positive_decades`.

    That is flowCore's scale. Divide by `positive_decades` for Gating-ML's scale of 0 to 1.
    """

    kind: Literal["logicle"] = "logicle"
    top: float = Field(default=DEFAULT_TOP, ge=1e-3, le=1e12)  # T
    width: float = Field(default=0.5, ge=0)  # W
    positive_decades: float = Field(default=4.5, ge=1, le=12)  # M
    negative_decades: float = 0.0  # A

    @model_validator(mode="after")
    def _check(self) -> Self:
        spare = self.positive_decades - 2 * self.width
        if spare < 0 or not -self.width <= self.negative_decades <= spare:
            raise ValueError("a logicle needs W ≤ M/2 and −W ≤ A ≤ M − 2W")
        return self

    @property
    def unit(self) -> float:
        """A value below which the scale is close to linear."""
        return self.top * 10**-self.positive_decades

    def apply(self, values: ArrayLike) -> Doubles:
        values = np.asarray(values, dtype=np.float64)
        scaled = gating_ml.logicle(values.ravel(), None, **self._letters)
        return scaled.reshape(values.shape) * self.positive_decades

    def invert(self, values: ArrayLike) -> Doubles:
        scaled = np.asarray(values, dtype=np.float64) / self.positive_decades
        found = gating_ml.logicle_inverse(scaled.ravel(), None, **self._letters)
        return found.reshape(scaled.shape)

    @property
    def _letters(self) -> dict[str, float]:
        letters = self.top, self.positive_decades, self.width, self.negative_decades
        return dict(zip("tmwa", letters, strict=True))


class Arcsinh(Frozen):
    """arcsinh(value / `cofactor`)."""

    kind: Literal["arcsinh"] = "arcsinh"
    cofactor: float = Field(default=150.0, gt=0, allow_inf_nan=False)

    @property
    def unit(self) -> float:
        """A value below which the scale is close to linear."""
        return self.cofactor

    def apply(self, values: ArrayLike) -> Doubles:
        return np.arcsinh(np.asarray(values, dtype=np.float64) / self.cofactor)

    def invert(self, values: ArrayLike) -> Doubles:
        return np.sinh(np.asarray(values, dtype=np.float64)) * self.cofactor


class Log(Frozen):
    """log10(value), for log-amplified data. Values below `floor` count as `floor`."""

    kind: Literal["log"] = "log"
    floor: float = Field(default=1.0, gt=0, allow_inf_nan=False)

    @property
    def unit(self) -> float:
        """The value below which the scale is flat."""
        return self.floor

    def apply(self, values: ArrayLike) -> Doubles:
        return np.log10(np.maximum(np.asarray(values, dtype=np.float64), self.floor))

    def invert(self, values: ArrayLike) -> Doubles:
        return 10 ** np.asarray(values, dtype=np.float64)


class Linear(Frozen):
    """Values as they are."""

    kind: Literal["linear"] = "linear"

    def apply(self, values: ArrayLike) -> Doubles:
        return np.asarray(values, dtype=np.float64)

    invert = apply


class Clipped(Frozen):
    """Values that are transformed already, with the few wild ones moved to `low` or `high`."""

    kind: Literal["clipped"] = "clipped"
    low: float
    high: float

    @property
    def unit(self) -> float:
        return max(-self.low, self.high, 1.0)

    def apply(self, values: ArrayLike) -> Doubles:
        return np.clip(np.asarray(values, dtype=np.float64), self.low, self.high)

    def invert(self, values: ArrayLike) -> Doubles:
        return np.asarray(values, dtype=np.float64)


Transform = Annotated[
    Biexponential | Logicle | Arcsinh | Log | Linear | Clipped, Field(discriminator="kind")
]
