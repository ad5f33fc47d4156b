"""What the clustering benchmarks measure: time, memory, and agreement with known labels."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

COMMAND = Path(sys.executable).with_name("cytotopics")
SECONDS_BETWEEN_LOOKS = 0.05
LOOKS_AT_FAMILY = 10


class Usage(NamedTuple):
    seconds: float
    peak_gb: float


def run_measured(command: Sequence[object]) -> Usage:
    """Run a command, and watch the resident memory of all its processes together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    for look in count():
        if process.poll() is not None:
            break
        with suppress(psutil.NoSuchProcess):
            if look % LOOKS_AT_FAMILY == 0:  # finding children takes a share of a core
                family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(SECONDS_BETWEEN_LOOKS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, peak / 1e9)


def matched_f1(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each population's F1 with its cluster in the best one-to-one matching; 0 if it has none."""
    table = contingency_matrix(truth, labels)
    scores = 2 * table / (table.sum(axis=0) + table.sum(axis=1)[:, None])
    populations, clusters = linear_sum_assignment(scores, maximize=True)
    matched = np.zeros(len(table))
    matched[populations] = scores[populations, clusters]
    return matched


def quality(truth: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    scores = matched_f1(truth, labels)
    return {
        "clusters": len(np.unique(labels)),
        "ARI": adjusted_rand_score(truth, labels),
        "mean F1": scores.mean(),
        "rarest F1": scores[np.unique(truth, return_counts=True)[1].argmin()],
    }
