"""Topics refitted with scatter, as a mixed model on the log scale.

    log share[s, c] = log Σk w[s, k] (B[k, c] + x[s] D[k, c]) + z[s] G[c] + u[patient, c] + e[s, c]

x is the factor, D its deviations, and z the covariates. Every specimen has free amounts w, so
nothing that a change of θ can explain is left for D. B is fitted anew, because LDA's β is bent by
the scatter of large clusters, and a bent β turns a change of θ into a deviation. Each cluster has
its own variances of u and e. Neither w nor B is held above zero, which would bend them too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

# Tubes of one specimen differ by about this much on the log scale, and so does any model from life.
LEAST_SCATTER = 0.1
USUAL_SCATTER = 0.3
PRIOR_DF = 4  # the weight of the median cluster's variance in each one's own
LOOSE = 3.0  # the sd of priors that only keep the equations solvable
# A mix of topics that the clusters measure no better than this keeps the plain fit's θ.
BLIND_ERROR = 0.3
PINNED = 1e4
MOST_ROUNDS = 60
SETTLED = 0.01  # the root mean square of a round's moves, in units of scatter
BLOCK_ELEMENTS = 4_000_000


@dataclass(frozen=True)
class Observed:
    """One comparison in one panel. Arrays have a row for each specimen, except `beta`.

    Without the `floor`, a cluster that is all but absent from a specimen would dictate its amounts.
    """

    logs: np.ndarray  # x clusters: log(cells + floor + ½), at `depth`
    floor: np.ndarray  # x clusters
    depth: np.ndarray  # the cells that a specimen is counted at
    cells: np.ndarray  # and those that it has
    patient: np.ndarray
    steps: np.ndarray  # x, centred
    nuisances: np.ndarray  # z, centred
    theta: np.ndarray
    beta: np.ndarray

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """Rows, as patients x specimens, of patients with equally many."""
        order, sizes = np.argsort(self.patient, kind="stable"), np.bincount(self.patient)
        (k, clusters), found = self.beta.shape, []
        for size in np.unique(sizes[sizes > 0]):
            rows = order[sizes[self.patient[order]] == size].reshape(-1, size)
            elements = rows.size * clusters * k * (size + 2 * k + self.nuisances.shape[1])
            found += np.array_split(rows, min(elements // BLOCK_ELEMENTS + 1, len(rows)))
        return found

    @cached_property
    def shares(self) -> np.ndarray:
        return self.theta.mean(axis=0) @ self.beta

    @cached_property
    def start(self) -> np.ndarray:
        """Clusters x terms: B, then D, then G."""
        rest = np.zeros((len(self.shares), len(self.beta) + self.nuisances.shape[1]))
        return np.hstack([self.beta.T, rest])

    @cached_property
    def amounts_prior(self) -> np.ndarray:
        """The precision of w about θ."""
        slopes = self.beta / self.shares / USUAL_SCATTER
        known, mixes = np.linalg.eigh(slopes @ slopes.T)
        return (mixes * np.where(known < BLIND_ERROR**-2, PINNED, 1)) @ mixes.T

    @cached_property
    def loose_prior(self) -> np.ndarray:
        """The precision of each term about its `start`."""
        sizes = (self.beta + self.shares).T
        others = np.ones((len(sizes), self.nuisances.shape[1]))
        return (LOOSE * np.hstack([sizes, sizes, others])) ** -2

    @cached_property
    def terms_prior(self) -> np.ndarray:
        """Any mixes of the topics would fit as well as they do, so B is kept the nearest to β."""
        basis = linalg.orth((self.beta / np.sqrt(self.shares)).T) / np.sqrt(self.shares)[:, None]
        is_beta = np.diag(np.arange(self.start.shape[1]) < len(self.beta))
        held = PINNED * len(self.logs) * np.kron(basis @ basis.T, is_beta)
        return held + np.diag(self.loose_prior.ravel())


@dataclass(frozen=True)
class Mixture:
    """`terms` is as `Observed.start`. Only the `freed` clusters have deviations."""

    amounts: np.ndarray
    terms: np.ndarray
    variances: np.ndarray  # of u and of e, x clusters
    freed: tuple[int, ...] = ()
    settled: bool = False

    @classmethod
    def plain(cls, seen: Observed) -> "Mixture":
        return cls(seen.theta, seen.start, np.full((2, len(seen.shares)), USUAL_SCATTER**2))

    @property
    def fitted(self) -> np.ndarray:
        """Which of the `terms` are."""
        k, fitted = self.amounts.shape[1], np.ones(self.terms.shape, bool)
        fitted[:, k : 2 * k] = np.isin(np.arange(len(fitted)), self.freed)[:, None]
        return fitted

    def topics(self, seen: Observed) -> np.ndarray:
        """Specimens x clusters x topics: the cells expected of a unit of each topic."""
        weights, deviations, _ = np.split(self.terms, self.amounts.shape[1] * np.r_[1, 2], axis=1)
        return self.scales(seen)[..., None] * (weights + seen.steps[:, None, None] * deviations)

    def scales(self, seen: Observed) -> np.ndarray:
        effects = seen.nuisances @ self.terms[:, 2 * self.amounts.shape[1] :].T
        return seen.depth[:, None] * np.exp(effects)

    def expected(self, seen: Observed) -> np.ndarray:
        return np.einsum("sck,sk->sc", self.topics(seen), self.amounts) + seen.floor


class Equations(NamedTuple):
    """The normal equations of all the terms, with every specimen's amounts solved for."""

    information: np.ndarray
    score: np.ndarray
    by_patient: np.ndarray  # each one's part of the score
    carried: np.ndarray  # patients x clusters x terms x terms: and of each cluster's information
    amounts_step: np.ndarray  # specimens x topics, if the terms stay
    amounts_slopes: np.ndarray  # and what a step in each term takes from that
    variances: np.ndarray  # the next estimate


