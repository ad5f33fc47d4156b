"""Label a billion cells on a local Dask cluster of two workers, and fewer, to see the time grow.

    python benchmarks/billion.py [--copies 6 57] [--scale 1.0]

The benchmark cohort's files are listed again under other names. Every listing is worked on anew,
but a file is checked and fingerprinted once, and comes from the system's cache of the disk.
"""

import argparse
import resource
import shutil
from pathlib import Path

import pandas as pd
from cohort import STUDY, count_cells, write_cohort
from distributed import Client, LocalCluster
from measure import COMMAND, run_measured

WORKERS = 2


def write_copies(cohort: Path, copies: int) -> Path:
    samples = pd.read_csv(cohort / "samples.csv")
    renamed = [
        samples.assign(**{key: samples[key] + f"_{copy}" for key in ("sample", "patient")})
        for copy in range(copies)
    ]
    pd.concat(renamed).to_csv(cohort / "copies.csv", index=False)
    (cohort / "copies.toml").write_text(STUDY.format(seed=0, table="copies.csv"))
    return cohort / "copies.toml"


def peak_gb() -> float:
    """Of this process, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run_copies(cohort: Path, copies: int) -> dict[str, float]:
    study, out = write_copies(cohort, copies), cohort / "results-copies"
    shutil.rmtree(out, ignore_errors=True)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=WORKERS, **local) as cluster, Client(cluster) as client:
        where = ["--out", out, "--scheduler", cluster.scheduler_address]
        usage = run_measured([COMMAND, "run", study, "--until", "cluster", *where])
        worker = max(client.run(peak_gb).values())
    cells = copies * count_cells(cohort)
    return {
        "million cells": cells / 1e6,
        "million labelled": pd.read_csv(out / "tables" / "clusters.csv")["cells"].sum() / 1e6,
        "seconds": usage.seconds,
        "µs per cell": 1e6 * usage.seconds / cells,
        "worker's peak GB": worker,
        "command's peak GB": usage.peak_gb,
        "GB on disk": sum(path.stat().st_size for path in out.rglob("*")) / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--copies", type=int, nargs="+", default=[6, 57])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each sample's size")
    options = parser.parse_args()
    for copies in options.copies:
        row = run_copies(write_cohort(options.scale), copies)
        print(", ".join(f"{name} {value:.2f}" for name, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
