"""Cuts against planted truth. Signals are in units of the noise, so a height is their arcsinh."""

import numpy as np
import pytest

from cytotopics.cells.levels.cuts import Pool, find_cut
from cytotopics.cells.levels.step import _untransformed
from cytotopics.cells.transforms.scales import Arcsinh, Biexponential, Linear, Log, Logicle

N = 4000
NEGATIVES = {
    "compensated": lambda rng: rng.normal(0, 1, N),
    "autofluorescent": lambda rng: rng.lognormal(0.5, 0.4, N) + rng.normal(0, 0.3, N),
    "on a log floor": lambda rng: np.maximum(rng.lognormal(-1.5, 0.7, N), 0.2),
    "ions": lambda rng: np.maximum(rng.poisson(0.8, N) - rng.random(N), 0) / 5,
    "randomised ions": lambda rng: (rng.poisson(0.3, N) - rng.random(N)) / 5,
}


def cut_of(tubes, lineages=0, glowing=(), **options):
    """The signal at the cut, and what was found. `lineages` is of each tube's cells."""
    lineages = np.tile(np.broadcast_to(lineages, N), len(tubes))
    pool = Pool(np.repeat(np.arange(len(tubes)), N), lineages, np.isin(lineages, glowing))
    found = find_cut(np.arcsinh(np.concatenate(tubes)), pool, **{"counted": False} | options)
    return (np.sinh(found.height), found) if found else (None, None)


def plus(rng, signals, share, level, spread=0.5):
    return signals + (np.arange(N) < share * N) * level * rng.lognormal(0, spread, N)


@pytest.mark.parametrize("kind", NEGATIVES)
@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.9])
def test_bright_cells_are_counted_whatever_the_negatives_look_like(rng, kind, share):
    tubes = [plus(rng, NEGATIVES[kind](rng), share, 80) for _ in range(3)]
    cut, found = cut_of(tubes, counted="ions" in kind)
    assert found.evidence == ("valley" if share else "edge")
    assert np.mean(np.concatenate(tubes) > cut) == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize("kind", NEGATIVES)
def test_an_edge_does_not_slide_with_a_dim_response(rng, kind):
    draw, counted = NEGATIVES[kind], "ions" in kind
    alone = cut_of([draw(rng) for _ in range(4)], counted=counted)[0]
    tubes = [plus(rng, draw(rng), share, alone, 0.9) for share in (0, 0.1, 0.3, 0.5, 1, 1)]
    cut, found = cut_of(tubes, counted=counted)
    assert found.evidence == "edge" and cut == pytest.approx(alone, rel=0.25)
    assert (np.diff([np.mean(tube > cut) for tube in tubes[:5]]) > 0.02).all()


def test_there_is_no_cut_without_negative_cells(rng):
    bright, noise = rng.lognormal(5, 0.4, N), rng.normal(0, 1, N)
    gated = np.where(np.arange(N) < 0.01 * N, noise, bright)
    for tubes in ([bright], [bright, 8 * bright], [gated], [rng.lognormal(3, 0.5, N)]):
        assert cut_of(tubes)[0] is None
    ions = rng.poisson(rng.lognormal(3.5, 0.8, N)) / 5
    assert cut_of([ions], counted=True)[0] is None
    assert find_cut(noise[:50], Pool(*np.zeros((2, 50), int), np.zeros(50, bool)), False) is None


def test_a_lineage_that_is_spread_by_another_dye_stays_negative(rng):
    lineages = np.digitize(np.arange(N) / N, [0.5, 0.9])
    signals = rng.normal(0, np.where(lineages == 2, 5, 1))
    assert np.mean(signals[lineages == 2] > cut_of([signals], lineages)[0]) < 0.03


def test_autofluorescence_is_not_taken_for_a_stain(rng):
    myeloid = (np.arange(N) > 0.7 * N).astype(int)
    background = rng.normal(0, 1, N) + myeloid * rng.lognormal(2.5, 0.25, N)
    cut, found = cut_of([background], myeloid, [1])
    assert cut < 4 and found.blurred == [1]
    stained = plus(rng, background, 0.2, 400)
    cut, found = cut_of([stained], myeloid, [1])
    assert np.mean(stained > cut) == pytest.approx(0.2, abs=0.002) and not found.blurred


def test_the_background_of_a_lineage_marker_is_that_of_all_tubes(rng):
    tubes = [rng.exponential(level, N) for level in (0.1, 0.1, 1.2, 1.2)]
    assert np.mean(tubes[-1] > cut_of(tubes, counted=True, steady=True)[0]) < 0.06


@pytest.mark.parametrize("scale", [Biexponential(), Logicle(), Arcsinh(), Log(), Linear()])
def test_a_cut_is_given_in_the_instruments_units(scale):
    assert _untransformed(float(scale.apply([1190])[0]), scale) == 1190
