"""Gates that hold across a cohort."""

import numpy as np
import pandas as pd
import pytest

from cytotopics.cells.compensation.spillover import Spillover
from cytotopics.cells.gating.opencyto.placing import Guide, fit_groups, fit_guide, place_gates
from cytotopics.cells.gating.opencyto.rescaling import Rescaling
from cytotopics.cells.gating.opencyto.template_table import read_template
from cytotopics.cells.panel.channels import find_channel
from cytotopics.cells.scaler import Scaler
from cytotopics.cells.transforms.scales import Biexponential, Linear
from cytotopics.simulate import tube as simulated
from cytotopics.simulate.blood import Contents

PUBLISHED = (
    "nonDebris|+|root|FSC-A|gate_mindensity",
    "singlets|+|nonDebris|FSC-A,FSC-H|singletGate",
    "cd14-cd19-|-|singlets|CD14 19|gate_mindensity",
    "live|-|cd14-cd19-|L_D|gate_mindensity",
    "cd3|+|live|CD3|gate_mindensity||TRUE|4",
)
TUBES = {
    **{f"ordinary {number}": {} for number in range(4)},
    **simulated.ODD_TUBES,
    "many doublets": {"contents": Contents(doublets=0.3)},
    "mostly debris": {"contents": Contents(debris=5)},
    "sorted T cells": {"contents": Contents(1, 0, 0, 0, 0, 0, 0.02)},
    "dim CD3": {"staining": {"CD3": 0.07}},
    "monocytes and no debris": {"contents": Contents(monocytes=1.6, debris=0, dead=0)},
}
PANEL = simulated.CHANNELS, simulated.CHANNEL_MARKERS


def in_panel(name):
    return find_channel(name, *PANEL)


@pytest.fixture(scope="module")
def tubes():
    """Each tube's scaled events, less those that quality control removes, and the truth."""
    spillover = Spillover(channels=simulated.DYE_CHANNELS, matrix=simulated.SPILLOVER)
    transforms = dict.fromkeys(simulated.DYE_CHANNELS, Biexponential())
    scale = Scaler(simulated.CHANNELS, simulated.CHANNELS, spillover, transforms)
    events, truth = {}, {}
    for name, settings in TUBES.items():
        tube = simulated.simulate_tube(name, **settings)
        sound = ~(tube.truth["clogged"] | tube.truth["saturated"]).to_numpy()
        events[name] = pd.DataFrame(scale(tube.values[sound]), columns=simulated.CHANNELS)
        truth[name] = tube.truth["clean_t_cell"].to_numpy()[sound]
    return events, truth


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def test_the_published_template_finds_t_cells_in_every_tube(tubes, template, gate):
    events, truth = tubes
    gated = gate(template(*PUBLISHED).bind(in_panel), events)
    scores = {name: f1(gated[name].masks["cd3"], truth[name]) for name in events}
    assert min(scores.values()) >= 0.95, scores
    assert gated["no dead cells"].tree.warnings == (
        "Gate 'live': no valley matches the cohort's, so the cohort's cut was used.",
    )
    assert "doublets drag" in gated["many doublets"].tree.warnings[0]
    assert "pooled cut misses" in gated["dim CD3"].tree.warnings[0]
    ordinary = [gated[f"ordinary {number}"].tree for number in range(4)]
    assert len({tree.cuts["cd3"] for tree in ordinary}) == 1
    assert len({tree.cuts["live"] for tree in ordinary}) == 4
    assert not any(tree.warnings for tree in ordinary)


@pytest.mark.parametrize(
    "name", [*simulated.ODD_TUBES, "sorted T cells", "monocytes and no debris"]
)
def test_an_odd_tube_is_not_emptied_when_alone(name, tubes, template, gate):
    gated = gate(template(*PUBLISHED).bind(in_panel), {name: tubes[0][name]})[name]
    assert f1(gated.masks["cd3"], tubes[1][name]) >= 0.95


def test_the_later_template_of_the_same_group_runs(data, tubes, gate):
    x50 = read_template(data / "fcs" / "gating" / "template_x50_tcell.csv").bind(in_panel)
    cohort = {name: tubes[0][name] for name in ["ordinary 0", "ordinary 1", "no dead cells"]}
    for name, gated in gate(x50, cohort).items():
        assert f1(gated.masks["cd3"], tubes[1][name]) >= 0.95
        quadrants = [gated.masks[f"cd4{a}cd8{b}"] for a in "+-" for b in "+-"]
        assert (np.sum(quadrants, axis=0) == gated.masks["cd3"]).all()
        assert quadrants[1].sum() > quadrants[2].sum() > quadrants[0].sum()


def test_a_stored_guide_places_the_same_gates_and_names_nobody(tubes, template):
    rules = template(*PUBLISHED, "lymph|+|cd3|FSC-A,SSC-A|flowClust").bind(in_panel)
    draws = {name: tubes[0][name][:1000] for name in ["ordinary 0", "ordinary 1", "no debris"]}
    guide = fit_guide(rules, draws, pd.DataFrame(), seed=0)
    stored = guide.model_dump_json()
    assert "ordinary" not in stored and len(stored) < 3000
    shuffled = {name: events.iloc[:, ::-1] for name, events in reversed(draws.items())}
    assert fit_guide(rules, shuffled, pd.DataFrame(), seed=0).model_dump_json() == stored
    events = tubes[0]["ordinary 0"]
    again = place_gates(rules, Guide.model_validate_json(stored), events)
    assert again == place_gates(rules, guide, events)


