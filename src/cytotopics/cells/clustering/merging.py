"""Joining clusters that differ only in noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytotopics.cells.arrays import Doubles, Indices
from cytotopics.cells.clustering.levels import Levels
from cytotopics.cells.clustering.pool import Pool
from cytotopics.cells.clustering.valleys import has_valley

BRIGHTNESS = 2.0  # e-folds by which a marker that defines a type may vary, and mean nothing
ALL_TOLD = 1.5  # units; slight differences in many markers add up to a real one
BLUR = 0.3  # of a marker's spread within clusters


@dataclass(frozen=True)
class _Group:
    members: list[int]
    rows: Indices
    medians: Doubles
    cell_type: str


def merge_alike(pool: Pool, levels: Levels, clusters: Sequence[Indices]) -> Indices:
    """A new number for each cluster, which is given as its rows of the pool.

    The closest two that differ only in noise are joined, and measured anew, until no two do.
    """

    def group(members: list[int]) -> _Group:
        rows = np.concatenate([clusters[member] for member in members])
        return _Group(members, rows, levels.medians(rows), pool.type_of(rows, 0.5))

    def admit(new: _Group) -> None:
        key = new.members[0]
        allowed = BRIGHTNESS * pool.defining(new.cell_type)
        for other, old in groups.items():
            if old.cell_type == new.cell_type:
                gaps = (np.abs(levels.gaps(new.medians, old.medians)) - allowed).clip(0)
                if gaps.max() < 1 and gaps.sum() < ALL_TOLD:
                    alike[other, key] = np.linalg.norm((new.medians - old.medians) / levels.spread)
        groups[key] = new

    groups, alike = dict[int, _Group](), dict[tuple[int, int], np.floating]()
    for number in np.flatnonzero(list(map(len, clusters))).tolist():
        admit(group([number]))
    while alike:
        del alike[pair := min(alike, key=alike.__getitem__)]
        if not _are_parted(pool, levels, groups[pair[0]], groups[pair[1]]):
            alike = {other: apart for other, apart in alike.items() if not {*other} & {*pair}}
            admit(group(groups.pop(pair[0]).members + groups.pop(pair[1]).members))
    numbers = np.arange(len(clusters))
    for key, each in groups.items():
        numbers[each.members] = key
    return np.unique(numbers, return_inverse=True)[1]


def _are_parted(pool: Pool, levels: Levels, one: _Group, other: _Group) -> bool:
    shown = levels.positive(one.medians) | levels.positive(other.medians)
    if not shown.any():
        return False
    rows = np.concatenate([one.rows, other.rows])
    second = np.arange(len(rows)) >= len(one.rows)
    blur = BLUR * levels.spread[shown]
    return has_valley(levels.heights(rows, shown), second, pool.samples[rows], blur)
