"""How long each step of a run took, beside the least that this machine could do it in.

That is the time to read the bytes that the step must see, and to do its matrix products at the
rate of a large one in BLAS, both on every core.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cytotopics.cells.clustering.neighbours import CELLS_PER_LIST, PROBES
from cytotopics.cells.clustering.rules import SKETCH_CELLS
from cytotopics.cells.clustering.sketch import POOL_CELLS
from cytotopics.cells.clustering.step import Cluster
from cytotopics.cells.clustering.training import BATCH, MOST_STEPS
from cytotopics.runner.input_files import digests_of
from cytotopics.store.folder import open_results
from cytotopics.threads import map_threads

SIDE = 2048
# Each part of a run, with the names of its steps in `run.json`.
PARTS = {
    "quality control": ("finite values", "quality control"),
    "cleanup": ("drawing events", "fitting the cleanup", "cleanup"),
    "stains": ("checking stains", "summaries", "plotting compensation"),
    "alignment": ("finding peaks", "aligning peaks"),
    "cell types": ("finding cell types", "typing cells"),
    "finding clusters": ("pooling cells", "finding clusters"),
    "labelling": ("labelling cells", "writing cells"),
    "marker levels": ("finding cuts", "marker levels"),
}


def seconds_for(function: Callable[[Any], object], items: Sequence[Any]) -> float:
    start = time.perf_counter()
    with threadpool_limits(1):
        map_threads(function, items, cpu_count())
    return time.perf_counter() - start


def read_through(path: Path) -> None:
    buffer = bytearray(1 << 18)
    with path.open("rb") as file:
        while file.readinto(buffer):
            pass


def against_limits(cohort: Path, out: Path, seconds: float) -> pd.DataFrame:
    results, files = open_results(out), sorted((cohort / "fcs").glob("*"))
    spent = pd.DataFrame(each["steps"] for each in results.record["stages"].values()).sum()
    table = {"fingerprints": seconds_for(digests_of, files)}
    table |= {part: spent.reindex(steps).sum() for part, steps in PARTS.items()}
    table["starting, checks, draws and tables"] = seconds - sum(table.values())

    reading, square = seconds_for(read_through, files), np.ones((SIDE, SIDE), np.float32)
    rate = 8 * SIDE**3 / seconds_for(square.dot, [square] * 8)
    labeller, cells = results.model("clusters", Cluster).found.labeller, results.table("counts")
    cells = cells.set_index("sample").to_numpy().sum()
    unmixing = cells * len(labeller.markers) ** 2 / rate
    network = sum(layer.weights.size for layer in labeller.layers) / rate
    neighbours = SKETCH_CELLS * PROBES * CELLS_PER_LIST * len(labeller.markers) / rate
    limits = dict.fromkeys(["fingerprints", *PARTS], reading)
    limits["labelling"] += unmixing + cells * network
    limits["finding clusters"] += neighbours + (3 * MOST_STEPS * BATCH + POOL_CELLS) * network
    limits["marker levels"] += unmixing
    table["all, in one pass"], limits["all, in one pass"] = (
        seconds,
        limits["labelling"] + limits["finding clusters"] - reading,
    )
    gigabytes = sum(path.stat().st_size for path in files) / 1e9
    print(f"Reading: {gigabytes / reading:.1f} GB/s. Products: {2 * rate / 1e9:.0f} GFLOP/s")
    found = pd.DataFrame({"seconds": pd.Series(table), "limit": pd.Series(limits)}, list(table))
    return found.assign(times=found["seconds"] / found["limit"])
