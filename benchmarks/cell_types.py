"""Score the cell types that default settings give, on real gated cells and on simulated panels.

    python benchmarks/cell_types.py [names...] [--seed 0] [--keep FOLDER]

A finer type counts towards its parent. F1 is over the events that preprocessing kept, and `kept`
is their share of each type. Real cells outside the scored gates are left out. On simulated panels
every living cell counts, so an eosinophil that is called a neutrophil is an error. `with junk` is
the F1 when the dead cells, debris and doublets that the cleanup left are errors too, if typed.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import panels
from cohort import DATA
from instruments import JUNK

import cytotopics

LABELLED, GATING = DATA / "fcs" / "labelled", DATA / "fcs" / "gating"
REAL = ("cytof_pbmc", "stimulated_pbmc", "mouse")
STIMULATED_GATES = {"cd4+": "CD4 T", "cd8+": "CD8 T", "nk": "NK", "igm+": "B", "igm-": "B"}
STIMULATED_GATES |= {f"cd14+hladr{level}": "monocyte" for level in ("-", "mid", "high")}
MOUSE_GATES = {f"{name} cells": name for name in ("B", "CD4 T", "CD8 T", "NK", "gd T")}
# Labs differ on where these belong. Unless they are scored, it is no error to call them so.
EITHER = {"MAIT": "T", "NKT": "T", "macrophage": "monocyte"}


def write_study(name: str, folder: Path, seed: int = 0) -> Path:
    """A study of real or simulated files, with `truth.parquet` as `panels.write_study` has it."""
    if name not in REAL:
        return panels.write_study(name, folder, seed=seed)
    if name == "mouse":
        files = {"mouse": GATING / "mouse_lymphocytes.fcs"}
        gates = {"mouse": pd.read_csv(GATING / "mouse_lymphocytes_labels.csv", header=None)[0]}
        types = MOUSE_GATES
    else:
        found = [LABELLED / f"{name}.fcs"]
        types = _cytof_gates().apply(lambda row: "/".join(row.dropna()), axis=1).to_dict()
        if name == "stimulated_pbmc":
            found, types = sorted((LABELLED / name).glob("*.fcs")), STIMULATED_GATES
        files = {file.stem: file for file in found}
        gates = {
            sample: pd.read_csv(file.with_name(f"{sample}_labels.csv"))["population"]
            for sample, file in files.items()
        }
    folder.mkdir(parents=True, exist_ok=True)
    truth = pd.concat(gates, names=["sample", "event"]).map(types).dropna()
    truth.rename("types").reset_index().to_parquet(folder / "truth.parquet")
    samples = pd.DataFrame({"sample": list(files), "file": list(files.values())})
    samples.to_csv(folder / "samples.csv", index=False)
    study = f'seed = {seed}\n[samples]\ntable = "samples.csv"\n'
    # The labelled files were merged from single gates, so their flow rates mean nothing.
    (folder / "study.toml").write_text(study + "[preprocess]\nqc = false\n" * (name != "mouse"))
    return folder / "study.toml"


def _cytof_gates() -> pd.DataFrame:
    return pd.read_csv(LABELLED / "cytof_pbmc_types.csv", index_col="population")


def called(results: Path, truth: pd.DataFrame) -> pd.DataFrame:
    """The truth, with the types that each event was `called`, from the broadest, if it was kept."""
    tree = pd.read_csv(results / "tables" / "cell_types.csv")
    parents = dict(zip(tree["cell_type"], tree["parent"], strict=True))

    def path(name: str) -> str:
        return name if parents[name] == "root" else f"{path(parents[name])}/{name}"

    cells = pd.concat(
        pd.read_parquet(file, columns=["event", "lineage", "cell_type"]).assign(sample=file.stem)
        for file in (results / "cells").glob("*.parquet")
    )
    cells["called"] = cells["cell_type"].astype(str).map({name: path(name) for name in parents})
    return truth.merge(cells, on=["sample", "event"], how="left")


def _within(paths: pd.Series, name: str) -> pd.Series:
    return paths.isin([x for x in paths.dropna().unique() if name in x.split("/")])


def f1_table(events: pd.DataFrame, types: Sequence[str]) -> pd.DataFrame:
    """A row for each type, from the events of `called`, with its commonest errors."""
    for name, broad in EITHER.items():
        if name not in types:
            events = events[~(_within(events["types"], name) & _within(events["called"], broad))]
    is_junk = events["types"].isin(JUNK)
    events, junk = events[~is_junk], events["called"][is_junk & (events["called"] != "unassigned")]
    kept, rows = events["called"].notna(), {}
    for name in types:
        true, said = _within(events["types"], name), _within(events["called"], name)
        hits, cells = (true & said).sum(), (true & kept).sum()
        rows[name] = {
            "cells": cells,
            "kept": cells / max(true.sum(), 1),
            "precision": hits / max(said.sum(), 1),
            "recall": hits / max(cells, 1),
            "F1": 2 * hits / max(cells + said.sum(), 1),
            "with junk": 2 * hits / max(cells + said.sum() + _within(junk, name).sum(), 1),
            "lost to": _commonest(events["called"][true & kept & ~said]),
            "gained from": _commonest(events["types"][said & ~true]),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _commonest(paths: pd.Series) -> str:
    counts = paths.value_counts()
    return f"{counts.index[0].split('/')[-1]} ({counts.iloc[0]})" if len(counts) else ""


def score(name: str, folder: Path, results: Path | None = None) -> dict[str, pd.DataFrame]:
    """The `f1_table`s of the study that was written to `folder`, such as lineages and subsets."""
    events = called(results or folder / "results", pd.read_parquet(folder / "truth.parquet"))
    return {title: f1_table(rows, types) for title, rows, types in _questions(name, events)}


def _questions(name: str, events: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    if name not in REAL:
        for title, types in panels.PANELS[name].scored.items():
            yield title, events, [each.strip() for each in types.split(",")]
        return
    levels = events["types"].str.split("/", expand=True)
    lineages = sorted(levels[0].unique())
    yield "lineages", events, lineages
    if name == "cytof_pbmc":
        yield "subsets", events[levels[1].notna()], sorted(levels[1].dropna().unique())
    if name == "stimulated_pbmc":
        for sample, rows in events.groupby("sample"):
            yield f"lineages, {sample}", rows, lineages


def run_and_score(name: str, folder: Path, seed: int = 0) -> dict[str, pd.DataFrame]:
    study = write_study(name, folder, seed)
    cytotopics.run(study, out=folder / "results", until="cluster", workers=1, quiet=True)
    return score(name, folder)


if __name__ == "__main__":
    known = [*REAL, *panels.PANELS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the studies and their results")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    means = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or known:
            folder = (options.keep or Path(scratch)) / name
            for title, table in run_and_score(name, folder, options.seed).items():
                means[f"{name}: {title}"] = table[["F1", "with junk"]].mean()
                print(f"{name}: {title}\n{table.round(3).to_string()}\n", flush=True)
    print(pd.DataFrame(means).T.rename_axis("mean").round(3).to_string())
