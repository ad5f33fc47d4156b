"""flowClust: gates from a mixture of t distributions (Lo, Brinkman and Gottardo, 2008)."""

import numpy as np

from cytotopics.cells.gating.opencyto.gate_methods import MixtureCut, MixtureEllipse
from cytotopics.cells.gating.shapes import Ellipse, Outline, Values
from cytotopics.frozen import Float64, Frozen

FREEDOM = 4
MOST_EVENTS = 20_000
MOST_STEPS = 200
TOLERANCE = 1e-5
STARTS = 5
# The cohort's components count for this many events in a sample's fit, so that a component which
# the sample lacks stays where the cohort has it.
PRIOR_EVENTS = 10
NO_END = 1000  # standard deviations of the widest component


class Mixture(Frozen):
    """Weights (K), centres (K, dims) and scale matrices (K, dims, dims)."""

    weights: Float64
    centres: Float64
    scales: Float64

    def weigh(self, events: Values) -> tuple[Values, Values]:
        """Weighted densities, up to a constant, and squared distances; both (K, events)."""
        offsets = events - self.centres[:, None]
        distances = np.einsum("kni,kni->kn", offsets @ np.linalg.inv(self.scales), offsets)
        heights = self.weights / np.sqrt(np.linalg.det(self.scales))
        power = -(FREEDOM + events.shape[1]) / 2
        return heights[:, None] * (1 + distances / FREEDOM) ** power, distances


def fit_mixture(events: Values, components: int, rng: np.random.Generator) -> Mixture:
    """The likeliest of several fits, each started from events that lie far apart."""
    events = _thinned(events)
    standard = events / events.std(axis=0)
    fits = []
    for _ in range(STARTS):
        seeds = [int(rng.integers(len(events)))]
        while len(seeds) < components:
            apart = np.linalg.norm(standard - standard[seeds][:, None], axis=2).min(axis=0) + 1e-12
            seeds.append(rng.choice(len(events), p=apart / apart.sum()))
        scales = np.tile(np.diag(events.var(axis=0)) / components**2, (components, 1, 1))
        start = Mixture(
            weights=np.ones(components) / components,
            centres=events[seeds].astype(float),
            scales=scales,
        )
        fits.append(refit_mixture(events, start, prior_events=1))
    return max(fits, key=lambda fit: np.log(fit.weigh(events)[0].sum(axis=0)).sum())


def refit_mixture(events: Values, prior: Mixture, prior_events: int = PRIOR_EVENTS) -> Mixture:
    """Expectation-maximisation from `prior`, whose components keep their order."""
    events, fit, previous = _thinned(events), prior, -np.inf
    for _ in range(MOST_STEPS):
        densities, distances = fit.weigh(events)
        total = densities.sum(axis=0)
        if abs((likelihood := np.log(total).mean()) - previous) < TOLERANCE:
            break
        previous, membership = likelihood, densities / total
        pull = membership * (FREEDOM + events.shape[1]) / (FREEDOM + distances)
        sizes = membership.sum(axis=1) + prior_events
        centres = pull @ events + prior_events * prior.centres
        centres /= (pull.sum(axis=1) + prior_events)[:, None]
        offsets = events - centres[:, None]
        scatter = (pull[:, :, None] * offsets).transpose(0, 2, 1) @ offsets
        scales = (scatter + prior_events * prior.scales) / sizes[:, None, None]
        fit = Mixture(weights=sizes / sizes.sum(), centres=centres, scales=scales)
    return fit


def chosen_component(mixture: Mixture, method: MixtureEllipse) -> int:
    """The component nearest the target, or else the largest."""
    if method.target is None:
        return int(mixture.weights.argmax())
    return int(np.hypot(*(mixture.centres - method.target).T).argmin())


def mixture_ellipse(mixture: Mixture, component: int, quantile: float) -> Ellipse:
    """The contour that holds `quantile` of a component: 2 F(quantile; 2, 4), in closed form."""
    distance = FREEDOM * ((1 - quantile) ** (-2 / FREEDOM) - 1)
    covariance = mixture.scales[component] * distance
    return Ellipse(centre=mixture.centres[component].tolist(), covariance=covariance.tolist())


def transitional_corner(mixture: Mixture, component: int, method: MixtureEllipse) -> Outline:
    """The corner of the plot that lies beyond a chord of the component's normal contour.

    The chord is square to `transitional_angle`, or else to the component's rising axis, and lies
    `translation` of a half axis along it. From its ends the gate runs straight out, without end.
    """
    variances, axes = np.linalg.eigh(mixture.scales[component])
    across, along = np.sqrt(variances * -2 * np.log1p(-method.quantile))
    angle = method.transitional_angle
    if angle is None:
        angle = np.arctan2(axes[1, 1], axes[0, 1]) % np.pi
        if angle > np.pi / 2:
            angle, across, along = angle - np.pi / 2, along, across
    quadrant = min(max(np.ceil(angle / (np.pi / 2)) - 1, 0), 3)
    outward = np.array([1 if quadrant in (0, 3) else -1, 1 if quadrant < 2 else -1])
    forward, left = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    middle = mixture.centres[component] + method.translation * along * forward
    first, last = middle + across * left, middle - across * left
    if quadrant % 2:
        first, last = last, first
    x, y = middle + outward * NO_END * np.sqrt(mixture.scales.max())
    return Outline(vertices=np.array([first, (first[0], y), (x, y), (x, last[1]), last]).tolist())


def mixture_cut(mixture: Mixture, method: MixtureCut) -> float:
    """The cut between the negative and positive components, or at the mixture's quantile."""
    centres, widths = mixture.centres[:, 0], np.sqrt(mixture.scales[:, 0, 0])
    if method.by_quantile:
        from scipy.special import stdtr

        grid = np.linspace((centres - 20 * widths).min(), (centres + 20 * widths).max(), 10_000)
        below = stdtr(FREEDOM, (grid[:, None] - centres) / widths) @ mixture.weights
        cut = np.interp(method.quantile, below, grid)
    else:
        negative, positive = np.argsort(centres)[(method.neg or 1) - 1 :][:2]
        grid = np.linspace(centres[negative], centres[positive], 1000)
        densities = mixture.weigh(grid[:, None])[0]
        if method.cutpoint_method == "min_density":
            cut = grid[densities.sum(axis=0).argmin()]
        else:
            cut = grid[np.abs(np.log(densities[negative] / densities[positive])).argmin()]
    return float(np.clip(cut, method.cutpoint_min, method.cutpoint_max))


def _thinned(events: Values) -> Values:
    return events[:: -(-len(events) // MOST_EVENTS)]
