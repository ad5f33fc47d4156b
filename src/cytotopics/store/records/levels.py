"""The record of the cuts between negative and positive cells."""

# mypy: disable-error-code="valid-type"

from typing import Literal

from cytotopics.store.records.fields import Names, record, step

CUT = record(value=float, evidence=Literal["valley", "edge"], blurred=Names)

TYPES = {
    "levels": (1, step(seed=int, channels=Names, cuts=dict[str, CUT])),
}
