"""One rule's gate, for the cohort as a whole and then for a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytotopics.cells.gating.opencyto import mixtures
from cytotopics.cells.gating.opencyto.gate_methods import (
    Boundary,
    Drawn,
    FittedMethod,
    MinDensity,
    MixtureCut,
    MixtureEllipse,
    Quantile,
    Singlet,
    Tail,
)
from cytotopics.cells.gating.opencyto.singlets import is_dragged, singlet_band, typical_band
from cytotopics.cells.gating.opencyto.tail_guide import (
    PLAIN_SHIFT,
    TailGuide,
    guide_tail,
    pooled_cut,
    standard_cut,
)
from cytotopics.cells.gating.opencyto.tails import tail_cut
from cytotopics.cells.gating.opencyto.template import Rule
from cytotopics.cells.gating.opencyto.valleys import ValleyFinder, ValleyGuide
from cytotopics.cells.gating.shapes import Band, Box, Outline, Region, Values
from cytotopics.frozen import Frozen

FEWEST_EVENTS = 30
# A pooled cut gives way to a sample's own valley if it would change the population by more.
POOLED_CUT_SLACK = 0.02
TOO_FEW = "there are too few distinct events to place it"


class GateGuide(Frozen):
    """What the cohort says of one gate. `region` is None if it had too few events to say.

    Unless `founded`, the region only lets a single peak through.
    """

    region: Region | None = None
    valley: ValleyGuide | None = None
    mixture: mixtures.Mixture | None = None
    tail: TailGuide | None = None
    founded: bool = True


class Placed(NamedTuple):
    """`note` says which fallback was used, if any. Unless `founded`, the region is a stopgap."""

    region: Region
    note: str = ""
    founded: bool = True


def guide_gate(rule: Rule, samples: Sequence[Values], rng: np.random.Generator) -> GateGuide:
    """Fit a gate to the cohort, or to its controls, from each parent population, (events, dims)."""
    method = rule.method
    assert isinstance(method, FittedMethod)
    if isinstance(method, Boundary | Drawn):
        return GateGuide(region=_fixed(method, len(rule.dims)))
    samples = [_within_limits(events, method) for events in samples]
    pool = np.concatenate([np.empty((0, len(rule.dims))), *samples])
    if not _enough(pool):
        return GateGuide()
    usable = [each for each in samples if _enough(each)]
    if isinstance(method, MinDensity):
        finder = _finder(rule, method)
        valley = finder.guide([each[:, 0] for each in usable], pool[:, 0])
        if valley is None:
            region, _, founded = _without_valley(finder, GateGuide(), pool[:, 0])
            return GateGuide(region=region, founded=founded)
        cut = finder.guided(pool[:, 0], valley) if rule.pooled else None
        return GateGuide(region=Box.above(valley.cut if cut is None else cut), valley=valley)
    if isinstance(method, MixtureCut | MixtureEllipse):
        components = method.components if isinstance(method, MixtureCut) else method.K
        mixture = mixtures.fit_mixture(rng.permutation(pool), components, rng)
        return GateGuide(region=_from_mixture(mixture, mixture, method), mixture=mixture)
    if isinstance(method, Singlet):
        return GateGuide(region=typical_band(([] if rule.pooled else usable) or [pool], method))
    if isinstance(method, Tail) and not rule.controls:
        tail = guide_tail([each[:, 0] for each in usable or [pool]], method)
        cut = pooled_cut(pool[:, 0], tail, method) if rule.pooled else None
        return GateGuide(region=Box.above(tail.cut if cut is None else cut), tail=tail)
    return GateGuide(region=_unguided(pool, method))


def group_gate(rule: Rule, guide: GateGuide, samples: Sequence[Values]) -> Region | None:
    """The gate that a group shares, from its samples or its controls, unless it takes a fallback.

    If the rule is not `pooled`, the gate lies on standardised values.
    """
    method, pool = rule.method, np.concatenate(samples)
    if not (isinstance(method, Tail) and guide.tail):
        placed = fit_gate(rule.model_copy(update={"controls": None}), guide, pool)
        return placed.region if rule.pooled and not placed.note else None
    if rule.pooled:
        pool = _within_limits(pool, method)
        cut = pooled_cut(pool[:, 0], guide.tail, method) if _enough(pool) else None
    else:
        within = [_within_limits(events, method) for events in samples]
        cut = standard_cut([each[:, 0] for each in within if _enough(each)], guide.tail, method)
    return None if cut is None else Box.above(cut)


def fit_gate(rule: Rule, guide: GateGuide, events: Values, pooled: Region | None = None) -> Placed:
    """Place a gate on one parent population, (events, dims).

    `pooled` is the gate that the sample shares with others, if it does.
    """
    method = rule.method
    assert isinstance(method, FittedMethod)
    if isinstance(method, Boundary | Drawn):
        return Placed(_fixed(method, len(rule.dims)))
    if rule.controls:
        return _by_controls(rule, guide, pooled)
    events = _within_limits(events, method)
    if isinstance(method, MinDensity) and _enough(events):
        return _valley_cut(_finder(rule, method), guide, events[:, 0], pooled)
    if isinstance(method, Tail) and guide.tail and _enough(events):
        if rule.pooled and isinstance(pooled, Box):
            return _shared_tail_cut(method, guide.tail, events[:, 0], pooled)
        return _tail_cut(method, guide.tail, events[:, 0], pooled)
    if pooled is not None and rule.pooled:
        return Placed(pooled) if guide.founded else _without_events(rule, guide)
    if not _enough(events):
        return _without_events(rule, guide)
    if isinstance(method, Singlet):
        band = singlet_band(events, method)
        if isinstance(guide.region, Band) and is_dragged(band, guide.region, events):
            return Placed(guide.region, "doublets drag the fit wide, so the cohort's band was used")
        return Placed(band)
    if not isinstance(method, MixtureCut | MixtureEllipse):
        return Placed(_unguided(events, method))
    if guide.mixture is None:
        return _without_events(rule, guide)
    fit = mixtures.refit_mixture(events, guide.mixture)
    return Placed(_from_mixture(fit, guide.mixture, method))


def _by_controls(rule: Rule, guide: GateGuide, of_group: Region | None) -> Placed:
    if guide.region is None:
        note = "its controls have too few events, so its share is missing"
        return _without_events(rule, guide)._replace(note=note)
    if of_group or not rule.group_by:
        return Placed(of_group or guide.region)
    note = "no control of the sample's group has enough events, so the cut of all controls was used"
    return Placed(guide.region, note)


def _tail_cut(method: Tail, guide: TailGuide, values: Values, standard: Region | None) -> Placed:
    """The cut keeps its distance from the sample's peak, however many cells have left that."""
    peak = guide.find(values)
    if peak is None:
        note = "no peak matches the cohort's, so the cohort's cut was used"
        if method.direction * (np.median(values) - guide.peak) < 0:
            note += (
                ". The sample lies short of that peak. If the peak is of responding cells, this "
                "gate misses them in every sample: name controls in the template"
            )
        return Placed(Box.above(guide.cut), note)
    reach = guide.cut - guide.peak
    if isinstance(standard, Box):
        reach = standard.low[0] * guide.deviation(values, peak, method.direction)
    note = (
        "the whole peak lies towards the tail, and the cut moved with it. If that is a "
        "response and not the staining, name controls in the template"
    )
    far = method.direction * (peak - guide.peak) > PLAIN_SHIFT * guide.width
    return Placed(Box.above(peak + reach), note * far)


