"""Groups of patients whose topics follow a like course (Peng et al. 2023)."""

from dataclasses import dataclass

import numpy as np
import scipy

from cytotopics.notices import Notice, notice
from cytotopics.stats.guards import Levels

MAX_CHOSEN_GROUPS = 6
PATIENTS_PER_CHOSEN_GROUP = 3
RESAMPLES = 200


@dataclass(frozen=True)
class PatientGroups:
    """`grouped` marks the cohort's patients who have a group; the other fields cover only them.

    Groups are numbered from 0, largest first.
    """

    grouped: np.ndarray
    distances: np.ndarray
    tree: np.ndarray
    codes: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"group_{code + 1}" for code in range(self.codes.max() + 1)]

    @property
    def levels(self) -> Levels:
        codes = np.full(len(self.grouped), -1)
        codes[self.grouped] = self.codes
        return Levels(codes, self.names)

    def stability(self, rng: np.random.Generator) -> np.ndarray:
        """Each group's mean Jaccard overlap with its best match among resampled patients.

        After Hennig (2007), who reads 0.75 as a stable group and 0.5 as a dissolved one.
        """
        n, k = len(self.codes), len(self.names)
        overlaps, times = np.zeros(k), np.zeros(k)
        for _ in range(RESAMPLES):
            drawn = np.unique(rng.integers(n, size=n))
            if len(drawn) < 2:
                continue
            again = _cut(_tree(self.distances[np.ix_(drawn, drawn)]), min(k, len(drawn)))
            both = np.bincount(self.codes[drawn] * k + again, minlength=k * k).reshape(k, k)
            either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
            overlaps += (both / np.maximum(either, 1)).max(axis=1)
            times += both.any(axis=1)
        return overlaps / times


def group_patients(theta: np.ndarray, k: int | None) -> PatientGroups | Notice:
    """Cluster patients by complete linkage, or give the reason why they cannot be.

    `theta` is topics x patients x visits, NaN where missed. Patients seen once in a study of
    several visits are left out. Without `k`, the best mean silhouette decides.
    """
    if len(theta) == 0:
        return notice("no_topics")
    seen = ~np.isnan(theta[0])
    grouped = seen.sum(axis=1) >= min(2, max(1, seen.any(axis=0).sum()))
    n = int(grouped.sum())
    needed = k + 1 if k else 2 * PATIENTS_PER_CHOSEN_GROUP
    if n < needed:
        return notice("few_courses" if seen.shape[1] > 1 else "few_to_group", needed=needed, n=n)
    distances = _distances(theta[:, grouped])
    tree = _tree(distances)
    distinct = 1 + int((tree[:, 2] > 0).sum())
    if distinct < (k or 2):
        return notice("too_alike")
    most = min(MAX_CHOSEN_GROUPS, n // PATIENTS_PER_CHOSEN_GROUP, distinct)
    cuts = [_cut(tree, size) for size in ([k] if k else range(2, most + 1))]
    cuts = list(filter(_divides, cuts)) or cuts
    codes = max(cuts, key=lambda cut: _silhouette(distances, cut))
    _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
    return PatientGroups(grouped, distances, tree, np.lexsort((first, -sizes)).argsort()[codes])


def _distances(theta: np.ndarray) -> np.ndarray:
    """Euclidean over shared visits, scaled up to all visits, as R's `dist`.

    Two patients who share no visit are compared on their means over visits.
    """
    seen = ~np.isnan(theta[0])
    squares = np.nansum(
        [scipy.spatial.distance.cdist(visit, visit, "sqeuclidean") for visit in theta.T], axis=0
    )
    shared = seen @ seen.T.astype(float)
    means = np.nanmean(theta, axis=2).T
    apart = scipy.spatial.distance.cdist(means, means, "sqeuclidean")
    return np.sqrt(seen.shape[1] * np.where(shared > 0, squares / np.maximum(shared, 1), apart))


def _tree(distances: np.ndarray) -> np.ndarray:
    return scipy.cluster.hierarchy.linkage(
        scipy.spatial.distance.squareform(distances, checks=False), "complete"
    )


def _cut(tree: np.ndarray, k: int) -> np.ndarray:
    """Undo the last k - 1 merges. Going by their order, not height, gives k groups despite ties."""
    n = len(tree) + 1
    top = np.arange(2 * n - k)
    top[tree[: n - k, :2].astype(int)] = np.arange(n, 2 * n - k)[:, None]
    for _ in range(n.bit_length()):
        top = top[top]
    return np.unique(top[:n], return_inverse=True)[1]


def _silhouette(distances: np.ndarray, codes: np.ndarray) -> float:
    """The mean silhouette, in which a patient who is a group alone counts as 0."""
    members = codes[:, None] == np.unique(codes)
    sums, sizes = distances @ members, members.sum(axis=0)
    others = members @ sizes - 1
    own, nearest = sums[members] / np.maximum(others, 1), (sums / sizes + 1e300 * members).min(1)
    return float(np.mean((others > 0) * (nearest - own) / np.maximum(own, nearest).clip(1e-300)))


def _divides(codes: np.ndarray) -> bool:
    """Setting one outlier apart from everyone else has a fine silhouette, but groups nobody."""
    return bool((np.bincount(codes) >= PATIENTS_PER_CHOSEN_GROUP).sum() >= 2)
