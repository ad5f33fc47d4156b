"""The panel table: which marker each channel carries."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import get_args

from cytotopics.cells.panel.channels import Role, channel_key, is_isotope, split_pulse
from cytotopics.errors import InputError
from cytotopics.tables.given import TableSource
from cytotopics.tables.read import read_table
from cytotopics.tables.table import Table
from cytotopics.tables.values import split_label

CHANNEL_HEADERS = ("channel", "fcs_colname", "full_name", "detector", "$PnN", "PnN", "parameter")
MARKER_HEADERS = ("marker", "antigen", "$PnS", "PnS", "desc", "target", "antibody")
ROLE_HEADERS = ("role", "marker_class")
_CLASSES = {
    "type": "type lineage phenotype phenotyping clustering",
    "state": "state function functional signalling signaling phospho",
    "none": "none",
}
_SPELLINGS = {word: kind for kind, words in _CLASSES.items() for word in words.split()}


class PanelTable(dict[str, str]):
    """Markers by channel. `classes` has type, state or none for those whose role is given.

    `unknown` are the words given as roles that mean nothing here.
    """

    classes: Mapping[str, str] = MappingProxyType({})
    unknown: tuple[str, ...] = ()


def read_panel(path: TableSource) -> PanelTable:
    """Markers by channel, from the columns so named, or else from the first two."""
    table = read_table(path, expect=CHANNEL_HEADERS + MARKER_HEADERS)
    channels, markers = table.find_any(CHANNEL_HEADERS), table.find_any(MARKER_HEADERS)
    roles = [column for column in map(table.find, ROLE_HEADERS) if column]
    others = [name for name in table.frame.columns if name not in ("", channels, markers, *roles)]
    if "" in table.frame.columns and channels is None and len(others) == (markers is None):
        others.insert(0, "")  # R's row names
    if len(others) < (channels is None) + (markers is None) or table.frame.empty:
        raise InputError(f"{path} needs a `channel` and a `marker` column, and a row per channel.")
    headless = channels is None and markers is None and _is_channel_name(others[0])
    panel = PanelTable({others[0]: others[1]} if headless else {})
    channels = channels or others.pop(0)
    markers = markers or others.pop(0)
    rows = channel_rows(table, channels)
    panel.update({channel: table.frame.at[row, markers] for channel, row in rows.items()})
    said = [
        (channel, re.sub(r"(?<=\w)[ _]markers?$", "", table.frame.at[row, column].casefold()))
        for column in roles
        for channel, row in rows.items()
    ]
    panel.classes = {channel: _SPELLINGS[word] for channel, word in said if word in _SPELLINGS}
    panel.unknown = tuple(sorted({word for _, word in said} - {"", *_SPELLINGS, *get_args(Role)}))
    return panel


def channel_rows(table: Table, column: str) -> dict[str, int]:
    """The row of each channel. A channel may be repeated only in an identical row."""
    first: dict[str, tuple[str, int]] = {}
    for row, label in table.frame[column].items():
        channel, place = split_label(label)[0], table.place(row, column=column)
        if not channel:
            raise InputError(f"{place} is empty. Name the channel.")
        _, earlier = first.setdefault(channel_key(channel), (channel, row))
        if earlier != row and not table.frame.loc[row].equals(table.frame.loc[earlier]):
            raise InputError(f"{place}: '{channel}' is also in row {earlier}. Keep one.")
    return dict(first.values())


def _is_channel_name(text: str) -> bool:
    return bool(split_pulse(text)[1]) or is_isotope(text) or bool(re.match(r"FL ?\d|CD\d", text))
