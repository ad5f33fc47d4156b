"""Reading a label as people type it: which antigens it names, among dyes, metals and clones."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cytotopics.cells.panel.antigen_table import SPELLINGS

METAL = (
    "Y|Rh|Pd|Cd|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Hf|Ta|W|Re|Os"
    "|Ir|Pt|Au|Hg|Tl|Pb|Bi|As|Se|Br|Kr|Rb|Sr|Zr|Nb|Mo|Ru|Ag|ArAr|Ar|BCKG"
)
MASS = r"(?:[7-9]\d|1\d\d|20\d)"

GREEK = str.maketrans("αβγδεζκλϕφ", "abgdezklff", "™®")
_CADMIUM = re.compile(r"(?<![A-Za-z0-9])Cd(?:10[68]|11[0-46])(?:Di|Dd|(?![A-Za-z0-9]))")
_CLONE = re.compile(r"\bclone\W*[^\s,;)]+")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*\]")
_NAMES = {
    re.sub(r"\W", "", spelling).casefold(): name
    for name, spellings in SPELLINGS.items()
    for spelling in spellings
}
_NUMBERED = re.compile(r"cdw?([1-9]\d?|[12]\d\d|3[0-7]\d)([a-jlp]|ace|rc)?")
_PREFIX = re.compile(r"(?:anti)?(?:hu|h|ms|m|a)?(?=cd\d)|anti")
_TANDEM = (
    r"(?:cy|cyanine|c)(?:5|55|7)|h7|r700|(?:cf|dazzle|dz|fire|vio|ef|efluor|e|af|a|alexa"
    r"|alexafluor)\d{3}|dazzle|fire|tr|txred|texasred|55"
)
_DYE = re.compile(
    rf"(?:r?pe|apc|percp|pcp)(?:{_TANDEM})?|fitc|ecd|rd1|pc(?:5|55|7)|cy(?:3|5|55|7)|amcyan"
    r"|(?:bu?v|bb|byg|r[byr]|af|ax|aa|a|alexa|alexafluor|ef|efluor|e|qd|qdot|sb|superbright|cf|vio"
    r"|dylight|(?:brilliant|starbright|spark|nova(?:fluor)?|cfluor|viobright)[a-z]*|sb[ubvyr]v?)"
    r"\d{3}|pac(?:ific)?(?:blue?|orange|b|o)|pb(?:450)?|ko525|po|kro|kromeorange|vio(?:blue|green)|texasred"
    rf"|(?:{MASS}(?:{METAL})|(?!cd|i|w)(?:{METAL}){MASS})(?:d[id])?".lower()
)
_DETECTOR = re.compile(
    r"(?:fl|[bvry]l|uv|yg|[bvrgyu]|pmt|ch)\d{1,3}|(?:\d{3}|\d\d)?(?:violet|blue|red|yellow|green)"
    r"|[3-8]\d\d(?:\d\d|nm|lp)?|[bvry]l|yg|uv"
)
_FILLER = re.compile(
    r"anti|human|mouse|hu|ms|tcr|(?:fj)?comp|d[id]|(?:lin|log)?(?:[ahw]|area|height|width)?|int"
)
# With one of these, the reagent is not an antibody to the antigen that is named.
_OTHER_REAGENT = re.compile(
    r"tet|\w*(?:tetra|dextra|penta|multi)mers?|pbs\d*|car|iso|isotype|fmo|ligand|receptor|r[ab]?"
)
_HARDWARE = ("dye", "detector")
_LONGEST_NAME = 5  # words


class Label(NamedTuple):
    """What a label says. `rest` has the words that are no antigen, dye, detector or filler.

    `stain` is what all labels for one stain share, whatever their dye, clone, synonym or order.
    """

    antigens: tuple[str, ...]
    rest: tuple[str, ...]
    names_a_dye: bool
    stain: str

    @property
    def is_hardware(self) -> bool:
        """Whether it names a dye, metal or detector and no more."""
        return self.names_a_dye and not (self.antigens or self.rest)


@lru_cache(maxsize=8192)
def read_label(text: str) -> Label:
    """`BV785 - CD3`, `162Dy_CD8a`, `CD197 (G043H7)` and `CD14/19` under their standard names."""
    text, metals = _CADMIUM.subn(" ", text)
    text = _CLONE.sub(" ", unicodedata.normalize("NFKC", text.translate(GREEK)).casefold())
    pieces = list(_pieces(text.translate(GREEK)))
    antigens = tuple(dict.fromkeys(word for kind, word in pieces if kind == "antigen"))
    rest = tuple(word for kind, word in pieces if kind == "other")
    dyed = bool(metals) or any(kind in _HARDWARE for kind, _ in pieces)
    if antigens and not any(map(_OTHER_REAGENT.fullmatch, rest)):
        asides = re.findall(r"[^\W_]+", " ".join(_BRACKETS.findall(text)))  # a clone or supplier
        rest = tuple(word for word in rest if word not in asides)
        return Label(antigens, rest, dyed, "".join([*sorted(antigens), *rest]).casefold())
    # Beside an unknown name, a letter or number may be part of it, as in `Cyclin B1`.
    stain = "".join(word for kind, word in pieces if kind != "dye" or not rest)
    return Label((), rest, dyed, stain.casefold())


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each antigen, dye or other word, taking as many words together as make a known name."""
    found = re.findall(r"([\W_]*)([^\W_]+)", text)
    words, at, last = [word for _, word in found], 0, ("", "")
    if len(words) > 1 and words[0].isdigit() and _DYE.fullmatch("".join(words[1:])):
        words[0] = f"cd{words[0]}" if 2 < int(words[0]) < 140 else words[0]  # `19 PC7`
    elif words and re.fullmatch(r"lin\d?", words[0]):
        words[0] = "lineage"
    if len(words) > 1 and re.search(r"cd\W?\d+-[ahw]$", text):
        words.pop()  # the pulse of `CD1-A`
    while at < len(words):
        gap, word = found[at][0].strip(), words[at]
        runs = range(min(_LONGEST_NAME, len(words) - at), 0, -1)
        known = ((n, _known("".join(words[at : at + n]), words[at : at + n])) for n in runs)
        length, pieces = next(((n, each) for n, each in known if each), (1, []))
        listed = gap in ("/", "+", ",", "&") or (gap in ("", "_") and len(word) == 2)
        if not pieces and listed and last[0] == "antigen" and last[1].startswith("CD"):
            pieces = _known(f"cd{word}", [word]) if word[0].isdigit() else []  # `CD14/19`
        pieces = pieces or _glued(word) or [_plain(word, last[0])]
        yield from pieces
        at, last = at + length, pieces[-1]


