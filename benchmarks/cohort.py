"""Write the benchmark cohort: 17.5 million cells with known populations, as raw FCS files.

    python benchmarks/cohort.py [--scale 1.0] [--plain]

The 138 samples have the real counts of the 20 melanoma clusters of Peng et al. 2023. Their next two
profiles are added at 0.1% and 0.02% of each sample. Around its profile a population follows a
multivariate t with 8 degrees of freedom, in which four factors of its own carry half the variance.
Each sample is shifted a little, and each marker has unit variance over the cohort. These z-scores
are laid on the biexponential scale, made linear and mixed by a real spillover matrix.

The files also have a viability dye, scatter with a pulse shape, and debris, doublets and dead cells
among the cells. The plain cohort has the same cells alone, and scatter that is only noise.
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cytotopics.cells.compensation.spillover import Spillover, own_spillover
from cytotopics.cells.event_files import open_events
from cytotopics.cells.panel.channels import bare
from cytotopics.cells.scaler import Scaler
from cytotopics.cells.transforms.scales import Biexponential
from cytotopics.fcs.writer import spillover_keyword, write_fcs
from cytotopics.seeds import rng_for
from cytotopics.simulate import blood
from cytotopics.tables.values import split_label

HERE = Path(__file__).resolve().parent
WORK = HERE / "work"
DATA = Path(os.environ.get("CYTOTOPICS_DATA", HERE.parent.parent / "shared" / "data")).resolve()

SEED = 0
EXTRA_SHARES = (0.001, 0.0002)
FACTORS = 4
FACTOR_SHARE = 0.5
DEGREES_OF_FREEDOM = 8
SAMPLE_SHIFT = 0.1  # standard deviation, for each sample and marker

SCALE_MIDDLE, SCALE_PER_Z = 1600, 220  # of the biexponential's 4096 channels
SCATTER = {"FSC-A": 100_000, "FSC-H": 90_000, "SSC-A": 30_000}
VIABILITY = "LD"
DEBRIS, DOUBLETS, DEAD = 0.02, 0.02, 0.02  # events for each cell
NOT_A_CELL = 255  # in place of a population
EVENTS_PER_SECOND = 2000
TIMESTEP = 0.01
STUDY = 'seed = {seed}\n\n[samples]\ntable = "{table}"\n'


@dataclass(frozen=True)
class Populations:
    profiles: pd.DataFrame  # populations x markers, as z-scores
    within: np.ndarray  # each marker's standard deviation within a population
    loadings: np.ndarray  # populations x factors x markers


def melanoma_samples() -> pd.DataFrame:
    table = pd.read_csv(DATA / "melanoma" / "supplementary_s1.csv", index_col="SampleID")
    return table.dropna(subset="cluster0")


def population_counts(scale: float = 1.0) -> pd.DataFrame:
    """Cells of each population (columns, rarest last) in each sample."""
    counts = melanoma_samples()[[f"cluster{number}" for number in range(20)]]
    sizes = counts.sum(axis=1)
    extra = {f"cluster{number}": sizes * share for number, share in enumerate(EXTRA_SHARES, 20)}
    return (counts.assign(**extra) * scale).round().astype(int)


def design_populations() -> Populations:
    totals = population_counts().sum()
    profiles = pd.read_csv(DATA / "melanoma" / "cluster_profiles.csv", index_col=0)
    means = profiles.loc[totals.index].to_numpy()
    shares = (totals / totals.sum()).to_numpy()
    within = np.sqrt(1 - shares @ (means - shares @ means) ** 2 - SAMPLE_SHIFT**2)
    loadings = rng_for(SEED, "loadings").normal(size=(len(means), FACTORS, means.shape[1]))
    loadings *= np.sqrt(FACTOR_SHARE) / np.linalg.norm(loadings, axis=1, keepdims=True)
    return Populations(profiles.loc[totals.index], within, loadings)


def draw_cells(
    populations: Populations, sample: str, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One sample's z-scores (cells, markers) in random order, and each cell's population."""
    rng = rng_for(SEED, "cells", sample)
    blocks = []
    for mean, loadings, n in zip(
        populations.profiles.to_numpy(), populations.loadings, counts, strict=True
    ):
        noise = rng.normal(size=(n, FACTORS)) @ loadings
        noise += rng.normal(0, np.sqrt(1 - FACTOR_SHARE), noise.shape)
        noise *= np.sqrt((DEGREES_OF_FREEDOM - 2) / rng.chisquare(DEGREES_OF_FREEDOM, (n, 1)))
        blocks.append((mean + populations.within * noise).astype(np.float32))
    order = rng.permutation(counts.sum())
    shift = rng.normal(0, SAMPLE_SHIFT, len(populations.within)).astype(np.float32)
    truth = np.repeat(np.arange(len(counts), dtype=np.uint8), counts)
    return np.concatenate(blocks)[order] + shift, truth[order]


def read_panel_spillover(markers: list[str]) -> Spillover:
    """The matrix that the melanoma panel was run with, in the order of `markers`."""
    matrix = pd.read_csv(DATA / "fcs" / "compensation" / "flowjo_x50_matrix.csv", index_col=0)
    by_marker = {bare(split_label(label)[1]): label for label in matrix.index}
    labels = [by_marker[bare(marker)] for marker in markers]
    channels = [split_label(label)[0] for label in labels]
    return Spillover(channels=channels, matrix=matrix.loc[labels, labels].to_numpy())


