"""Each gating method against what its definition gives for known distributions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from cytotopics.cells.gating.opencyto.density import Density
from cytotopics.cells.gating.opencyto.gate_methods import MixtureEllipse
from cytotopics.cells.gating.opencyto.mixtures import Mixture, transitional_corner
from cytotopics.cells.gating.opencyto.rescaling import Rescaling
from cytotopics.cells.transforms.scales import Biexponential


@pytest.fixture
def alone(template, gate):
    return lambda events, *rows: gate(template(*rows), {"tube": events})["tube"]


def test_the_density_is_the_exact_kernel_estimate(peaks):
    values = peaks((0, 1, 700), (6, 2, 300))["x"].to_numpy()
    density = Density.of(values, adjust=2)
    exact = stats.gaussian_kde(values, density.bandwidth / values.std(ddof=1))(density.grid)
    np.testing.assert_allclose(density.height, exact, atol=1e-5)  # the error of binning


@pytest.mark.parametrize(
    ("arguments", "between"),
    [("", (2, 4)), ("gate_range=c(12, 7)", (8, 10)), ("min=3", (8, 10)), ("max=9", (2, 4))],
)
def test_mindensity_cuts_between_the_tallest_peaks_on_offer(alone, peaks, arguments, between):
    events = peaks((0, 0.6, 3000), (6, 0.6, 2000), (12, 0.6, 500))
    low, high = between
    assert low < alone(events, f"g|+|root|x|mindensity|{arguments}").tree.cuts["g"] < high


def test_signs_and_positive_pick_the_side(alone, peaks):
    masks = alone(
        peaks((0, 1, 700), (10, 1, 300)),
        "*|+/-|root|x|mindensity",
        "low|+|root|x|mindensity|positive=FALSE",
        "high|-|root|x|mindensity|positive=FALSE",
        "copy|+|root|x|refGate|x-",
    ).masks
    counts = {name: mask.sum() for name, mask in masks.items()}
    assert counts == {"x+": 300, "x-": 700, "low": 700, "high": 300, "copy": 300}


@pytest.mark.parametrize(("sign", "side"), [("+", "positive"), ("-", "negative")])
@pytest.mark.parametrize("arguments", ["", "gate_range=c(-6, 6)"])
def test_a_single_peak_is_let_through_but_has_no_share(alone, peaks, sign, side, arguments):
    gated = alone(peaks((0, 1, 5000)), f"g|{sign}|root|x|mindensity|{arguments}")
    assert gated.masks["g"].mean() > 0.99
    assert f"the main peak counts as {side}." in gated.tree.warnings[0]
    assert gated.tree.unfounded == ("g",)


@pytest.mark.parametrize(
    ("ends", "share"), [("1800, 2500", 0), ("-500, 200", 1), ("1, 3", None), ("9e4, 1e5", None)]
)
def test_a_range_on_the_events_scale_says_where_a_single_peak_belongs(alone, peaks, ends, share):
    gated = alone(peaks((1000, 150, 5000)), f"g|+|root|x|mindensity|gate_range=c({ends})")
    assert (None if gated.tree.unfounded else gated.masks["g"].mean()) == share


@pytest.mark.parametrize(
    ("method", "upper"),
    [
        ("gate_tail|", True),
        ("gate_quantile|probs=0.7,", True),
        ("quantileGate|probs=0.7,", True),
        ("flowClust|", True),
        ("mindensity2|", True),
        ("tailgate|", False),
        ("gate_mindensity|", False),
    ],
)
def test_positive_counts_only_where_opencyto_passes_it_on(template, gate, peaks, method, upper):
    rules, events = template(f"g|+|root|x|{method}positive=FALSE"), peaks((0, 1, 700), (12, 1, 300))
    mask = gate(rules, {"tube": events})["tube"].masks["g"]
    assert (mask == ((events["x"] > 6) == upper)).mean() > 0.99
    assert ["ignores positive" in each.facts["text"] for each in rules.warnings] == [True] * upper


def test_mindensity2_takes_the_lowest_valley_or_else_the_shoulder(alone, peaks):
    events = peaks((0, 1, 1200), (6, 1, 1200), (20, 1, 600))
    rows = "first|+|root|x|mindensity|num_peaks=2", "second|+|root|x|gate_mindensity2|peaks=2"
    tree = alone(events, *rows, "one|+|root|x|mindensity|num_peaks=1").tree
    assert 2 < tree.cuts["first"] < 4 and 10 < tree.cuts["second"] < 16
    assert tree.unfounded == ("one",)
    values = stats.norm.ppf(np.linspace(0, 1, 3002)[1:-1])
    tree = alone(pd.DataFrame({"x": values}), "g|+|root|x|mindensity2").tree
    widened = np.hypot(1, Density.of(values, 2).bandwidth)
    assert tree.cuts["g"] == pytest.approx(np.sqrt(3) * widened, abs=0.03) and not tree.unfounded


def test_formulas_are_worked_from_the_left_within_their_parent(alone):
    events = pd.DataFrame(product([0.0, 1.0], repeat=3), columns=["x", "y", "z"])
    x, y, z = (events[name].to_numpy() > 0 for name in "xyz")
    masks = alone(
        events,
        *(f"{name}+|+|root|{name}|boundary|min=1" for name in "xyz"),
        "either|+|root||boolGate|x+ ¦ y+ & !z+",
        "not y|+|x+||boolGate|!y+",
        "nested|+|root||boolGate|not y¦! /either",
        "all|+|z+||polyFunctions|x+:/y+",
    ).masks
    assert (masks["either"] == (x | y) & ~z).all()
    assert (masks["not y"] == x & ~y).all()
    assert (masks["nested"] == (x & ~y) | ~((x | y) & ~z)).all()
    assert (masks["!x+&:y+"] == z & ~x & y).all() and len(masks) == 10


def test_a_polygon_has_straight_edges_on_the_scale_of_its_numbers(template, gate):
    rules = template("g|+|root|x,y|polygon|x=c(1000, 3000, 1000), y=c(1000, 1000, 3000)")
    typed = pd.DataFrame(np.random.default_rng(0).uniform(500, 3500, (5000, 2)), columns=["x", "y"])
    inside = (typed.min(axis=1) >= 1000) & (typed.sum(axis=1) <= 4000)
    assert (gate(rules, {"a": typed})["a"].masks["g"] == inside).all()
    scale = Rescaling(typed=Biexponential(), fitted=Biexponential(width_basis=-500))
    fitted = typed.assign(x=scale.to_fitted(typed["x"]))
    assert (gate(rules.on({"x": scale}), {"a": fitted})["a"].masks["g"] == inside).all()


@pytest.mark.parametrize(
    ("shape", "inside"),
    [
        (
            "'polygonGate', boundaries = structure(c(0, 0, 4, 0, 2e+00, 0), dim = 3:2)",
            "x >= 0 and y >= 0 and x / 2 + y / 4 <= 1",
        ),
        (
            "'rectangleGate', min = c('y (a), b' = -Inf, x = 1), max = c(`y` = 2,\n x = Inf)",
            "x >= 1 and y <= 2",
        ),
        (
            '"ellipsoidGate", mean = c(y = 1, x = 2), cov = structure(c(4, 0, 0, 1), '
            ".Dim = c(2L, 2L)), distance = 0.5",
            "(y - 1) ** 2 / 4 + (x - 2) ** 2 <= 0.25",
        ),
    ],
)
def test_gates_drawn_in_cytoexplorer(alone, shape, inside):
    axes = ", ".join(f"new('unitytransform', parameters = '{name}')" for name in "yx")
    text = f"gate = list(all = new({shape}, parameters = new('parameters', .Data = list({axes}))))"
    events = pd.DataFrame(np.random.default_rng(0).uniform(-1, 5, (3000, 2)), columns=["x", "y"])
    row = f"g|+|root|x,y|cyto_gate_draw|{text}{' ' * 600},|TRUE|NA|pp_cyto_gate_draw"
    assert (alone(events, row).masks["g"] == events.eval(inside)).all()


def test_artefacts_at_the_ends_of_the_scale_do_not_empty_a_gate(alone, peaks):
    overcompensated = peaks((1000, 150, 5000), (-500, 30, 30))
    assert alone(overcompensated, "g|-|root|x|mindensity").masks["g"].mean() > 0.99
    saturated = peaks((40e3, 6e3, 5000), (262143, 0, 200), channel="FSC-A")
    assert alone(saturated, "g|+|root|FSC-A|mindensity").masks["g"].all()


def test_a_quadrant_is_kept_when_one_marker_has_no_positives(alone, peaks):
    events = peaks((0, 1, 700), (10, 1, 300)).join(peaks((0, 1, 1000), channel="y", seed=1))
    assert alone(events, "g|+-|root|x,y|mindensity").masks["g"].sum() >= 297


def test_boundary_includes_both_ends_and_quantile_interpolates(alone):
    events = pd.DataFrame({"x": np.arange(101.0), "y": 0.0})
    gated = alone(
        events,
        "box|+|root|x,y|boundary|min=c(10,-Inf),max=c(20,0)",
        "top|+|root|x|quantileGate|probs=0.955",
    )
    assert gated.masks["box"].sum() == 11
    assert gated.tree.cuts["top"] == pytest.approx(95.5)


@pytest.mark.parametrize(
    ("scale", "settings", "slope", "direction"),
    [
        (1, "", 0.01, 1),
        (1, 'side="left", tol=0.05', 0.05, -1),
        (1, "auto_tol=TRUE", 0.01 * stats.norm.pdf(1), 1),
        (300, "", 0.01 * stats.norm.pdf(1), 1),
        (300, "|||standardize_flowset", 0.01, 1),
    ],
)
def test_tailgate_cuts_where_a_normal_flank_levels_out(
    template, gate, scale, settings, slope, direction
):
    values = stats.norm.ppf(np.linspace(0, 1, 50_002)[1:-1]) * scale
    rules = template(f"g|+|root|x|tailgate|{settings}")
    cut = gate(rules, {"tube": pd.DataFrame({"x": values})}, drawn=None)["tube"].tree.cuts["g"]
    width = np.hypot(1, (4 / (5 * len(values))) ** (1 / 7))  # widened by the ideal bandwidth
    exact = optimize.brentq(lambda z: z * stats.norm.pdf(z, 0, width) / width**2 - slope, 1, 6)
    assert cut / scale == pytest.approx(direction * exact, abs=0.03)  # the bandwidth is estimated


def t_cloud(centre, shape, size, seed):
    return stats.multivariate_t(centre, shape, df=4, seed=seed).rvs(size)


@pytest.mark.parametrize(("arguments", "chosen"), [("K=2", 0), ("K=2, target=c(25, 15)", 1)])
def test_flowclust_encloses_the_quantile_of_the_chosen_component(alone, arguments, chosen):
    clouds = [t_cloud([0, 0], [[1, 0.6], [0.6, 1]], 4000, 0), t_cloud([30, 20], np.eye(2), 2000, 1)]
    events = pd.DataFrame(np.vstack(clouds), columns=["x", "y"]).sample(frac=1, random_state=0)
    mask = alone(events, f"g|+|root|x,y|flowClust|{arguments}").masks["g"]
    inside = [mask[events.index < 4000], mask[events.index >= 4000]]
    assert inside[chosen].mean() == pytest.approx(0.9, abs=0.02)  # three binomial errors
    assert inside[1 - chosen].mean() < 0.002


def test_flowclust_takes_its_components_from_the_prior_unless_told(template):
    rows = (f"{k}g|+|root|x,y|flowClust|{k}|||prior_flowClust|K=3" for k in ("", "K=4"))
    assert [rule.method.K for rule in template(*rows).rules] == [3, 4]


@pytest.mark.parametrize(
    ("angle", "outward"), [(None, (1, 1)), (2.4, (-1, 1)), (3.9, (-1, -1)), (5.5, (1, -1))]
)
def test_a_transitional_gate_is_the_corner_beyond_a_chord(angle, outward):
    """The component has variances 9 and 1, and its long axis at 30 degrees."""
    turn = np.array([[np.sqrt(3), -1], [1, np.sqrt(3)]]) / 2
    mixture = Mixture(weights=[1], centres=[[10, 20]], scales=[turn @ np.diag([9, 1]) @ turn.T])
    method = MixtureEllipse(transitional=True, translation=0.5, transitional_angle=angle)
    radius, along = np.sqrt(stats.chi2.ppf(0.9, 2)), np.exp(1j * (angle or np.pi / 6))
    middle = 10 + 20j + 0.5 * 3 * radius * along
    points = middle + np.random.default_rng(0).normal(0, 4, (5000, 2)) @ [1, 1j]
    ends = middle + radius * along * np.array([1j, -1j])
    expected = ((points - middle) / along).real >= 0
    for part, sign in zip((np.real, np.imag), outward, strict=True):
        expected &= sign * part(points) >= min(sign * part(ends))
    found = transitional_corner(mixture, 0, method).contains([points.real, points.imag])
    assert (found == expected).all()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("neg=1, pos=2", 10),
        ("neg=2, pos=1", 30),
        ("K=3, neg_cluster=2", 30),
        ("neg=2|||prior_flowClust|K = 3, prior_source = 'root'", 30),
        ("|||prior_flowClust|neg = 2, pos = 1", 10),
        ('K=3, cutpoint_method="min_density"', 10),
        ("K=3, cutpoint_max=7", 7),
        ("neg=3, pos=0, quantile=0.5", 20),
    ],
)
def test_flowclust_on_one_channel(alone, arguments, expected):
    values = np.concatenate([t_cloud([centre], [[1]], 1500, centre) for centre in (0, 20, 40)])
    events = pd.DataFrame({"x": np.random.default_rng(0).permutation(values)})
    cut = alone(events, f"g|+|root|x|flowClust|{arguments}").tree.cuts["g"]
    assert cut == pytest.approx(expected, abs=0.5)  # a fortieth of the gap between components


def test_the_singlet_band_holds_its_prediction_level(alone):
    rng = np.random.default_rng(0)
    area = rng.uniform(50, 150, 20_000)
    events = pd.DataFrame({"a": area, "h": rng.normal(0.8 * area, 2), "same": 0.7 * area})
    masks = alone(
        events,
        "g|+|root|a,h|singletGate|prediction_level=0.9",
        "wide|+|root|a,h|singletGate|prediction_level=0.9, wider_gate=TRUE",
        "exact|+|root|a,same|singletGate",
    ).masks
    assert masks["g"].mean() == pytest.approx(0.9, abs=0.01)
    assert (masks["wide"] >= masks["g"]).all()
    assert masks["exact"].all()


def test_the_pile_at_the_floor_of_a_log_scale_belongs_to_the_negatives(alone, peaks):
    events = peaks((0, 0, 2000), (0.9, 0.15, 2500), (2.8, 0.15, 500))
    assert alone(events, "g|+|root|x|mindensity").masks["g"].sum() == 500
    ion_counts = peaks((0, 0, 2000), (4, 0.3, 2500), (6.5, 0.1, 100))
    assert alone(ion_counts, "g|+|root|x|mindensity").masks["g"].sum() == 2600


def test_the_pile_alone_makes_no_valley_and_no_tail(alone, peaks):
    events = peaks((0.5, 0.35, 3000)).clip(lower=0)
    tree = alone(events, "g|+|root|x|mindensity", "tail|+|root|x|tailgate|auto_tol=TRUE").tree
    assert tree.unfounded == ("g",)
    assert (tree.cuts["tail"] - 0.5) / 0.35 == pytest.approx(3.2, abs=0.5)
    ion_counts = peaks((0, 0, 2400), (4, 0.5, 600))
    masks = alone(ion_counts, "g|+|root|x|mindensity", "tail|+|root|x|tailgate").masks
    assert masks["g"].sum() == masks["tail"].sum() == 600
