"""How close a run came to what was planted."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from cytotopics.effects import LEVEL


@dataclass(frozen=True)
class EffectCheck:
    """`q` is the outcome's smallest `q_primary`, in the planted topic or else in any. It is NaN if
    no test ran.
    """

    effect: str
    planted: bool
    q: float

    @property
    def right(self) -> bool:
        return self.q < LEVEL if self.planted else self.q >= LEVEL

    def __str__(self) -> str:
        if np.isnan(self.q):
            return f"{self.effect}: not tested"
        if self.planted:
            return f"{self.effect}: {'found' if self.right else 'missed'} (q = {self.q:.2g})"
        verdict = "stayed null" if self.right else "false positive"
        return f"{self.effect}: {verdict} (smallest q = {self.q:.2g})"


@dataclass(frozen=True)
class Score:
    """`matches` gives the found topic for each planted one, and `correlations` their Pearson r."""

    planted_topics: int
    found_topics: int
    matches: dict[str, str]
    correlations: dict[str, float]
    findings: tuple[EffectCheck, ...]

    @property
    def correlation(self) -> float:
        """The worst planted topic's correlation; one that has no match counts as 0."""
        return min(self.correlations.values())

    def __str__(self) -> str:
        each = ", ".join(f"{topic} {r:.3f}" for topic, r in self.correlations.items())
        lines = [
            f"Topics: {self.found_topics} found, {self.planted_topics} planted",
            f"Correlation with the planted topic fractions: {each}",
        ]
        return "\n".join([*lines, *map(str, self.findings)])


def score_against_truth(
    truth: str | PathLike[str], sample_topics: pd.DataFrame, tests: pd.DataFrame
) -> Score:
    """Compare a run's tables with the `truth/` folder of its simulated cohort.

    Topics are matched one to one by the correlation of θ over the samples that the run kept.
    `sample_topics` has the sample as its index or as a column. Print the result to read it.
    """
    found = sample_topics.set_index("sample") if "sample" in sample_topics else sample_topics
    found = found.filter(regex=r"^topic_\d+$")
    planted = pd.read_csv(Path(truth) / "theta.csv", index_col="sample").loc[found.index]
    count = planted.shape[1]
    correlations = pd.DataFrame(np.hstack([planted, found])).corr().fillna(0).to_numpy()
    correlations = correlations[:count, count:]
    pairs = list(
        zip(*scipy.optimize.linear_sum_assignment(correlations, maximize=True), strict=True)
    )
    matches = {planted.columns[i]: found.columns[j] for i, j in pairs}
    matched = {planted.columns[i]: float(correlations[i, j]) for i, j in pairs}

    findings: tuple[EffectCheck, ...] = ()
    if (listed := Path(truth) / "effects.csv").exists():
        effects = pd.read_csv(listed, keep_default_na=False)
        of_topics = tests[tests["feature"].isin(found.columns)]
        findings = tuple(_finding(effect, matches, of_topics) for _, effect in effects.iterrows())
    by_topic = dict.fromkeys(planted.columns, 0.0) | matched
    return Score(count, found.shape[1], matches, by_topic, findings)


def _finding(effect: pd.Series, matches: dict[str, str], tests: pd.DataFrame) -> EffectCheck:
    rows = tests["outcome"].fillna("") == effect["outcome"]
    if planted := bool(effect["topic"]):
        rows &= tests["feature"] == matches.get(effect["topic"])
    return EffectCheck(effect["effect"], planted, float(tests.loc[rows, "q_primary"].min()))
