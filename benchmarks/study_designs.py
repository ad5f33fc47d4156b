"""Simulated studies of each design, as counts drawn from known absolute numbers.

There are 20 clusters, from 0.05% to 20% of the cells. The first 15 form three programmes of five,
which move together. Clusters differ in how much they scatter, later visits scatter more, and a
patient's successive visits are alike.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.study.design import Design, Group, Measure, Survival

CLUSTERS = [f"c{number:02}" for number in range(1, 21)]
PROGRAMMES = np.vstack([np.repeat(np.eye(3), 5, axis=0), np.zeros((5, 3))]).T
RATIOS = {"ratio": (["c01", "c02"], ["c06"])}


@dataclass
class Layout:
    """A design, and by sample: where an effect would act, and what else moves the programmes."""

    design: Design
    exposure: np.ndarray
    outcome: str = "x"
    drift: np.ndarray | float = 0.0
    cells: np.ndarray | float = 20_000
    fold: float = 2.0


def grid(patients, visits=("",), conditions=("",)):
    rows = [(f"P{p:02}", v, c) for p in range(patients) for v in visits for c in conditions]
    samples = pd.DataFrame(rows, columns=["patient", "time", "condition"])
    samples.index = pd.Index([f"S{i:03}" for i in range(len(rows))], name="sample")
    return Design(samples, tuple(visits), conditions=tuple(conditions))


def with_group(design, codes, name="x", levels=("no", "yes"), **options):
    """Add an outcome from one code for each patient, or for each sample if it varies."""
    index = design.samples.index if options.get("varies") else design.patients
    group = Group(name, pd.Series(np.take(levels, codes), index), tuple(levels), **options)
    return replace(design, outcomes=(*design.outcomes, group))


def with_batches(design, codes):
    return replace(design, samples=design.samples.assign(batch=[f"b{code}" for code in codes]))


def missing_some(rng, design, share):
    return design.of(design.samples.index[rng.random(len(design.samples)) >= share])


def plain(rng, sizes=(20, 20), fold=2.0):
    arm = np.repeat([0, 1], sizes)
    return Layout(with_group(grid(len(arm)), arm), arm, fold=fold)


def by_age(rng):
    age = rng.normal(0, 1, 40)
    arm = (age + rng.normal(0, 0.7, 40) > 0).astype(int)
    design = with_group(grid(40), arm)
    covariates = pd.DataFrame({"age": 60 + 10 * age}, design.samples.index)
    return Layout(replace(design, covariates=covariates), arm, drift=0.6 * age)


def by_batch(rng):
    layout = plain(rng)
    batch = np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    return replace(layout, design=with_batches(layout.design, batch), drift=1.0 * batch)


def unequal_yield(rng, sizes=(20, 20), cells=(100_000, 150)):
    layout = plain(rng, sizes)
    return replace(layout, cells=np.take(cells, layout.exposure))


def three_levels(rng):
    level = np.repeat([0, 1, 2], [20, 12, 8])
    return Layout(with_group(grid(40), level, levels=(*"abc",)), level == 1)


def dose(rng):
    level = np.repeat(np.arange(4), 4)
    design = with_group(grid(16), level, levels=("0", "1", "10", "100"), ordered=True)
    return Layout(design, level / 3, fold=3.0)


def measure(rng):
    design, logs = grid(40), rng.normal(0, 1, 40)
    outcome = Measure("x", pd.Series(np.exp(logs), design.patients))
    return Layout(replace(design, outcomes=(outcome,)), logs / 2)


def two_outcomes(rng):
    first, second = np.arange(32) % 2, np.arange(32) // 16
    design = with_group(with_group(grid(32), first, "a"), second, "b")
    design = replace(design, interactions=(("a", "b"),))
    return Layout(design, first * second, "a × b", drift=0.4 * (first + second), fold=3.0)


def over_time(rng, patients=14, visits=("pre", "post")):
    design = missing_some(rng, grid(patients, visits), 0.05)
    return Layout(design, design.positions[1] > 0, "", fold=1.5)


def course(rng, patients=30, visits=3):
    """Everyone changes over time, and a tenth of the visits are missed."""
    design = with_group(grid(patients, [f"V{v}" for v in range(visits)]), np.arange(patients) % 2)
    design = missing_some(rng, design, 0.1)
    treated = (design.by_sample(design.outcomes[0]) == "yes").to_numpy()
    later = design.positions[1] > 0
    return Layout(design, treated & later, drift=0.4 * later)


def stimulated(rng):
    design = grid(16, ("week 0", "week 4"), ("resting", "stimulated"))
    return Layout(design, design.positions[2], "", fold=1.5)


def response_to_stimulus(rng):
    """The stimulus works, and works better in one batch, which holds most of one group."""
    arm, batch = np.arange(30) // 15, np.repeat([0, 1, 0, 1], [12, 3, 3, 12])
    design = with_group(grid(30, conditions=("resting", "stimulated")), arm)
    patient, _, tube = design.positions
    drift = tube * (0.3 + 0.4 * batch[patient])
    return Layout(with_batches(design, batch[patient]), tube * arm[patient], drift=drift)


def flares(rng, patients=20, visits=3):
    """Flares run in spells, and are commoner at the first visit, where the cells differ anyway."""
    design = grid(patients, [f"V{v}" for v in range(visits)])
    first = design.positions[1] == 0
    state = (_spells(rng, (patients, visits)).ravel() + 0.7 * first > 0.3).astype(int)
    return Layout(with_group(design, state, varies=True), state, drift=0.4 * first, fold=1.5)


def crossover(rng):
    """Two periods in sequences of unequal size. The second period was run in another batch."""
    design = grid(12, ("V1", "V2"))
    patient, period, _ = design.positions
    drug = ((patient < 4) == period).astype(int)
    design = with_batches(with_group(design, drug, varies=True), period)
    return Layout(design, drug, drift=0.5 * period, fold=1.5)


def survival(rng):
    """Age shortens life and moves the cells. Eight patients were also seen at screening."""
    design = grid(60, ("screening", "baseline"))
    design = design.of(design.samples.index[(design.positions[0] < 8) | (design.positions[1] == 1)])
    age, frailty, patient = rng.normal(0, 1, 60), rng.normal(0, 1, 60), design.positions[0]
    death, end = rng.exponential(20 * np.exp(-0.5 * age - frailty)), rng.uniform(10, 40, 60)
    duration, event = (pd.Series(x, design.patients) for x in (np.fmin(death, end), death < end))
    covariates = pd.DataFrame({"age": 60 + 10 * age[patient]}, design.samples.index)
    outcomes = (Survival("x", duration, event.astype(float)),)
    design = replace(design, outcomes=outcomes, covariates=covariates)
    return Layout(design, frailty[patient], drift=0.6 * age[patient])


LAYOUTS = {
    "plain": plain,
    "age": by_age,
    "batch": by_batch,
    "three_a_group": partial(plain, sizes=(3, 3), fold=8.0),
    "unequal_yield": unequal_yield,
    "few_of_low_yield": partial(unequal_yield, sizes=(34, 6)),
    "three_of_low_yield": partial(unequal_yield, sizes=(3, 3), cells=(20_000, 500)),
    "half_the_yield": partial(unequal_yield, cells=(2_000, 1_000)),
    "five_against_forty": partial(plain, sizes=(40, 5), fold=3.0),
    "three_levels": three_levels,
    "dose": dose,
    "measure": measure,
    "two_outcomes": two_outcomes,
    "pre_and_post": over_time,
    "course": course,
    "long_course": partial(course, patients=12, visits=8),
    "stimulated": stimulated,
    "response_to_stimulus": response_to_stimulus,
    "flares": flares,
    "long_flares": partial(flares, patients=10, visits=8),
    "crossover": crossover,
    "survival": survival,
}


def _spells(rng, shape):
    """Unit normals whose neighbours along the second axis correlate 0.6."""
    draws = rng.normal(0, 1, shape)
    for step in range(1, shape[1]):
        draws[:, step] = 0.6 * draws[:, step - 1] + 0.8 * draws[:, step]
    return draws


def draw_counts(rng, layout, changed=(), fold=None):
    """Cells by sample and cluster. The `changed` clusters are `fold` times as many if exposed."""
    design = layout.design
    patient, visit, _ = design.positions
    loads = np.vstack([PROGRAMMES * 0.5, np.diag(0.35 * rng.lognormal(0, 0.3, 20))])
    patients, size = len(design.patients), (len(design.patients), len(design.visits), len(loads))
    factors = rng.normal(0, 1, (patients, len(loads)))[patient]
    factors += (0.3 + 0.2 * (visit > 0))[:, None] * _spells(rng, size)[patient, visit]
    factors += rng.normal(0, 0.2, factors.shape)
    sizes = np.append(rng.lognormal(0, 0.7, 18), [0.06, 0.012])
    logs = np.log(sizes) + factors @ loads
    logs += np.multiply.outer(layout.drift, PROGRAMMES[1] - 0.5 * PROGRAMMES[2])
    logs += np.outer(layout.exposure, np.isin(CLUSTERS, changed)) * np.log(fold or layout.fold)
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    cells = layout.cells * rng.lognormal(0, 0.3, len(shares))
    return pd.DataFrame(rng.multinomial(cells.astype(int), shares), design.samples.index, CLUSTERS)
