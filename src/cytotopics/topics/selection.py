"""Choosing the number of topics: those that stand out from scatter and survive resampling."""

from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import numpy as np
import pandas as pd
from scipy import sparse

from cytotopics.notices import Notice, notice
from cytotopics.seeds import rng_for
from cytotopics.topics.count_matrix import Floats, most_topics, require_room
from cytotopics.topics.em import QUICK, Corpus, Fit, Prior, Weighting, fit_em, sample_weights
from cytotopics.topics.panels import within_panels
from cytotopics.topics.resampling import MIN_PATIENTS, Resampler
from cytotopics.topics.scatter import scatter_p
from cytotopics.topics.similarity import match

RESAMPLES = 40
RESAMPLES_RULED_OUT = 10  # for a K that the scatter test has ruled out, which is only shown
STABLE_FROM = 0.75
DISTINCT_BELOW = 0.05
TREE_DEPTH = 7  # how far below a fixed K the fits reach


@dataclass(frozen=True)
class Refits:
    """The evidence on one K. Without enough patients there are no refits, and no perplexity.

    `resampled` and `held_out` are the β of each resample and of each fold.
    """

    resampled: list[Floats]
    held_out: list[Floats]
    perplexity: float

    def cosines(self, beta: Floats, abundance: Floats) -> Floats:
        """How well each resample finds each topic of `beta` again, (resamples, topics)."""
        if not self.resampled:
            return np.full((1, len(beta)), np.nan)
        return np.array([match(beta, other, abundance)[2] for other in self.resampled])


@dataclass(frozen=True)
class ChoiceOfK:
    """`stable` is None where it cannot be judged. There is no `doubt` if the choice is sound."""

    k: int
    reason: Notice
    stable: bool | None = None
    doubt: Notice | None = None


@dataclass(frozen=True)
class Selection:
    """The choice, the evidence on each K, its own refits, and EM fits of the K around it."""

    choice: ChoiceOfK
    table: pd.DataFrame
    refits: Refits
    fits: dict[int, Fit]


class Trials:
    """The fit and the scatter test of each K, made when first asked for.

    Any rare topics are in every fit. `rare_p` is the evidence that they are more than scatter.
    """

    def __init__(self, cohort: Resampler, rare_p: float = np.nan):
        self.cohort, self.fit = cohort, cache(cohort.mode)
        self.p = cache(
            lambda k: rare_p if k == cohort.n_rare + 1 else _scatter_p(cohort, self.fit(k))
        )

    def most_distinct(self, k: int | str, max_k: int) -> Fit:
        """The fit with the most topics that stand out from scatter, or else with a given `k`."""
        candidates, _ = _ranges(self.cohort, k, max_k)
        distinct = takewhile(lambda n: self.p(n) <= DISTINCT_BELOW, candidates)
        return self.fit(max(distinct, default=candidates[0]))


def select(trials: Trials, k: int | str, max_k: int) -> Selection:
    """Weigh a given `k`, or for "auto" choose one with up to `max_k` broad topics."""
    cohort = trials.cohort
    candidates, fitted = _ranges(cohort, k, max_k)
    fits = dict(
        zip(fitted, cohort.each("Fitting topics", trials.fit, fitted[::-1])[::-1], strict=True)
    )
    p = cohort.each("Testing against scatter", trials.p, candidates)
    eligible = {candidates[0], *_distinct(pd.Series(p, candidates))}
    refits = {
        n: _try(cohort, n, RESAMPLES if n in eligible else RESAMPLES_RULED_OUT) for n in candidates
    }
    abundance = cohort.corpus(1).abundance()
    worst = {n: refits[n].cosines(fits[n].beta, abundance).min(axis=1) for n in candidates}
    table = pd.DataFrame({"k": candidates}).assign(
        perplexity=[refits[n].perplexity for n in candidates],
        stability=[np.median(worst[n]) for n in candidates],
        chosen=False,
        scatter_p=p,
    )
    choice = (
        choose_k(table, max_k + cohort.n_rare)
        if isinstance(k, str)
        else _judge(k, table["stability"][0])
    )
    table["chosen"] = table["k"] == choice.k
    return Selection(choice, table, refits[choice.k], fits)


def choose_k(table: pd.DataFrame, max_k: int) -> ChoiceOfK:
    """The largest stable K whose every topic stands out from scatter."""
    stability, p = (table.set_index("k")[column] for column in ("stability", "scatter_p"))
    if stability.index[0] == 1:
        return ChoiceOfK(1, notice("k_one"), None, notice("one_topic"))
    if stability.isna().all():
        return ChoiceOfK(2, notice("k_few_patients", needed=MIN_PATIENTS))
    if not (distinct := _distinct(p)):
        return ChoiceOfK(2, notice("k_scatter"), False, notice("only_scatter", p=p[2]))
    stable = [k for k in distinct if stability[k] >= STABLE_FROM]
    k = int(stable[-1] if stable else stability[distinct].idxmax())
    facts = {"k": k, "stability": stability[k]}
    if not stable:
        doubt = notice("unstable_k", **facts, limit=STABLE_FROM, chosen=True)
        return ChoiceOfK(k, notice("k_unstable", **facts), False, doubt)
    if k + 1 not in p.index:
        reason = notice("k_last_tried", **facts)
    elif k + 1 in distinct:
        reason = notice("k_next_unstable", **facts, next_k=k + 1, next_stability=stability[k + 1])
    else:
        reason = notice("k_next_scatter", **facts, next_p=p[k + 1])
    return ChoiceOfK(k, reason, True, notice("k_at_limit", k=k) if k == max_k else None)


