"""Measure the test of topic content on planted cohorts and on the melanoma counts.

python benchmarks/topic_content.py [CASE ...] [--cohorts N] [--seed FIRST]

Cohorts are those of `planted_counts`: 3 topics, 20 clusters, 100,000 cells, and a scatter of 0.25
that each patient keeps. In every one θ differs too: the odds of one topic are tripled on the
second side. The doubled cluster is drawn from those that have most of their cells in one topic.
The method was settled on seeds under 2,000, so the default seeds are fresh.
"""

import argparse
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from cytotopics.simulate.counts import planted_counts
from cytotopics.stats.content.table import topic_content
from cytotopics.study.design import Design, Group
from cytotopics.topics import TopicModel

DATA = Path(os.environ.get("CYTOTOPICS_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Case:
    """Two visits of each patient if `within`, or else two groups of patients with one sample."""

    within: bool
    lasting: float = 0.25  # the scatter that a patient keeps
    passing: float = 0.0  # and that of each visit
    fold: int = 2
    patients: int = 50
    cells: tuple[int, int] = (100_000, 100_000)  # on each side
    odds: tuple[float, float] = (1, 3)  # by which one topic's are multiplied on each side
    together: float = 0.0  # a further scatter, common to four clusters, that no topic describes
    shared: bool = False  # the doubled cluster has only a fifth to a half of its cells in the topic


CASES = {
    "within": Case(True),
    "between": Case(False),
    "within-0.5": Case(True, 0.4, 0.3),
    "between-0.5": Case(False, 0.5),
    "within-8": Case(True, 0.2, 0.15, patients=8),
    "between-24": Case(False, patients=24),
    "within-16": Case(True, 0.2, 0.15, patients=16),
    "yield": Case(False, cells=(20_000, 1_000)),
    "switched-on": Case(True, 0.2, 0.15, odds=(0.03, 2)),
    "missed-topic": Case(False, together=0.3),
    "shared": Case(False, shared=True),
    "sixfold": Case(False, fold=6),
}


def cohort(case, fold, seed):
    """The design, the counts, the true β, and the topic and cluster that change by `fold`."""
    rng = np.random.default_rng([seed, fold])
    planted = planted_counts(3, patients=case.patients, visits=1 + case.within, seed=seed)
    theta, beta = planted.theta.to_numpy().copy(), planted.beta.to_numpy()
    patient, side = pd.factorize(planted.patients)[0], np.arange(len(theta)) % 2
    theta[:, rng.integers(3)] *= np.array(case.odds)[side]
    theta /= theta.sum(axis=1, keepdims=True)
    parts = theta.mean(axis=0)[:, None] * beta / (theta.mean(axis=0) @ beta)
    drawn = (parts > 0.2) & (parts < 0.5) if case.shared else parts > 0.5
    topic, cluster = rng.choice(np.argwhere(drawn & (theta.mean(axis=0) @ beta > 0.002)))
    changed = beta.copy()
    changed[topic, cluster] *= fold
    changed[topic] /= changed[topic].sum()
    shares = np.where(side[:, None], theta @ changed, theta @ beta)
    shares *= rng.lognormal(0, case.lasting, (case.patients, beta.shape[1]))[patient]
    shares *= rng.lognormal(0, case.passing, shares.shape)
    if case.together:
        shares[:, rng.choice(20, 4, replace=False)] *= rng.lognormal(
            0, case.together, (len(side), 1)
        )
    cells = np.ceil(np.array(case.cells)[side] * rng.lognormal(0, 0.6, len(side))).astype(int)
    counts = rng.multinomial(cells, shares / shares.sum(axis=1, keepdims=True))
    counts = pd.DataFrame(counts, planted.counts.index, planted.counts.columns)
    groups = None if case.within else pd.Series(side, planted.patients.to_numpy())
    design = design_of(planted.patients, planted.times, groups)
    return design, counts, planted.beta, topic, counts.columns[cluster]


def design_of(patients, times, groups=None):
    outcomes = () if groups is None else (Group("group", groups.astype(str), ("0", "1")),)
    samples = pd.DataFrame({"patient": patients, "time": times})
    return Design(samples, tuple(sorted(set(times))), outcomes)


def plain_fit(counts):
    counts = counts.loc[:, counts.sum() >= 0.001 * counts.sum().sum()]
    model = TopicModel(3).fit(counts)
    theta = model.transform(counts)
    return theta, pd.DataFrame(model.components_, theta.columns, counts.columns)


def content(design, counts, theta, beta):
    return topic_content(design, "group" if design.outcomes else "time", counts, theta, beta).table


def score(case, fold, seed):
    design, counts, true, topic, cluster = cohort(case, fold, seed)
    theta, beta = plain_fit(counts)
    table = content(design, counts, theta, beta)
    found = table[table["q"] < 0.05]
    if fold == 1:
        return {"any, θ only": len(found) > 0}
    partners = linear_sum_assignment(cdist(np.sqrt(true[beta.columns]), np.sqrt(beta)))[1]
    pair = beta.index[partners[topic]], cluster
    row = table.set_index(["topic", "cluster"]).reindex([pair]).iloc[0]
    hit, others = (
        row["q"] < 0.05,
        found[(found["topic"] != pair[0]) | (found["cluster"] != cluster)],
    )
    return {
        "found": hit,
        "without rival": hit and not row["rivals"],
        "named as rival": not hit and any(pair in each for each in found["rivals"]),
        "wrong topic, unsaid": any(
            pair not in x for x in others["rivals"][others["cluster"] == cluster]
        ),
        "other cluster": (others["cluster"] != cluster).any(),
        "fold": np.exp(row["log_fold"]) if hit else np.nan,
        "covered": float(row["low"] <= np.log(fold) <= row["high"]) if hit else np.nan,
    }


def melanoma(seeds):
    """By time, and three times with nothing to find.

    Patients are dealt into two groups; each one's visits are shuffled; or θ keeps its course, and
    each patient is given the departures from the topics of another, with the visits shuffled.
    """
    table = pd.read_csv(DATA / "melanoma" / "supplementary_s1.csv", index_col=0)
    table = table.dropna(subset="cluster0")
    counts, patients, times = table.filter(regex="^cluster"), table["PatientID"], table["Timepoint"]
    given = counts, *plain_fit(counts)
    by_time = content(design_of(patients.astype(str), times), *given)
    print(by_time.nsmallest(5, "p").round(3).to_string())
    rates, who = [], patients.astype(str)
    fitted = (given[1] @ given[2]).to_numpy()
    # Softened, as the ratio is wild where the model expects next to nothing.
    floor, shares = (
        fitted.mean(axis=0) / 10,
        counts[given[2].columns].div(counts.sum(axis=1), axis=0),
    )
    strays = ((shares + floor) / (fitted + floor)).groupby(who)
    donors = [each.to_numpy() for _, each in strays if len(each) == 3]
    for rng in map(np.random.default_rng, seeds):
        groups = pd.Series(rng.permutation(who.nunique()) % 2, who.unique())
        visits = times.groupby(who).transform(lambda x, rng=rng: rng.permutation(x))
        designs = design_of(who, times, groups), design_of(who, visits)
        tables = [content(design, *given) for design in designs]
        made = fitted.copy()
        for rows in strays.indices.values():
            made[rows] *= rng.permutation(donors[rng.integers(len(donors))])[: len(rows)]
        made = rng.multinomial(counts.sum(axis=1).astype(int), made / made.sum(axis=1)[:, None])
        made = pd.DataFrame(made, shares.index, shares.columns)
        tables.append(content(design_of(who, times), made, *plain_fit(made)))
        rates.append([(table["q"] < 0.05).any() for table in tables])
        rates[-1].append(doubled_is_found(designs[1], *given, rng))
    *false, power = np.mean(rates, axis=0).round(3).tolist()
    print(f"Any deviation with shuffled groups, visits, scatter: {false}. Doubling found: {power}")


def doubled_is_found(design, counts, theta, beta, rng):
    """At visit B, a topic's part of one of its own clusters is doubled."""
    parts = beta.mul(theta.mean(), axis=0) / (theta.mean() @ beta)
    own = parts.stack().loc[lambda part: part > 0.5].index
    topic, cluster = pair = own[rng.integers(len(own))]
    gain = theta[topic] * beta.loc[pair] / (theta @ beta)[cluster] * (design.samples["time"] == "B")
    counts = counts.assign(**{cluster: (counts[cluster] * (1 + gain)).round()})
    theta, refitted = plain_fit(counts)
    topic = refitted.index[cdist(beta.loc[[topic]], refitted[beta.columns]).argmin()]
    found = content(design, counts, theta, refitted).query("q < 0.05 and term == 'B vs A'")
    return (topic, cluster) in zip(found["topic"], found["cluster"], strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "melanoma"])
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2000)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.cohorts)
    for name in options.cases:
        if name == "melanoma":
            melanoma(seeds)
            continue
        case = CASES[name]
        scores = pd.DataFrame(
            [score(case, 1, seed) | score(case, case.fold, seed) for seed in seeds]
        )
        summary = scores.astype(float).mean().round(3).to_dict()
        print(name, summary | {"fold": round(float(scores["fold"].median()), 2)}, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        main()