def fit(seen: Observed, start: Mixture) -> Mixture:
    """Gauss-Newton steps, beside those of Fellner and Schall for the variances."""
    now, fitted = start, start.fitted.ravel()
    for done in range(MOST_ROUNDS):
        found, step = equations(seen, now), np.zeros(fitted.size)
        step[fitted] = solve(found.information[np.ix_(fitted, fitted)], found.score[fitted])
        moves = found.amounts_step - found.amounts_slopes @ step
        before, pace = now.expected(seen), 1 / (1 + done // 10)
        now = _advance(seen, now, pace * moves, pace * step.reshape(now.terms.shape))
        change = _log_count(now.expected(seen))[0] - _log_count(before)[0]
        shifts = np.log(found.variances.sum(axis=0) / now.variances.sum(axis=0)) / 2
        now = replace(now, variances=found.variances)
        if max(np.mean(change**2 / now.variances.sum(axis=0)), np.mean(shifts**2)) < SETTLED**2:
            return replace(now, settled=True)
    return replace(now, settled=False)


def solve(information: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(information, check_finite=False), right)


def _advance(seen: Observed, now: Mixture, moves: np.ndarray, step: np.ndarray) -> Mixture:
    """Where a count would move over e-fold, its specimen and its cluster take shorter steps."""
    before, moves, step = _log_count(now.expected(seen))[0], moves.copy(), step.copy()
    while True:
        moved = replace(now, amounts=now.amounts + moves, terms=now.terms + step)
        if not (far := np.abs(_log_count(moved.expected(seen))[0] - before) > 1).any():
            return moved
        moves[far.any(axis=1)] /= 2
        step[far.any(axis=0)] /= 2


def _log_count(expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of log(count + ½), to within 0.02 for a Poisson count, and its slope.

    Below zero, where a step may stray, it goes on falling gently.
    """
    above, below = np.maximum(expected, 0), np.maximum(-expected, 0)
    half = np.exp(-0.9 * above) / 2
    slope = (1 - 0.9 * half) / (above + half) / (1 + 1.1 * below)
    return np.log(above + half) - np.log1p(1.1 * below), slope


def equations(seen: Observed, now: Mixture) -> Equations:
    (clusters, width), k = now.terms.shape, len(seen.beta)
    own, lost = np.zeros((clusters, width, width)), np.zeros((now.terms.size,) * 2)
    steps, slopes = np.empty_like(now.amounts), np.empty((*now.amounts.shape, now.terms.size))
    sums, spent, scores = np.zeros((3, 2, clusters)), np.zeros((2, *own.shape)), []
    carried = []
    for rows, precision, residuals, by_amount, by_term in _linearised(seen, now):
        patients, size = rows.shape
        weighted, pulls = precision @ by_term, (precision @ residuals[..., None])[..., 0]
        spread = (precision[..., None] * by_amount[:, :, None]).reshape(*pulls.shape, size * k)
        local = np.einsum("pcmk,pcmj->pmkj", by_amount, spread, optimize=True)
        local = local.reshape(patients, size * k, -1) + np.kron(np.eye(size), seen.amounts_prior)
        inverse = np.linalg.inv(local)
        cross = np.einsum("pcmk,pcmf->pmkcf", by_amount, weighted).reshape(patients, size * k, -1)
        pull = np.einsum("pcmk,pcm->pmk", by_amount, pulls)
        pull += (seen.theta - now.amounts)[rows] @ seen.amounts_prior
        step, slope = inverse @ pull.reshape(patients, -1, 1), inverse @ cross
        steps[rows], slopes[rows] = step.reshape(*rows.shape, k), slope.reshape(*rows.shape, k, -1)
        own += _products(by_term, weighted)
        first, second = (x.reshape(patients, -1, clusters, width) for x in (cross, slope))
        taken = first.transpose(0, 2, 3, 1) @ second.swapaxes(1, 2)
        carried.append(by_term.swapaxes(2, 3) @ weighted - taken)
        lost += cross.reshape(-1, len(lost)).T @ slope.reshape(-1, len(lost))
        pulls = pulls - (spread @ step[:, None])[..., 0]
        scores.append(np.einsum("pcmf,pcm->pcf", by_term, pulls).reshape(patients, -1))
        # u acts on a patient's specimens together, and e on each.
        for which, acts in enumerate((np.ones((1, size)), np.eye(size))):
            through, whole = acts @ spread, np.einsum("am,pcmn,an->c", acts, precision, acts)
            left = whole - ((through @ inverse[:, None]) * through).sum(axis=(0, 2, 3))
            sums[:, which] += ((pulls @ acts.T) ** 2).sum(axis=(0, 2)), left, whole
            spent[which] += _products(acts @ weighted, acts @ weighted)
    by_patient = np.vstack(scores)
    score = by_patient.sum(axis=0) - seen.terms_prior @ (now.terms - seen.start).ravel()
    information = linalg.block_diag(*own) - lost + seen.terms_prior
    variances = _variances(seen, now, own, spent, *sums)
    return Equations(information, score, by_patient, np.vstack(carried), steps, slopes, variances)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Clusters x terms x terms, summed over patients and specimens."""
    left, right = (x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[3]) for x in (left, right))
    return left.swapaxes(1, 2) @ right


def _linearised(seen: Observed, now: Mixture) -> Iterator[tuple[np.ndarray, ...]]:
    """By block: rows, precisions, residuals, and slopes by amount and by term.

    Their axes start with patients, clusters and a patient's specimens.
    """
    expected, (lasting, passing) = now.expected(seen), now.variances
    logs, slope = _log_count(expected)
    by_weight = (slope * now.scales(seen))[..., None] * now.amounts[:, None]
    by_nuisance = (slope * (expected - seen.floor))[..., None] * seen.nuisances[:, None]
    by_term = np.dstack([by_weight, by_weight * seen.steps[:, None, None], by_nuisance])
    counted = np.maximum(expected, 0) * (seen.cells / seen.depth)[:, None]
    weights = 1 / (passing + 1 / (counted + 1))
    parts = weights, seen.logs - logs, slope[..., None] * now.topics(seen), by_term
    for rows in seen.blocks:
        weight, *rest = (part[rows].swapaxes(1, 2) for part in parts)
        shared = weight / (1 / lasting[:, None] + weight.sum(axis=2, keepdims=True))
        yield rows, weight[..., None] * (np.eye(rows.shape[1]) - shared[:, :, None]), *rest


def _variances(
    seen: Observed,
    now: Mixture,
    own: np.ndarray,
    spent: np.ndarray,
    squares: np.ndarray,
    left: np.ndarray,
    whole: np.ndarray,
) -> np.ndarray:
    """Squares over the degrees of freedom that the amounts and the terms leave, moderated."""
    inverse = np.linalg.inv(own + _held(seen, now))
    df = now.variances * left * np.maximum(1 - (inverse * spent).sum(axis=(2, 3)) / whole, 1e-3)
    squares = now.variances**2 * squares
    usual = np.median(squares / df, axis=1, keepdims=True)
    least = np.array([[1e-4], [LEAST_SCATTER**2]])
    return np.maximum((squares + PRIOR_DF * usual) / (df + PRIOR_DF), least)


def _held(seen: Observed, now: Mixture) -> np.ndarray:
    """Each cluster's prior, which keeps the terms that are not fitted at zero."""
    return (seen.loose_prior * np.where(now.fitted, 1, 1e12))[..., None] * np.eye(
        now.terms.shape[1]
    )


def left_out_scores(seen: Observed, now: Mixture, found: Equations) -> np.ndarray:
    """Each patient's score, had each cluster's terms been fitted to the others alone.

    A fit follows the few patients who have much of a topic, and so hides how they scatter.
    """
    scores = found.by_patient.reshape(*found.carried.shape[:3], 1)
    others = found.carried.sum(axis=0) + _held(seen, now) - found.carried
    return (scores + found.carried @ np.linalg.solve(others, scores)).reshape(len(scores), -1)
