"""The cleanup's rules on simulated flow tubes, whose every event is known."""

import numpy as np
import pandas as pd
import pytest

from cytotopics.cells.cleanup import sources
from cytotopics.cells.cleanup.guide import learn_rules
from cytotopics.cells.cleanup.placed import following
from cytotopics.cells.cleanup.rules import place_gates, plotted
from cytotopics.cells.panel.channels import role
from cytotopics.cells.panel.matching import Panel
from cytotopics.cells.transforms.scales import Biexponential, Logicle
from cytotopics.simulate.blood import Contents
from cytotopics.simulate.tube import (
    CHANNEL_MARKERS,
    CHANNELS,
    DYE_CHANNELS,
    SPILLOVER,
    simulate_tube,
)

DYE, SCATTER, DYES = "Live Dead Blue-A", ["FSC-A", "FSC-H", "SSC-A"], list(DYE_CHANNELS)
BAD = ["dead", "debris", "doublet"]
CLEAN = {"dead": 0, "debris": 0, "doublets": 0}
BLOOD = {"t_cells": 0.16, "monocytes": 0.06, "b_cells": 0.02, "nk_cells": 0.03, "granulocytes": 0.5}


def draw(name="tube", events=6000, staining=None, **contents):
    """Compensated events, and what each is."""
    made = simulate_tube(name, events=events, contents=Contents(**contents), staining=staining)
    tube = pd.DataFrame(made.values, columns=CHANNELS)
    tube[DYES] = tube[DYES].to_numpy() @ np.linalg.inv(SPILLOVER)
    return tube.assign(truth=made.truth["population"])


def panel_of(channels, labels):
    markers = [labels.get(channel, "") for channel in channels]
    roles = list(map(role, channels, markers))
    return Panel(channels=channels, markers=markers, roles=roles, mass_cytometry=False)


def clean(*tubes, label="L_D", displayed=False):
    """Each tube with `kept`, after one cleanup of them all."""
    channels = list(tubes[0].columns.drop("truth"))
    panel = panel_of(channels, dict(zip(CHANNELS, CHANNEL_MARKERS, strict=True)) | {DYE: label})
    events = [{c: tube[c].to_numpy(np.float32) for c in channels} for tube in tubes]
    rules = learn_rules(panel, events, displayed)
    axes, cleaned = {axis.name: axis for rule in rules for axis in rule.axes}, []
    for tube, own in zip(tubes, events, strict=True):
        tree = place_gates(rules, plotted(rules, own))
        masks = tree.apply(np.column_stack([axes[dim].of(own) for dim in tree.channels]))
        cleaned.append(tube.assign(kept=masks["live"]))
    return cleaned


def f1(tube):
    good = ~tube["truth"].isin(BAD)
    return 2 * (good & tube["kept"]).sum() / (good.sum() + tube["kept"].sum())


def kept(tube, kind):
    return tube["kept"][tube["truth"].str.contains(kind)].mean()


@pytest.mark.parametrize("specimen", [{}, BLOOD], ids=["PBMC", "whole blood"])
def test_good_cells_are_found_whatever_the_debris_and_the_dead(specimen):
    amounts = [(0, 0), (0.7, 0), (0, 0.52), (0.2, 0.2), (1.1, 0.52)]  # up to 45% and 40%
    tubes = [draw(str(each), 10_000, debris=each[0], dead=each[1], **specimen) for each in amounts]
    for tube in clean(*tubes):
        assert f1(tube) > 0.97
        assert kept(tube, "monocyte") > 0.97
        assert not specimen or kept(tube, "granulocyte") > 0.95


@pytest.mark.parametrize("debris", [0, 0.3])
@pytest.mark.parametrize("lymphocytes", [0.3, 0.03, 0.005])
@pytest.mark.parametrize("stained", [True, False])
def test_the_few_lymphocytes_of_whole_blood_are_not_debris(lymphocytes, stained, debris):
    tube = draw(**BLOOD | {"t_cells": lymphocytes, "b_cells": 0, "nk_cells": 0, "debris": debris})
    (tube,) = clean(tube if stained else tube[[*SCATTER, "truth"]])
    assert kept(tube, "CD4|CD8") > (0.9 if debris else 0.97)


