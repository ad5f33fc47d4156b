"""Topics have no identity of their own, so two fits are compared after matching them."""

import numpy as np
import scipy

from cytotopics.topics.count_matrix import Floats, Indices

SAME_TOPIC = 0.5  # a matched pair that is less alike than this is two different topics


def topic_names(k: int) -> list[str]:
    return [f"topic_{number + 1}" for number in range(k)]


def similarity(first: Floats, second: Floats, abundance: Floats) -> Floats:
    """The cosine between each topic of one β and each of another, on (β − w) / √w.

    Taking away the cohort's abundance w leaves what sets a topic apart. Without that, any two
    topics look alike because both are rich in the common clusters.
    """
    return _directions(first, abundance) @ _directions(second, abundance).T


def match(first: Floats, second: Floats, abundance: Floats) -> tuple[Indices, Indices, Floats]:
    """Pair topics one to one: rows of `first` in order, their rows of `second`, their cosines."""
    cosines = similarity(first, second, abundance)
    rows, partners = scipy.optimize.linear_sum_assignment(cosines, maximize=True)
    return rows, partners, np.clip(cosines[rows, partners], -1, 1)


def counterparts(first: Floats, second: Floats, abundance: Floats) -> dict[int, int]:
    """For each topic of `first` that is also in `second`, its row there."""
    pairs = zip(*match(first, second, abundance), strict=True)
    return {int(row): int(partner) for row, partner, cosine in pairs if cosine >= SAME_TOPIC}


def _directions(beta: Floats, abundance: Floats) -> Floats:
    departures = (beta - abundance) / np.sqrt(np.where(abundance > 0, abundance, np.inf))
    return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-12)
