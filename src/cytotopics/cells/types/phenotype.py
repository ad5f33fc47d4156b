"""Phenotypes as immunologists write them: `CD3+ CD8+ CD45RA- CD56bright`."""

import re
import unicodedata
from typing import NamedTuple

from cytotopics.cells.panel.channels import bare
from cytotopics.cells.panel.labels import read_label
from cytotopics.errors import InputError

SIDE_SCATTER = "SSC"

# `hi` is near the brightest population, and `lo` anything less. `mid` and `top` are for scatter.
_SIGNS = {
    "+": r"\+|pos(?:itive)?",
    "-": r"-|neg(?:ative)?",
    "hi": r"\+\+|hi(?:gh)?|bright",
    "lo": r"(?:lo|low|dim)(?:/-)?|-/(?:lo|low|dim)",
    "±": r"±|\+/-|-/\+",
    "mid": r"mid|int",
    "top": r"top",
}
_REAGENTS = {  # tetramers go by what they are loaded with
    SIDE_SCATTER: r"^(?:ssc[ah]?|sidescatter)$",
    "5-OP-RU": r"5opru",
    "aGalCer": r"galcer|pbs57|tetagc|agctet",
}
_SIGNED = re.compile(rf"(.+?)[\s_^]*({'|'.join(_SIGNS.values())})", re.IGNORECASE)
_DASHES = str.maketrans("−–—‐‑", "-----")
_BETWEEN = re.compile(
    r"[\s,;]+|(?<=\+)(?=\w)|(?<=\w-)(?=(?:cd|ccr|cxcr)\d|hla|ig[adgm]|fox|tcr)", re.IGNORECASE
)


class Sign(NamedTuple):
    marker: str
    level: str


class Term(NamedTuple):
    """Of the `options`, the first that the panel has is read. A `soft` term may be absent."""

    options: tuple[Sign, ...]
    soft: bool = False


Phenotype = tuple[Term, ...]


def marker_key(name: str) -> str:
    """What a marker goes by in a table of types: its antigen's standard name, if it is one."""
    label = read_label(name)
    for key, spellings in _REAGENTS.items():
        if re.search(spellings, bare(name)):
            return key
    return label.antigens[0] if len(label.antigens) == 1 and not label.rest else bare(name)


def read_phenotype(text: str) -> Phenotype:
    """`A+|B-` reads B where the panel lacks A, and `(A+)` is soft."""
    plain = unicodedata.normalize("NFKC", text).translate(_DASHES)
    words: list[str] = []
    for word in filter(None, _BETWEEN.split(plain)):  # as in `Granzyme B+` and `CD56 bright`
        if words and not _SIGNED.fullmatch(words[-1].strip("()")):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return tuple(
        Term(tuple(map(_sign, word.strip("()").split("|"))), word.startswith("(")) for word in words
    )


def _sign(text: str) -> Sign:
    if not (parts := _SIGNED.fullmatch(text)) or not bare(parts[1]):
        raise InputError(
            f"'{text}' is no marker with a sign. Write markers as in CD3+ CD8- CD56hi."
        )
    level = next(key for key, words in _SIGNS.items() if re.fullmatch(words, parts[2], re.I))
    marker = marker_key(parts[1])
    if len(read_label(parts[1]).antigens) > 1:
        raise InputError(f"'{text}' has several markers. Give each its sign, as in CD3+ CD4+.")
    if level not in (
        ("lo", "mid", "hi", "top") if marker == SIDE_SCATTER else ["+", "-", "hi", "lo", "±"]
    ):
        raise InputError(
            f"'{text}' has a level that cannot be read. Markers are +, -, hi or lo, and SSC is lo, "
            "mid or hi."
        )
    return Sign(marker, level)
