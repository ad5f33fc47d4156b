"""A stained blood sample before the instrument sees it: the panel, the cells and their dyes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# Marker: (channel, laser, wavelength in nm, median signal of a bright cell).
PANEL = {
    "CD3": ("BUV395-A", 355, 395, 9_000),
    "L_D": ("Live Dead Blue-A", 355, 450, 12_000),
    "CD4": ("BUV496-A", 355, 496, 7_000),
    "CD45RA": ("BUV737-A", 355, 737, 14_000),
    "PD1": ("BV421-A", 405, 421, 5_000),
    "CD14 19": ("BV510-A", 405, 510, 9_000),
    "CD27": ("BV605-A", 405, 605, 6_000),
    "HLA-DR": ("BV711-A", 405, 711, 9_000),
    "CD57": ("FITC-A", 488, 520, 45_000),
    "TIM3": ("BB700-A", 488, 695, 4_000),
    "FoxP3": ("PE-A", 561, 578, 4_500),
    "CCR7": ("PE-CF594-A", 561, 612, 5_000),
    "CD25": ("PE-Cy7-A", 561, 780, 6_000),
    "Ki67": ("APC-A", 640, 660, 8_000),
    "CD8": ("APC-H7-A", 640, 780, 16_000),
}
MARKERS = tuple(PANEL)
VIABILITY = MARKERS.index("L_D")  # its column among the dyes

# Each kind of cell's markers, as a share of the bright level.
T_CELLS = {
    "CD4 naive": {"CD3": 1, "CD4": 1, "CCR7": 1, "CD45RA": 0.8, "CD27": 1},
    "CD4 central memory": {"CD3": 1, "CD4": 1, "CCR7": 0.7, "CD27": 1, "CD25": 0.06},
    "CD4 effector memory": {"CD3": 0.9, "CD4": 1, "CD27": 0.05, "PD1": 0.12},
    "CD4 activated": {"CD3": 0.8, "CD4": 1.1, "CD27": 0.7, "Ki67": 1, "HLA-DR": 0.5, "PD1": 0.4},
    "Treg": {"CD3": 0.8, "CD4": 0.8, "CCR7": 0.15, "CD27": 1, "FoxP3": 1, "CD25": 1},
    "CD8 naive": {"CD3": 0.9, "CD8": 1, "CCR7": 1, "CD45RA": 1, "CD27": 1},
    "CD8 central memory": {"CD3": 0.9, "CD8": 1, "CCR7": 0.6, "CD45RA": 0.02, "CD27": 1},
    "CD8 effector memory": {"CD3": 0.8, "CD8": 0.8, "CD45RA": 0.02, "CD27": 0.2, "PD1": 0.15},
    "CD8 Temra": {"CD3": 0.8, "CD8": 0.6, "CD45RA": 0.9, "CD57": 1},
    "CD8 activated": {"CD3": 0.7, "CD8": 1, "CD27": 0.7, "Ki67": 1, "HLA-DR": 1, "PD1": 0.4},
    "CD8 exhausted": {"CD3": 0.7, "CD8": 0.8, "CD27": 0.3, "PD1": 1.2, "TIM3": 1, "CD57": 0.03},
    "double negative": {"CD3": 1.6, "CD45RA": 0.3, "CD27": 0.4},
}
OTHER_CELLS = {
    "monocyte": {"CD14 19": 1.6, "CD4": 0.15, "HLA-DR": 1.2, "TIM3": 0.4, "CD45RA": 0.04},
    "B cell": {"CD14 19": 0.6, "HLA-DR": 2, "CD45RA": 1.2, "CCR7": 0.5, "CD27": 0.05},
    "NK cell": {"CD45RA": 1, "CD8": 0.04, "CD57": 0.3, "TIM3": 0.3},
}
# Whole blood's granulocytes are autofluorescent, and take up more of the viability dye.
GRANULOCYTES = {"granulocyte": {"L_D": 0.012, "CD14 19": 0.08, "CD4": 0.04, "CD57": 0.008}}
CELLS = T_CELLS | OTHER_CELLS | GRANULOCYTES
HEALTHY_T_CELLS = (0.27, 0.18, 0.1, 0.015, 0.04, 0.13, 0.04, 0.1, 0.08, 0.02, 0.02, 0.005)

_LEVELS = np.array([[cell.get(m, 0) * PANEL[m][3] for m in MARKERS] for cell in CELLS.values()])
# Lineage markers are tight; the others smear toward their negatives.
_LOG_SPREADS = np.array([{"CD3": 0.38, "CD4": 0.28, "CD8": 0.38}.get(m, 0.6) for m in MARKERS])
# Median FSC-A and SSC-A. Dividing cells are blasts, larger than resting lymphocytes.
_SIZES = {
    "monocyte": (128_000, 75_000),
    "granulocyte": (135_000, 125_000),
    "NK cell": (85_000, 29_000),
    "CD4 activated": (92_000, 30_000),
    "CD8 activated": (92_000, 30_000),
}
_SCATTER = np.array([_SIZES.get(name, (78_000, 22_000)) for name in CELLS], dtype=float)
GRANULOCYTE_WIDTH = 1.2  # of its pulse, against any other cell of that forward scatter
_STICKING = 45.0  # signal from antibody that sticks to any lymphocyte


@dataclass(frozen=True)
class Contents:
    """The relative amounts of what a tube holds."""

    t_cells: float = 0.48
    monocytes: float = 0.15
    b_cells: float = 0.07
    nk_cells: float = 0.08
    dead: float = 0.06
    debris: float = 0.11
    doublets: float = 0.05
    granulocytes: float = 0.0


def draw_particles(
    events: int, contents: Contents, t_cells: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, pd.Categorical]:
    """Draw what flows past the lasers, in order. `t_cells` has the fractions of `T_CELLS`.

    Returns the scatter (FSC-A, FSC-H and SSC-A), the dye of each of `MARKERS`, and the population.
    """
    others = contents.monocytes, contents.b_cells, contents.nk_cells, contents.granulocytes
    living = np.r_[contents.t_cells * t_cells, others]
    shares = np.r_[living, contents.dead, contents.debris, contents.doublets]
    names = [*CELLS, "dead", "debris", "doublet"]
    codes = rng.choice(len(names), events, p=shares / shares.sum())
    scatter, dyes = np.empty((events, 3)), np.empty((events, len(MARKERS)))

    def any_cells(count: int) -> tuple[np.ndarray, np.ndarray]:
        return _cells(rng.choice(len(CELLS), count, p=living / living.sum()), rng)

    alive = codes < len(CELLS)
    dead, debris, doublet = (codes == names.index(name) for name in names[len(CELLS) :])
    scatter[alive], dyes[alive] = _cells(codes[alive], rng)
    scatter[dead], dyes[dead] = killed(*any_cells(dead.sum()), rng)
    scatter[debris], dyes[debris] = fragments(any_cells(debris.sum())[1], rng)
    scatter[doublet], dyes[doublet] = paired(*any_cells(2 * doublet.sum()), rng)
    return scatter, dyes, pd.Categorical.from_codes(codes, names)


def _cells(kinds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Living cells. A larger cell binds more of every antibody, and the tails are heavy."""
    count = len(kinds)
    size = rng.lognormal(0, 0.11, count)
    area = _SCATTER[kinds, 0] * size
    side = _SCATTER[kinds, 1] * size * rng.lognormal(0, 0.2, count)
    unruly = np.sqrt(10 / rng.chisquare(12, (count, 1)))  # makes the log signal Student's t
    varied = rng.standard_normal((count, len(MARKERS)))
    varied *= _LOG_SPREADS * unruly
    dyes = _LEVELS.take(kinds, axis=0)
    dyes *= size[:, None]
    dyes += _STICKING * side[:, None] / 22_000
    dyes *= np.exp(varied, out=varied)
    dyes[:, VIABILITY] *= 3  # the dye also marks the surface of a living cell
    width = np.where(kinds == list(CELLS).index("granulocyte"), GRANULOCYTE_WIDTH, 1)
    return np.column_stack([area, pulse_height(area, rng) / width, side]), dyes