def with_unwanted(
    dyes: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scatter, dyes and truth of the cells among other events, with the viability dye added."""
    size = rng.lognormal(0, 0.11, len(truth))
    area, side = 78_000 * size, 22_000 * size * rng.lognormal(0, 0.2, len(truth))
    scatter = np.column_stack([area, blood.pulse_height(area, rng), side])
    dyes = np.insert(dyes, blood.VIABILITY, rng.normal(150 * size, 80), axis=1)
    debris, doublets, dead = (
        rng.integers(len(truth), size=each * round(share * len(truth)))
        for share, each in ((DEBRIS, 1), (DOUBLETS, 2), (DEAD, 1))
    )
    unwanted = [
        blood.fragments(dyes[debris], rng),
        blood.paired(scatter[doublets], dyes[doublets], rng),
        blood.killed(scatter[dead], dyes[dead], rng),
    ]
    more_scatter, more_dyes = (np.concatenate(part) for part in zip(*unwanted, strict=True))
    order = rng.permutation(len(more_dyes))
    places = rng.integers(len(truth), size=len(order))
    return (
        np.insert(scatter, places, more_scatter[order], axis=0),
        np.insert(dyes, places, more_dyes[order], axis=0),
        np.insert(truth, places, NOT_A_CELL),
    )


def write_sample(
    folder: Path, sample: str, counts: np.ndarray, populations: Populations, plain: bool
) -> None:
    dyes, truth = draw_cells(populations, sample, counts)
    for block in np.array_split(dyes, 1 + len(dyes) // 100_000):
        block[:] = Biexponential().invert(SCALE_MIDDLE + SCALE_PER_Z * block)
    markers, rng = list(populations.profiles.columns), rng_for(SEED, "instrument", sample)
    if plain:
        scatter = rng.normal(1, 0.1, (len(truth), len(SCATTER))) * [*SCATTER.values()]
    else:
        scatter, dyes, truth = with_unwanted(dyes, truth, rng)
        markers.insert(blood.VIABILITY, VIABILITY)
    spillover = read_panel_spillover(markers)
    values = np.empty((len(truth), len(SCATTER) + len(markers) + 1), np.float32)
    values[:, : len(SCATTER)] = scatter
    values[:, len(SCATTER) : -1] = dyes @ spillover.matrix.astype(np.float32)
    seconds = rng.exponential(1 / EVENTS_PER_SECOND, len(truth)).cumsum()
    values[:, -1] = np.floor(seconds / TIMESTEP)
    write_fcs(
        folder / "fcs" / f"{sample}.fcs",
        values,
        [*SCATTER, *spillover.channels, "Time"],
        [*[""] * len(SCATTER), *markers, ""],
        {
            "$SPILLOVER": spillover_keyword(spillover.channels, spillover.matrix),
            "$TIMESTEP": str(TIMESTEP),
        },
    )
    np.save(folder / "truth" / f"{sample}.npy", truth)


def write_files(folder: Path, counts: pd.DataFrame, visits: pd.DataFrame, plain: bool) -> Path:
    """Write a study of these samples, unless it is already there. The study file comes last."""
    if not (folder / "study.toml").exists():
        populations = design_populations()
        for part in ("fcs", "truth"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for sample, row in counts.iterrows():
            write_sample(folder, sample, row.to_numpy(), populations, plain)
        table = visits.assign(file=[f"fcs/{sample}.fcs" for sample in visits.index])
        table.to_csv(folder / "samples.csv", index_label="sample")
        (folder / "study.toml").write_text(STUDY.format(seed=0, table="samples.csv"))
    return folder


def write_cohort(scale: float = 1.0, plain: bool = False) -> Path:
    """The folder of the cohort, with each sample's size multiplied by `scale`."""
    visits = melanoma_samples()[["PatientID", "Timepoint"]].set_axis(["patient", "time"], axis=1)
    folder = WORK / f"{'plain' if plain else 'cohort'}-{scale:g}"
    return write_files(folder, population_counts(scale), visits, plain)


def write_single_file(events: int) -> Path:
    """The folder of a study that is one large file of the same populations."""
    totals = population_counts().sum()
    counts = (totals * events / totals.sum()).round().astype(int).to_frame("large").T
    return write_files(WORK / f"single-{events}", counts, pd.DataFrame(index=counts.index), False)


def count_cells(folder: Path) -> int:
    truths = map(np.load, (folder / "truth").glob("*.npy"))
    return sum(int(np.count_nonzero(truth != NOT_A_CELL)) for truth in truths)


def read_cells(folder: Path, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """A uniform draw of a study's cells, compensated and transformed, and their populations."""
    truths = {path.stem: np.load(path) for path in sorted((folder / "truth").glob("*.npy"))}
    sizes = [len(truth) for truth in truths.values()]
    drawn, truth = np.zeros(sum(sizes), bool), np.concatenate(list(truths.values()))
    real = np.flatnonzero(truth != NOT_A_CELL)
    drawn[rng_for(SEED, "peers").choice(real, n_cells, replace=False)] = True
    cells = []
    for sample, keep in zip(truths, np.split(drawn, np.cumsum(sizes)[:-1]), strict=True):
        file = open_events(folder / "fcs" / f"{sample}.fcs")
        labels = dict(zip(file.channels, file.markers, strict=True))
        dyes = [channel for channel in own_spillover(file).channels if labels[channel] != VIABILITY]
        scale = Scaler(
            file.channels, dyes, own_spillover(file), dict.fromkeys(dyes, Biexponential())
        )
        cells += [scale(chunk) for chunk in file.chunks(keep)]
    return np.concatenate(cells), truth[drawn]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each sample's size")
    parser.add_argument("--plain", action="store_true", help="cells alone, and no viability dye")
    options = parser.parse_args()
    print(write_cohort(options.scale, options.plain) / "study.toml")
