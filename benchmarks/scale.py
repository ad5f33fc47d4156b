"""Time cytotopics from raw files to labels on the benchmark cohort, beside FlowSOM and scanpy.

    python benchmarks/scale.py [--scale 1.0] [--no-peers] [--report] [--plain] [--large-file]

Our time is that of the whole command: starting Python, reading, compensating, transforming,
cleaning, clustering and writing every cell's label and the marker levels. Kernels are compiled
beforehand, and the files are in the system's cache. Memory is summed over all processes. Debris,
doublets and dead cells take time, but do not count as cells. Quality is scored on the true cells
that were labelled.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from cohort import NOT_A_CELL, STUDY, count_cells, write_cohort, write_single_file
from limits import against_limits, read_through
from measure import COMMAND, quality, run_measured
from peers import CELLS, run_peer
from sklearn.metrics import adjusted_rand_score

WARM_UP_SCALE = 0.02
LARGE_FILE_CELLS = 10_000_000


def run_ours(
    study: Path, tool: str, until: str = "cluster", again: Path | None = None
) -> tuple[dict[str, object], Path]:
    """One row of the comparison, and the results folder, which is new unless it is `again`."""
    out = again or study.with_name(f"results-{study.stem}-{until}")
    if out.exists() and not again:
        shutil.rmtree(out)
    for path in (study.parent / "fcs").iterdir():
        read_through(path)
    usage = run_measured([COMMAND, "run", study, "--out", out, "--until", until])
    cells = count_cells(study.parent)
    return {"tool": tool, "cells": cells, "seconds": usage.seconds, "peak GB": usage.peak_gb}, out


def read_labels(cohort: Path, out: Path) -> tuple[np.ndarray, np.ndarray]:
    """The true population and the found cluster of every labelled cell."""
    truths, labels = [], []
    for path in sorted((out / "cells").glob("*.parquet")):
        cells = pd.read_parquet(path)
        names = cells["cluster"].astype("category").cat
        numbers = names.categories.str.removeprefix("cluster_").to_numpy().astype(np.int16)
        truths.append(np.load(cohort / "truth" / f"{path.stem}.npy")[cells["event"]])
        labels.append(numbers[names.codes])
    return np.concatenate(truths), np.concatenate(labels)


def score(cohort: Path, out: Path) -> dict[str, float]:
    truth, labels = read_labels(cohort, out)
    real = truth != NOT_A_CELL
    kept = {"cells kept": real.sum() / count_cells(cohort), "not cells": 1 - real.mean()}
    return quality(truth[real], labels[real]) | kept


def between_seeds(one: Path, other: Path) -> float:
    """The ARI over the events that both runs labelled."""
    both = pd.concat(
        pd.read_parquet(path).merge(pd.read_parquet(other / "cells" / path.name), on="event")
        for path in (one / "cells").glob("*.parquet")
    )
    return adjusted_rand_score(both["cluster_x"].cat.codes, both["cluster_y"].cat.codes)


def write_variant(cohort: Path, name: str, seed: int = 0, more: str = "") -> Path:
    """A study of the same files, with another seed or more settings."""
    (cohort / f"{name}.toml").write_text(STUDY.format(seed=seed, table="samples.csv") + more)
    return cohort / f"{name}.toml"


def reports(cohort: Path) -> list[dict[str, object]]:
    """A whole run, and its report again with a cluster renamed, and then with an outcome."""
    whole, out = run_ours(cohort / "study.toml", "to the report", "report")
    stages = json.loads((out / "run.json").read_text())["stages"]
    later = sum(stages[stage]["seconds"] for stage in ("topics", "stats", "report"))
    names = pd.read_csv(out / "tables" / "annotations.csv")
    names.loc[0, "name"] = "Renamed"
    names.to_csv(cohort / "names.csv", index=False)
    patients = pd.read_csv(cohort / "samples.csv")[["patient"]].drop_duplicates()
    patients.assign(arm=np.resize(["a", "b"], len(patients))).to_csv(
        cohort / "arms.csv", index=False
    )
    renamed = '[cluster]\nannotations = "names.csv"\n'
    outcome = f'clinical = "arms.csv"\n{renamed}[[outcomes]]\nname = "arm"\ncolumn = "arm"\n'
    return [
        whole,
        {"tool": "of which after the labels", "seconds": later},
        run_ours(write_variant(cohort, "again", more=renamed), "again, renamed", "report", out)[0],
        run_ours(write_variant(cohort, "again", more=outcome), "again, outcome", "report", out)[0],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of cells")
    parser.add_argument("--no-peers", action="store_true", help="leave out FlowSOM and scanpy")
    parser.add_argument("--report", action="store_true", help="also time runs up to the report")
    parser.add_argument("--plain", action="store_true", help="also the cohort of cells alone")
    parser.add_argument("--large-file", action="store_true", help="also one file of 10M cells")
    options = parser.parse_args()
    cohort = write_cohort(options.scale)
    run_ours(write_cohort(WARM_UP_SCALE) / "study.toml", "warm-up", "report")

    ours, out = run_ours(cohort / "study.toml", "cytotopics")
    steps = against_limits(cohort, out, ours["seconds"])
    again, other_out = run_ours(write_variant(cohort, "seed-1", seed=1), "seed 1")
    rows = [ours | score(cohort, out), again | score(cohort, other_out)]
    seeds = f"ARI between seeds: {between_seeds(out, other_out):.3f}"
    if options.report:
        rows += reports(cohort)
    others = {"plain": write_cohort(options.scale, plain=True)} if options.plain else {}
    if options.large_file:
        others["one file"] = write_single_file(round(LARGE_FILE_CELLS * options.scale))
    for tool, folder in others.items():
        row, out = run_ours(folder / "study.toml", tool)
        rows.append(row | score(folder, out))
    if not options.no_peers:
        rows += [run_peer(peer, cohort, options.scale) for peer in CELLS]

    table = pd.DataFrame(rows).set_index("tool")
    table.insert(2, "µs per cell", 1e6 * table["seconds"] / table["cells"])
    table.insert(3, "times ours", table["µs per cell"] / table.loc["cytotopics", "µs per cell"])
    print(
        table.round(3).to_string(na_rep=""), seeds, steps.round(2).to_string(na_rep=""), sep="\n\n"
    )


if __name__ == "__main__":
    main()