def test_granulocytes_as_small_as_lymphocytes_and_far_brighter_are_not_dead(rng):
    tube = draw(**BLOOD | {"t_cells": 0.02, "b_cells": 0, "nk_cells": 0, "monocytes": 0})
    granular = tube["truth"] == "granulocyte"
    tube.loc[granular, ["FSC-A", "FSC-H"]] *= np.float32(0.6)
    tube.loc[granular, DYE] = np.float32(rng.lognormal(8, 0.25, granular.sum()))
    tube.loc[tube["truth"] == "dead", DYE] *= 3
    (tube,) = clean(tube)
    assert kept(tube, "granulocyte") > 0.98


def test_dead_cells_with_narrow_pulses_do_not_make_doublets_of_large_cells(rng):
    tube = draw(events=10_000, dead=0.5, monocytes=0.06).astype({"FSC-H": float})
    large, dead = tube["truth"] == "monocyte", tube["truth"] == "dead"
    tube.loc[large, "FSC-H"] /= rng.lognormal(np.log(1.1), 0.03, large.sum())
    tube.loc[dead, "SSC-A"] *= 2
    tube.loc[dead, "FSC-H"] /= rng.lognormal(0, 0.04, dead.sum())
    (tube,) = clean(tube)
    assert kept(tube, "monocyte") > 0.95 and kept(tube, "doublet") < 0.3


def test_one_slice_of_side_scatter_does_not_raise_a_ceiling(rng):
    side = np.sort(rng.normal(5, 0.5, 5000))

    def top(*raised):
        def limit(inside):
            return 2.0 if raised[0] < np.median(side[inside]) < raised[1] else 1.0

        return max(following(side, 5.0, 1.0, limit).y)

    assert top(5.4, 5.6) == 1 and top(5.4, 5.9) == 2


def test_resting_cells_beside_blasts_twice_their_size_are_not_debris():
    resting, blasts = (draw(name, monocytes=0, **CLEAN) for name in "ab")
    blasts[["FSC-A", "FSC-H", "SSC-A"]] *= 2.1
    blasts[DYES] *= 2
    assert clean(pd.concat([resting[:2000], blasts]))[0]["kept"].mean() > 0.99


@pytest.mark.parametrize("specimen", [{}, BLOOD], ids=["PBMC", "whole blood"])
def test_a_clean_tube_loses_nothing(specimen):
    assert clean(draw(**specimen | CLEAN))[0]["kept"].all()


@pytest.mark.parametrize(
    ("odd", "kind"),
    [
        ({"dead": 15}, "dead"),
        ({"dead": 1e4}, "dead"),
        ({"debris": 15}, "debris"),
        ({"debris": 1e4}, "debris"),
    ],
)
def test_the_cohort_guides_a_tube_with_few_or_no_good_cells(odd, kind):
    tube = clean(draw("a"), draw("b"), draw("odd", **odd))[-1]
    assert kept(tube, kind) < 0.03
    assert odd[kind] > 100 or kept(tube, "CD4|CD8") > 0.85


@pytest.mark.parametrize("events", [0, 1, 60, 250, 600])
def test_the_cohort_guides_a_small_tube(events):
    tube = clean(draw("a"), draw("b"), draw("small")[:events])[-1]
    assert events < 60 or f1(tube) > 0.97


@pytest.mark.parametrize(("scatter", "dye"), [(0.5, 1), (1.8, 1), (1, 0.2), (1, 6)])
@pytest.mark.parametrize("specimen", [{}, BLOOD], ids=["PBMC", "whole blood"])
def test_a_tube_run_at_another_gain_has_gates_of_its_own(specimen, scatter, dye):
    odd = draw("odd", **specimen)
    odd[SCATTER] *= scatter
    odd[DYE] *= dye
    assert f1(clean(draw("a", **specimen), draw("b", **specimen), odd)[-1]) > 0.97


