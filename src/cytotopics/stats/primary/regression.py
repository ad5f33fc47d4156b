"""A comparison as a regression with one value for each patient.

That value is the patient's mean, or their own difference or slope. So patients are independent
rows, whatever the variances of their visits and the correlations between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg, sparse

from cytotopics.effects import Effect
from cytotopics.notices import Notice, notice
from cytotopics.stats.covariates import orthonormal
from cytotopics.stats.primary.moderated import Fit, least_squares, t_test
from cytotopics.stats.primary.own_scatter import steadied, with_own_scatter
from cytotopics.stats.primary.questions import Contrast
from cytotopics.stats.primary.specimens import Nuisance, Specimens, indicators, spans

MIN_PATIENTS = 3  # on each side of a comparison
MIN_DF = 2
TINY = 1e-8


@dataclass(frozen=True)
class Regression:
    """`summary` is patients x specimens, and gives each patient's value.

    `columns` is patients x terms; the last is tested. `spread` is each value's variance, relative
    to the others', where cells are plentiful. `inflation` widens the error. `facts` say how the
    test is made, for its description.
    """

    contrasts: tuple[Contrast, ...]
    used: np.ndarray
    summary: np.ndarray | sparse.csr_array
    columns: np.ndarray
    spread: np.ndarray
    inflation: float
    facts: dict[str, Any]
    remarks: list[Notice]

    @property
    def n(self) -> int:
        return len(self.spread)

    @property
    def carriers(self) -> float:
        """About how many patients the estimate rests on: all if balanced, else the fewer side."""
        squares = self.columns[:, -1] ** 2
        return squares.sum() ** 2 / (squares**2).sum()

    def fit(self, values: np.ndarray, noise: np.ndarray | None = None) -> Fit:
        """`values` and their variance from counting, `noise`, are features x specimens."""
        values = self._by_patient(values)
        fit = least_squares(values, self.columns, 1 / self.spread[None])
        if noise is not None:
            noise = self._by_patient(noise, power=2)
            counting = (noise / self.spread).mean(axis=1)
            scatter = max(np.median(fit.variance - counting), np.median(counting) / 10, TINY)
            fit = least_squares(values, self.columns, 1 / (scatter * self.spread + noise))
        return fit._replace(unscaled=fit.unscaled * self.inflation)

    def test(
        self, values: np.ndarray, noise: np.ndarray | None = None, moderated: bool = False
    ) -> Effect:
        return t_test(self.fit(values, noise), self.n, moderated)

    def test_singly(self, values: np.ndarray, noise: np.ndarray, medians: bool) -> Effect:
        """For features that do not scatter alike, which may be `medians` of one population.

        A median of few cells is pulled towards a long tail or a second peak, by up to its own
        error. What that could do to the estimate is added to the estimate's error.
        """
        summed = self._by_patient(values), self.columns, self.spread, self._by_patient(noise, 2)
        fit, weights = with_own_scatter(*summed)
        fit, df = fit._replace(unscaled=fit.unscaled * self.inflation), fit.df
        if medians:
            fit = steadied(fit, noise.mean(axis=1))
            bias = least_squares(self._by_patient(np.sqrt(noise)), self.columns, weights).estimate
            fit = fit._replace(unscaled=fit.unscaled + bias**2)
        return replace(t_test(fit, self.n, moderated=False), prior_df=fit.df - df)

    def _by_patient(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        summary = self.summary if power == 1 else self.summary**power
        return (summary @ np.where(self.used, values, 0).T).T


def regression(
    specimens: Specimens, contrasts: tuple[Contrast, ...], present: np.ndarray
) -> Regression | Notice:
    """The regression on the `present` specimens, or the reason why there can be none."""
    patient, nuisances = specimens.patient, adjusting(specimens, contrasts)
    too_few = notice("few_on_a_side", needed=MIN_PATIENTS)
    used = present & ~np.isnan(sum(each.steps for each in contrasts))
    if not _has_both_sides(patient, contrasts, used, fewest=1):
        return too_few
    # A visit at which everyone is on one side says nothing of the difference between the sides.
    for axis in (each for each in nuisances if each.is_occasion):
        for contrast in contrasts:
            steps = np.where(used & (contrast.third == 0), contrast.steps, np.nan)
            used = used & spans(steps, axis.values.argmax(axis=1))
        if not used.any():
            return notice("confounded", names=[axis.name])
    within = [each for each in contrasts if _is_within(each, patient, used)]
    if len(within) == len(contrasts):  # what is constant in a patient cancels
        nuisances = [each for each in nuisances if each.varies(patient)]
    for nuisance in nuisances:
        used = used & ~np.isnan(nuisance.values).any(axis=1)
    summary, used = _summary(patient, within, used)
    if not _has_both_sides(patient, contrasts, used, MIN_PATIENTS):
        return too_few
    return _adjusted(patient, contrasts, len(within), used, summary, nuisances)


def _adjusted(
    patient: np.ndarray,
    contrasts: tuple[Contrast, ...],
    within: int,
    used: np.ndarray,
    plain: sparse.csr_array,
    nuisances: list[Nuisance],
) -> Regression | Notice:
    """Whatever is done to a patient's values is done to the nuisances too."""
    terms = np.where(used[:, None], factorial(contrasts, len(used)), 0)
    summary = _without_occasions(plain, patient, used, terms, nuisances)
    lower, tested = summary @ terms[:, :-1], summary @ terms[:, -1]
    blocks, remarks, means = [], [], _summary(patient, [], used)[0]
    for nuisance in nuisances:
        columns = nuisance_columns(nuisance, patient, used)
        blocks.append(summary @ columns)
        if 0 < within < len(contrasts) and not nuisance.is_occasion:
            # Age or batch may also bear on the size of a patient's change.
            both = np.hstack([blocks[-1], means @ columns])
            if nuisance.role == "batch" and _residual(tested, lower, both) is None:
                remarks.append(notice("batch_cancels"))
            else:
                blocks[-1] = both
    basis = _basis(lower, *blocks)
    if _residual(tested, lower) is None:
        return notice("inseparable_factors")
    if (residual := _residual(tested, basis)) is None:
        named = list(zip((each.name for each in nuisances), blocks, strict=True))
        alone = [name for name, block in named if _residual(tested, lower, block) is None]
        return notice("confounded", names=alone or [name for name, x in named if _basis(x).size])
    if len(tested) - basis.shape[1] - 1 < MIN_DF:
        return notice("many_terms" if basis.shape[1] > lower.shape[1] else "few_in_all")
    columns = np.column_stack([basis, residual])
    spread = (plain**2).sum(axis=1) if within else np.ones(len(tested))
    inflation = _inflation(summary, columns, spread) if within and summary is not plain else 1.0
    acting = [x for x, block in zip(nuisances, blocks, strict=True) if _basis(block).size]
    facts = {
        "within": bool(within),
        "adjusted": [each.name for each in acting if not each.is_occasion],
        "averaged": _averaged_over(patient, contrasts, used, nuisances),
        "sizes": [len(set(patient[used & (contrasts[-1].sides == side)])) for side in (0, 1)],
    }
    spread /= spread.mean()
    return Regression(contrasts, used, summary, columns, spread, inflation, facts, remarks)


