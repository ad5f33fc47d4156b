"""From a cohort's counts to its topics: how many, what they are, and how sure we can be."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from cytotopics.errors import InputError, listing
from cytotopics.notices import Notice, notice
from cytotopics.threads import Progress
from cytotopics.topics import summaries
from cytotopics.topics.count_matrix import Floats, count_matrix, require_room
from cytotopics.topics.em import QUICK, TOTAL_ALPHA, Fit
from cytotopics.topics.estimator import TopicModel
from cytotopics.topics.intervals import MIN_BOOTSTRAP, bootstrap_intervals
from cytotopics.topics.network import co_assignment, links_kept
from cytotopics.topics.panels import panel_numbers, within_panels
from cytotopics.topics.programmes import Programme, find_programmes
from cytotopics.topics.projection import FrozenPanels, FrozenTopics, poor_fit_threshold
from cytotopics.topics.resampling import MIN_PATIENTS, Resampler
from cytotopics.topics.selection import Refits, Trials, select
from cytotopics.topics.similarity import counterparts, match, topic_names
from cytotopics.topics.tree import topic_tree

MOST_RARE = 3  # rare topics


@dataclass(frozen=True)
class TopicAnalysis:
    """Tidy tables, described in docs/topics.md, with samples and clusters in the order given.

    `neighbours` holds θ of the fits with a topic "fewer" and a topic "more", indexed by sample,
    with a column for each chosen topic that has a match there. A sample with no cell in a
    modelled cluster is in no table. `model` is the fitted `estimator` as it is stored.
    `programmes` are the rare ones that the last topics follow.
    """

    sample_topics: pd.DataFrame
    sample_topic_intervals: pd.DataFrame
    topic_clusters: pd.DataFrame
    topics: pd.DataFrame
    sample_fit: pd.DataFrame
    k_selection: pd.DataFrame
    topic_tree: pd.DataFrame
    network: pd.DataFrame
    neighbours: dict[str, pd.DataFrame]
    diagnostics: dict[str, Any]
    k_reason: Notice
    programmes: list[Programme]
    notices: list[Notice]
    estimator: TopicModel
    model: FrozenTopics


def analyse_topics(
    counts: pd.DataFrame,
    patients: pd.Series,
    names: Mapping[str, str],
    *,
    panels: Mapping[str, str] | None = None,
    k: int | Literal["auto"] = "auto",
    max_k: int = 8,
    min_abundance: float = 0.001,
    bootstrap: int = 200,
    seed: int = 0,
    workers: int = 1,
    progress: Progress | None = None,
    **settings: Any,
) -> TopicAnalysis:
    """Choose K, fit the topics, and measure their uncertainty by resampling patients.

    With `k="auto"`, each rare programme that LDA would lose gets a topic as well.

    Parameters
    ----------
    counts
        Cells, samples x clusters.
    patients
        Each sample's patient, indexed by sample.
    names
        Names for any of the clusters, from which topics are named.
    panels
        Each cluster's panel, if there are several. A missing tube is NaN in all its columns.
    k, max_k, min_abundance, bootstrap
        As under `[topics]` in a study file.
    settings
        The rest of `[topics]`, for `TopicModel`. Resamples are fitted by EM whatever the method.
    """
    counts = counts.rename(columns=str)
    panels = {str(cluster): panel for cluster, panel in (panels or {}).items()}
    ordered, common = _common(counts, panels, min_abundance)
    estimator = TopicModel(panels=panels or None, random_state=seed, **settings)

    def prepared(clusters: pd.Index) -> tuple[Resampler, pd.Index, pd.Index]:
        training = estimator.prepare(ordered[clusters])
        rows, columns = ordered.index[training.rows], clusters[training.columns]
        codes, _ = pd.factorize(patients.reindex(rows))
        if (codes < 0).any():
            raise InputError(f"The samples {listing(rows[codes < 0])} have no patient. Give one.")
        return (
            Resampler(**vars(training), patients=codes, workers=workers, progress=progress),
            rows,
            columns,
        )

    cohort, rows, columns = prepared(common)
    trials, found = Trials(cohort), []
    plain = cache(partial(select, trials, k, max_k))
    if searched := cohort.can_resample and (k == "auto" or estimator.alpha is None):
        table = count_matrix(ordered.loc[rows], panels)
        of, _ = panel_numbers(table.clusters, panels)
        fits = trials.most_distinct(k, max_k), lambda: trials.fit(plain().choice.k)
        found = find_programmes(cohort, columns, table, of, *fits)
    programmes, unfollowed = (found[:MOST_RARE], found[MOST_RARE:]) if k == "auto" else ([], found)
    if programmes:
        estimator.programmes = [each.clusters for each in programmes]
        cohort, rows, columns = prepared(common.union([*chain(*estimator.programmes)]))
        selection = select(Trials(cohort, max(each.p for each in programmes)), k, max_k)
    else:
        selection = plain()
    choice, refits, k = selection.choice, selection.refits, selection.choice.k
    fit, corpus = estimator.finish(cohort, selection.fits[k], workers), cohort.corpus(k)
    intervals, abundance = bootstrap_intervals(cohort, fit, bootstrap), corpus.abundance()
    model = _freeze(estimator, cohort, counts.loc[rows], refits)

    sample_topics, sample_fit = model.score(counts, panels)
    samples = counts.index[counts.index.isin(rows)]
    topic_clusters = summaries.cluster_table(fit, corpus, intervals, columns, counts.columns)
    by_topic = np.median(refits.cosines(fit.beta, abundance), axis=0)
    broad = k - len(programmes)
    by_topic[broad:] = np.minimum(by_topic[broad:], [each.stability for each in programmes])
    stability = selection.table.set_index("k")["stability"][k]
    notices = [*filter(None, [choice.doubt]), *estimator.notices_]
    for each in unfollowed:
        kind = "programme_too_many" if programmes else "programme_with_set_k"
        notices.append(notice(kind, clusters=list(each.clusters), most=MOST_RARE))
    if not cohort.can_resample:
        notices.append(notice("no_resampling", needed=MIN_PATIENTS, patients=cohort.n_patients))
    elif 0 < bootstrap < MIN_BOOTSTRAP:
        notices.append(notice("short_bootstrap", bootstrap=bootstrap, needed=MIN_BOOTSTRAP))
    if left_out := tuple(map(str, counts.index.difference(samples, sort=False))):
        notices.append(notice("unmodelled_samples", samples=left_out))
    return TopicAnalysis(
        sample_topics=sample_topics,
        sample_topic_intervals=summaries.interval_table(fit, intervals, rows, samples),
        topic_clusters=topic_clusters,
        topics=summaries.topic_table(
            topic_clusters, corpus.shares(fit.theta), by_topic, names, panels
        ),
        sample_fit=sample_fit,
        k_selection=selection.table,
        topic_tree=topic_tree(selection.fits | {k: fit}, k, corpus),
        network=_network(cohort, fit, refits, rows),
        neighbours={
            name: _neighbour(fit, selection.fits.get(n), abundance, rows).loc[samples]
            for name, n in (("fewer", k - 1), ("more", k + 1))
        },
        diagnostics={
            "k": k,
            "stability": None if np.isnan(stability) else float(stability),
            "stable": choice.stable,
            "method": estimator.method,
            "converged": estimator.converged_,
            "iterations": estimator.n_iter_,
            "split_r_hat": estimator.split_r_hat_,
            "half_chain_gap": estimator.half_chain_gap_,
            "alpha": estimator.alpha or TOTAL_ALPHA / broad,
            "alpha_scaled": estimator.alpha is None,
            "bootstrap": intervals.resamples,
            "panels": len(model.panels.cells) if model.panels else 1,
            "programmes_sought": searched,
            "programmes": [asdict(each) | {"clusters": list(each.clusters)} for each in programmes],
            "links_per_sample": min(links_kept(len(rows)), len(rows) - 1),
        },
        k_reason=choice.reason,
        programmes=programmes,
        notices=notices,
        estimator=estimator,
        model=model,
    )


def _common(
    counts: pd.DataFrame, panels: Mapping[str, str], min_abundance: float
) -> tuple[pd.DataFrame, pd.Index]:
    """The counts sorted, which settles the order of equal rows or columns; the common clusters."""
    if repeated := list(counts.index[counts.index.duplicated()].unique()):
        raise InputError(f"The counts repeat the samples {listing(repeated)}. Give each one row.")
    counts = counts.sort_index(key=lambda ids: ids.map(str)).sort_index(axis=1)
    of, _ = panel_numbers(counts.columns, panels)
    require_room(values := count_matrix(counts, panels).values, 1)
    shares = within_panels(values.sum(axis=0), of)
    common = (shares > 0) & (shares >= min_abundance)
    if not common.any():
        raise InputError(
            f"No cluster holds min_abundance = {min_abundance:g} of the cells. It is a fraction, "
            f"and the largest cluster holds {shares.max():.2g}. Lower it."
        )
    return counts, counts.columns[common]


def _freeze(
    estimator: TopicModel, cohort: Resampler, counts: pd.DataFrame, refits: Refits
) -> FrozenTopics:
    """The threshold for a poor fit comes from samples that β was not fitted on."""
    model = FrozenTopics(
        clusters=tuple(estimator.feature_names_in_),
        beta=estimator.components_,
        alpha=estimator.prior_.alpha,
        alpha_per_cell=estimator.prior_.alpha_per_cell,
        weighting=cohort.weighting,
        outside_share=1 - cohort.counts.sum() / counts.astype(float).sum().sum(),
        poor_fit_threshold=None,
        panels=_frozen_panels(estimator, counts),
        programmes=tuple(map(tuple, estimator.programmes)),
        rare_alpha=estimator.prior_.rare_alpha,
    )
    if not refits.held_out:
        return model
    folds, distances = cohort.folds(), []
    fitted, abundance = model.beta[:, cohort.columns], cohort.corpus(1).abundance()
    for fold, beta in enumerate(refits.held_out):
        beta = beta[match(fitted, beta, abundance)[1]]
        without = model.model_copy(update={"beta": beta[:, cohort.columns.argsort()]})
        distances.append(without.measure(counts[folds == fold], estimator.panels)[2])
    threshold = poor_fit_threshold(np.concatenate(distances), cohort.n_patients)
    return model.model_copy(update={"poor_fit_threshold": threshold})


def _frozen_panels(estimator: TopicModel, counts: pd.DataFrame) -> FrozenPanels | None:
    weights, centre = estimator.prior_.panels, estimator.prior_.centre
    if weights is None or centre is None or estimator.panels is None:
        return None
    of = {cluster: estimator.panels[cluster] for cluster in sorted(counts)}
    cells = counts.astype(float).sum()
    inside = cells[estimator.feature_names_in_].groupby(of).sum()
    return FrozenPanels(
        of=of,
        cells=tuple(weights.cells),
        outside_shares=tuple(1 - inside / cells.groupby(of).sum()[inside.index]),
        centre=tuple(centre),
        worth_cells=weights.worth_cells,
        prior_cells=weights.prior_cells,
    )


def _network(cohort: Resampler, fit: Fit, refits: Refits, samples: pd.Index) -> pd.DataFrame:
    if not refits.resampled:
        return pd.DataFrame({"sample_a": samples[:0], "sample_b": samples[:0], "weight": []})
    corpus = cohort.corpus(len(fit.beta))
    dominant = cohort.each(
        "Linking samples",
        lambda n: corpus.fold_in(refits.resampled[n], QUICK.tolerance).argmax(axis=1),
        range(len(refits.resampled)),
    )
    order = samples.map(str).argsort()
    return co_assignment(np.array(dominant)[:, order], fit.theta[order], samples[order])


def _neighbour(fit: Fit, other: Fit | None, abundance: Floats, samples: pd.Index) -> pd.DataFrame:
    if other is None or min(len(fit.beta), len(other.beta)) == 1:
        return pd.DataFrame(index=samples)
    names = topic_names(len(fit.beta))
    pairs = counterparts(fit.beta, other.beta, abundance)
    return pd.DataFrame({names[a]: other.theta[:, b] for a, b in pairs.items()}, samples)