def _shared_tail_cut(method: Tail, guide: TailGuide, values: Values, shared: Box) -> Placed:
    peak = guide.find(values)
    if peak is None or method.direction * (shared.low[0] - peak) > PLAIN_SHIFT * guide.width:
        return Placed(shared)
    note = (
        "the pooled cut takes in much of the sample's own peak. If that is the staining and not a "
        "response, do not collapse this gate"
    )
    return Placed(shared, note)


def _valley_cut(
    finder: ValleyFinder, guide: GateGuide, values: Values, pooled: Region | None
) -> Placed:
    own = finder.guided(values, guide.valley) if guide.valley else finder.alone(values)
    lies_in_valley = guide.valley is not None or pooled != guide.region
    if isinstance(pooled, Box) and lies_in_valley:
        shared = pooled.low[0]
        if own is None or _change(values, own, shared, finder.keeps) <= POOLED_CUT_SLACK:
            return Placed(Box.above(shared))
        note = "the pooled cut misses the sample's own valley, which was used instead"
        return Placed(Box.above(own), note)
    return _without_valley(finder, guide, values) if own is None else Placed(Box.above(own))


def _without_valley(finder: ValleyFinder, guide: GateGuide, values: Values) -> Placed:
    if guide.valley and finder.can_borrow(values, guide.valley.cut):
        note = "no valley matches the cohort's, so the cohort's cut was used"
        return Placed(Box.above(guide.valley.cut), note)
    if finder.for_debris:
        return Placed(Box.above(-np.inf), "no peak of debris was found, so every event was kept")
    if finder.method.shoulders and (shoulder := finder.shoulder(values)) is not None:
        return Placed(Box.above(shoulder), "there is no valley, so it cuts at the peak's shoulder")
    # If both sides are wanted, the one peak must fall on the same side in every sample.
    cut, founded = finder.beside_peak(values), finder.places_peak(values)
    if isinstance(guide.region, Box) and (finder.keeps == "+-" or (guide.founded and not founded)):
        cut, founded = guide.region.low[0], guide.founded
    side = "negative" if np.median(values) < cut else "positive"
    place = "between two peaks"
    if finder.method.gate_range:
        ends, scale = finder.method.gate_range, finder.method.rescaling
        low, high = scale.to_typed(ends).round(3) if scale else ends
        place = f"in gate_range ({low:g} to {high:g}; check that it is on the transformed scale)"
    if founded:
        return Placed(
            Box.above(cut), f"there is no valley {place}, so the main peak counts as {side}"
        )
    note = (
        f"there is no valley {place}, so its share is missing. Where its cells must go on, the "
        f"main peak counts as {side}. For a marker with one peak, use tailgate or boundary"
    )
    return Placed(Box.above(cut), note, founded=False)


