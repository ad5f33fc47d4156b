"""A gate that was drawn in CytoExploreR, which writes it into a template as an R object."""

import re
from typing import Any

import numpy as np

from cytotopics.cells.gating.opencyto.gate_methods import CURVED_CORNERS
from cytotopics.errors import InputError, listing

_SHAPES = ("polygonGate", "rectangleGate", "ellipsoidGate")
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_NAME = rf"(?:{_QUOTED}|[\w.]+) ?="


def drawn_arguments(text: str, dims: tuple[str, ...]) -> dict[str, Any]:
    """The arguments of the `boundary` or `polygon` that the text describes. It is not run."""
    text = " ".join(text.split())
    shapes = re.findall(r"""new\( ?['"](\w+Gate)['"]""", text)
    if len(shapes) != 1 or shapes[0] not in _SHAPES:
        raise InputError(
            f"a drawn gate must be one of {listing(_SHAPES)}, the same for all samples; this row "
            f"has {listing(shapes) or 'none'}. Give it as a boundary or a polygon."
        )
    channels = re.findall(r"""parameters ?= ?['"]([^'"]+)['"]""", text)
    if sorted(channels) != sorted(dims):
        raise InputError(f"the drawn gate lies on {listing(channels)}. Give those in dims.")
    order = [channels.index(dim) for dim in dims]
    try:
        if shapes[0] == "rectangleGate":
            return {end: tuple(_numbers(text, end)[order]) for end in ("min", "max")}
        corners = _corners(text) if shapes[0] == "polygonGate" else _rim(text)
        return dict(zip("xy", map(tuple, corners[order]), strict=True))
    except (ValueError, IndexError) as error:
        raise InputError(
            f"the numbers of the drawn {shapes[0]} cannot be read. Save the template again."
        ) from error


def _corners(text: str) -> np.ndarray:
    return _numbers(text, "boundaries").reshape(2, -1)


def _rim(text: str) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, CURVED_CORNERS, endpoint=False)
    circle = np.array([np.cos(angles), np.sin(angles)]) * _numbers(text, "distance")
    root = np.linalg.cholesky(_numbers(text, "cov").reshape(2, 2))
    return _numbers(text, "mean")[:, None] + root @ circle


def _numbers(text: str, slot: str) -> np.ndarray:
    """One slot's numbers, without the names that R gives them."""
    vector = rf"""(?:structure\( ?)?c\(((?:{_QUOTED}|[^()'"`])*)\)"""
    found = re.search(rf"\b{slot} ?= ?(?:{vector}|([^,()]+))", text)
    numbers = re.sub(_NAME, "", found[1] or found[2] or "") if found else ""
    return np.array([float(number) for number in numbers.split(",")])
