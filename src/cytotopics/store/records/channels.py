"""The record of the panel."""

# mypy: disable-error-code="valid-type"

from typing import Literal

from cytotopics.store.records.fields import Names, record, step

Role = Literal["marker", "scatter", "time", "viability", "technical", "unstained"]
PANEL = record(
    channels=Names,
    markers=Names,
    roles=list[Role],
    mass_cytometry=bool,
    time_channel=str | None,
    reasons=(Names, []),
    states=(Names, []),
)


TYPES = {
    "channels": (1, step(panel=PANEL)),
}