def _change(values: Values, own: float, shared: float, keeps: str) -> float:
    """The events between two cuts, as a share of the population that is wanted."""
    below = values < own
    size = {"-": below.sum(), "+": (~below).sum()}.get(keeps, len(values))
    return float(np.sum(below != (values < shared)) / max(size, 1))


def _without_events(rule: Rule, guide: GateGuide) -> Placed:
    assert isinstance(rule.method, FittedMethod)
    if guide.region is not None and guide.founded:
        return Placed(guide.region, f"{TOO_FEW}, so the cohort's gate was used")
    dims = len(rule.dims)
    low = np.inf if rule.wanted == "-" else -np.inf
    everything = Box(low=(low,) * dims, high=(np.inf,) * dims)
    if rule.method.as_first:
        return Placed(everything, f"{TOO_FEW}, so it keeps them all")
    return Placed(guide.region or everything, f"{TOO_FEW}, so its share is missing", founded=False)


def _unguided(events: Values, method: FittedMethod) -> Region:
    if isinstance(method, Tail):
        return Box.above(tail_cut(events[:, 0], method))
    assert isinstance(method, Quantile)
    return Box.above(float(np.quantile(events[:, 0], method.probs)))


def _from_mixture(
    fit: mixtures.Mixture, cohort: mixtures.Mixture, method: MixtureCut | MixtureEllipse
) -> Region:
    if isinstance(method, MixtureCut):
        return Box.above(mixtures.mixture_cut(fit, method))
    component = mixtures.chosen_component(cohort, method)
    if method.transitional:
        return mixtures.transitional_corner(fit, component, method)
    return mixtures.mixture_ellipse(fit, component, method.quantile)


def _finder(rule: Rule, method: MinDensity) -> ValleyFinder:
    on_size = rule.dims[0].upper().startswith(("FS", "FORWARD"))
    return ValleyFinder(method, rule.wanted, on_size)


def _fixed(method: Boundary | Drawn, dims: int) -> Region:
    if isinstance(method, Drawn):
        return Outline(vertices=tuple(zip(method.x, method.y, strict=True)))
    return _boundary(method, dims)


def _boundary(method: FittedMethod, dims: int) -> Box:
    """Both `min` and `max` are inside."""
    high = np.nextafter(method.max or (np.inf,) * dims, np.inf)
    return Box(low=method.min or (-np.inf,) * dims, high=high.tolist())


def _within_limits(events: Values, method: FittedMethod) -> Values:
    limits = _boundary(method, events.shape[1])
    inside = limits.contains(list(events.T)) & np.isfinite(events.T).all(axis=0)
    return events if inside.all() else events.T.compress(inside, axis=1).T


def _enough(events: Values) -> bool:
    return len(events) >= FEWEST_EVENTS and bool(np.ptp(events, axis=0).all())
