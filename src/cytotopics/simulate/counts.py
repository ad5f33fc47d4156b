"""Count tables drawn from planted topics, with patients who stray from the model."""

from dataclasses import dataclass, field, replace
from string import ascii_uppercase

import numpy as np
import pandas as pd
from scipy import special

from cytotopics.seeds import rng_for

VISIT_CORRELATION = 0.7  # of the normal scores behind one patient's θ
DEPTH_SPREAD = 0.6  # sd of log cells between samples


@dataclass(frozen=True)
class PlantedCounts:
    """A count table and what it was drawn from.

    `counts` is samples x clusters, `theta` samples x topics and `beta` topics x clusters.
    `patients` and `times` are text, indexed by sample. `panels` gives each cluster's panel, if
    there are several.
    """

    counts: pd.DataFrame
    patients: pd.Series
    times: pd.Series
    theta: pd.DataFrame
    beta: pd.DataFrame
    panels: dict[str, str] = field(default_factory=dict)


def planted_counts(
    n_topics: int,
    *,
    patients: int = 50,
    visits: int = 3,
    clusters: int = 20,
    stray: float = 0.25,
    cells: int = 100_000,
    seed: int = 0,
) -> PlantedCounts:
    """Draw a cohort's counts from `n_topics` overlapping topics, the largest first.

    Parameters
    ----------
    stray
        Each patient multiplies each cluster by a log-normal factor with this sd, the same at
        every visit. At 0 the counts follow the topic model exactly.
    cells
        The median number of cells in a sample.
    """
    rng = rng_for(seed, "planted counts")
    beta = _overlapping_topics(n_topics, clusters, rng)
    theta = _mixtures(n_topics, patients, visits, rng)
    counts = _counted(theta @ beta, stray, cells, rng)

    who = np.repeat(patient_names(patients), visits)
    when = np.tile([f"V{visit + 1}" for visit in range(visits)], patients)
    samples = pd.Index([f"{p}_{t}" for p, t in zip(who, when, strict=True)], name="sample")
    columns = [f"cluster_{number + 1}" for number in range(clusters)]
    topics = pd.Index([f"topic_{number + 1}" for number in range(n_topics)], name="topic")
    order = np.argsort(-theta.sum(axis=(0, 1)))
    return PlantedCounts(
        counts=pd.DataFrame(counts, samples, columns),
        patients=pd.Series(who, samples, name="patient"),
        times=pd.Series(when, samples, name="time"),
        theta=pd.DataFrame(theta.reshape(-1, n_topics)[:, order], samples, list(topics)),
        beta=pd.DataFrame(beta[order], topics, columns),
    )


def planted_panels(
    n_topics: int,
    *,
    panels: int = 3,
    missing: float = 0.2,
    blind: bool = True,
    patients: int = 50,
    visits: int = 3,
    clusters: int = 20,
    stray: float = 0.25,
    cells: int = 100_000,
    seed: int = 0,
) -> PlantedCounts:
    """As `planted_counts`, with a tube of `clusters` for each of the panels A, B, ...

    Parameters
    ----------
    missing
        The share of tubes that are lost at random, and NaN. Every specimen keeps one.
    blind
        Whether the first panel sees no difference between topics 1 and 2, the second none between
        2 and 3, and so on round.
    """
    base = planted_counts(n_topics, patients=patients, visits=visits, seed=seed)
    rng, theta = rng_for(seed, "planted panels"), base.theta.to_numpy()
    luck = rng.random((len(theta), panels))
    luck[np.arange(len(theta)), rng.integers(panels, size=len(theta))] = np.inf
    lost = luck < np.sort(luck, axis=None)[round(missing * luck.size)]
    counts, betas, homes = [], [], dict[str, str]()
    for number, panel in enumerate(ascii_uppercase[:panels]):
        beta = _overlapping_topics(n_topics, clusters, rng)
        if blind:
            beta[(number + 1) % n_topics] = beta[number % n_topics]
        drawn = _counted((theta @ beta).reshape(patients, visits, -1), stray, cells, rng)
        counts.append(np.where(lost[:, [number]], np.nan, drawn))
        betas.append(beta)
        homes |= {f"{panel}:cluster_{each + 1}": panel for each in range(clusters)}
    return replace(
        base,
        counts=pd.DataFrame(np.hstack(counts), base.counts.index, list(homes)),
        beta=pd.DataFrame(np.hstack(betas), base.beta.index, list(homes)),
        panels=homes,
    )