def test_groups_share_a_gate_that_stays_out_of_the_guide(template, peaks):
    rules = template("high|+|root|x|quantileGate|probs=0.5|TRUE|patient")
    centres = {"a1": 0, "a2": 2, "b1": 10, "b2": 12, "nobody's": 30}
    draws = {sample: peaks((centre, 1, 2000)) for sample, centre in centres.items()}
    groups = pd.DataFrame({"patient": ["Ann", "Ann", "Bob", "Bob", ""]}, index=list(centres))
    guide = fit_guide(rules, draws, groups, seed=0)
    shared = fit_groups(rules, guide, draws, groups)
    assert "Ann" not in guide.model_dump_json()

    def cut(sample, patient):
        tree = place_gates(rules, guide, draws[sample], shared.of(rules, {"patient": patient}))
        return tree.cuts["high"]

    assert cut("a1", "Ann") == cut("a2", "Ann") == pytest.approx(1, abs=0.1)
    assert cut("b1", "Bob") == pytest.approx(11, abs=0.1)
    assert cut("nobody's", "") == cut("nobody's", "unseen") == pytest.approx(30, abs=0.1)


def test_a_valley_among_the_negatives_is_not_taken_for_the_cut(template, peaks, gate):
    cohort = {n: peaks((1000, 200, 4000), (3000, 200, 400), seed=n) for n in range(3)}
    cohort[3] = peaks((800, 60, 2000), (1200, 60, 2000))
    assert gate(template("live|-|root|x|mindensity"), cohort)[3].masks["live"].all()


def test_cuts_follow_a_shifted_batch(template, peaks, gate):
    shifts = [0, 0, 0, 0, -400, 900, 1500]
    cohort = {
        n: peaks((1000 + shift, 150, 3000), (2400 + shift, 150, 600), seed=n)
        for n, shift in enumerate(shifts)
    }
    for gated in gate(template("live|-|root|x|mindensity"), cohort).values():
        assert gated.masks["live"].sum() == pytest.approx(3000, abs=5)


def test_a_rare_population_that_no_draw_shows_is_found_in_the_pool(template, peaks, gate):
    cohort = {n: peaks((1000, 150, 3000), (3000, 100, 4), seed=n) for n in range(12)}
    for gated in gate(template("rare|+|root|x|mindensity"), cohort).values():
        assert gated.masks["rare"].sum() == 4


@pytest.mark.parametrize(
    "row",
    [
        "x|mindensity",
        "x|tailgate",
        "x|quantileGate",
        "x|flowClust",
        "x,y|flowClust",
        "x,y|singletGate",
    ],
)
@pytest.mark.parametrize("alone", [True, False])
def test_empty_tiny_and_constant_parents_finish_with_a_warning(row, alone, template, gate):
    usual = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (500, 2)), columns=["x", "y"])
    odd = {"empty": usual[:0], "tiny": usual[:3], "constant": usual * 0 + 5}
    rules = template("all|+|root|x|boundary", f"g|+|all|{row}")
    for name, events in odd.items():
        gated = gate(rules, {name: events} | ({} if alone else {"usual": usual}))[name]
        expected = "its parent 'all' is empty" if name == "empty" else "too few distinct events"
        assert gated.tree.warnings[0].startswith("Gate 'g'") and expected in gated.tree.warnings[0]
        assert not alone or gated.masks["g"].all()
        assert "g" in gated.tree.unfounded or not alone


def test_an_empty_gate_is_warned_of_once_and_not_for_each_level_below(template, gate):
    rows = ["a|+|root|x|boundary|min = 9", "b|+|a|x|boundary", "c|+|b|x|boundary"]
    events = pd.DataFrame({"x": np.linspace(0, 1, 100)})
    (warning,) = gate(template(*rows), {"s": events})["s"].tree.warnings
    assert warning.startswith("Gate 'b': its parent 'a' is empty")


def test_a_few_samples_that_resolve_a_shoulder_guide_the_rest(template, peaks, gate):
    cohort = {n: peaks((0, 1, 2400), (2, 2, 600), seed=n) for n in range(10)}
    cohort |= {n: peaks((0, 1, 2800), (4.5, 0.6, 200), seed=n) for n in (10, 11)}
    for gated in gate(template("g|+|root|x|mindensity"), cohort).values():
        assert 2 < gated.tree.cuts["g"] < 5


def test_the_end_of_the_cohorts_unstained_peak_serves_a_tube_that_lacks_it(template, peaks, gate):
    scale = Rescaling(typed=Linear(), fitted=Linear())
    rules = template("g|+|root|x|mindensity").on({"x": scale})
    cohort = {n: peaks((0, 1, 3000), seed=n) for n in range(4)}
    guide = gate(rules, cohort)[0].guide
    tree = place_gates(rules, guide, peaks((9, 1, 3000)))
    assert 2 < tree.cuts["g"] < 3.5 and not tree.unfounded
