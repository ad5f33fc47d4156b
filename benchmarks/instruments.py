"""Stain the cells of immune_cells.py, and measure them on a flow, spectral or mass cytometer."""

from collections.abc import Sequence
from string import ascii_letters

import numpy as np
import pandas as pd
from immune_cells import BRIGHT, TIGHT, expression

from cytotopics.fcs.writer import spillover_keyword
from cytotopics.simulate import blood, tube

# Laser and emission in nm, and brightness.
DYES = {
    **{f"BUV{nm}": (355, nm, x) for nm, x in [(395, 0.8), (496, 0.6), (563, 1), (615, 1.2)]},
    **{f"BUV{nm}": (355, nm, x) for nm, x in [(661, 1.1), (737, 1), (805, 0.5)]},
    **{f"BV{nm}": (405, nm, x) for nm, x in [(421, 2), (480, 1), (510, 0.6), (570, 0.6)]},
    **{f"BV{nm}": (405, nm, x) for nm, x in [(605, 1), (650, 1.2), (711, 1.3), (750, 0.9)]},
    **{"BV785": (405, 785, 1), "PB": (405, 455, 0.5), "KrO": (405, 528, 0.45)},
    **{"FITC": (488, 520, 0.6), "Spark Blue 550": (488, 550, 0.5), "PerCP": (488, 678, 0.4)},
    **{"PerCP-Cy5-5": (488, 695, 0.7), "PerCP-eFluor 710": (488, 715, 1.1)},
    **{"PE": (561, 578, 2), "ECD": (561, 615, 1.3), "PE-CF594": (561, 612, 1.8)},
    **{"PE-Cy5": (561, 667, 1.8), "PC5.5": (561, 695, 1.4), "PE-Cy7": (561, 780, 1.7)},
    **{"APC": (640, 660, 1.4), "A700": (640, 720, 0.5), "APC-Cy7": (640, 780, 0.6)},
    **{"A750": (640, 775, 0.6), "APC-Fire 810": (640, 810, 0.6)},
    **{"Live Dead Blue": (355, 450, 1), "Zombie Aqua": (405, 516, 1), "Zombie NIR": (640, 746, 1)},
}
VIABILITY = "viability"
JUNK = ("dead", "debris", "doublet")
_STICKING = 25.0  # signal from antibody on a cell whose Fc is 1
_GLOW = 70.0  # a lymphocyte's autofluorescence, in the green
_SIGNAL_PER_ION = 70.0

Measured = tuple[pd.DataFrame, dict[str, str]]  # events by channels, and the file's keywords


