"""A marker's values as signal: a quantity that brighter staining multiplies."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from cytotopics.cells.arrays import Cells, Doubles
from cytotopics.cells.transforms.scales import (
    Arcsinh,
    Biexponential,
    Clipped,
    Linear,
    Log,
    Logicle,
    Transform,
)
from cytotopics.cells.transforms.stored_scale import PANEL_SPAN
from cytotopics.frozen import Float64, Frozen

HEIGHTS = np.linspace(-10, 20, 121)


class SignalScale(Frozen):
    """The transformed `values` at the `HEIGHTS`. A height is arcsinh(signal); noise is about 1."""

    values: Float64

    def height(self, values: ArrayLike) -> Doubles:
        return np.interp(np.asarray(values), self.values, HEIGHTS)

    def value(self, heights: ArrayLike) -> Doubles:
        return np.interp(np.asarray(heights), HEIGHTS, self.values)


def signal_scales(transforms: Sequence[Transform], cells: Cells) -> list[SignalScale]:
    """A scale for each column of `cells`. One that came transformed is judged by its range."""
    stored = [isinstance(each, Linear | Clipped) for each in transforms]
    low, high = np.quantile(cells[:, stored], [0.05, 0.999], axis=0) if any(stored) else ([0], [0])
    guess = min(low) + HEIGHTS * ((max(high) - min(low)) / PANEL_SPAN or 1)
    return [
        SignalScale(values=guess) if isinstance(x, Linear | Clipped) else _scale_of(x)
        for x in transforms
    ]


@lru_cache(maxsize=1024)
def _scale_of(transform: Biexponential | Logicle | Arcsinh | Log) -> SignalScale:
    return SignalScale(values=_values(transform))


def _values(transform: Biexponential | Logicle | Arcsinh | Log) -> Doubles:
    """The unit of signal is the cofactor of the arcsinh that agrees at zero and far above it."""
    if isinstance(transform, Log):  # cells on the floor have no signal, and stay there
        return transform.apply(transform.floor * np.sinh(HEIGHTS) / np.sinh(0.5)) + 1e-5 * HEIGHTS
    far = 1e6 * transform.unit
    zero, low, high = transform.apply([0, far, np.e * far])
    return transform.apply(np.sinh(HEIGHTS) * 2 * far * np.exp((zero - low) / (high - low)))
