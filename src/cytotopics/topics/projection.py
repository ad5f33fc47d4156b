"""The frozen topic model: θ for new samples, and whether the model describes them."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator
from scipy import sparse
from scipy.special import gammaln, ndtri, stdtrit

from cytotopics.frozen import Columns, Float64, Frozen
from cytotopics.topics.count_matrix import Floats, Indices, count_matrix
from cytotopics.topics.em import Corpus, Prior, Weighting
from cytotopics.topics.panels import Panels, panel_numbers, panel_sums
from cytotopics.topics.similarity import topic_names

BLOCK = 1024
FLAGGED_SHARE = 0.05


class FrozenPanels(Frozen):
    """How a specimen's tubes are weighed. Panels are in the order of their names."""

    of: dict[str, str]  # each cluster's panel, whether it is modelled or not
    cells: tuple[PositiveFloat, ...]
    outside_shares: tuple[Annotated[float, Field(ge=0, lt=1)], ...]
    centre: tuple[PositiveFloat, ...]  # the training specimens' mean θ
    worth_cells: PositiveFloat
    prior_cells: PositiveFloat


class FrozenTopics(Frozen):
    """All that scoring a sample needs. It holds no sample or patient.

    A sample's prior on θ is `alpha + alpha_per_cell * cells`. A fit is poor if its distance,
    counting noise aside, is above `poor_fit_threshold`. That is None if there were too few
    patients to set one; then no sample is flagged.
    """

    clusters: tuple[str, ...]  # those that are modelled
    beta: Float64  # (topics, clusters)
    alpha: float = Field(ge=0, allow_inf_nan=False)
    alpha_per_cell: float = Field(ge=0, allow_inf_nan=False)
    weighting: Weighting  # of the samples, when β was fitted
    outside_share: float = Field(ge=0, lt=1)  # of the training cells, in clusters outside the model
    poor_fit_threshold: float | None = Field(ge=0)
    panels: FrozenPanels | None = None
    programmes: tuple[tuple[str, ...], ...] = ()  # the clusters of each of the last topics
    rare_alpha: PositiveFloat = 1.0  # those topics' share of the prior

    @model_validator(mode="after")
    def _check(self) -> Self:
        columns = len(self.clusters)
        if self.beta.shape[1:] != (columns,) or len(set(self.clusters)) < columns:
            raise ValueError("beta must have one column for each cluster, and no cluster twice")
        of, names = panel_numbers(pd.Index(self.clusters), self.panels.of if self.panels else {})
        if not ((self.beta > 0).all() and np.allclose(panel_sums(self.beta, of), 1)):
            raise ValueError("each row of beta must be positive and sum to 1 in each panel")
        if (panels := self.panels) and not (
            len(panels.cells) == len(panels.outside_shares) == len(names)
            and len(panels.centre) == len(self.beta)
        ):
            raise ValueError("panels must have a value for each panel, and a centre for each topic")
        rare = [cluster for members in self.programmes for cluster in members]
        if len(self.programmes) >= len(self.beta) or not set(rare) <= set(self.clusters):
            raise ValueError("programmes must be fewer than the topics, and of modelled clusters")
        if self.alpha + self.alpha_per_cell == 0:
            raise ValueError("alpha or alpha_per_cell must be positive")
        return self

    def score(
        self, counts: pd.DataFrame, panels: Mapping[str, str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Fit θ to each sample of `counts` (samples x clusters), with nothing else refitted.

        Clusters are matched by name, and a missing one is refused. Other columns count as cells
        outside the model. A sample with no cell in a modelled cluster is absent from the results.
        A tube may be NaN, and a whole panel absent. `panels` places clusters that are new.

        Returns the tables `sample, topic_1, ...` and `sample, fit, poor_fit, dominant_topic`. `fit`
        is the Hellinger distance, from 0 to 1, between a sample's fractions and the model's; over
        several tubes, its root mean square.
        """
        theta, distance, excess = self.measure(counts.rename(columns=str), panels)
        threshold = np.inf if self.poor_fit_threshold is None else self.poor_fit_threshold
        fit = {"fit": distance, "poor_fit": excess > threshold, "dominant_topic": theta.T.idxmax()}
        return theta.reset_index(), pd.DataFrame(fit, theta.index).reset_index()

    def measure(
        self, counts: pd.DataFrame, panels: Mapping[str, str] | None = None
    ) -> tuple[pd.DataFrame, Floats, Floats]:
        """θ, the distance from the model, and the part of it that counting noise cannot explain."""
        known, clusters = self.panels.of if self.panels else {}, pd.Index(self.clusters)
        of, names = panel_numbers(clusters, known)
        table = count_matrix(counts, homes := {**(panels or {}), **known})
        modelled = table.matching(clusters, homes if known else None)
        filled = modelled.sum(axis=1) > 0
        modelled, everything = modelled[filled], table.values[filled]
        theta = Corpus(modelled, self._prior(of)).fold_in(self.beta)
        outside = self.panels.outside_shares if self.panels else [self.outside_share]
        sums, tubes = np.zeros((2, len(theta))), np.zeros(len(theta))
        for number, name in enumerate(names):
            cells = everything @ np.array([not known or homes.get(c) == name for c in counts])
            has, own = cells > 0, of == number
            tube = modelled[has][:, own], cells[has], theta[has], self.beta[:, own]
            sums[:, has] += _misfit(*tube, outside[number])
            tubes += has
        squared, noise = sums / tubes
        frame = pd.DataFrame(
            theta, counts.index[filled].rename("sample"), topic_names(len(self.beta))
        )
        return frame, np.sqrt(squared), np.sqrt(np.maximum(squared - noise, 0))

    def _prior(self, of: Indices) -> Prior:
        numbers = {c: n for n, members in enumerate(self.programmes, 1) for c in members}
        programme = np.array([numbers.get(cluster, 0) for cluster in self.clusters])
        panels = centre = None
        if kept := self.panels:
            panels = Panels(of, np.array(kept.cells), kept.worth_cells, kept.prior_cells)
            centre = np.array(kept.centre)
        return Prior(self.alpha, self.alpha_per_cell, 0, panels, centre, programme, self.rare_alpha)


def _misfit(
    modelled: sparse.csr_array, cells: Floats, theta: Floats, beta: Floats, outside_share: float
) -> Floats:
    """The squared Hellinger distance of each tube of one panel, and what counting could give."""
    squared, noise = np.empty((2, len(cells)))
    for start in range(0, len(cells), BLOCK):
        block = slice(start, start + BLOCK)
        inside, total = modelled[block].toarray(), cells[block, None]
        observed = np.column_stack([inside, cells[block] - inside.sum(axis=1)]) / total
        expected = (1 - outside_share) * theta[block] @ beta
        expected = np.column_stack([expected, np.full(len(inside), outside_share)])
        squared[block] = ((np.sqrt(observed) - np.sqrt(expected)) ** 2).sum(axis=1) / 2
        noise[block] = _counting_noise(expected * total) / cells[block]
    return np.array([squared, noise])


def _counting_noise(expected: Floats) -> Floats:
    """A high value (mean + 2 sd) of Σ (√count − √expected)² / 2 over each row's Poisson counts."""
    grid = np.geomspace(1e-4, 100, 61)
    outcomes = np.arange(200)[:, None]
    chances = np.exp(outcomes * np.log(grid) - gammaln(outcomes + 1) - grid)
    terms = (np.sqrt(outcomes) - np.sqrt(grid)) ** 2 / 2
    mean = (chances * terms).sum(axis=0)
    variance = (chances * terms**2).sum(axis=0) - mean**2
    spread = np.sqrt(np.interp(expected, grid, variance).sum(axis=1))
    return np.interp(expected, grid, mean).sum(axis=1) + 2 * spread


def poor_fit_threshold(held_out: Floats, patients: int) -> float:
    """A distance that few ordinary new samples exceed, from those of held-out samples.

    It is the larger of two bounds. The conformal quantile holds whatever the distribution, but
    needs some twenty patients; the normal prediction bound covers smaller cohorts.
    """
    level = min((1 - FLAGGED_SHARE) * (patients + 1) / patients, 1)
    spread = np.median(np.abs(held_out - np.median(held_out))) / ndtri(0.75)
    spread *= np.sqrt(1 + 1 / patients)
    normal = np.median(held_out) + stdtrit(patients - 1, 0.99) * spread
    return float(max(np.quantile(held_out, level), normal))


class Topics(Frozen):
    """The topic model, with the tables that describe it as they were at training."""

    model: FrozenTopics
    topics: Columns
    topic_clusters: Columns