def with_programme(
    counts: pd.DataFrame,
    patients: pd.Series,
    *,
    clusters: int = 4,
    share: float = 0.002,
    spread: float = 0.7,
    stray: float = 0.3,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.Series]:
    """The counts with clusters `rare_1`, ... that move together, and the level that they follow.

    Each holds `share` of the cells on average. The level has an sd of `spread` on the log scale,
    and is tied over a patient's visits as θ is. `stray` is as for `planted_counts`.
    """
    rng = rng_for(seed, "planted programme")
    who, found = pd.factorize(patients[counts.index])
    scores = np.sqrt(VISIT_CORRELATION) * rng.normal(size=len(found))[who]
    level = np.exp(spread * (scores + np.sqrt(1 - VISIT_CORRELATION) * rng.normal(size=len(who))))
    shares = level[:, None] * rng.lognormal(0, stray, (len(found), clusters))[who]
    drawn = rng.poisson(share * shares / shares.mean() * counts.sum(axis=1).to_numpy()[:, None])
    rare = pd.DataFrame(drawn, counts.index, [f"rare_{number + 1}" for number in range(clusters)])
    return counts.join(rare), pd.Series(level, counts.index, name="level")


def patient_names(patients: int) -> list[str]:
    """P01, P02, ..., padded so that text order is numeric order."""
    digits = max(2, len(str(patients)))
    return [f"P{number + 1:0{digits}}" for number in range(patients)]


def with_stray(fractions: np.ndarray, stray: float, rng: np.random.Generator) -> np.ndarray:
    """Give fractions of shape (patients, visits, clusters) each patient's own departure."""
    patients, _, clusters = fractions.shape
    strayed = fractions * rng.lognormal(0, stray, (patients, 1, clusters))
    return strayed / strayed.sum(axis=2, keepdims=True)


def _counted(
    expected: np.ndarray, stray: float, cells: int, rng: np.random.Generator
) -> np.ndarray:
    """A row of counts for each sample, from fractions of shape (patients, visits, clusters)."""
    fractions = with_stray(expected, stray, rng).reshape(-1, expected.shape[-1])
    depths = np.ceil(cells * rng.lognormal(0, DEPTH_SPREAD, len(fractions))).astype(np.int64)
    return rng.multinomial(depths, fractions)


def _overlapping_topics(n_topics: int, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Topics share most clusters. Each cluster leans to one topic and may be absent from some."""
    abundance = np.geomspace(1, 0.04, clusters)
    leans_to = np.arange(clusters) % n_topics == np.arange(n_topics)[:, None]
    weights = abundance * rng.gamma(np.where(leans_to, 2.5, 0.6))
    return weights / weights.sum(axis=1, keepdims=True)


def _mixtures(n_topics: int, patients: int, visits: int, rng: np.random.Generator) -> np.ndarray:
    """Dirichlet θ of shape (patients, visits, topics), tied over visits by a normal copula."""
    scores = np.sqrt(VISIT_CORRELATION) * rng.normal(size=(patients, 1, n_topics))
    scores = scores + np.sqrt(1 - VISIT_CORRELATION) * rng.normal(size=(patients, visits, n_topics))
    amounts = special.gammaincinv(np.linspace(1.4, 0.6, n_topics), special.ndtr(scores))
    return amounts / amounts.sum(axis=2, keepdims=True)
