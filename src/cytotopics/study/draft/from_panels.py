"""Telling a folder's antibody panels apart, and which of their tubes are of one specimen."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cytotopics.errors import InputError
from cytotopics.fcs.reader import open_fcs
from cytotopics.study.spellings import squash
from cytotopics.study.visits import order_by_words

ALIKE = 0.8  # of their labels; such files are one panel with a slip or a changed antibody

# A number stays with the word that counts tubes, as in `Tube_002`.
_WORD = re.compile(r"(?i)(?:tube|panel)[ _-]?\d+|[^\W_]+")


def panels_of(files: Sequence[Path | None]) -> list[int]:
    """A number for each file's set of antibodies; -1 if it cannot be read."""
    labels = list(map(_labels, files))
    numbers, usual = {frozenset[str](): -1}, list[frozenset[str]]()
    for own, _ in Counter(filter(None, labels)).most_common():
        alike = (at for at, each in enumerate(usual) if len(own & each) >= ALIKE * len(own | each))
        if (number := next(alike, len(usual))) == len(usual):
            usual.append(own)
        numbers[own] = number
    found = pd.Series([numbers[each] for each in labels])
    # Stray files, such as unlabelled controls, make no panel.
    return list(found.where(found.map(found.value_counts()) > 1, -1))


def _labels(path: Path | None) -> frozenset[str]:
    with suppress(InputError):
        if path and (file := open_fcs(path)):
            pairs = zip(file.channels, file.markers, strict=True)
            return frozenset(squash(m) for c, m in pairs if squash(m) not in ("", squash(c)))
    return frozenset()


def name_tubes(paths: Sequence[str], panels: Sequence[int]) -> pd.DataFrame | None:
    """Each file's `panel`, named by the words that all its paths have, and its `sample`: the rest.

    The samples are blank unless that pairs the panels' files. None if those words are visits.
    """
    words = [_WORD.findall(path.rpartition(".")[0]) for path in paths]
    shared: dict[int, list[str]] = {}
    for panel, own in zip(panels, words, strict=True):
        folded = set(map(squash, own))
        shared[panel] = [word for word in shared.get(panel, own) if squash(word) in folded]
    everywhere = set.intersection(*(set(map(squash, each)) for each in shared.values()))
    marks = {
        panel: {squash(word): word for word in each if squash(word) not in everywhere}
        for panel, each in shared.items()
    }
    names = {panel: "_".join(each.values()) for panel, each in marks.items()}
    if _are_visits(names):
        return None
    if not all(names.values()) or len(set(names.values())) < len(names):
        names = {panel: f"panel_{panel + 1}" for panel in names}
    samples = [
        "_".join(dict.fromkeys(word for word in own if squash(word) not in marks[panel]))
        for panel, own in zip(panels, words, strict=True)
    ]
    tubes = pd.DataFrame({"sample": samples, "panel": [names[panel] for panel in panels]})
    is_paired = tubes["sample"].duplicated(keep=False).mean() >= 0.5 and all(samples)
    return tubes if is_paired and not tubes.duplicated().any() else tubes.assign(sample="")


def _are_visits(names: Mapping[int, str]) -> bool:
    """T1 and T2 may be tubes."""
    words = [name.casefold() for name in names.values()]
    is_plain = all(re.fullmatch(r"[a-z]?\d*|(tube|panel).*", word) for word in words)
    return not is_plain and order_by_words(words) is not None


def panel_column(frame: pd.DataFrame, panels: Sequence[int]) -> str | None:
    """The column of a sample table whose values go one to one with the panels."""
    known = pd.Series(panels, frame.index).loc[lambda numbers: numbers >= 0]
    for column, values in frame.loc[known.index].map(squash).items():
        pairs = set(zip(values, known, strict=True))
        if len(pairs) == values.nunique() == known.nunique() and all(values):
            return column
    return None
