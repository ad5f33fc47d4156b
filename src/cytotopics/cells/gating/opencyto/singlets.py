"""singletGate: a band around the line that single cells follow in pulse area and height."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from cytotopics.cells.curves import median
from cytotopics.cells.gating.opencyto.gate_methods import Singlet
from cytotopics.cells.gating.shapes import Band, Values

HUBER = 1.345
CONVERGED = 1e-4
TOO_WIDE = 2.0
# Doublets fall to one side of the line. A tube that is merely noisy spills over both.
ONE_SIDED = 0.25


def singlet_band(events: Values, method: Singlet) -> Band:
    """The prediction band of a Huber regression of height on area, as flowStats fits it.

    `events` is (events, 2): area, then height.
    """
    area, height = np.ascontiguousarray(events.T)
    weights = np.ones(len(area))
    line = _weighted_line(area, height, weights)
    residuals, scale = height - line[0] - line[1] * area, 0.0
    for _ in range(method.maxit):
        scale = median(np.abs(residuals)) / 0.6745
        if scale == 0:
            break
        weights = HUBER / np.maximum(np.abs(residuals) / scale, HUBER)
        line = _weighted_line(area, height, weights)
        before, residuals = residuals, height - line[0] - line[1] * area
        if np.linalg.norm(residuals - before) <= CONVERGED * np.linalg.norm(before):
            break
    # Height can be an exact multiple of area; rounding must not then put events outside.
    scale = max(scale, 1e-6 * float(np.abs(height).max()))
    ends = [area.argmin(), area.argmax()]
    reach = NormalDist().inv_cdf(0.5 + method.prediction_level / 2) * scale
    reaches = reach / np.sqrt(weights[ends] if method.wider_gate else np.ones(2))
    margin = _weighted_line(area[ends], reaches, np.ones(2))
    return Band(lower=tuple(line - margin), upper=tuple(line + margin))


def typical_band(samples: Sequence[Values], method: Singlet) -> Band:
    """The band of the sample whose band is of middling width."""
    bands = [(singlet_band(events, method), events) for events in samples]
    return sorted(bands, key=lambda pair: _width(*pair))[len(bands) // 2][0]


def is_dragged(band: Band, typical: Band, events: Values) -> bool:
    """Whether doublets have pulled the fit wide, though most events lie on the usual line."""
    lower, upper = typical.limits(events[:, 0])
    fewer, more = sorted([np.mean(events[:, 1] < lower), np.mean(events[:, 1] > upper)])
    on_line = fewer + more <= 0.5 and fewer <= ONE_SIDED * more
    return bool(on_line and _width(band, events) > TOO_WIDE * _width(typical, events))


def _width(band: Band, events: Values) -> float:
    lower, upper = band.limits(np.array([median(events[:, 0])]))
    return float(upper[0] - lower[0])


def _weighted_line(x: Values, y: Values, weights: Values) -> Values:
    """Intercept and slope by weighted least squares."""
    x_mean, y_mean = np.array([x @ weights, y @ weights]) / weights.sum()
    leverage = weights * (x - x_mean)
    slope = leverage @ (y - y_mean) / (leverage @ (x - x_mean))
    return np.array([y_mean - slope * x_mean, slope])