@pytest.mark.parametrize(
    ("scale", "with_scatter"),
    [
        (lambda values: np.arcsinh(values / 150), False),
        (lambda values: np.arcsinh(values / 150), True),
        (lambda values: np.arcsinh(values / 2000), False),
        (Logicle(width=1).apply, False),
        (lambda values: Logicle(width=0.5).apply(values) / 4.5, False),
        (Biexponential().apply, False),
    ],
)
def test_files_that_are_transformed_already(scale, with_scatter):
    tube, changed = draw(dead=0.2, debris=0.2), DYES + SCATTER * with_scatter
    tube[changed] = scale(tube[changed].to_numpy())
    assert f1(clean(tube, displayed=tube[DYE].max() > 100)[0]) > 0.97


def test_log_amplified_scatter_with_debris_over_two_decades(rng):
    tube = draw(debris=0.5).drop(columns="FSC-H")
    debris = tube["truth"] == "debris"
    tube.loc[debris, ["FSC-A", "SSC-A"]] *= np.float32(10 ** rng.uniform(-2, 0, (debris.sum(), 1)))
    steps = np.round(256 * np.log10(tube[["FSC-A", "SSC-A"]] / 30).clip(0, 4))
    tube[["FSC-A", "SSC-A"]] = 10 ** (steps / 256)
    (tube,) = clean(tube)
    assert kept(tube, "debris") < 0.02 and kept(tube, "CD4|CD8|mono") > 0.99


def test_a_dump_channel_takes_its_lineages_with_the_dead():
    tube = draw()
    tube[DYE] += tube.pop("BV510-A")
    (tube,) = clean(tube, label="LD/CD14/CD19")
    assert kept(tube, "dead|monocyte|B cell") < 0.03 and kept(tube, "CD4|CD8|NK") > 0.98


@pytest.mark.parametrize("label", ["Calcein AM", "viability"])
def test_a_dye_that_stains_the_living_never_removes_them(label, rng):
    tube = draw(dead=0.3)
    alive = ~tube["truth"].isin(["dead", "debris"])
    tube[DYE] = alive * rng.lognormal(9.5, 0.4, len(tube)) + rng.normal(100, 80, len(tube))
    (tube,) = clean(tube, label=label)
    assert kept(tube, "CD4|CD8|mono") > 0.98
    assert label == "viability" or kept(tube, "dead") < 0.02


def test_calcein_on_an_assays_targets_does_not_remove_the_effectors():
    tube = draw(dead=0)
    tube[DYE] += np.float32(20_000) * (tube["truth"] == "monocyte")
    assert kept(clean(tube, label="Calcein")[0], "CD8|NK") > 0.98


@pytest.mark.parametrize("channel", [*SCATTER, DYE])
def test_a_channel_that_recorded_nothing_costs_no_cells(channel):
    assert kept(clean(draw(events=2000).assign(**{channel: 0.0}))[0], "CD4|CD8|mono") > 0.97


def test_pulse_width_serves_where_height_was_not_recorded():
    tube = draw()
    tube["FSC-W"] = 65_536 * tube["FSC-A"] / tube.pop("FSC-H")
    assert kept(clean(tube)[0], "doublet") < 0.15


@pytest.mark.parametrize(
    ("channels", "forward", "side"),
    [
        ("SSC-B-A,SSC-B-H,SSC-A,SSC-H,FSC-H,FSC-A", "FSC-A", "SSC-A"),
        ("VSSC-A,SSC-A,FSC-Width,FSC-A", "FSC-A", "SSC-A"),
        ("FS PEAK,FS INT,FS TOF,SS INT", "FS INT", "SS INT"),
        ("FSC LogA,FSC LinH,FSC LinA,SS Log,SS Lin", "FSC LinA", "SS Lin"),
        ("FSC-H,SSC-H", "FSC-H", "SSC-H"),
    ],
)
def test_the_main_scatter_channels_are_chosen(channels, forward, side):
    panel = panel_of(channels.split(","), {})
    assert [sources.scatter(panel, each)["size"] for each in (True, False)] == [forward, side]
