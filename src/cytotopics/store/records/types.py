"""The record of the cell types."""

# mypy: disable-error-code="valid-type"

from typing import Literal

from cytotopics.store.records.clusters import LABELLER
from cytotopics.store.records.fields import Names, record, step
from cytotopics.store.records.staining import REFERENCE

CELL_TYPE = record(
    name=str, parent=str, lineage=str, ontology=str, signs=dict[str, str], inferred=bool
)
BOUND = record(column=int, low=float, high=float)
DIVISION = record(among=int, into=int, bounds=list[BOUND])
TYPER = record(
    tree=record(types=list[CELL_TYPE]),
    markers=Names,
    has_scatter=bool,
    lymphocytes=float | None,
    broad_columns=list[int],
    classifier=LABELLER,
    broad_codes=list[int],
    divisions=list[DIVISION],
    ignored=Names,
)

TYPES = {
    "types": (
        1,
        step(
            seed=int,
            species=Literal["human", "mouse", "none"],
            population=str | None,
            fewest=int,
            channels=Names,
            side_scatter=str | None,
            reference=REFERENCE | None,
            typer=TYPER | None,
        ),
    )
}