def particles(
    table: dict[str, str],
    amounts: dict[str, float],
    junk: Sequence[float],
    stains: Sequence[str],
    events: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """One donor's scatter, what is on each particle, and its population.

    `junk` has the shares of `JUNK`. A stain may be several antibodies, as in `CD16+CD56`. Beside
    the stains there are always the columns `viability`, `AF` and `DNA`.
    """
    columns = ["AF", "DNA", *(stain for stain in stains if stain != VIABILITY)]
    columns.insert(blood.VIABILITY, VIABILITY)
    shares = np.array(list(amounts.values())) * rng.lognormal(0, 0.25, len(amounts))
    shares /= shares.sum()
    kinds = rng.choice([*amounts, *JUNK], events, p=[*shares * (1 - sum(junk)), *junk])
    dead, debris, doublet = (kinds == name for name in JUNK)
    sources = np.r_[kinds, ["doublet"] * doublet.sum()].astype(object)  # a doublet needs two
    unknown = np.isin(sources, JUNK)
    sources[unknown] = rng.choice(list(amounts), unknown.sum(), p=shares)

    scatter, bound = np.empty((len(sources), 3)), np.empty((len(sources), len(columns)))
    for name in amounts:
        own = sources == name
        scatter[own], bound[own] = _cells(expression(table, name), columns, own.sum(), rng)
    pairs = np.column_stack([np.flatnonzero(doublet), np.arange(events, len(sources))]).ravel()
    both = blood.paired(scatter[pairs], bound[pairs], rng)
    scatter, bound = scatter[:events], bound[:events]
    scatter[doublet], bound[doublet] = both
    scatter[dead], bound[dead] = blood.killed(scatter[dead], bound[dead], rng)
    scatter[debris], bound[debris] = blood.fragments(bound[debris], rng)
    bound *= rng.lognormal(0, 0.15, len(columns))  # this tube's staining
    return scatter * rng.lognormal(0, 0.04), pd.DataFrame(bound, columns=columns), kinds


def _cells(
    carried: dict[str, tuple[float, bool, float]],
    columns: Sequence[str],
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    size = rng.lognormal(0, 0.11, count)
    area = 1000 * carried["FSC"][0] * size
    side = 1000 * carried["SSC"][0] * size * rng.lognormal(0, 0.17, count)
    height = blood.pulse_height(area, rng)
    height /= blood.GRANULOCYTE_WIDTH if carried["SSC"][0] > 100 else 1
    unruly = np.sqrt(10 / rng.chisquare(12, count))  # heavy tails
    sticky = _STICKING * carried["Fc"][0] * rng.lognormal(0, 0.45, count)

    def antibody(marker: str) -> np.ndarray:
        level, smear, share = carried.get(marker, (0, False, 1))
        spread = 0.85 if smear else 0.27 if marker in TIGHT else 0.45
        donor = rng.lognormal(0, spread / 4)
        varied = np.exp(spread * unruly * rng.normal(size=count)) * (rng.random(count) < share)
        stuck = sticky * rng.lognormal(0, 0.4, count)
        return level * BRIGHT.get(marker, 6_000) * donor * size * varied + stuck

    own = {
        "AF": _GLOW * carried["AF"][0] * side / 22_000 * rng.lognormal(0, 0.25, count),
        "DNA": 30_000 * rng.lognormal(0, 0.13, count),
        VIABILITY: 120 * side / 22_000 * rng.lognormal(0, 0.45, count),
    }
    bound = [own[x] if x in own else sum(map(antibody, x.split("+"))) for x in columns]
    return np.column_stack([area, height, side]), np.column_stack(bound)


def flow(
    scatter: np.ndarray,
    bound: pd.DataFrame,
    dyes: dict[str, str],
    rng: np.random.Generator,
    unmixed: bool = False,
) -> Measured:
    """Raw with a spillover matrix, or unmixed on a spectral scale. The matrix is a little off."""
    lasers, colours, brightness = np.array([DYES[dye] for dye in dyes.values()]).T
    channels = [f"{dye}-A" for dye in dyes.values()]
    matrix = tube.spillover(lasers, colours)
    true = matrix * rng.lognormal(0, 0.03, matrix.shape)
    np.fill_diagonal(true, 1)
    glow = (0.12 + np.exp(-(((colours - 510) / 100) ** 2))) * np.where(lasers > 600, 0.5, 1)
    light = (bound[list(dyes)].to_numpy() * brightness) @ true + np.outer(bound["AF"], glow)
    signals = np.minimum(np.hstack([scatter, tube.detected(light, rng)]), tube.RANGE - 1)
    keywords = {"$CYT": "simulated flow cytometer", "$TIMESTEP": str(tube.TIMESTEP)}
    if unmixed:
        signals[:, 3:] = signals[:, 3:] @ np.linalg.inv(matrix)
        signals *= 16
        keywords |= {f"$P{n + 1}R": str(16 * tube.RANGE) for n in range(signals.shape[1])}
    else:
        keywords["$SPILLOVER"] = spillover_keyword(channels, matrix)
    frame = pd.DataFrame(signals, columns=["FSC-A", "FSC-H", "SSC-A", *channels])
    seconds = rng.exponential(1 / tube.EVENTS_PER_SECOND, len(frame)).cumsum()
    return frame.assign(Time=seconds / tube.TIMESTEP), keywords


def mass(bound: pd.DataFrame, metals: dict[str, str], rng: np.random.Generator) -> Measured:
    """Counts of ions, which leak into the next mass and the oxide's, smeared as a Helios does."""
    masses = np.array([int(metal.lstrip(ascii_letters)) for metal in metals.values()])
    heavier = masses - masses[:, None]
    leaks = (heavier == 0) + 0.012 * (heavier == 1) + 0.004 * (heavier == -1)
    leaks += 0.012 * (heavier == 16)
    sensitivity = 0.4 + np.exp(-(((masses - 163) / 18) ** 2))
    ions = (bound[list(metals)].to_numpy() * sensitivity) @ leaks
    ions = np.column_stack([ions, np.outer(bound["DNA"], [0.6, 1])]) / _SIGNAL_PER_ION
    counts = rng.poisson(ions * rng.lognormal(0, 0.15, (len(ions), 1)))
    smeared = np.maximum(counts - rng.random(counts.shape), 0)
    frame = pd.DataFrame(smeared, columns=[f"{x}Di" for x in [*metals.values(), "Ir191", "Ir193"]])
    length = rng.normal(12 + bound["DNA"] / 4_500, 2).round().clip(10, 75)
    milliseconds = rng.exponential(3, len(frame)).cumsum()
    return frame.assign(Event_length=length, Time=milliseconds), {"$CYT": "simulated CyTOF"}