def _averaged_over(
    patient: np.ndarray, contrasts: Sequence[Contrast], used: np.ndarray, nuisances: list[Nuisance]
) -> list[str]:
    """Time or the condition, if a patient has several on one side of the comparison."""
    places = np.array([patient, *(each.sides for each in contrasts)])[:, used]
    cells = np.unique(places, axis=1, return_inverse=True)[1].ravel()
    axes = (each for each in nuisances if each.is_occasion)
    return [each.role for each in axes if spans(each.values[used].argmax(axis=1), cells).any()]


def adjusting(specimens: Specimens, contrasts: Sequence[Contrast]) -> list[Nuisance]:
    """Nothing is adjusted for itself, as where age is both a covariate and an outcome."""
    compared = {each.column for each in contrasts}
    return [each for each in specimens.nuisances if each.column not in compared]


def factorial(contrasts: Sequence[Contrast], size: int) -> np.ndarray:
    """Specimens x every product of the contrasts' terms, from the constant to that of all steps."""
    bases = (
        np.column_stack([np.ones(size), x.third[:, None] == np.unique(x.third)[1:], x.steps])
        for x in contrasts
    )
    return reduce(
        lambda a, b: (a[:, :, None] * b[:, None]).reshape(size, -1), bases, np.ones((size, 1))
    )


def _has_both_sides(
    patient: np.ndarray, contrasts: Sequence[Contrast], used: np.ndarray, fewest: int
) -> bool:
    cells = [used]
    for each in contrasts:
        if each.shape == "pair":
            cells = [cell & (each.sides == side) for cell in cells for side in (0, 1)]
        elif len(np.unique(each.steps[used])) < 2:
            return False
    return all(len(np.unique(patient[cell])) >= fewest for cell in cells)


