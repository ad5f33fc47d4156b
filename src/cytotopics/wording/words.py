"""How numbers and lists are spelled."""

import math
from collections.abc import Iterable

import pandas as pd

from cytotopics.effects import LEVEL


def series(items: Iterable[str], most: int = 8, last: str = "and") -> str:
    """Such as "a, b and c". A long list is cut short, and says so. Items with commas get ";"."""
    names = list(items)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    if len(names) > 2 and any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; {last} {names[-1]}"
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quoted(name: str) -> str:
    return f"“{name}”"


def capitalised(text: str) -> str:
    """The rest keeps its case, unlike with `str.capitalize`."""
    return text[0].upper() + text[1:]


def sentence(text: str) -> str:
    return f"{capitalised(text)}."


def number(value: float, digits: int = 3, signed: bool = False) -> str:
    """To `digits` significant figures, with whole numbers in full; "" if there is none."""
    if pd.isna(value):
        return ""
    plus = "+" if signed and value > 0 else ""
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif value == 0:
        text = "0"
    elif not 1e-4 <= abs(value) < 1e9:
        text = f"{value:.{digits - 1}e}"
    else:
        size = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
        text = f"{value:,.{max(digits - 1 - size, 0)}f}"
    return plus + text.replace("-", "−")


def percent(fraction: float) -> str:
    return "" if pd.isna(fraction) else f"{number(100 * fraction, 2)}%"


def rounded_p(p: float, digits: int) -> float:
    """Rounded, but never up to the level that it is under."""
    rounded = float(f"{p:.{digits}g}")
    return math.floor(p * 1e4) / 1e4 if p < LEVEL <= rounded else rounded


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{rounded_p(p, 2):g}"


def stated(name: str, p: float) -> str:
    """Such as "q = 0.013" or "q < 0.001", unbreakable."""
    return f"{name} {'' if p < 0.001 else '= '}{p_value(p)}".replace(" ", "\N{NO-BREAK SPACE}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
