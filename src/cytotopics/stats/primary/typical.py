"""The typical cluster: the course shared by the clusters that do not change."""

from collections.abc import Sequence

import numpy as np

from cytotopics.effects import LEVEL, q_values
from cytotopics.stats.primary.plan import Model

FEWEST_CLUSTERS = 3
# Eight that rise among twenty look just like twelve that fall. So the unchanged must be many more.
MOST_CHANGED = 1 / 3
NEARLY = 3 / 4
ROUNDS = 3
CLEARLY = 0.01  # under 0.05, as up to three questions are corrected together


def typical_cluster(
    logs: np.ndarray, noise: np.ndarray, common: np.ndarray, models: Sequence[Model]
) -> tuple[np.ndarray | None, int]:
    """Its log share in each specimen, or None if too many differ from it; and how many do.

    `logs` is clusters x specimens, and only the `common` clusters are averaged. If any differs
    from their mean, the search starts from those in the middle, and keeps all that agree with them.
    """
    if common.sum() < FEWEST_CLUSTERS:
        return None, 0
    used = np.any([model.used for model in models], axis=0)
    logs = logs - logs[:, used].mean(axis=1, keepdims=True)
    variances = (logs - logs[common].mean(axis=0))[:, used].var(axis=1)
    weights = 1 / np.maximum(variances, max(np.median(variances[common]), 1e-12))

    def mean_of(members: np.ndarray) -> np.ndarray:
        return np.average(logs[members], axis=0, weights=weights[members])

    def against(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimates and p-values, comparisons x clusters."""
        tests = [model.test(logs - mean_of(members), noise, moderated=True) for model in models]
        estimates, p = np.array([(each.estimate, each.p) for each in tests]).swapaxes(0, 1)
        return np.nan_to_num(estimates), np.fmin(p * len(models), 1)

    effects, p = against(common)
    if q_values(p.min(axis=0)).min() >= CLEARLY:
        return mean_of(common), 0  # setting aside those that differ by chance would flatter them
    gaps = np.abs(effects - np.median(effects[:, common], axis=1, keepdims=True)).max(axis=0)
    members = common & (gaps <= np.median(gaps[common]))
    for _ in range(ROUNDS):
        effects, p = against(members)
        differs = q_values(p.min(axis=0)) < LEVEL
        agreeing = common & ~differs
        if agreeing.sum() < 2 or (agreeing == members).all():
            break
        members = agreeing
    changed = max(
        _moved(x, differs & (own < LEVEL)).sum() for x, own in zip(effects, p, strict=True)
    )
    return (None if changed > MOST_CHANGED * len(logs) else mean_of(members)), int(changed)


def _moved(effects: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The clusters that are `shown` to differ, and those that moved nearly as far."""
    moved = shown.copy()
    for signed in (effects, -effects):
        if (clear := shown & (signed > 0)).any():
            moved |= signed > np.median(signed[clear]) * NEARLY
    return moved