def _is_within(contrast: Contrast, patient: np.ndarray, used: np.ndarray) -> bool:
    """Whether patients' own differences tell more than their means, which scatter twice as much."""
    steps, codes = contrast.steps[used], np.unique(patient[used], return_inverse=True)[1]
    means = np.bincount(codes, steps) / np.bincount(codes)
    return 2 * ((steps - means[codes]) ** 2).sum() > means.var() * len(means) + TINY


def _summary(
    patient: np.ndarray, within: Sequence[Contrast], used: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Each patient's own estimate of the `within` contrasts, and the specimens that count."""
    rows = np.flatnonzero(used)
    terms, codes = (
        factorial(within, len(used))[rows],
        np.unique(patient[rows], return_inverse=True)[1],
    )
    grams = np.zeros((codes.max(initial=-1) + 1, terms.shape[1], terms.shape[1]))
    np.add.at(grams, codes, terms[:, :, None] * terms[:, None])
    whole = np.linalg.eigvalsh(grams)[:, 0] > TINY
    kept = whole[codes]
    rows, codes = rows[kept], (np.cumsum(whole) - 1)[codes[kept]]
    weights = (terms[kept] * np.linalg.inv(grams[whole])[codes, -1]).sum(axis=1)
    summary = sparse.csr_array((weights, (codes, rows)), shape=(whole.sum(), len(used)))
    return summary, np.isin(np.arange(len(used)), rows)


def _without_occasions(
    summary: sparse.csr_array,
    patient: np.ndarray,
    used: np.ndarray,
    terms: np.ndarray,
    nuisances: list[Nuisance],
) -> np.ndarray | sparse.csr_array:
    """Take out the visits' and conditions' effects first, if as terms they would cost too much.

    That is so where few patients have many visits, and miss different ones. The effects are then
    estimated within patients, from all the specimens.
    """
    members = indicators(patient[used], patient.max() + 1)
    axes = [each.values for each in nuisances if each.is_occasion]
    axes = [x for x in axes if 2 * spans(x[used].argmax(axis=1), patient[used]).sum() > used.sum()]
    occasions = np.where(used[:, None], np.hstack([terms[:, :0], *axes]), 0)
    lower = summary @ terms[:, :-1]
    cost = _basis(lower, summary @ occasions).shape[1] - _basis(lower).shape[1]
    if cost <= max(1, summary.shape[0] / 4):
        return summary
    both = np.hstack([occasions, terms])[used]
    both -= members @ ((members.T @ both) / np.maximum(members.sum(axis=0), 1)[:, None])
    shifted = summary.toarray()
    shifted[:, used] -= summary @ occasions @ linalg.pinv(both, atol=TINY)[: occasions.shape[1]]
    return shifted


def _inflation(summary: np.ndarray, columns: np.ndarray, spread: np.ndarray) -> float:
    """The estimate's true variance over the one reported, where patients' values share errors."""
    scaled, x = (each / np.sqrt(spread)[:, None] for each in (summary, columns))
    solution = np.linalg.pinv(x)
    true = ((solution[-1] @ scaled) ** 2).sum() / (solution[-1] ** 2).sum()
    reported = ((scaled - x @ (solution @ scaled)) ** 2).sum() / (len(x) - x.shape[1])
    return max(true / reported, 1.0)


def nuisance_columns(nuisance: Nuisance, patient: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Specimens x columns of about unit size. A batch of one patient is part of their scatter."""
    values = nuisance.values[used]
    if nuisance.role == "batch":
        members = indicators(patient[used], patient.max() + 1)
        values = values[:, (members.T @ values > 0).sum(axis=0) > 1]
    columns = np.zeros((len(used), (standard := orthonormal(values)).shape[1]))
    columns[used] = standard
    return columns


def _basis(*blocks: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(np.hstack(blocks), full_matrices=False)
    return vectors[:, sizes > TINY * 100]


def _residual(tested: np.ndarray, *blocks: np.ndarray) -> np.ndarray | None:
    """What the blocks do not explain of the tested column, if anything."""
    basis = _basis(*blocks)
    residual = tested - basis @ (basis.T @ tested)
    return residual if np.linalg.norm(residual) > TINY * 100 else None