def _known(name: str, words: list[str]) -> list[tuple[str, str]]:
    if _DYE.fullmatch(name):
        return [("dye", name)]
    prefix = _PREFIX.match(name)
    short = name[prefix.end() :] if prefix else name
    number = _NUMBERED.fullmatch(short)
    # `CD 3` and `CD49 d` are one name, but `CD3/19` is not CD319, nor `CD2/5` CD25.
    if number and sum(bool(re.search(r"\d", word)) for word in words) > 1:
        return []
    if standard := _NAMES.get(name) or _NAMES.get(short):
        return [("antigen", standard)]
    if number:
        suffix = number[2].upper() if number[2] in ("l", "p", "rc") else number[2] or ""
        return [("antigen", f"CD{number[1]}{suffix}")]
    return []


def _glued(word: str) -> list[tuple[str, str]]:
    """Two names without a space, as in `CD3FITC`, `141PrCD3` and `CD3CD19`."""
    for cut in range(min(len(word), 40) - 2, 1, -1):
        if not (word[cut - 1].isdigit() and word[cut].isdigit()):
            left, right = (_known(part, [part]) for part in (word[:cut], word[cut:]))
            if left and right and "cd" in word:
                return left + right
    return []


def _plain(word: str, after: str) -> tuple[str, str]:
    if _DETECTOR.fullmatch(word) or word == "fl" or (after in _HARDWARE and word.isdigit()):
        return "detector", word
    return "filler" if _FILLER.fullmatch(word) else "other", word
