"""Rank-based ANOVA-type tests of repeated measures (Brunner, Domhof and Langer 2002)."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import chdtrc, fdtrc

from cytotopics.effects import Effect

# Scores lie in 0..1, so a variance below this is rounding error.
NO_VARIANCE = 1e-18


@dataclass(frozen=True)
class RankAnova:
    """`effects` is features x levels x visits, and `sizes` counts patients by level and visit."""

    terms: dict[str, Effect]
    effects: np.ndarray
    sizes: np.ndarray


@np.errstate(invalid="ignore", divide="ignore")
def rank_anova(values: np.ndarray, codes: np.ndarray) -> RankAnova:
    """Test time and, given several levels, group and interaction, as nparLD does.

    Parameters
    ----------
    values
        Features x patients x visits. Missed visits are NaN, the same in every feature.
    codes
        Each patient's level, numbered from 0.
    """
    seen = ~np.isnan(values[0])
    levels, visits = int(codes.max()) + 1, seen.shape[1]
    members = [codes == level for level in range(levels)]
    scores = np.zeros(values.shape)
    scores[:, seen] = (scipy.stats.rankdata(values[:, seen], axis=1) - 0.5) / seen.sum()
    together = np.array([seen[rows].T @ seen[rows].astype(float) for rows in members])
    sizes = np.diagonal(together, axis1=1, axis2=2)
    effects = np.stack([scores[:, rows].sum(axis=1) for rows in members], axis=1) / sizes
    divisors = (sizes[:, :, None] - 1) * (sizes[:, None, :] - 1) + together - 1

    projections = _projections(levels, visits)
    if sizes.min() < 2 or (divisors == 0).any():
        reason = "small_visit_in_level" if levels > 1 else "small_visit"
        terms = {term: Effect(len(codes)).withhold(reason) for term in projections}
        return RankAnova(terms, effects, sizes)

    residuals = (scores - effects[:, codes]) * seen
    covariances = np.stack([residuals[:, rows].mT @ residuals[:, rows] for rows in members], 1)
    covariances /= divisors
    terms = {
        term: _test(effects, covariances, *projection, np.bincount(codes), box=term == "group")
        for term, projection in projections.items()
    }
    return RankAnova(terms, effects, sizes)


def _projections(levels: int, visits: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each term's projection, as its two Kronecker factors: over levels, and over visits."""
    over_levels, over_visits = (np.full((k, k), 1 / k) for k in (levels, visits))
    between_levels, between_visits = np.eye(levels) - over_levels, np.eye(visits) - over_visits
    if levels == 1:
        return {"time": (over_levels, between_visits)}
    return {
        "group": (between_levels, over_visits),
        "time": (over_levels, between_visits),
        "interaction": (between_levels, between_visits),
    }


def _test(
    effects: np.ndarray,
    covariances: np.ndarray,
    of_levels: np.ndarray,
    of_visits: np.ndarray,
    patients: np.ndarray,
    box: bool,
) -> Effect:
    """The covariance is block diagonal, so traces need only its blocks, one for each level."""
    projected = of_visits @ covariances
    trace = np.einsum("a,fass->f", np.diag(of_levels), projected)
    squared = np.einsum("ab,fast,fbts->f", of_levels**2, projected, projected)
    statistic = ((of_levels @ effects @ of_visits) ** 2).sum(axis=(1, 2)) / trace
    df = trace**2 / squared
    effect = Effect(int(patients.sum()), statistic=statistic, df=df, p=chdtrc(df, df * statistic))
    if box:
        means = covariances.mean(axis=(2, 3))
        effect.df2 = means.sum(axis=1) ** 2 / (means**2 / (patients - 1)).sum(axis=1)
        effect.p = fdtrc(df, effect.df2, statistic)
    return effect.withhold("constant_ranks", trace <= NO_VARIANCE)
