"""One raw tube as a flow cytometer writes it, with the truth about every event."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cytotopics.fcs.writer import spillover_keyword
from cytotopics.seeds import rng_for
from cytotopics.simulate import blood
from cytotopics.simulate.blood import MARKERS, PANEL, Contents

RANGE = 262_144
TIMESTEP = 0.01  # seconds
EVENTS_PER_SECOND = 1_000
SIGNAL_PER_PHOTON = 14.0
ELECTRONIC_NOISE = 50.0
CLOG = (0.86, 0.90)  # the stretch of the tube's events that a clog holds back

DYE_CHANNELS = tuple(channel for channel, *_ in PANEL.values())
CHANNELS = ("FSC-A", "FSC-H", "SSC-A", *DYE_CHANNELS, "Time")
CHANNEL_MARKERS = ("", "", "", *MARKERS, "")

# Arguments of `simulate_tube` for the tubes that automatic gates stumble on.
ODD_TUBES: dict[str, dict[str, Any]] = {
    "no dead cells": {"contents": Contents(dead=0)},
    "no debris": {"contents": Contents(debris=0)},
    "mostly monocytes": {"contents": Contents(monocytes=1.6)},
    "mostly dead": {"contents": Contents(dead=1.6)},
    "few T cells": {"contents": Contents(t_cells=0.025)},
    "few events": {"events": 600},
    "staining shift": {"staining": {"CD3": 0.4, "CD14 19": 0.5, "L_D": 2.0}},
    "clog": {"clog": True},
}


def spillover(lasers: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Dyes leak into redder detectors on their own laser, and into like colours on others."""
    redder = colours - colours[:, None]
    own_laser = 0.45 * np.exp(-np.where(redder > 0, redder / 65, -redder / 18))
    other_laser = 0.12 * np.exp(-np.abs(redder) / 35)
    matrix = np.where(lasers == lasers[:, None], own_laser, other_laser).round(4)
    np.fill_diagonal(matrix, 1)
    return matrix


def detected(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the noise of counting photons, which compensation turns into spreading."""
    return light + rng.standard_normal(light.shape) * np.sqrt(
        SIGNAL_PER_PHOTON * light + ELECTRONIC_NOISE**2
    )


SPILLOVER = spillover(*np.array([entry[1:3] for entry in PANEL.values()], dtype=float).T)
KEYWORDS = {
    "$CYT": "cytotopics simulation",
    "$TIMESTEP": str(TIMESTEP),
    "$SPILLOVER": spillover_keyword(DYE_CHANNELS, SPILLOVER),
    **{f"$P{number + 1}R": str(RANGE) for number in range(len(CHANNELS))},
}


@dataclass(frozen=True)
class SimulatedTube:
    """Uncompensated events, one column for each of `CHANNELS`, and what each event was.

    `truth` has a row for each event: `population` (a kind of cell, or "dead", "debris" or
    "doublet"), `clogged`, `saturated`, and `clean_t_cell`, which marks the single living T cells
    that are neither. Save it with
    `write_fcs(path, tube.values, CHANNELS, CHANNEL_MARKERS, KEYWORDS)`.
    """

    values: np.ndarray
    truth: pd.DataFrame


def simulate_tube(
    name: str = "tube",
    *,
    events: int = 15_000,
    contents: Contents | None = None,
    t_cells: ArrayLike = blood.HEALTHY_T_CELLS,
    staining: Mapping[str, float] | None = None,
    clog: bool = False,
    seed: int = 0,
) -> SimulatedTube:
    """Simulate a tube of blood cells stained with a T-cell panel.

    Parameters
    ----------
    name
        With `seed`, this decides every random draw.
    t_cells
        The fractions of the populations in `T_CELLS`, summing to 1.
    staining
        How many times brighter than usual each named marker is. Every tube also varies a little.
    clog
        Late in the run the flow slows to a fifth and every signal dims.
    """
    rng = rng_for(seed, "tube", name)
    contents, t_cells = contents or Contents(), np.asarray(t_cells, float)
    scatter, dyes, population = blood.draw_particles(events, contents, t_cells, rng)
    brightness = np.array([(staining or {}).get(marker, 1.0) for marker in MARKERS])
    brightness *= rng.lognormal(0, 0.06, len(MARKERS))
    position = np.arange(events) / max(events, 1)
    clogged = clog & (position >= CLOG[0]) & (position < CLOG[1])

    scatter *= rng.lognormal(0, 0.03)
    light = (dyes * brightness) @ SPILLOVER
    scatter[clogged] *= 0.85
    light[clogged] *= 0.5
    values, saturated = np.empty((events, len(CHANNELS)), np.float32), np.zeros(events, bool)
    for signals, columns in ((scatter, slice(3)), (detected(light, rng), slice(3, -1))):
        saturated[np.flatnonzero(signals >= RANGE - 1) // signals.shape[1]] = True
        values[:, columns] = np.minimum(signals, RANGE - 1, out=signals)
    seconds = np.cumsum(rng.exponential(np.where(clogged, 5, 1) / EVENTS_PER_SECOND))
    values[:, -1] = seconds / TIMESTEP
    truth = {
        "population": population,
        "clogged": clogged,
        "saturated": saturated,
        "clean_t_cell": population.isin(list(blood.T_CELLS)) & ~clogged & ~saturated,
    }
    return SimulatedTube(values, pd.DataFrame(truth))
