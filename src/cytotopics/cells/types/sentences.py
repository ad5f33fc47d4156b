"""What the methods say of the cell types."""

from collections.abc import Iterator

from cytotopics.cells.types.tree import UNASSIGNED
from cytotopics.cells.types.typer import Typer
from cytotopics.store.stored import Stored
from cytotopics.wording.words import counted, percent, quoted, series


def describe_types(typer: Typer, results: Stored) -> Iterator[str]:
    done, counts = results.record["summary"]["cluster"], results.table("cell_types")
    species, population, gated_on = map(done["types"].get, ("species", "population", "gated_on"))
    tables = [f"a built-in, model-labelled table of {species} immune cells"] * (species != "none")
    tables += ["a supplied table"] * bool(results.record["settings"]["types"]["table"])
    evidence = "markers" if typer.lymphocytes is None else "markers and side scatter"
    yield (
        "Cell types were assigned by the model's stored classifier and cuts."
        if results.projected
        else f"Cells were typed against {series(tables)}: broad types from all their {evidence} "
        "together, and subsets by one cut for the cohort on each marker within the parent type "
        "(listed in tables/type_definitions.csv)."
    )
    inferred = {each.name: each for each in typer.tree.types if each.inferred}
    if first := [name for name, each in inferred.items() if each.parent not in inferred]:
        yield f"The panel lacks a usual marker of {series(first, 1000)}, which were inferred."
    broad = counts[counts["parent"] == "root"].groupby("cell_type")["count"].sum()
    yield f"{percent(broad[UNASSIGNED] / broad.sum())} of the cells fitted no type."
    if gated_on:
        yield f"Nearly all cells were of the type {quoted(gated_on)}, as after gating on it."
    if population:
        yield f"Only cells of the type {quoted(population)} were clustered."
        if small := counts["sample"].nunique() - len(results.table("counts")):
            few = f"fewer than {done['min_cells']:,} of them"
            yield f"We excluded {counted(small, 'sample')} with {few}."