def pulse_height(area: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A larger particle makes a longer pulse, so height rises a little more slowly than area."""
    return rng.normal(0.82 * area * (area / 78_000) ** -0.06, 500 + 0.018 * area)


def killed(
    scatter: np.ndarray, dyes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Dead cells shrink, grow granular, take up the viability dye and bind antibodies at random."""
    count = len(dyes)
    area = scatter[:, 0] * rng.lognormal(np.log(0.76), 0.15, count)
    side = scatter[:, 2] * rng.lognormal(np.log(1.3), 0.2, count)
    dyes = 0.7 * dyes + rng.lognormal(np.log(150), 0.6, (count, 1))
    dyes[:, VIABILITY] = rng.lognormal(np.log(PANEL["L_D"][3]), 0.6, count)
    return np.column_stack([area, pulse_height(area, rng), side]), dyes


def fragments(dyes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Debris piles up against the trigger threshold and carries scraps of stained membrane."""
    count = len(dyes)
    area = 8_000 + rng.gamma(1.5, 9_500, count)
    side = 0.35 * area * rng.lognormal(0, 0.6, count)
    dyes = dyes * rng.beta(0.5, 7, (count, 1))
    dyes[:, VIABILITY] += rng.lognormal(np.log(120), 1.2, count)
    return np.column_stack([area, pulse_height(area, rng), side]), dyes


def paired(
    scatter: np.ndarray, dyes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Areas add. The height is the taller pulse's plus as much of the other as overlaps it."""
    heights = np.sort(scatter[:, 1].reshape(-1, 2), axis=1)
    both = scatter[::2] + scatter[1::2]
    both[:, 1] = heights[:, 1] + rng.beta(1.2, 3, len(both)) * heights[:, 0]
    return both, dyes[::2] + dyes[1::2]