def _distinct(p: pd.Series) -> list[int]:
    """Each K, up to the first whose last topic could be scatter."""
    return list(takewhile(lambda k: p[k] <= DISTINCT_BELOW, p.index))


def _judge(k: int, stability: float) -> ChoiceOfK:
    stable = None if np.isnan(stability) else bool(stability >= STABLE_FROM)
    doubt = notice("unstable_k", k=k, stability=stability, limit=STABLE_FROM, chosen=False)
    return ChoiceOfK(k, notice("k_set", k=k), stable, doubt if stable is False else None)


def _ranges(cohort: Resampler, k: int | str, max_k: int) -> tuple[range, range]:
    """The K to weigh, and the K to fit, which take in their neighbours."""
    most = most_topics(cohort.counts)
    if not isinstance(k, str):
        require_room(cohort.counts, k)
        return range(k, k + 1), range(max(k - TREE_DEPTH, 1), min(k + 1, most) + 1)
    # A topic for every cluster, or for every sample of a resample, would explain nothing.
    (samples, clusters), panels = cohort.counts.shape, int(cohort.panel.max()) + 1
    worth_trying = min(max_k, clusters - panels, samples // 2) if cohort.can_resample else 2
    top = min(max(worth_trying, 2), most)
    rare = cohort.n_rare
    top = min(top + rare, most)
    return range(min(max(2, rare + 1), top), top + 1), range(rare + 1, min(top + 1, most) + 1)


def _scatter_p(cohort: Resampler, fit: Fit) -> float:
    """Of the last broad topic. The clusters of rare programmes are known to move together."""
    if not cohort.can_resample:
        return np.nan
    counts, panel, patients = cohort.counts, cohort.panel, cohort.patients
    if cohort.programme is not None:
        rest, broad = cohort.programme == 0, slice(-cohort.n_rare)
        filled = counts[:, rest].sum(axis=1) > 0
        counts, panel, patients = counts[filled][:, rest], panel[rest], patients[filled]
        theta, beta = fit.theta[filled, broad], within_panels(fit.beta[broad, rest], panel)
        fit = Fit(theta / theta.sum(axis=1, keepdims=True), beta)
    return scatter_p(counts, panel, patients, fit, rng_for(cohort.seed, "flips"))


def _try(cohort: Resampler, k: int, resamples: int) -> Refits:
    """Refit from cold starts on resampled patients, and with each fold of patients held out."""
    if k == 1 or not cohort.can_resample:
        return Refits([], [], np.nan)
    resampled = cohort.each(
        f"Resampling patients, K = {k}", lambda n: cohort.cold_refit(k, n), range(resamples)
    )
    folds = cohort.folds()

    def hold_out(fold: int) -> tuple[Floats, tuple[float, float]]:
        others = cohort.corpus(k, (folds != fold).astype(np.intp))
        beta = fit_em(others, k, rng_for(cohort.seed, "fold starts", fold), QUICK).beta
        counts, rng = cohort.counts[folds == fold], rng_for(cohort.seed, "halves", fold)
        return beta, held_out_log_likelihood(counts, beta, cohort.prior(k), cohort.weighting, rng)

    scored = cohort.each(f"Holding out patients, K = {k}", hold_out, range(folds.max() + 1))
    total, cells = np.sum([score for _, score in scored], axis=0)
    perplexity = float(np.exp(-total / cells)) if cells else np.nan
    return Refits(resampled, [beta for beta, _ in scored], perplexity)


def held_out_log_likelihood(
    counts: sparse.csr_array,
    beta: Floats,
    prior: Prior,
    weighting: Weighting,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Fit θ to a random half of each sample's cells and score the other half.

    Returns the log likelihood and the number of cells scored, both weighted.
    """
    seen = counts.copy()
    seen.data = rng.binomial(counts.data.astype(np.int64), 0.5).astype(np.float64)
    unseen = counts - seen
    usable = (seen.sum(axis=1) > 0) & (unseen.sum(axis=1) > 0)
    if not usable.any():
        return 0.0, 0.0
    theta = Corpus(seen[usable], prior).fold_in(beta, tolerance=1e-6)
    scored = Corpus(unseen[usable], prior, sample_weights(unseen[usable], prior.panels, weighting))
    return scored.log_likelihood(Fit(theta, beta)), float(scored.depths.sum())
