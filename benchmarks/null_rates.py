"""How often does a study of each design give a finding when there is nothing to find?

    python benchmarks/null_rates.py [--cohorts 1000] [--designs plain age batch ...] [--populations]

For each kind of feature, it prints the share of cohorts with any finding on an outcome that does
nothing. Then one programme of five clusters is made to change, in a quarter as many cohorts, for
the power. Beside each figure stands that of the supporting tests, judged by `q_outcome`.
With --populations, the kinds are cell types, gates, absolute counts and marker levels.

The exit status is 1 if a primary rate is over 7.5%. The real designs read CYTOTOPICS_DATA.
"""

import argparse
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from cohort import DATA
from single_tests import LEVEL, LIMIT
from study_designs import CLUSTERS, LAYOUTS, RATIOS, draw_counts, grid, with_group
from study_populations import draw_populations
from threadpoolctl import threadpool_limits

from cytotopics.features import POPULATION_KINDS, study_features
from cytotopics.notices import notice
from cytotopics.seeds import rng_for
from cytotopics.stats.effect_table import effect_table, subject_of
from cytotopics.stats.primary.answers import primary_tests
from cytotopics.stats.statistics import supporting_tests
from cytotopics.stats.study_tests import StudyTests
from cytotopics.stats.visit_values import VisitValues
from cytotopics.study.design import Design, Group, Survival
from cytotopics.topics import TopicModel

KINDS = ["topic", "cluster", "ratio", *POPULATION_KINDS]
MELANOMA_RATIOS = {"ratio": (["cluster3", "cluster5"], ["cluster6"])}


def fitted(counts, ratios, k=3):
    common = counts.loc[:, counts.sum() > 0.001 * counts.sum().sum()]
    return study_features(TopicModel(k).fit_transform(common), counts, ratios)


def simulated(name, rng, changed=(), populations=False):
    """A design, its features with topics fitted afresh, and the outcomes to judge."""
    layout = LAYOUTS[name](rng)
    counts = draw_counts(rng, layout, changed)
    sets = draw_populations(rng, layout, counts, changed) if populations else fitted(counts, RATIOS)
    return layout.design, sets, [layout.outcome]


@cache
def melanoma():
    table = pd.read_csv(DATA / "melanoma" / "supplementary_s1.csv", index_col="SampleID")
    table = table.dropna(subset="Timepoint")
    counts = table.filter(regex="^cluster").astype(int)
    samples = pd.DataFrame({"patient": table["PatientID"], "time": table["Timepoint"]})
    return table, counts, Design(samples, ("A", "B", "C")), fitted(counts, MELANOMA_RATIOS)


def shuffled_melanoma(rng):
    """The real samples, with each patient given another's clinical record."""
    table, _, design, features = melanoma()
    clinical = table.groupby("PatientID").first()
    clinical = clinical.set_axis(rng.permutation(clinical.index))
    outcomes = (
        Group("toxicity", clinical["irAE > grade 2"], ("N", "Y")),
        Group("immunotype", clinical["Immunotype"], ("LAG-", "LAG+", "PRO")),
        Survival("OS", clinical["OSmos"], clinical["OSevent"]),
        Survival("PFS", clinical["PFSmos"], clinical["PFSevent"]),
    )
    return replace(design, outcomes=outcomes), features, [each.name for each in outcomes]


def drawn_melanoma(rng, per_group, cells=None):
    """Two groups of real baseline samples. `cells` thins the second group's."""
    table, counts, *_ = melanoma()
    counts = rng.permutation(counts[table["Timepoint"] == "A"].to_numpy())[: 2 * per_group]
    if cells:
        counts[per_group:] = [rng.multivariate_hypergeometric(x, cells) for x in counts[per_group:]]
    design = with_group(grid(2 * per_group), np.repeat([0, 1], per_group))
    counts = pd.DataFrame(counts, design.samples.index, table.filter(regex="^cluster").columns)
    return design, fitted(counts, MELANOMA_RATIOS), ["x"]


@cache
def genera():
    counts = pd.read_csv(DATA / "crohn" / "genus_counts.tsv", sep="\t", index_col=0)
    design = grid(len(counts))
    return design, fitted(counts.set_axis(design.samples.index), {})


def shuffled_genera(rng):
    """411 gut genera, most of them mostly zero, with 28 of the 95 subjects called cases."""
    design, features = genera()
    return with_group(design, rng.permutation(len(design.patients)) // 67), features, ["x"]


REAL = {
    "melanoma": shuffled_melanoma,
    "melanoma_three": partial(drawn_melanoma, per_group=3),
    "melanoma_yield": partial(drawn_melanoma, per_group=20, cells=150),
    "genera": shuffled_genera,
}
DESIGNS = {name: partial(simulated, name) for name in LAYOUTS} | REAL


def findings(design, sets, outcomes, supporting=True):
    """By outcome and kind: whether anything passes, as primary and as supporting test."""
    plain = [each for each in sets if each.about is None]
    features = VisitValues.of(design, plain) if plain else None
    parts = list(primary_tests(design, sets, features))
    if supporting and plain:
        parts += supporting_tests(StudyTests(design, False, 6, 0), features, notice("no_topics"))
    tests = effect_table(parts, KINDS, {})
    passes = (tests[["q_primary", "q_outcome"]] < LEVEL).set_axis(["primary", "supporting"], axis=1)
    return passes.groupby([subject_of(tests).rename("outcome"), tests["kind"]]).any().loc[outcomes]


def rates(name, cohorts, seed=0, supporting=True, **planted):
    drawn = (DESIGNS[name](rng_for(seed, name, i), **planted) for i in range(cohorts))
    found = pd.concat(findings(*each, supporting) for each in drawn)
    return found.groupby(["outcome", "kind"]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--populations", action="store_true")
    options = parser.parse_args()
    over = 0
    for name in (x for x in options.designs if not (options.populations and x in REAL)):
        measure = partial(rates, name, seed=options.seed)
        if options.populations:
            measure = partial(measure, populations=True)
        table = {"null": measure(options.cohorts)}
        over += int((table["null"]["primary"] > LIMIT).sum())
        if name not in REAL:
            table["power"] = measure(options.cohorts // 4, changed=CLUSTERS[:5])
        shown = pd.concat(table, axis=1).to_string(float_format="{:.1%}".format, sparsify=False)
        print(f"\n{name}, {options.cohorts} cohorts\n{shown}", flush=True)
    print(f"\n{over} rates are above {LIMIT:.1%}.")
    return int(over > 0)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
